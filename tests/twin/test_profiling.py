import itertools
import re
from collections import Counter
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import cpc
from tests.worlds import honest, visitors, with_background, with_fraud


def test_the_profile_is_small_and_names_nothing(source, profile):
    text = profile.to_json()
    assert len(text) < 20_000
    assert not re.search(r"Shop|4111\d{6}|2026", text)
    assert profile.profile.figures["transactions_per_card"] == pytest.approx(len(source) / 3000, rel=0.01)
    assert profile.profile.figures["victims_per_1000_cards"] == pytest.approx(60, rel=0.03)


@pytest.mark.parametrize("canary", ["card", "merchant"])
def test_a_canary_cannot_be_recognised(source, profile, canary):
    """A card with 20,000 huge frauds, or a merchant with huge sums that a few cards use."""
    extra = source.sample(20_000 if canary == "card" else 15, seed=0).with_columns(
        pl.lit("CANARY").alias(canary), amount=987_654.0
    )
    marked = cpc.profile(pl.concat([source, extra.with_columns(fraud=canary == "card")]))
    assert not re.search("CANARY|98[78][0-9]{3}|2000[01]", marked.to_json())
    for name, value in profile.profile.figures.items():
        assert marked.profile.figures[name] == pytest.approx(value, rel=0.04), name


def test_little_data_is_refused_and_few_victims_are_not_described(source):
    for cards in (0, 1, 60):
        with pytest.raises(cpc.CpcError, match="at least 20 cards"):
            cpc.profile(source.filter(pl.col("card").is_in(source["card"].unique().sort()[:cards].implode())))
    few = cpc.profile(source.with_columns(fraud=pl.col("fraud") & (pl.col("fraud").cum_sum() < 20))).profile
    assert not few.signature and not any("fraud" in name or "victim" in name for name in few.figures)


def test_a_cheating_canary_leaves_no_figure_of_its_own(source):
    visits = source.filter(~pl.col("fraud")).unique("card", keep="first", maintain_order=True).head(333)
    canary = visits.with_columns(merchant=pl.lit("CANARY"))
    marked = cpc.profile(pl.concat([source, canary, canary.with_columns(fraud=True)])).profile
    assert [name for name in marked.figures if "rogue" in name] == ["rogue_frauds_per_1000_cards"]


def test_the_overlaps_agree_with_a_count_of_all_pairs():
    rows = honest(150, 15, each=12, towns=3)
    shops = [set(own) for own in rows.group_by("card").agg("merchant")["merchant"]]
    pairs = list(itertools.permutations(shops, 2))
    customers = Counter(shop for own in shops for shop in own)
    # Each visit counts once, with a fellow drawn from that merchant's customers.
    weights = [sum(1 / customers[shop] for shop in own & other) * (len(own) - 1) / len(own) for own, other in pairs]
    shared = [(len(own & other) - 1) / max(len(own) - 1, 1) for own, other in pairs]
    figures = cpc.profile(rows).profile.figures
    any_two = sum(len(own & other) for own, other in pairs) / sum(len(own) for own, _ in pairs)
    assert figures["overlap_of_any_two_cards"] == pytest.approx(any_two, rel=0.005)
    assert figures["overlap_of_fellow_customers"] == pytest.approx(np.average(shared, weights=weights), rel=0.03)


def test_row_order_and_spelling_change_nothing(source, profile):
    merchant = "M-" + pl.col("merchant").str.strip_prefix("Shop ").str.reverse() + "7"  # still an id, and not a name
    respelled = source.reverse().with_columns(pl.col("card").str.reverse(), merchant=merchant)
    assert cpc.profile(respelled, threads=1).profile == profile.profile


def test_a_breach_is_set_aside(source, profile):
    exposed = visitors(source, "Shop 20", last=date(2026, 3, 22))["card"]
    breached = with_fraud(source, exposed, np.random.default_rng(0).uniform(25, 45, len(exposed)))
    marked = cpc.profile(breached).profile
    assert (profile.profile.breaches_set_aside, marked.breaches_set_aside, len(exposed) > 20) == (0, 1, True)
    assert marked.figures["victims_per_1000_cards"] == pytest.approx(60, rel=0.05)
    assert marked.signature["llr"]["100 to 999 cards"]["p90"] < 2


