"""One test body on both engines. Spark runs as a local cluster, with an executor in a process of its own."""

import shutil
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cpc
from cpc.engine.base import Compute
from cpc.engine.opening import open_engine
from tests.ingest.exports import loader

# These reading tests run here again, with the `load` fixture below. They are those whose input Spark reads itself,
# and one for each type of value that DuckDB parses and hands over.
from tests.ingest.test_transactions import (  # noqa: F401
    test_a_zoned_time_keeps_its_wall_clock,
    test_every_format_gives_the_same_table,
    test_ids_keep_their_zeros_and_digits,
)
from tests.ingest.test_values import (  # noqa: F401
    test_a_second_row_with_the_status_reversed_undoes_the_first,
    test_columns_that_play_no_role_change_nothing,
    test_parquet_loads_whatever_its_other_columns_hold,
    test_refunds_reduce_the_loss_and_expose_no_card,
)
from tests.linking.towns import links_of, purchases, shops_in, town
from tests.worlds import ROOT, honest, run_cpc, with_background

pytest.importorskip("pyspark")
pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
SPARK = {"engine": "spark", "master": "local-cluster[1,2,1024]"}


@pytest.fixture(scope="module", autouse=True)
def stopped_afterwards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # these jobs end before optimising would pay
        yield
    from pyspark.sql import SparkSession

    if session := SparkSession.getActiveSession():
        session.stop()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark") / "world"
    cpc.simulate("issuer", folder, overrides={"consumers.count": 2500, "merchants.regions": 4, "breaches.used": 0.6})
    return folder


@pytest.fixture
def load():
    return loader(Compute(**SPARK))


def on_both(work):
    return work(), work(**SPARK)


def assert_same(results):
    assert [result.run["engine"] for result in results] == ["duckdb", "spark"]
    for table in ("suspects", "findings", "cards_at_risk"):
        assert_frame_equal(*(getattr(result, table) for result in results), rel_tol=0, abs_tol=1.01e-6)


def test_scan_with_entry_modes_guessed_numbers_and_closed_cards():
    rows = (
        cpc.simulate("bin-attack", overrides={"consumers.count": 3000, "breaches.used": 0.8})
        .transactions.lazy()
        .collect()
    )
    rows = rows.with_columns(
        card_status=pl.when(pl.col("card") % 5 == 0).then(pl.lit("closed")).otherwise(pl.lit("open")),
        processor=pl.when(pl.col("card") % 9 > 0).then(pl.col("merchant") % 40 + pl.col("timestamp").dt.month()),
    )
    results = on_both(lambda **engine: cpc.detect(rows, **engine))
    assert results[0].alerts["entry_modes"].count()
    assert_same(results)


@pytest.mark.parametrize(
    "options",
    [
        {"as_of": "2026-03-25"},
        {"method": "llr", "exploit_start": "2026-02-01", "exploit_end": "2026-03-01"},
        {"method": "smoothed-ratio", "top": 3, "where": "amount > 5"},
        {"method": ROOT / "examples/recent_visitors.sql"},
        {"method": ROOT / "examples/worst_fortnight.py", "top": 1},
    ],
)
def test_detect(world, options):
    results = on_both(lambda **engine: cpc.detect(world, **options, **engine))
    assert len(results[0].suspects)
    assert_same(results)


def test_text_files_with_claims(rows, tmp_path):
    numbered = rows.with_row_index("transaction_id").with_columns(merchant=pl.format("O'Shop {}", "merchant"))
    pl.concat([numbered, numbered[:9]]).drop("fraud").write_csv(tmp_path / "export.csv")
    numbered.filter("fraud").select("transaction_id").write_csv(tmp_path / "claims.csv")
    assert_same(
        on_both(
            lambda **engine: cpc.detect(
                tmp_path / "export.csv", fraud_reports=tmp_path / "claims.csv", method="jlh", **engine
            )
        )
    )


