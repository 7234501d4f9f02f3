"""Inputs of several files, sheets or joined exports."""

import bz2
import json
import shutil
import zipfile
from compression import zstd
from datetime import datetime

import polars as pl
import pytest

import cpc
from tests.ingest.exports import EARLY, TIME, assert_same, cells, workbook

CARD = pl.col("card")
SPACED = CARD.str.replace(r"(\d{4})(\d{4})(\d{4})", "$1 $2-$3 ")


@pytest.fixture
def in_two(export, saved):
    """The export in two files, or in one with a repeated header, with the later part changed."""

    def save(change, joined=False):
        early, late = (export.drop("transaction_id").filter(part) for part in (EARLY, ~EARLY))
        if joined:
            return saved(change(late), "in/a.csv", before=early.write_csv())
        saved(early, "in/a.csv")
        return saved(change(late), "in/b.csv").parent

    return save


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.with_columns(SPACED),
        lambda rows: rows.with_columns(pl.format('="{}"', "card"), pl.format("'{}'", "merchant")),
        lambda rows: rows.select(reversed(rows.columns)).rename({"card": "Card Number", "timestamp": "Date"}),
        lambda rows: rows.with_columns(TIME.dt.strftime("%d %b %Y %H:%M")),
    ],
)
def test_parts_that_mean_the_same_are_read_alike(load, export, in_two, change):
    assert_same(load(in_two(change))[0], export)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.with_columns(account=CARD.str.slice(6, 9)).drop("card"), "no card in common"),
        (lambda rows: rows.rename({"timestamp": "posting_date"}), "The time is"),
        (lambda rows: rows.drop("amount"), "--amount none"),
    ],
)
def test_files_that_mean_other_things_are_refused(load, in_two, change, message):
    with pytest.raises(cpc.CpcError, match=rf"(?=.*a\.csv)(?=.*b\.csv).*{message}"):
        load(in_two(change))


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.col("merchant").cast(int), "is spelled"),
        (pl.format("Shop {}", "merchant"), "no merchant in common"),
        (CARD.hash(1), "no card in common"),
        (-pl.col("amount"), "signs"),
    ],
)
def test_parts_that_spell_values_differently_are_refused(load, in_two, column, message, joined):
    name = column.meta.root_names()[0]
    with pytest.raises(cpc.CpcError, match=message):
        load(in_two(lambda rows: rows.with_columns(column.alias(name)), joined))


def test_joined_exports(load, export, in_two):
    loaded, intake = load(in_two(lambda rows: rows, joined=True))
    assert_same(loaded, export)
    assert intake.set_aside == {"repeated_header": 1}
    with pytest.raises(cpc.CpcError, match="another order"):
        load(in_two(lambda rows: rows.select("merchant", "card", "timestamp", "amount", "fraud"), joined=True))


def test_a_file_with_the_other_date_order_is_refused(load, export, saved):
    saved(export.filter(TIME.dt.month() == 3), "in/march.csv", datetime_format="%d/%m/%Y %H:%M")
    april = export.filter(TIME.dt.month() == 4, TIME.dt.day() <= 12)
    with pytest.raises(cpc.CpcError, match=r"march\.csv writes dates day-first.*april\.csv"):
        load(saved(april, "in/april.csv", datetime_format="%m/%d/%Y %H:%M").parent)


def test_one_daily_file_with_the_other_date_order_is_refused(load, export, saved):
    for (day,), rows in export.group_by(TIME.dt.date()):
        path = saved(rows, f"in/{day}.csv", datetime_format="%d/%m/%Y %H:%M")
    assert_same(load(path.parent)[0], export)
    odd = export.filter(TIME.dt.date() == pl.date(2026, 4, 3))
    with pytest.raises(cpc.CpcError, match=r"2026-04-03\.csv"):
        load(saved(odd, "in/2026-04-03.csv", datetime_format="%m/%d/%Y %H:%M").parent)


def test_files_cut_by_card_need_share_no_card(load, export, saved):
    saved(export.filter(CARD < "4532010100"), "in/a.csv")
    assert_same(load(saved(export.filter(CARD >= "4532010100"), "in/b.csv").parent)[0], export)


@pytest.mark.parametrize("ids", ["none", "shared", "counted in each file"])
def test_overlapping_files_count_a_row_once_and_keep_identical_purchases(load, export, saved, ids):
    twins = pl.concat([export, export[::50].with_columns(pl.col("transaction_id") + 10**6)]).sort("timestamp")
    early = twins.filter(pl.datetime(2026, 4, 5) > TIME).with_columns(pl.col("fraud") & EARLY)  # not yet reported
    for name, rows in (("a", early), ("b", twins.filter(~EARLY))):
        rows = rows if ids == "shared" else rows.drop("transaction_id")
        path = saved(rows.with_row_index("id") if ids.startswith("counted") else rows, f"in/{name}.csv")
    assert_same(load(path.parent)[0], twins)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_folder_names_add_columns_and_replace_none(load, export, tmp_path, kind):
    for (merchant,), rows in export.rename({"timestamp": "posted_at"}).group_by("merchant"):
        (folder := tmp_path / f"date=2026-05-01/card=1/merchant={merchant}").mkdir(parents=True)
        getattr(rows.drop("merchant"), f"write_{kind}")(folder / f"part.{kind}")
    assert_same(load(tmp_path)[0], export)


