import polars as pl
import pytest

import cpc
from cpc.ingest.period import Period, period_of
from cpc.ingest.standard import engine_on
from cpc.tables import day_number
from tests.ingest.exports import TIME
from tests.worlds import START, honest, with_background

FRAUD = pl.col("fraud")


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (FRAUD.any().over("card"), {}, "every row is marked"),
        (pl.int_range(pl.len()).alias("card"), {}, "every row is marked"),
        (pl.when(~FRAUD).then(TIME), {}, "All of the frauds were set aside"),
        (FRAUD, {"where": "amount < 100"}, "All of the frauds were set aside"),
        (pl.when(FRAUD).then(TIME.min() - pl.duration(hours=1)).otherwise(TIME), {}, "no purchase before"),
        (pl.int_range(pl.len()).alias("merchant"), {}, "Check --merchant"),
        (TIME.dt.truncate("1mo"), {"merchant": "amount"}, "only 2 dates"),
        (pl.when(TIME.dt.month() == 4).then("merchant"), {}, "have no merchant"),
        (FRAUD & (FRAUD.cum_sum() <= 2), {}, "only 2 cards"),
    ],
)
def test_nothing_found_is_said_only_of_data_that_could_show_a_breach(rows, change, options, words):
    result = cpc.detect(rows.with_columns(change), **options)
    assert words in result.conclusion
    assert "No common point" not in result.to_json()
    assert words in cpc.queue(rows.with_columns(change), **options).conclusion


def test_sound_data_without_a_breach():
    assert cpc.detect(with_background(honest(), 0.1)).conclusion.startswith("No common point found")


@pytest.mark.parametrize("days", [20, 40, 90, 400])
def test_frauds_long_after_the_purchases_are_found_or_refused(rows, days):
    try:
        result = cpc.detect(rows.with_columns(timestamp=TIME + pl.duration(days=days * FRAUD.cast(int))))
    except cpc.CpcError as error:
        assert "purchases" in str(error)
    else:
        assert result.alerts["merchant"].to_list() == ["3"]


def test_what_was_skipped_is_in_the_result_and_the_report(rows, saved, tmp_path):
    saved(pl.concat([rows, rows[:2].with_columns(TIME + pl.duration(days=900))]))
    (tmp_path / "april.pdf").touch()
    result = cpc.detect(tmp_path, method="count")
    for text in (" ".join(result.to_dict()["notes"]), result.report()):
        assert "april.pdf" in text and "2 rows dated months away" in text


def test_the_period_ignores_a_thin_tail_and_the_queue_agrees(rows):
    late = rows[:20].with_columns(timestamp=TIME.max() + pl.duration(days=pl.int_range(20) + 60), fraud=False)
    first = day_number(START.date())
    assert period_of(engine_on(pl.concat([rows, late]))) == Period(first, first + 49, first + 49)
    assert cpc.queue(pl.concat([rows, late])).today == rows["timestamp"].max().date()
