import polars as pl
import pytest

from cpc import CpcError
from cpc.output import staged, write_csv, write_file


def publish(folder, command="detect", **files):
    with staged(folder, command) as new:
        for name, text in files.items():
            (new / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_new_result_replaces_the_old_and_leaves_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    publish(tmp_path, a="1", b="1")
    publish(tmp_path, a="2")
    assert contents(tmp_path) == {"notes": "mine", "a": "2"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_run_leaves_the_previous_result(tmp_path, failure):
    publish(tmp_path, a="1")
    with pytest.raises(failure), staged(tmp_path, "detect") as new:
        (new / "a").write_text("half")
        raise failure
    assert contents(tmp_path) == {"a": "1"}


def test_a_file_that_cpc_did_not_write_is_never_replaced(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(CpcError, match="didn't write"):
        publish(tmp_path, a="1")
    with pytest.raises(CpcError, match="didn't write"):
        write_file(tmp_path / "a", "# cpc", "# cpc")
    assert contents(tmp_path) == {"a": "mine"}


def test_a_report_does_not_replace_a_world(tmp_path):
    publish(tmp_path, "simulate", a="1")
    with pytest.raises(CpcError, match="simulated world"):
        publish(tmp_path, a="2")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(pl.DataFrame({"name": ["=1+1", "@a", " -2", "\t+3", "plain"], "score": -1.5}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
        f"{name},-1.5" for name in ("'=1+1", "'@a", "' -2", "' +3", "plain")
    ]
