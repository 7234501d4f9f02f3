import gzip

import polars as pl
import pytest

import cpc
from tests.ingest.exports import TIME, assert_same


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";", "decimal_comma": True, "encoding": "cp1252", "before": "Kartenumsätze März\n\n"},
        {"separator": "\t", "encoding": "utf-16", "line_terminator": "\r\n"},
        {"separator": "|", "encoding": "utf-8-sig", "quote_style": "always"},
        {"datetime_format": "%d/%m/%Y %H:%M"},
        {"datetime_format": "%m/%d/%y %I:%M %p"},
        {"datetime_format": "%d %b %Y %H:%M:%S"},
        {"datetime_format": "%B %d, %Y %H:%M", "quote_style": "always"},
        {"datetime_format": "%Y-%m-%dT%H:%M:%S+02:00"},
        {"datetime_format": "%s"},
        {"float_scientific": True},
    ],
)
def test_ways_of_saving_change_nothing(load, rows, saved, options):
    assert_same(load(saved(rows, **options))[0], rows)


@pytest.mark.parametrize(
    "kind", ["parquet", "jsonl", "xlsx", "gzip", "folder", "glob", "polars", "lazy", "pandas", "arrow"]
)
def test_every_format_gives_the_same_table(load, rows, tmp_path, kind):
    path = tmp_path / f"export.{kind}"
    if kind in ("folder", "glob"):
        for name, part in (("a", rows[2000:].reverse()), ("b", rows[:2000]), ("header", rows[:0])):
            part.write_csv(tmp_path / f"{name}.csv")
        (tmp_path / "empty.csv").touch()
        path = tmp_path if kind == "folder" else str(tmp_path / "*.csv")
    elif kind == "gzip":
        path.write_bytes(gzip.compress(rows.write_csv().encode()))
    elif writer := {"parquet": rows.write_parquet, "jsonl": rows.write_ndjson, "xlsx": rows.write_excel}.get(kind):
        writer(path)
    else:
        path = {"polars": rows.clone, "lazy": rows.lazy, "pandas": rows.to_pandas, "arrow": rows.to_arrow}[kind]()
    assert_same(load(path)[0], rows)


def test_columns_are_known_by_their_common_names(load, rows, saved):
    export = rows.select(
        pl.col("card").alias(" CC_NUM "),
        pl.format("Shop {}", "merchant").alias("Merchant Name"),
        pl.col("merchant").alias("merchantId"),
        Year=TIME.dt.year(),
        Month=TIME.dt.month(),
        Day=TIME.dt.day(),
        Time=TIME.dt.strftime("%H:%M"),
        Amt=pl.format("${}", "amount"),
        **{"Is Fraud?": pl.when("fraud").then(pl.lit("Yes")).otherwise(pl.lit("No"))},
    )
    loaded, _ = load(saved(export))
    assert_same(loaded, rows)
    assert (loaded["name"] == "Shop " + loaded["merchant"]).all()


def test_ids_keep_their_zeros_and_digits(load, rows, saved):
    export = rows.with_columns(
        pl.col("merchant").cast(pl.String).str.zfill(6), card=pl.col("card") + 4_000_000_000_000_000_001
    )
    assert_same(load(saved(export))[0], export)