def test_a_workbook_as_people_make_it(load, export, tmp_path):
    rows = export.select(
        CARD.alias("Card\nNumber"), "merchant", "amount", "fraud", date=TIME.dt.date(), time=TIME.dt.time()
    )
    sheets = {"data": cells(rows), "old": cells(rows), "read me": [["Exported in May"]]}
    workbook(tmp_path / "export.xls", sheets, hidden=["old"])
    loaded, intake = load(tmp_path)
    assert_same(loaded, export)
    assert ["hidden" in note for note in intake.notes()] == [True, False]


def test_a_wrapped_header_in_a_csv(load, export, saved):
    assert_same(load(saved(export.rename({"card": "Card\nNumber"}), before="Report\n"))[0], export)


def test_a_sheet_that_continues_without_a_header_is_refused(load, export, tmp_path):
    with pytest.raises(cpc.CpcError, match=r"sheet 2.*sheet 1"):
        load(workbook(tmp_path / "export.xlsx", {"1": cells(export[:99]), "2": export[99:200].rows()}))


def test_a_json_key_that_appears_late(load, export, tmp_path):
    records = [*export.to_dicts() * 4, export.row(0, named=True) | {"reported_at": datetime(2026, 5, 1), "amount": 1}]
    (tmp_path / "export.jsonl").write_text("\n".join(json.dumps(record, default=str) for record in records))
    assert load(tmp_path)[0]["reported_at"].count() == 1


def test_cpcs_own_files_are_not_data(load, export, saved, tmp_path, dunning):
    saved(export)
    shutil.copytree(dunning, tmp_path / "world")
    cpc.detect(export, method="count", out=tmp_path / "found")
    for name in ("suspects.csv", "result.json"):
        shutil.copy(tmp_path / "found" / name, tmp_path / f"copy of {name}")
    loaded, intake = load(tmp_path)
    assert_same(loaded, export)
    assert "simulated world" in intake.notes()[0]
    with pytest.raises(cpc.CpcError, match="both a simulated world and"):
        load(saved(export, "world/mine.csv").parent)


@pytest.mark.parametrize("ids", [[], ["transaction_id"]])
@pytest.mark.parametrize("coarse", ["%F %H:%M", "%F"])
def test_an_overlap_is_seen_where_one_file_lost_its_seconds(load, export, saved, ids, coarse):
    rows = export.with_columns(TIME + pl.duration(seconds=17)).drop(ids)
    saved(rows[:5000], "in/a.csv")
    loaded, _ = load(saved(rows[4000:], "in/b.csv", datetime_format=coarse).parent)
    assert_same(*(frame.with_columns(TIME.dt.truncate("1d")) for frame in (loaded, rows)))


def test_overlapping_exports_joined_with_their_byte_order_marks(load, export, saved):
    rows = export.drop("transaction_id")
    assert_same(load(saved(rows[4000:], before=f"\ufeff{rows[:5000].write_csv()}\ufeff"))[0], export)


def test_dates_that_a_spreadsheet_swapped_are_refused_whatever_the_format(load, export, saved):
    written = pl.when(TIME.dt.day() <= 12).then(TIME.dt.strftime("%Y-%d-%m")).otherwise(TIME.dt.strftime("%d/%m/%Y"))
    with pytest.raises(cpc.CpcError, match="other way round"):
        load(saved(export.with_columns(written)), date_format="day-first")


def test_a_file_in_cents_beside_one_in_dollars_is_refused(load, rows, saved, tmp_path):
    in_cents = rows.filter(~EARLY).with_columns((pl.col("amount") * 100).round().cast(pl.Int64))
    saved(rows.filter(EARLY).with_columns(currency=pl.lit("USD")), "a.csv")
    saved(in_cents.with_columns(currency=pl.lit("USD")), "b.csv")
    with pytest.raises(cpc.CpcError, match=r"b\.csv seem to be in cents"):
        load(tmp_path)
    saved(in_cents.with_columns(currency=pl.lit("JPY")), "b.csv")
    assert len(load(tmp_path)[0]) == len(rows)


def test_archives_and_underscored_files_in_a_folder_are_read(load, rows, saved, tmp_path):
    first, second, third, fourth, fifth = (part.write_csv().encode() for part in rows.iter_slices(len(rows) // 5 + 1))
    (tmp_path / "_late.csv").write_bytes(first)
    (tmp_path / "a.csv.zst").write_bytes(zstd.compress(second))
    (tmp_path / "b.csv.bz2").write_bytes(bz2.compress(third))
    with zipfile.ZipFile(tmp_path / "c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"x/1.csv": fourth, "2.csv": fifth, "__MACOSX/2.csv": b"\0", "about.pdf": b"%"}.items():
            archive.writestr(name, content)
    loaded, intake = load(tmp_path)
    assert_same(loaded, rows)
    assert "about.pdf" in intake.notes()[0]
    (tmp_path / "d.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")
    with pytest.raises(cpc.CpcError, match=r"d\.7z is an archive"):
        load(tmp_path)
