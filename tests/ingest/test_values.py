import polars as pl
import pytest

import cpc
from tests.ingest.exports import EARLY, TIME, assert_same, cells, label, workbook
from tests.worlds import START, card_number

CARD, AMOUNT = pl.col("card"), pl.col("amount")


@pytest.mark.parametrize(
    ("layout", "stated", "unit"),
    [
        ("%y%j", "%y%j", "1d"),
        ("%y%m%d%H%M%S", "YYMMDDhhmmss", "1m"),
        ("%y%m%d%H%M", "%y%m%d%H%M", "1m"),
        ("%Y-%d-%m %H:%M", "%Y-%d-%m", "1m"),
        ("%y-%m-%d", "year-first", "1d"),
    ],
)
def test_a_stated_format_is_obeyed_and_is_never_guessed(load, rows, saved, layout, stated, unit):
    path, expected = saved(rows, datetime_format=layout), rows.with_columns(TIME.dt.truncate(unit))
    assert_same(load(path, date_format=stated)[0], expected)
    if layout != "%y%j":  # which has no likely rival
        with pytest.raises(cpc.CpcError, match="--date-format"):
            load(path)


def test_dates_that_break_the_stated_format_are_refused(load, rows, saved):
    for layout, stated in (("%m/%d/%Y", "%d/%m/%Y"), ("%s", "%Y%m%d")):
        with pytest.raises(cpc.CpcError, match="not a date in the format"):
            load(saved(rows, datetime_format=layout), date_format=stated)


@pytest.mark.parametrize(("unit", "step"), [("seconds", "1s"), ("hours", "1h"), ("days", "1d")])
def test_counts_since_a_start_must_be_declared(load, rows, saved, unit, step):
    path = saved(rows.with_columns(getattr((TIME - START).dt, f"total_{unit}")()))
    with pytest.raises(cpc.CpcError, match="hours since"):
        load(path)
    assert_same(load(path, date_format=f"{unit} since 2026-03-01")[0], rows.with_columns(TIME.dt.truncate(step)))


def test_a_column_of_days_needs_no_declaring(load, rows, saved):
    days = rows.with_columns(day=(TIME - START).dt.total_days()).drop("timestamp")
    assert load(saved(days))[0]["day"].sort().to_list() == days["day"].to_list()


@pytest.mark.parametrize(
    ("usual", "other", "hours"), [("+09:00", "Z", -9), (" EST", " PST", -3), ("-0330", "+01", 4.5)]
)
def test_different_offsets_are_put_on_one_clock(load, rows, saved, usual, other, hours):
    shifted = (TIME + pl.duration(minutes=int(60 * hours))).dt.strftime("%FT%T") + other
    written = pl.when(CARD % 4 == 0).then(shifted).otherwise(TIME.dt.strftime("%FT%T") + usual)
    loaded, intake = load(saved(rows.with_columns(timestamp=written)))
    assert_same(loaded, rows)
    assert usual.strip() in intake.notes()[0]


def test_files_in_different_zones_are_put_on_one_clock(load, rows, tmp_path):
    zoned = rows.with_columns(TIME.dt.replace_time_zone("Asia/Tokyo"))
    zoned[:5000].write_parquet(tmp_path / "a.parquet")
    zoned[5000:].with_columns(TIME.dt.convert_time_zone("UTC")).write_parquet(tmp_path / "b.parquet")
    assert_same(load(tmp_path)[0], rows)


def test_parquet_loads_whatever_its_other_columns_hold(load, export, tmp_path):
    frame = export.with_columns(CARD.str.decode("hex"), wait=TIME - TIME, parts=pl.struct(TIME), clock=TIME.dt.time())
    frame = frame.to_pandas().assign(note=None, raw=b"\xff")
    frame.assign(timestamp=frame["timestamp"].dt.tz_localize("+05:30")).to_parquet(tmp_path / "rows.parquet")
    assert_same(load(tmp_path)[0], export)


@pytest.mark.parametrize(("form", "currency"), [("Rs.{}", "Rs"), ("{} kr.", "kr"), ("{} DR", None), ("-{}", None)])
def test_amounts(load, rows, saved, form, currency):
    whole = rows.with_columns(AMOUNT.round())
    loaded, _ = load(saved(whole.with_columns(pl.format(form, AMOUNT.cast(int)).alias("amount"))))
    assert_same(loaded, whole)
    assert loaded["currency"].unique().to_list() == [currency]


@pytest.mark.parametrize("written", ["#DIV/0!", "２０.２５", "1/2"])
def test_what_is_no_amount_is_refused(load, rows, saved, written):
    with pytest.raises(cpc.CpcError, match="is not an amount"):
        load(saved(rows.with_columns(amount=pl.when(CARD == 7).then(pl.lit(written)).otherwise(AMOUNT.cast(str)))))


def test_a_spreadsheets_day_numbers(load, rows, saved):
    assert_same(load(saved(rows.with_columns(TIME.dt.epoch("s") / 86_400 + 25_569)))[0], rows)


