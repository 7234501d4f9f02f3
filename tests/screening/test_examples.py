import nbformat
from nbclient import NotebookClient

from tests.screening.small import SMALL, screen
from tests.worlds import ROOT

LAST_CELL = """
assert not any(result.results["failures"].sum() for result in (first, traps, on_twin))
assert first.tuning["chosen"].sum() == 1
"""


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/screening.ipynb", as_version=4)
    [sizes] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    sizes.source = "CARDS, WORLDS = 1_000, 1"
    notebook.cells.append(nbformat.v4.new_code_cell(LAST_CELL))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("The failure map" in page and "<svg" in page for page in pages)


def test_the_boosted_trees_learn_to_find_a_plain_breach():
    small = SMALL | {"merchants.count": 60}
    result = screen(ROOT / "examples/boosted.py", overrides=small, training_worlds=12, tuning_worlds=1, worlds=1)
    assert result.results.select("error", "top1").row(0) == (None, 1)