def test_ids_saved_from_a_float_column_are_whole_numbers(load, rows, saved):
    assert_same(load(saved(rows.cast({"merchant": pl.Float64, "card": pl.Float64})))[0], rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_lone_symbol_is_read_in_its_own_encoding(load, rows, saved, encoding):
    export = rows.with_columns(merchant=pl.format("€{}" if encoding == "cp1252" else "−{}", "merchant"))
    assert_same(load(saved(export, encoding=encoding))[0], export)


def test_an_unclear_column_lists_the_candidates_and_a_mapping_settles_it(load, rows, saved, tmp_path):
    path = saved(rows.rename({"merchant": "merchant_id"}).with_columns(merchant_no=1))
    with pytest.raises(cpc.CpcError, match=r"'merchant_id' or 'merchant_no'.*--merchant"):
        load(path)
    first = cpc.detect(path, method="count", merchant="merchant_id", save_columns=tmp_path / "map.toml")
    assert cpc.detect(path, method="count", columns=tmp_path / "map.toml").suspects.equals(first.suspects)


def test_dates_that_fit_both_orders_ask(load, rows, saved):
    early = rows.filter(TIME.dt.day() <= 12)
    path = saved(early, datetime_format="%d/%m/%Y %H:%M")
    with pytest.raises(cpc.CpcError, match="--date-format"):
        load(path)
    assert_same(load(path, date_format="day-first")[0], early)


@pytest.mark.parametrize(
    ("layout", "stated"),
    [("%Y%m%d", None), ("%m%d%Y", None), ("%Y%j", None), ("%y%m%d", "YYMMDD"), ("%d%m%y", "day-first")],
)
def test_dates_without_separators(load, rows, saved, layout, stated):
    path = saved(rows, datetime_format=layout)
    assert_same(load(path, date_format=stated)[0], rows.with_columns(TIME.dt.truncate("1d")))
    if stated:
        with pytest.raises(cpc.CpcError, match="--date-format"):
            load(path)


@pytest.mark.parametrize("kind", ["polars", "pandas", "arrow", "parquet", "offset"])
def test_a_zoned_time_keeps_its_wall_clock(load, rows, tmp_path, kind):
    zoned = rows.with_columns(TIME.dt.replace_time_zone("Etc/GMT-9" if kind == "offset" else "Asia/Tokyo"))
    zoned.write_parquet(tmp_path / "rows.parquet")
    frame = zoned.to_pandas()
    offset = frame.assign(timestamp=frame["timestamp"].dt.tz_convert("+09:00"))
    sources = {
        "polars": zoned,
        "pandas": frame,
        "arrow": zoned.to_arrow(),
        "parquet": tmp_path / "rows.parquet",
        "offset": offset,
    }
    assert_same(load(sources[kind])[0], rows)


def test_card_numbers_as_merchants_are_refused(load, rows):
    valid = [f"4{'0' * 2 * place}{pair}{'0' * (12 - 2 * place)}2" for place in range(6) for pair in ("81", "62")]
    with pytest.raises(cpc.CpcError, match="holds card numbers"):
        load(rows[:12].with_columns(merchant=pl.Series(valid)))


def test_results_saved_among_the_input_are_not_read(load, rows, saved, tmp_path):
    saved(rows)
    cpc.detect(tmp_path, method="count", out=tmp_path)
    assert_same(load(tmp_path)[0], rows)


def test_labels(load, rows, saved):
    label = (
        pl.when("fraud")
        .then(pl.lit("Disputed"))
        .when(pl.col("card") == 1)
        .then(pl.lit("Pending"))
        .otherwise(pl.lit("OK"))
    )
    path = saved(rows.with_columns(fraud=label))
    with pytest.raises(cpc.CpcError, match=r"row \d+: unknown fraud label.*--fraud-value"):
        load(path)
    loaded, intake = load(path, fraud_value="Disputed")
    assert_same(loaded, rows)
    assert set(intake.other_labels) == {"OK", "Pending"}


def test_dirt_is_counted(load, rows, saved):
    numbered = rows.with_row_index("transaction_id").with_columns(
        pl.when(pl.col("card") != 5).then("merchant").name.keep()
    )
    loaded, intake = load(
        saved(pl.concat([numbered, numbered[:100], numbered[:3].with_columns(card=None)], how="vertical_relaxed")),
        where="amount > 10 OR fraud",
    )
    kept = numbered.filter((pl.col("amount") > 10) | pl.col("fraud"))
    assert_same(loaded, kept)
    assert intake.set_aside == {"no_card": 3, "repeated_transaction": 100, "outside_where": len(rows) - len(kept)}
    assert intake.without_merchant == len(kept.filter(card=5)) > 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("\n7,", "\n4.00007E+15,"), r"row \d+.*scientific notation"),
        (lambda text: "\n".join([*text.split("\n")[:40], "1,2", *text.split("\n")[40:]]), "row 41: the row is broken"),
        (lambda text: text.replace("2026-03-20T", "2026-13-45T", 1), r"row \d+.*not a date"),
        (lambda text: text.replace("merchant", "where"), "no merchant column"),
        (lambda text: "\0".join(text), "not text"),
        (lambda text: "a," * 600_000, "longer than the limit"),
    ],
)
def test_damage_is_refused_with_its_place(load, rows, tmp_path, damage, message):
    (tmp_path / "export.csv").write_text(damage(rows.write_csv()))
    with pytest.raises(cpc.CpcError, match="export.csv.*" + message):
        load(tmp_path / "export.csv")


def test_a_truncated_archive_is_refused(load, rows, tmp_path):
    (tmp_path / "export.csv.gz").write_bytes(gzip.compress(rows.write_csv().encode())[:-500])
    with pytest.raises(cpc.CpcError, match="truncated"):
        load(tmp_path / "export.csv.gz")


@pytest.mark.parametrize(
    ("name", "merchant"),
    [
        ("clean.csv", "21"),
        ("split-columns.csv", "-7276120921399160021"),
        ("pipe", "Shop 21, Ltd"),
        ("european.csv", "Café Müller 21"),
        ("authorizations.csv", "21"),
    ],
)
def test_shared_layouts(shared, name, merchant):
    claims = shared / "layouts/claims.csv" if name == "authorizations.csv" else None
    alerts = cpc.detect(shared / "layouts" / name, fraud_reports=claims).alerts
    found = alerts.select(
        "merchant", pl.col("window_start", "window_end").cast(pl.String), "exposed_cards", "fraud_cards"
    )
    assert found.rows() == [(merchant, "2026-03-13", "2026-03-16", 16, 16)]