def test_a_rare_f_is_no_known_label(load, rows, saved):
    with pytest.raises(cpc.CpcError, match="unknown fraud label 'F'"):
        load(saved(rows.with_columns(fraud=label("F", "N"))))
    assert_same(load(saved(rows.with_columns(fraud=label("T", "F"))))[0], rows)


def test_minus_one_is_no_known_label(load, rows, saved):
    with pytest.raises(cpc.CpcError, match="unknown fraud label '-1'"):
        load(saved(rows.with_columns(fraud=pl.when(CARD == 7).then(-1).otherwise(pl.col("fraud").cast(int)))))


@pytest.mark.parametrize(
    ("column", "no", "yes"),
    [
        ("response_code", "00", "05"),
        ("response_code", "0", "N7"),
        ("Response", "Approved", "Do not honor"),
        ("declined", "N", "Y"),
        ("approved", "Approved", "Not approved"),
        ("approved", "1", "0"),
        ("status", "settled", "cancelled"),
    ],
)
def test_declines(load, rows, saved, column, no, yes):
    loaded, _ = load(saved(rows.with_columns(label(yes, no).alias(column))))
    assert (loaded["declined"] == loaded["fraud"]).all()
    assert "closed" not in loaded.columns


@pytest.mark.parametrize(("yes", "no"), [("Held", "Approved"), ("0", "1")])
def test_unclear_outcomes_are_asked_about(load, rows, saved, yes, no):
    path = saved(rows.with_columns(response=label(yes, no)))
    with pytest.raises(cpc.CpcError, match="--declined-value"):
        load(path)
    loaded, _ = load(path, declined_value=yes)
    assert (loaded["declined"] == loaded["fraud"]).all()


def test_an_unknown_status_is_reported(load, rows, saved):
    status = (CARD % 3).replace_strict({0: "Active", 1: "Closed - lost", 2: "K"})
    loaded, intake = load(saved(rows.with_columns(status=status)))
    assert (loaded["closed"] == (loaded["card"].cast(int) % 3 == 1)).all()
    assert "'K'" in intake.notes()[0]


@pytest.mark.parametrize("marking", ["sign", "negative purchases", "type"])
def test_refunds_reduce_the_loss_and_expose_no_card(load, rows, saved, marking):
    undone = pl.col("fraud") & (CARD % 2 == 0)
    refunds = pl.concat([rows.filter(undone).with_columns(AMOUNT / 4), rows.filter(~pl.col("fraud"))[::40]])
    refunds = refunds.with_columns(TIME + pl.duration(minutes=1), fraud=False, tran_type=pl.lit("Reversal"))
    both = pl.concat([rows.with_columns(tran_type=pl.lit("Purchase")), refunds])
    if marking != "type":
        sign = pl.when(pl.col("tran_type") == ("Reversal" if marking == "sign" else "Purchase")).then(-1).otherwise(1)
        both = both.with_columns(AMOUNT * sign).drop("tran_type")
    loaded, intake = load(saved(both))
    assert_same(loaded, rows.with_columns(amount=pl.when(undone).then(AMOUNT * 0.75).otherwise(AMOUNT)))
    assert intake.set_aside == {"refund": len(refunds)}


@pytest.mark.parametrize(
    "rounded",
    [
        CARD.str.head(15) + "0",
        pl.when(EARLY).then(CARD).otherwise(CARD.str.head(15) + "0"),
        (CARD + "11").cast(int).cast(float).cast(int).cast(str),
        pl.when(pl.col("transaction_id") == 8000).then(pl.lit("4.53201E15")).otherwise(CARD),
    ],
)
@pytest.mark.parametrize("role", ["card", "merchant"])
def test_rounded_ids_are_refused(load, export, saved, rounded, role):
    damaged = export.with_columns(rounded.alias(role))
    with pytest.raises(cpc.CpcError, match=f"the {role} .* as text"):
        load(saved(pl.concat([damaged[:1].with_columns(pl.lit("TOTAL").alias(role)), damaged])))


def test_long_numbers_in_a_workbook_are_refused(load, rows, tmp_path):
    numbers = rows[:2000].with_columns((CARD + 453_201_123_456_700_000).cast(float))
    with pytest.raises(cpc.CpcError, match="as text"):
        load(workbook(tmp_path / "export.xlsx", {"data": cells(numbers)}))


@pytest.mark.parametrize(
    "form", ["453201******{}", "XXXX XXXX XXXX {}", "...{}", "Visa ending in {}", "453201-{}", "453201000000{}", "{}"]
)
def test_masks_that_merge_cards_are_refused_and_the_advice_works(load, rows, saved, form):
    number = CARD * 7 + pl.int_range(pl.len()) % 7
    digits = number.map_elements(lambda n: card_number(n)[-4:], pl.String)
    name = "last4" if form == "{}" else "pan"
    masks = rows.select(pl.format(form, digits).alias(name), pl.exclude("card"), holder=pl.format("H{}x", number))
    path = saved(pl.concat([masks[:1].with_columns(pl.lit("TOTAL").alias(name)), masks[1:]]))
    with pytest.raises(cpc.CpcError, match=f"masked.*--card '{name},COLUMN'"):
        load(path)
    assert load(path, card=f"{name},holder")[0]["card"].n_unique() == masks["holder"].n_unique() + 1