def test_a_spark_data_frame(rows):
    named = rows.with_columns(card=pl.format("c{}", "card"), fraud=pl.col("fraud").cast(pl.Int32))
    with open_engine(Compute(**SPARK)) as engine:
        frame = engine.session.createDataFrame(named.to_arrow())
    assert_same((cpc.detect(named, method="llr"), cpc.detect(frame, method="llr")))


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("change", "where"),
    [
        (pl.format("'{}", "merchant").alias("merchant"), None),
        (pl.format("${}", "amount").alias("amount"), None),
        (pl.col("amount"), "CAST(amount AS INTEGER) % 2 = 0 AND merchant SIMILAR TO '00[01].'"),
    ],
)
def test_typed_input_gives_the_same_rows(load, export, tmp_path, change, where, as_frame):
    export.with_columns(change).drop("transaction_id").write_parquet(source := tmp_path / "rows.parquet")
    expected = loader(Compute())(source, where=where)[0]
    if as_frame:
        with open_engine(Compute(**SPARK)) as engine:
            source = engine.session.read.parquet(str(source))
    assert_frame_equal(load(source, where=where)[0], expected, check_row_order=False, check_dtypes=False)


def test_plain_parquet_is_read_by_spark_itself(load, export, tmp_path, monkeypatch):
    """With files that overlap, refunds and claims."""
    monkeypatch.setattr("cpc.engine.spark.SparkEngine.adopt", None)
    refunds = export.filter("fraud")[::2].with_columns(-pl.col("amount") / 2, fraud=False)
    purchases = pl.concat([export, refunds]).drop("transaction_id", "fraud").sort("timestamp")
    (folder := tmp_path / "a b+c").mkdir()
    purchases[:5000].write_parquet(folder / "a.parquet")
    purchases[4000:].write_parquet(folder / "b.parquet")
    claims = export.filter("fraud").select("card", "timestamp", "amount")
    (spread, intake), (local, expected) = load(folder, claims), loader(Compute())(folder, claims)
    assert_frame_equal(spread, local, check_row_order=False, check_dtypes=False)
    assert intake == expected
    assert intake.set_aside == {"repeated_transaction": 1000, "refund": len(refunds)}


def test_links():
    shops = purchases("a", "Moss Ltd", days=(0, 50)), purchases("b", "MOSS", days=(50, 100))
    for rows in (town(*shops), town(*shops, by_name=True)):
        local, spread = on_both(partial(links_of, rows))
        assert_frame_equal(local, spread)
        assert len(shops_in(spread)) == 1


def test_sql_cannot_read_files(world, tmp_path):
    (tmp_path / "mine.sql").write_text(f'SELECT merchant, 1 AS score FROM parquet."{world}/truth/roles.parquet"')
    with pytest.raises(cpc.CpcError, match="may read only"):
        cpc.detect(world, method=tmp_path / "mine.sql", **SPARK)


def test_profile(tmp_path):
    merchant, row = pl.col("merchant"), pl.int_range(pl.len())
    with_background(honest(800, towns=4), 0.1).with_columns(
        entry_mode=pl.when(row % 5 == 0).then(pl.lit("swipe")).otherwise(pl.lit("chip")),
        response_code=pl.when(row % 30 == 0).then(pl.lit("05")).otherwise(pl.lit("00")),
        terminal=row % 2,
        processor=merchant % 5,
    ).write_parquet(tmp_path / "rows.parquet")
    local, spread = on_both(lambda **engine: cpc.profile(tmp_path / "rows.parquet", **engine).profile)
    assert local == spread
    assert local.patterns["towns"]["count"] == 4
    assert local.patterns.keys() >= {"entry modes", "declines", "terminals", "processors"}


def test_simulate_and_screen(tmp_path):
    worlds = on_both(
        lambda **engine: cpc.simulate(
            "dunning", tmp_path / str(len(engine)), overrides={"consumers.count": 3000}, **engine
        )
    )
    assert_frame_equal(*(world.transactions.collect() for world in worlds))
    boards = on_both(
        lambda **engine: cpc.screen("dunning", "count", worlds=2, overrides={"consumers.count": 200}, **engine)
    )
    assert_frame_equal(*(board.results.drop(pl.col("^seconds.*$")) for board in boards))


def test_without_java_the_message_says_what_to_install(world, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(world))
    done = run_cpc("detect", world, "--engine", "spark")
    assert (done.returncode, "Java 17" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SPARK_REMOTE", "local"), ("SPARK_API_MODE", "connect"), ("SPARK_CONNECT_MODE_ENABLED", "1")],
)
def test_spark_connect_is_refused_by_name(rows, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(cpc.CpcError, match="Spark Connect is not supported"):
        cpc.detect(rows, engine="spark")