def test_the_patterns_recover_what_was_planted():
    wave = {"start": "2026-02-01", "end": "2026-02-10", "share": 0.15, "region_rank": 3}
    settings = {
        "consumers.count": 8000,
        "consumers.travel": 0.15,
        "merchants.regions": 8,
        "background.region_spread": 0,
        "background.yearly_rate": 0.15,
        "background.waves": [wave],
        "background.niches": [{"share": 0.002, "risk": 8}],
        "thieves.tested": 0.4,
        "thieves.test_merchant_share": 0.001,
        "thieves.test_merchants": 4,
        "breaches": [],
    }
    world = cpc.simulate("skimmer", overrides=settings | {"thieves.test_claimed": 0})
    patterns = cpc.profile(world.transactions).profile.patterns
    towns = {"count": 8, "share_at_merchants_of_no_town": 0.2, "share_away_from_home": 0.14}
    assert {name: patterns["towns"][name] for name in towns} == pytest.approx(towns, rel=0.15)
    victims = world.truth.frauds.filter("reported", cause="wave")["card"].n_unique()
    assert patterns["waves"]["victims_per_1000_cards"] == pytest.approx(victims / 8, rel=0.2)
    assert patterns["waves"]["share_of_the_period_before"] == pytest.approx(31 / 90, abs=0.05)
    assert patterns["card testing"] == pytest.approx(
        {"merchants": 4, "traffic_share": 0.004, "tested_share": 0.4, "disputed_share": 0}, rel=0.3
    )
    assert patterns["risky merchants"]["traffic_share"] == pytest.approx(0.002, rel=0.3)
    assert patterns["risky merchants"]["rise"] > 2  # of 8: some neighbours are risky customers yet to come


def test_one_card_sets_no_figure():
    """Among cards that shop only on weekdays by day, one has 50 huge frauds, or night habits, or shops of its own."""
    time = pl.col("timestamp")
    rows = with_background(honest(300, each=150), 0.09).filter(time.dt.hour() >= 6, time.dt.weekday() <= 5)
    rows = with_fraud(rows, np.arange(15), np.full(15, 10.5), amount=20.0)
    canary = honest(1, each=160, seed=5).with_columns(card=pl.lit(999, pl.Int64))
    plain = cpc.profile(rows).profile.figures
    for changes in (
        {"fraud": True, "amount": 7770.0},
        {"merchant": 1000 + pl.int_range(pl.len())},
    ):
        marked = cpc.profile(pl.concat([rows, canary.with_columns(**changes)])).profile.figures
        assert (marked["night_share"], marked["weekend_share"]) == (0, 0)
        assert marked["median_fraud_amount"] <= 120
        assert marked["merchants"] <= plain["merchants"] + 5


def test_one_merchant_shows_neither_its_price_nor_its_hour(source, profile):
    at_three = pl.col("timestamp").dt.truncate("1d") + pl.duration(hours=3)
    canary = source.with_columns(merchant=pl.lit("CANARY"), amount=777.0, timestamp=at_three)
    marked = cpc.profile(pl.concat([source, canary, canary])).profile
    for name in ("median_amount", "median_fraud_amount", "night_share"):
        assert marked.figures[name] == pytest.approx(profile.profile.figures[name], rel=0.03), name
    assert marked.curves["hourly rhythm"][3][1] == pytest.approx(1 / 24, rel=0.1)


def test_guessed_numbers_are_not_counted_as_cards(source, profile):
    """3,000 numbers are tried 10 times each on one Sunday, and all are declined."""
    guesses = pl.DataFrame({"card": [f"5500{number:012}" for number in range(3000)] * 10}).with_columns(
        merchant=pl.lit("Shop 7"), timestamp=datetime(2026, 3, 15, 3), amount=1.0, fraud=False
    )
    rows = pl.concat(
        [source.with_columns(response_code=pl.lit("00")), guesses.with_columns(response_code=pl.lit("14"))]
    )
    attacked = cpc.profile(rows).profile
    for name in ("cards", "transactions_per_card", "weekend_share", "victims_per_1000_cards"):
        assert attacked.figures[name] == pytest.approx(profile.profile.figures[name], rel=0.01), name
    assert attacked.patterns["declines"] == {"guessed_numbers_per_1000_cards": 1000}


def test_a_payment_pattern_needs_20_cards_and_3_merchants():
    rows = with_background(honest(400), 0.1)
    rare, shop = pl.col("card") < 19, pl.col("merchant")
    rows = rows.with_columns(
        entry_mode=pl.when(shop.is_in([20, 21]))
        .then(pl.lit("swipe"))
        .when(rare)
        .then(pl.lit("keyed"))
        .otherwise(pl.lit("chip")),
        response_code=pl.when(rare & (pl.int_range(pl.len()) % 3 == 0)).then(pl.lit("05")).otherwise(pl.lit("00")),
        terminal=pl.when(shop.is_in([20, 21])).then(pl.col("card") % 9).otherwise(0),
        chain=pl.when(shop.is_between(20, 29)).then(shop % 2),
    )
    patterns = cpc.profile(rows).profile.patterns
    assert patterns["entry modes"] == {"chip": 1}
    assert not patterns.keys() & {"declines", "terminals", "chains"}
