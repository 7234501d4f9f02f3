"""Exports whose periods or dates are not what the model would like."""

from datetime import date, timedelta

import polars as pl
import pytest

import cpc
from cpc.errors import CpcError
from tests.worlds import LEAK, breached, honest, visitors, with_background

TIME, IS_VICTIM = pl.col("timestamp"), pl.col("fraud").any().over("card")
DAY = TIME.dt.date()


@pytest.fixture(scope="module")
def quiet():
    return with_background(honest(2500, 60, 100, 40), 0.05)


@pytest.fixture(scope="module")
def leaky(quiet):
    return breached(quiet, 20, date(2026, 4, 5), date(2026, 4, 16), used=0.3)


@pytest.mark.parametrize(("first", "last"), [("03-25", "06-08"), ("03-01", "05-20"), ("03-03", "05-28")])
def test_a_longer_history_for_victims_is_left_out(leaky, first, last):
    first, last = (date.fromisoformat(f"2026-{day}") for day in (first, last))
    result = cpc.detect(leaky.filter(IS_VICTIM | DAY.is_between(first, last)))
    even = cpc.detect(leaky.filter(first <= DAY, pl.col("fraud") | (last >= DAY)))
    assert result.alerts["merchant"].to_list() == ["20"]
    assert result.suspects.equals(even.suspects)
    assert any("longer history" in note for note in result.ranking.notes)
    assert not any("longer history" in note for note in even.ranking.notes)


def test_cards_that_join_late_are_no_reason_to_leave_days_out(leaky):
    result = cpc.detect(leaky.filter((pl.col("card") % 3 == 0) | (date(2026, 5, 25) <= DAY)))
    assert result.alerts["merchant"].to_list() == ["20"]
    assert not any("longer history" in note for note in result.ranking.notes)


def test_other_cards_from_another_period_are_refused(quiet):
    rows = quiet.filter(pl.when(IS_VICTIM).then(date(2026, 5, 1) > DAY).otherwise(date(2026, 5, 1) <= DAY))
    with pytest.raises(CpcError, match="same period for all cards"):
        cpc.detect(rows.filter(IS_VICTIM | (date(2026, 5, 1) <= DAY)))


@pytest.mark.parametrize(
    "rounded",
    [TIME.dt.month_end(), TIME.dt.month_start(), TIME.dt.truncate("1w") + timedelta(6)],
    ids=["month's end", "month's start", "week's end"],
)
def test_rounded_fraud_dates_raise_no_false_alert(quiet, leaky, rounded):
    dated = pl.when("fraud").then(rounded).otherwise(TIME).alias("timestamp")
    assert cpc.detect(quiet.with_columns(dated)).suspects["probability"].max() < 0.2
    assert cpc.detect(leaky.with_columns(dated)).alerts["merchant"].to_list() == ["20"]


def test_a_visit_counts_if_it_came_before_the_fraud_on_the_same_day(quiet):
    rows = breached(quiet, 20, used=0.5)
    middle = visitors(rows.filter(~IS_VICTIM), 20, LEAK[0] + timedelta(3), LEAK[1] + timedelta(3))["card"]
    once = rows.filter(pl.col("card").is_in(middle.implode()), merchant=20).filter(pl.len().over("card") == 1)
    once = once.filter(TIME.dt.hour().is_between(2, 21))
    shifted = [
        once[start : start + 3].with_columns(TIME + timedelta(hours=hours), fraud=True, merchant=pl.col("merchant") + 1)
        for start, hours in ((0, 1), (3, -1))
    ]
    assert [len(frauds) for frauds in shifted] == [3, 3]
    before, after = (cpc.detect(one).alerts.row(0, named=True) for one in (rows, pl.concat([rows, *shifted])))
    assert after["fraud_cards"] == before["fraud_cards"] + 3
    assert after["exposed_cards"] == before["exposed_cards"]  # a card that outlives a fraud is at risk again
