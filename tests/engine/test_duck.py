import polars as pl
from polars.testing import assert_frame_equal

from cpc.engine import duck
from cpc.engine.base import Compute
from cpc.engine.opening import open_engine


def test_a_large_input_is_kept_on_disk_and_leaves_nothing_behind():
    with open_engine(Compute()) as engine:
        engine.register("before", pl.DataFrame({"n": [1, 2]}))
        engine.expect_input(duck.LARGE_INPUT + 1)
        engine.define("after", "SELECT n + 1 AS n FROM before", keep=True)
        assert engine.query("SELECT sum(n) FROM after").item() == 5
        assert engine.query("SELECT database_name FROM duckdb_tables() WHERE table_name = 'after'").item() == "kept"
        scratch = engine.scratch()
    assert not scratch.exists()


def test_rows_kept_on_disk_are_those_kept_in_memory(load, export, saved, tmp_path, monkeypatch):
    unlabelled = export.drop("fraud")
    saved(unlabelled[: len(export) // 2 + 50], "parts/a.csv")
    saved(unlabelled[len(export) // 2 :], "parts/b.csv")
    claims = saved(export.filter("fraud").select("card", "timestamp", "amount"), "claims.csv")
    in_memory, counted = load(tmp_path / "parts", claims)
    monkeypatch.setattr(duck, "LARGE_INPUT", 0)
    on_disk, counted_again = load(tmp_path / "parts", claims)
    assert_frame_equal(on_disk, in_memory, check_row_order=False)
    assert counted_again == counted and counted.set_aside["repeated_transaction"] == 50
