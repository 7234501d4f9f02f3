"""`cpc check`, on worlds from the tests' own generator."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import cpc
from tests.worlds import LEAK, breached, card_number, cpc_json, honest, visitors, with_background, with_fraud

NAMES = {3: "Café Müller", 7: "RIVER BOOKS", 0: "SAFFRON #101", 8: "SAFFRON #102", 9: "SAFFRON #103"}


@pytest.fixture(scope="module")
def clean():
    return with_background(honest(cards=1000), 0.04)


@pytest.fixture(scope="module")
def named(rows):
    name = pl.col("merchant").replace_strict(NAMES, default=None)
    return rows.with_columns(merchant_name=name, city=pl.format("Town {}", "merchant"))


def victims_after_visit(rows, visits):
    frauds = rows.filter("fraud").join(visits, on="card")
    day = (pl.col("timestamp") - rows["timestamp"].dt.truncate("1d").min()).dt.total_minutes() / 1440
    return frauds.filter(day.floor() > pl.col("day").floor())["card"].n_unique()


def test_a_true_tip_gives_the_leak_that_detect_finds(rows):
    found, checked = cpc.detect(rows), cpc.check(rows, at=3)
    fields = ["merchant", "alert", "window_start", "window_end", "exposed_cards", "fraud_cards"]
    assert checked.suspects.select(fields).rows() == found.alerts.select(fields).rows()
    assert set(checked.evidence["card"]) == set(found.evidence["card"])
    assert checked.missed is None


def test_a_leak_too_faint_for_the_search_is_believed_on_a_tip(clean):
    stolen = visitors(clean, 35).head(4)
    rows = with_fraud(clean, stolen["card"], stolen["day"] + np.array([9, 12, 15, 19]))
    assert cpc.detect(rows).alerts.is_empty()
    suspect = cpc.check(rows, at=35, from_=LEAK[0], to=LEAK[1]).suspect
    assert suspect["alert"]
    assert (suspect["window_start"], suspect["window_end"]) == LEAK
    assert suspect["exposed_cards"] == len(visitors(rows, 35))


def test_an_innocent_merchant_is_not_blamed_for_the_victims_of_a_leak_elsewhere(rows):
    checked = cpc.check(rows, at=0, from_=LEAK[0], to=LEAK[1])
    visits = visitors(rows, 0)
    assert checked.suspect["probability"] < 0.2
    assert checked.suspect["exposed_cards"] == len(visits)
    assert checked.suspect["fraud_cards"] == victims_after_visit(rows, visits) == len(checked.evidence)
    assert any("1 leak elsewhere" in note for note in checked.notes)
    assert checked.to_dict()["alerts"] == []
    from_the_leak = set(rows.filter("fraud")["card"]) & set(visitors(rows, 3)["card"]) & set(visits["card"])
    assert f"include about {len(from_the_leak)} from other leaks" in checked.conclusion
    assert checked.suspect["expected_fraud_cards"] == pytest.approx(len(from_the_leak) + 0.03 * len(visits), abs=1.5)


def test_a_tip_with_the_wrong_dates_is_pointed_to_the_right_ones(rows):
    checked = cpc.check(rows, at=3, from_="2026-03-01", to="2026-03-07")
    assert not checked.suspect["alert"]
    assert f"from {LEAK[0]} to {LEAK[1]}" in checked.conclusion


def test_where_the_data_says_nothing_the_probability_stays_at_the_prior(clean):
    last_day = clean["timestamp"].max().date()
    checked = cpc.check(clean, at=30, from_=last_day, to=last_day, prior=0.3)
    assert checked.suspect["probability"] == pytest.approx(0.3, abs=0.02)
    assert "missed even if thieves use every card" in checked.conclusion


def test_a_leak_well_above_the_size_that_could_be_missed_is_found(clean):
    dates = {"from_": LEAK[0], "to": date(2026, 3, 24)}
    missed = cpc.check(clean, at=1, **dates).missed
    assert missed.cards == len(visitors(clean, 1, *dates.values()))
    assert 3 <= missed.victims < 0.1 * missed.cards  # with no victim at all, the limit is log(20) = 3
    assert cpc.check(breached(clean, 1, used=2 * missed.share), at=1, **dates).suspect["alert"]


def test_a_merchant_that_only_thieves_use_is_answered_as_such(clean, tmp_path):
    rows = with_fraud(clean, np.arange(12), np.arange(20, 32), merchants=[99])
    checked = cpc.check(rows, at=99, out=tmp_path / "out")
    assert (checked.suspect["exposed_cards"], checked.suspect["alert"]) == (0, False)
    assert "The fraud itself took place there, on 12 cards" in checked.conclusion


def test_a_merchant_in_a_groups_leak_is_answered_with_its_own_cards(clean):
    rows = clean
    for merchant in range(24, 40, 2):
        rows = breached(rows, merchant, used=0.15, seed=merchant)
    rows = rows.with_columns(processor=pl.when(pl.col("merchant") >= 24).then(pl.col("merchant") % 2).otherwise(2))
    checked = cpc.check(rows, at=38)
    suspect = checked.suspect
    assert (suspect["kind"], suspect["merchants"], suspect["alert"]) == ("merchant", ["38"], True)
    assert suspect["exposed_cards"] == len(visitors(rows, 38, suspect["window_start"], suspect["window_end"]))
    assert "part of a wider leak, at processor 0" in checked.conclusion


def test_a_known_breach_is_answered_as_known(rows):
    checked = cpc.check(rows, at=3, known=pl.DataFrame({"merchant": [3]}))
    assert (checked.suspect["known"], checked.suspect["alert"]) == (True, False)
    assert checked.conclusion.startswith("This is a known breach")


@pytest.mark.parametrize(
    ("asked", "ids"),
    [("café müller, town 3", ["3"]), ("003", ["3"]), ("saffron #101", ["0"]), ("Saffron", ["0", "8", "9"])],
)
def test_a_name_means_its_merchant_and_only_a_brands_own_name_the_brand(named, asked, ids):
    assert sorted(cpc.check(named, at=asked).suspect["merchants"]) == ids


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "RIVR BOKS"}, r"(?i)The nearest are: RIVER BOOKS, Town 7 \(merchant 7\)"),
        ({"at": 3, "from_": "2027-01-01"}, "outside the data, which runs from 2026-03-01"),
        ({"at": 3, "from_": "2026-03-09", "to": "2026-03-01"}, "Put them in order"),
        ({"at": 3, "card_list": [1]}, "Give one tip"),
        ({"at": 3, "prior": 1}, "between 0 and 1"),
        ({"card_list": [10**7]}, "none of its 1 card is in the transactions"),
    ],
)
def test_a_tip_that_cannot_be_checked_is_refused_with_the_reason(named, options, message):
    with pytest.raises(cpc.CpcError, match=message):
        cpc.check(named, **options)


def test_a_list_of_cards_points_to_its_merchant_before_any_fraud(clean):
    cards = visitors(clean, 9)["card"].to_list()
    checked = cpc.check(clean.with_columns(fraud=False), card_list=[*cards, 10**7])
    suspect = checked.suspect
    assert (suspect["merchant"], suspect["window_start"], suspect["window_end"]) == ("9", *LEAK)
    assert checked.common_point.listed_cards == checked.common_point.all_cards == len(cards)
    assert not suspect["alert"]
    assert any("1 more card" in note for note in checked.notes)


def test_a_list_from_some_of_a_groups_merchants_names_those(clean):
    rows = clean.with_columns(processor=pl.col("merchant") % 3)
    cards = pl.concat(visitors(rows, merchant) for merchant in (21, 27, 33, 36))["card"].unique().to_list()
    checked = cpc.check(rows, card_list=cards)
    suspect = checked.suspect
    assert (suspect["group"], sorted(suspect["merchants"])) == ("0", ["21", "27", "33", "36"])
    for card, merchant in checked.cards_at_risk.select("card", "merchant").cast(int).rows():
        assert card in visitors(rows, merchant)["card"]


def test_the_busiest_cards_have_no_merchant_in_common(clean, tmp_path):
    busiest = clean.filter(~pl.col("fraud")).group_by("card").len().sort("len", "card").tail(80)["card"]
    checked = cpc.check(clean, card_list=busiest.to_list(), out=tmp_path / "out")
    assert (checked.suspect["merchant"], checked.common_point, checked.suspect["exposed_cards"]) == (None, None, 80)
    assert "no merchant in common" in (tmp_path / "out" / "report.html").read_text()
    assert checked.evidence["merchant"].is_null().all()


def test_the_command_checks_a_networks_list_and_leaves_out_closed_cards(rows, export, saved, tmp_path):
    exposed = [card_number(card) for card in visitors(rows, 3)["card"]]
    victims = set(export.filter("fraud")["card"])
    closed, *still_open = [card for card in exposed if card not in victims]
    cards = export.select(pl.col("card").unique())
    cards = cards.with_columns(status=pl.when(card=closed).then(pl.lit("Closed")).otherwise(pl.lit("Active")))
    listed = saved(pl.DataFrame({"PAN": exposed}), "list.csv")
    status, out = saved(cards, "cards.csv"), tmp_path / "out"
    result = cpc_json("check", saved(export), "--card-list", listed, "--card-status", status, "--out", out)
    (suspect,) = result["suspects"]
    assert (suspect["merchant"], suspect["alert"], suspect["exposed_cards"]) == ("0003", True, len(exposed))
    assert sorted(pl.read_csv(out / "cards-at-risk.csv", infer_schema=False)["card"]) == sorted(still_open)
    assert len(pl.read_csv(out / "evidence.csv")) == suspect["fraud_cards"]
    assert not any(card in (out / "report.html").read_text() for card in exposed)
