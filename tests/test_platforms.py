"""What Windows and locked-down machines do differently, simulated."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numba
import psutil

import cpc
from cpc.cli import leaks
from cpc.compiled import kernel
from cpc.screening.workers import memory_of

# typer expands patterns in the arguments where os.name is "nt".
AS_ON_WINDOWS = """
import os, sys, types, cpc.cli
for name, module in list(sys.modules.items()):
    if name.startswith(("typer", "click")) and hasattr(module, "os"):
        module.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
cpc.cli.main()
"""


def test_a_glob_stays_one_input(rows, saved, tmp_path):
    saved(rows[:4000], "a.csv"), saved(rows[4000:], "b.csv")
    command = [sys.executable, "-c", AS_ON_WINDOWS, "detect", tmp_path / "*.csv", "--method", "count"]
    assert f"Read {len(rows):,} transactions" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_card_file_is_not_called_private_on_windows(rows, tmp_path, monkeypatch, capsys):
    result = cpc.detect(rows)
    for name, is_private in (("posix", True), ("nt", False)):
        monkeypatch.setattr(leaks, "os", SimpleNamespace(name=name))
        leaks.say_written(result, tmp_path, as_json=False)
        assert ("only by its owner" in capsys.readouterr().out) == is_private


def test_a_workers_memory_includes_what_its_launcher_started():
    worker = "held = b'x' * 200_000_000; print(flush=True); input()"
    launcher = [sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {worker!r}])"]
    with subprocess.Popen(launcher, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        memory = memory_of(psutil.Process(process.pid))
        process.communicate(os.linesep.encode())
    assert memory > 200_000_000


def test_a_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])

    def twice(number):
        return 2 * number

    assert kernel(twice)(4) == 8