@pytest.mark.parametrize("column", ["merchant_category_code", "mcc_code", "line"])
def test_the_category(load, rows, saved, column):
    path = saved(rows.with_columns(pl.lit("5411").alias(column)))
    assert set(load(path, category="line" if column == "line" else None)[0]["category"]) == {"5411"}


def test_a_condition_sees_a_late_code_with_a_letter(load, rows, saved):
    coded = rows.with_columns(code=pl.when(pl.int_range(pl.len()) > 5000).then(pl.lit("N7")).otherwise(pl.lit("51")))
    assert_same(load(saved(coded), where="code <> '51'")[0], rows[5001:])


def test_broken_rows_after_many_blank_lines_are_refused(load, rows, saved):
    path = saved(rows[:9].with_columns(more=1), before=rows.write_csv() + " \n" * 15_000, include_header=False)
    with pytest.raises(cpc.CpcError, match="row is broken"):
        load(path)


@pytest.mark.parametrize(
    ("column", "purchase", "refund"), [("Dr/Cr", "D", "C"), ("reversal_flag", "N", "Y"), ("mti", "0200", "0420")]
)
def test_any_of_several_columns_marks_a_refund(load, rows, saved, column, purchase, refund):
    marked = [
        part.with_columns(pl.lit(mark).alias(column))
        for part, mark in ((rows, purchase), (rows.filter("fraud"), refund))
    ]
    loaded, _ = load(saved(pl.concat(marked).with_columns(tran_type=pl.lit("POS"))))
    assert_same(loaded, rows.with_columns(AMOUNT * ~pl.col("fraud")))


def test_a_misspelt_label_is_refused(load, rows, saved):
    with pytest.raises(cpc.CpcError, match="Did you mean 'Declined'"):
        load(saved(rows.with_columns(response=label("Declined", "Approved"))), declined_value="Declines")


def test_honest_ids_that_end_in_zeros_are_kept(load, export, saved):
    padded = export.with_columns(merchant="4455667788" + pl.col("merchant") + "00", transaction_id=TIME.dt.epoch("ns"))
    assert_same(load(saved(padded))[0], padded)


def test_cards_that_lost_their_zeros_halfway_are_refused(load, rows, saved):
    with pytest.raises(cpc.CpcError, match="leading zeros"):
        load(saved(rows.with_columns(card=pl.when(EARLY).then(CARD.cast(str).str.zfill(6)).otherwise(CARD.cast(str)))))


@pytest.mark.parametrize("in_files", [False, True])
def test_columns_that_play_no_role_change_nothing(load, rows, tmp_path, in_files):
    wider = rows.with_columns(file_index=pl.int_range(pl.len()), note=None, file=pl.lit("a"))
    wider[:5000].write_parquet(tmp_path / "a.parquet")
    wider[4000:].write_parquet(tmp_path / "b.parquet")
    assert_same(load(tmp_path if in_files else wider)[0], rows)


@pytest.mark.parametrize(
    "layout",
    [
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%d-%b-%y %I.%M.%S.000000000 %p +01:00",
        "%d-%b-%Y %I.%M.%S %p AMERICA/NEW_YORK",
        "%Y-%m-%d-%H.%M.%S.000000",
        "%a %b %d %H:%M:%S CET %Y",
        "%a %b %e %H:%M:%S %Y",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
        "%d%b%Y:%H:%M:%S",
    ],
)
def test_timestamps_of_databases_and_java(load, rows, saved, layout):
    written = TIME.dt.strftime(layout)
    assert_same(load(saved(rows.with_columns(written if "%a" in layout else written.str.to_uppercase())))[0], rows)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_second_row_with_the_status_reversed_undoes_the_first(load, rows, tmp_path, sign):
    undone = rows.filter("fraud")[:5]
    reversals = undone.with_columns(AMOUNT * sign, TIME + pl.duration(hours=1), fraud=False, status=pl.lit("Reversed"))
    pl.concat([rows.with_columns(status=pl.lit("Posted")), reversals]).write_parquet(tmp_path / "rows.parquet")
    loaded, intake = load(tmp_path)
    assert intake.set_aside == {"refund": 5}
    assert loaded.filter("fraud")["amount"].sum() == pytest.approx(rows.filter("fraud")[5:]["amount"].sum())


def test_a_purchase_with_the_status_reversed_exposes_its_card_and_loses_nothing(load, rows, saved):
    loaded, _ = load(saved(rows.with_columns(status=label("reversed", "posted"))))
    assert_same(loaded, rows)
    assert loaded["declined"].equals(loaded["fraud"], check_names=False)


def test_masks_of_two_or_three_digits(load, rows, saved):
    digits = (CARD * 2 + pl.int_range(pl.len()) % 2).cast(pl.String).str.zfill(3)
    with pytest.raises(cpc.CpcError, match="masked"):
        load(saved(rows.with_columns(card="XX" + digits)))
    assert "just 3 digits" in load(saved(rows.with_columns(card=digits)))[1].notes()[0]
