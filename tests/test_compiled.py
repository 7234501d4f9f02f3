import ast
import subprocess
import sys

from tests.worlds import ROOT


def test_a_kernel_uses_nothing_from_another_file():
    """numba would keep the old value in its cache after that file changed."""
    borrowed, kernels = [], 0
    for path in (ROOT / "cpc").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module.startswith("cpc")]
        imported = {name.asname or name.name for node in imports for name in node.names}
        for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
            if "kernel" in map(ast.unparse, function.decorator_list):
                kernels += 1
                used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
                borrowed += [f"{path.name}: {function.name} uses {name}" for name in used & imported]
    assert kernels
    assert borrowed == []


def test_compiling_is_announced_only_the_first_time(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = """
import logging, numpy
from cpc.simulation.spending import looked_up
logging.basicConfig(level="INFO")
for kind in (int, float):
    looked_up(numpy.ones(2, kind), numpy.zeros(1, int))
"""
    runs = [subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True) for _ in "12"]
    assert [(run.returncode, run.stderr.count("Compiling")) for run in runs] == [(0, 1), (0, 0)]
