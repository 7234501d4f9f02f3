import itertools
from pathlib import Path

import polars as pl
import pytest

import cpc
from cpc import CpcError
from cpc.ingest.lists import read_known
from cpc.ingest.options import Columns
from cpc.output import MANIFEST, staged, write_csv, write_file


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


@pytest.mark.parametrize(("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, CpcError)])
def test_a_failed_run_leaves_the_previous_result(tmp_path, failure, raised):
    publish(tmp_path, a="1")
    with pytest.raises(raised), staged(tmp_path, "detect") as new:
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


@pytest.mark.parametrize(("command", "message"), [("simulate", "simulated world"), ("screen", "of cpc screen")])
def test_another_commands_results_are_not_replaced(tmp_path, command, message):
    publish(tmp_path, command, a="1")
    with pytest.raises(CpcError, match=message):
        publish(tmp_path, b="2")
    assert contents(tmp_path) == {"a": "1"}


@pytest.mark.parametrize("failing", range(5))
def test_a_file_that_is_open_elsewhere_leaves_the_old_result_whole(tmp_path, monkeypatch, failing):
    publish(tmp_path, a="1", b="1")
    before, calls, rename = (tmp_path / MANIFEST).read_text(), itertools.count(), Path.rename

    def locked(source, target):
        if next(calls) == failing:
            raise PermissionError(13, "The file is being used by another process", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", locked)
    with pytest.raises(CpcError, match="left as it was"):
        publish(tmp_path, a="2", b="2", c="2")
    assert (contents(tmp_path), (tmp_path / MANIFEST).read_text()) == ({"a": "1", "b": "1"}, before)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_a_full_disk_is_a_clear_error(tmp_path, rows, write):
    with pytest.raises(CpcError, match="free space"), staged(tmp_path / "out", "simulate") as new:
        (new / "a").symlink_to("/dev/full")
        write(rows, new / "a")
    assert not (tmp_path / "out").exists()


def test_the_tables_are_written_when_the_report_fails(tmp_path, rows, monkeypatch):
    monkeypatch.setattr("cpc.report.charts.bars", lambda *_: 1 / 0)
    with pytest.raises(CpcError, match="could not be drawn"):
        cpc.detect(rows, method="llr", out=tmp_path)
    assert set(contents(tmp_path)) == {"result.json", "suspects.csv", "cards-at-risk.csv", "evidence.csv"}


def test_a_file_with_windows_line_ends_is_still_cpcs_own(tmp_path):
    (tmp_path / "a").write_bytes(b'{\r\n  "kind": "old"}')
    write_file(tmp_path / "a", '{\n  "kind": "new"}', '{\n  "kind"')
    assert (tmp_path / "a").read_bytes() == b'{\n  "kind": "new"}'


@pytest.mark.parametrize("name", ["a;=1+1;b", 'a; "+1', "a;@b;-c", "=a;=b"])
def test_no_cell_is_a_formula_where_the_spreadsheet_splits_at_semicolons(tmp_path, name):
    write_csv(pl.DataFrame({"merchant": [name]}), tmp_path / "a.csv")
    line = (tmp_path / "a.csv").read_text().splitlines()[1]
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in line.split(";"))
    assert read_known(tmp_path / "a.csv", Columns())["merchant"].to_list() == [name]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(pl.DataFrame({"name": ["=1+1", "@a", " -2", "\t+3", "plain"], "score": -1.5}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
        f"{name},-1.5" for name in ("'=1+1", "'@a", "' -2", "' +3", "plain")
    ]
