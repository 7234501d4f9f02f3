"""The rules for cases, on suspects that are written by hand."""

from contextlib import closing
from datetime import date, datetime, timedelta

import polars as pl
import pytest

from cpc.book import storage, updating
from cpc.book.recording import record_verdict
from cpc.book.records import save_cases
from cpc.detection.pipeline import run_detection
from cpc.detection.protocol import EVIDENCE, LeakDetails, Ranking, Settings
from cpc.ingest.standard import engine_on
from cpc.tables import SUSPECTS, conform
from tests.worlds import visitors

START, TODAY = date(2026, 1, 1), date(2026, 6, 1)


def leak(merchants, victims, start=10, group=None, known=False):
    window = {"window_start": START + timedelta(start), "window_end": START + timedelta(start + 10)}
    return {
        "kind": "group" if group else "merchant",
        "merchant": merchants[0],
        "merchants": list(merchants),
        "group": group,
        "group_column": group and "chain",
        "alert": not known,
        "known": known,
        "probability": 0.9,
        "fraud_cards": len(victims),
        "exposed_cards": 100,
        "expected_fraud_cards": 1.0,
        "cards": victims,
        **window,
    }


def ranking_of(*leaks):
    rows = [one | {"rank": rank} for rank, one in enumerate(leaks, 1)]
    evidence = [
        {"rank": row["rank"], "card": str(card), "purchased_at": datetime(2026, 1, 1) + timedelta(10 + card)}
        for row in rows
        for card in row["cards"]
    ]
    blank = pl.DataFrame({"date": [START]})
    details = [
        LeakDetails(row["rank"], [], {}, blank, blank, blank, blank, 0, 0, None, (0,) if row["known"] else ())
        for row in rows
    ]
    return Ranking(pl.DataFrame(rows, SUSPECTS), evidence=conform(pl.DataFrame(evidence), EVIDENCE), details=details)


def days_from(first):
    return pl.date_range(first, TODAY, eager=True).to_list()


class Days:
    def __init__(self, book):
        self.book = book

    def run(self, *leaks, due=(), first_day=START):
        self.update, ranking = updating.CaseUpdate(self.book, TODAY, days_from(first_day)), ranking_of(*leaks)
        changes = self.update.apply(ranking, ranking, set(due))
        return [f"{case.suspect['merchant']} {case.status} {changes[case.number]}" for case in self.update.cases]

    def verdict(self, is_confirmed):
        record_verdict(self.book, self.update.cases[0], is_confirmed, "", TODAY)
        save_cases(self.book, self.update.cases)


@pytest.fixture
def days(tmp_path):
    with storage.writing(tmp_path / "book", may_create=True) as book:
        days = Days(book)
        assert days.run(leak("a", range(6))) == ["a open new"]
        yield days


@pytest.mark.parametrize(
    "later",
    [
        leak("a", range(8), start=60),
        leak("a", range(20, 28), start=25),
        leak("ba", range(8)),
        leak("bca", range(20), group="BIGMART"),
        leak("bc", range(20), group="BIGMART"),
    ],
)
def test_a_case_keeps_its_number_when_its_window_or_its_place_moves(days, later):
    assert days.run(later) == [f"{later['merchant']} open grown"]


def test_a_second_leak_at_one_merchant_is_a_second_case(days):
    assert days.run(leak("a", range(20, 30), start=90), leak("a", range(6))) == ["a open unchanged", "a open new"]


def test_a_case_that_fades_and_returns_is_not_announced_again(days):
    assert days.run() == ["a faded faded"]
    assert days.run() == ["a faded unchanged"]
    assert days.run(leak("a", range(6))) == ["a open grown"]


def test_two_cases_that_turn_out_to_be_one_chain_go_on_as_the_older(days):
    days.run(leak("b", range(10, 19)), leak("a", range(6)))
    assert days.run(leak("ba", range(20), group="BIGMART")) == ["b open grown", "b faded faded"]
    assert days.update.cases[1].history[-1].note == "Case 1 now explains its victims."


@pytest.mark.parametrize("source", [leak("b", range(6)), leak("ba", range(9), group="BIGMART")])
def test_the_true_source_of_a_cleared_case_is_a_new_case(days, source):
    days.verdict(False)
    assert days.run(source) == ["a cleared unchanged", "b open new"]


def test_a_cleared_case_opens_again_only_when_it_is_due_another_check(days):
    days.verdict(False)
    assert days.run(leak("a", range(7))) == ["a cleared unchanged"]
    assert days.run(leak("a", range(14)), due=[1]) == ["a open grown"]


def test_victims_stay_in_a_case_when_their_purchases_pass_the_horizon(days):
    assert days.run(leak("a", range(3, 6), start=13), first_day=START + timedelta(13)) == ["a open unchanged"]
    [case] = days.update.cases
    assert (case.victims, case.suspect["window_start"]) == (6, START + timedelta(10))


@pytest.mark.parametrize("is_one_breach", [True, False])
def test_a_confirmed_case_becomes_its_chains_only_if_they_are_one_breach(days, monkeypatch, is_one_breach):
    rest, whole = leak("bc", range(6, 20), group="BIGMART"), leak("bca", range(20), group="BIGMART")

    def run_detection(engine, settings, intake):
        if settings.known is None:
            return ranking_of(whole) if is_one_breach else ranking_of(rest, leak("a", range(6)))
        if settings.known["chain"].item() == "BIGMART":
            return ranking_of(whole | {"known": True, "alert": False})
        return ranking_of(rest, leak("a", range(6), known=True))

    monkeypatch.setattr(updating, "run_detection", run_detection)
    days.verdict(True)
    update = updating.CaseUpdate(days.book, TODAY, days_from(START))
    ranking = update.search(None, Settings(), None)
    assert update.apply(ranking, ranking, set()) == ({1: "grown"} if is_one_breach else {1: "unchanged", 2: "new"})


def test_reissued_cards_that_see_no_more_fraud_are_no_sign_against_the_leak(rows):
    day, exposed = date(2026, 4, 2), visitors(rows, 3)["card"]
    early = rows.filter("fraud", pl.col("timestamp").dt.date() <= day)["card"]
    reissued = exposed.filter(~exposed.is_in(early.implode()))
    in_use = rows.filter(~(pl.col("card").is_in(reissued.implode()) & (pl.col("timestamp").dt.date() > day)))
    with closing(engine_on(in_use)) as engine:
        told, untold = (
            run_detection(engine, Settings(details=False, reissued=cards)).suspects.filter(merchant="3")["score"][0]
            for cards in (dict.fromkeys(map(str, reissued), day), {})
        )
    assert told > untold + 1
