"""What real exports hold, against theory. A tolerance is about four standard errors."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cpc
from cpc.scenario.loading import load_scenario
from cpc.simulation.world import generate_world

DAY = pl.col("timestamp").dt.date()
APPROVED = {"response_code": "00", "transaction_type": "purchase"}


def simulate(name, seed=0, **overrides):
    world = cpc.simulate(name, seed=seed, overrides={key.replace("__", "."): value for key, value in overrides.items()})
    return world.transactions.collect(), world.truth


@cache
def credit_union():
    """With far more fraud and every column, so that small differences show."""
    return simulate("credit-union", background__gangs__yearly_rate=0.3, issuer__hidden_columns=[])


def shares(rows, column):
    return dict(rows[column].value_counts(normalize=True).rows())


def homes(rows):
    in_shops = rows.filter(~pl.col("fraud")).drop_nulls("region")
    return in_shops.group_by("card").agg(home=pl.col("region").mode().min())


def with_rows(frauds, rows):
    return frauds.select("card", "timestamp", "cause", "breach").join(rows, on=["card", "timestamp"])


def test_entry_modes_follow_the_weights_of_the_category_or_else_the_scenario():
    rows, _ = simulate("pump-skimmer", payments__holder_spread=0, payments__merchant_spread=0, payments__habit=0)
    expected = {
        ("fuel", False): {"chip": 0.4, "contactless": 0.15, "wallet": 0.1, "swipe": 0.35},
        ("retail", False): {"chip": 0.48, "contactless": 0.3, "wallet": 0.15, "swipe": 0.06, "keyed": 0.01},
        ("retail", True): {"online": 0.45, "stored": 0.55},
        ("services", True): {"online": 0.3, "stored": 0.7},
    }
    for (category, online), weights in expected.items():
        assert shares(rows.filter(category=category, online=online), "entry_mode") == pytest.approx(weights, abs=0.01)


@pytest.mark.parametrize("habit", [0, 0.7])
def test_two_visits_agree_by_habit_or_by_chance(habit):
    even = {"entry_modes": {"chip": 1, "swipe": 1, "online": 1, "stored": 1}, "holder_spread": 0, "merchant_spread": 0}
    rows, _ = simulate("skimmer", consumers__count=3000, payments=even | {"habit": habit})
    again = rows.drop_nulls("merchant").select(
        (pl.col("entry_mode") == pl.col("entry_mode").shift()).over("card", "merchant")
    )
    assert again["entry_mode"].mean() == pytest.approx(habit**2 + (1 - habit**2) / 2, abs=0.01)


def test_holders_differ_as_their_spread_says():
    two = {"entry_modes": {"chip": 1, "swipe": 1, "online": 1}, "merchant_spread": 0, "habit": 0, "holder_spread": 0.5}
    rows, _ = simulate("dunning", consumers__count=800, consumers__activity_shape=1e6, payments=two)
    own = rows.group_by("card").agg((pl.col("entry_mode") == "chip").mean())["entry_mode"].to_numpy()
    # The log odds are a difference of two normals, and 178 purchases add a variance of about 4 / 178.
    assert np.log(own / (1 - own)).var() == pytest.approx(2 * 0.5**2 + 4 / 178, rel=0.2)


def test_entry_modes_and_names_change_no_other_column():
    plain, _ = simulate("skimmer", consumers__count=2000, issuer__missing_merchant=0)
    changes = {"payments__entry_modes": {"chip": 1, "online": 1}, "identity__names": True, "merchants__processors": 9}
    richer, _ = simulate("skimmer", consumers__count=2000, issuer__missing_merchant=0, **changes)
    assert richer.drop("entry_mode", "merchant_name", "processor").equals(plain)


@pytest.mark.parametrize("name", ["pump-skimmer", "web-skimmer", "processor-breach", "changed-id"])
def test_the_exposed_are_exactly_those_whose_rows_the_breach_saw(name):
    rows, truth = simulate(name, consumers__count=6000, issuer={}, background={}, warm_up_days=0)
    breach = truth.breaches.row(0, named=True)
    seen = rows.filter(DAY.is_between(breach["leak_start"], breach["leak_end"]), ~pl.col("fraud"))
    seen = seen.join(truth.frauds, on=["card", "timestamp"], how="anti")
    for column, key in (("merchant", "merchants"), ("terminal", "terminals"), ("entry_mode", "entry_modes")):
        if breach[key]:
            seen = seen.filter(pl.col(column).is_in(breach[key]))
    assert set(seen["card"]) == set(truth.exposed["card"]) != set()


def test_each_breach_leads_to_its_kind_of_fraud():
    changes = {"breaches__elsewhere": 0, "thieves__tested": 0, "issuer__hidden_columns": []}
    rows, truth = simulate("credit-union", **changes)
    pumps, web, processor = truth.breaches.to_dicts()
    counterfeit, online = (with_rows(truth.frauds.filter(breach=number), rows) for number in (0, 1))
    assert (set(counterfeit["entry_mode"]), set(online["entry_mode"])) == ({"swipe"}, {"online"})
    (city,) = set(counterfeit["city"])
    assert city != rows.filter(merchant=pumps["merchants"][0])["city"][0]
    assert online["online"].all() and len(web["merchants"]) >= 2
    served = rows.filter(processor=processor["processor"], online=False)["merchant"].drop_nulls().unique()
    assert served.is_in(processor["merchants"]).mean() == pytest.approx(0.4, abs=2 / len(served) ** 0.5)


def test_a_gang_steals_at_its_rate_in_one_town_and_spends_in_another():
    gang = {"yearly_rate": 0.1, "one_town": True, "fraud": "counterfeit", "own_city": True, "outlets": 4, "days": 20}
    changes = {"consumers__opening": 0, "consumers__closing": 0, "merchants__regions": 3, "breaches": []}
    rows, truth = simulate("skimmer", background={"gangs": [gang]}, issuer={}, **changes)
    spent = with_rows(truth.frauds, rows).join(homes(rows), on="card")
    assert spent["card"].n_unique() == pytest.approx(20_000 * 0.1 * 90 / 365, rel=0.2)
    (city,) = set(spent["region"])
    town = max(shares(spent, "home").items(), key=lambda pair: pair[1])
    assert town[0] != city and town[1] > 0.97
    assert spent["merchant"].n_unique() <= 4
    assert (spent["timestamp"].max() - spent["timestamp"].min()).days <= 20 + 2


def test_delays_follow_their_curves():
    breach = {"share": 0.05, "leak_start": "2026-01-01", "leak_end": "2026-01-03", "used": 1}
    rows, truth = simulate(
        "skimmer",
        breaches=[breach | {"delay_curve": [2, 4, 40, 50]}],
        background={},
        thieves={"purchases": 1},
        consumers={"count": 8000},
        merchants__regions=1,
        issuer={"report_delay_curve": [0, 1, 30]},
    )
    first = truth.frauds.join(truth.exposed, on="card", suffix="_exposed")
    for later, earlier, curve in (
        ("timestamp", "timestamp_exposed", [2, 4, 40, 50]),
        ("reported_at", "timestamp", [0, 1, 30]),
    ):
        days = (first[later] - first[earlier]).dt.total_seconds().to_numpy() / 86_400
        points = np.array([0.1, 0.6, 0.9]) * (curve[-1] - curve[-2]) + curve[-2], [curve[1] + 1]
        for point in np.concatenate(points):
            assert (days < point).mean() == pytest.approx(
                np.interp(point, curve, np.linspace(0, 1, len(curve))), abs=0.05
            )
    assert len(first) > 1200 and rows["fraud"].sum() == len(first)


@pytest.mark.parametrize(("warm_up", "ratio"), [(0, 0.3), (60, 1)])
def test_after_a_warm_up_fraud_runs_at_its_usual_level_from_the_first_day(warm_up, ratio):
    """Without one, cash-out at a mean of 20 days after the test builds up as 1 - exp(-t / 20): 0.3 over 15 days."""
    thieves = {"tested": 1, "test_lead_days": 20, "purchases": 1}
    changes = {"background": {"yearly_rate": 4}, "issuer": {}, "consumers": {"count": 6000, "daily_rate": 0.1}}
    rows, _ = simulate("no-breach", warm_up_days=warm_up, thieves=thieves, **changes)
    assert rows.select(DAY.min()).item() == date(2026, 1, 1)
    assert rows.filter("fraud", DAY.le(date(2026, 1, 15))).height == pytest.approx(ratio * 6000 * 4 * 15 / 365, rel=0.2)


def test_rows_that_are_not_purchases_come_at_their_rates():
    rows, _ = credit_union()
    rows = rows.filter(DAY.is_between(date(2026, 1, 5), date(2026, 4, 25)))
    bought, types = rows.filter(**APPROVED), dict(rows["transaction_type"].value_counts().rows())
    assert rows.filter(~pl.col("response_code").is_in(["00", "14", "43"])).height / len(bought) == pytest.approx(
        0.035, rel=0.03
    )
    assert types["reversal"] / len(bought) == pytest.approx(0.003, rel=0.07)
    assert types["refund"] / len(bought) == pytest.approx(0.012, rel=0.05)
    held = rows.filter(transaction_type="preauth")
    assert set(held["category"]) == {"fuel", "travel"} and set(held["amount"]) == {1}
    assert held.filter(category="fuel").height / bought.filter(category="fuel").height == pytest.approx(0.6, rel=0.02)


def test_a_credit_undoes_an_earlier_purchase_that_was_not_claimed():
    rows, _ = simulate(
        "credit-union", consumers__count=2000, warm_up_days=0, issuer__reissue=False, background={"purchase_rate": 0.2}
    )
    credits = rows.filter(pl.col("amount") < 0).with_columns(-pl.col("amount"))
    assert set(credits["transaction_type"]) == {"refund", "reversal"}
    undone = credits.join(rows.filter(fraud=False, **APPROVED), on=["card", "amount", "category"], suffix="_bought")
    assert undone.filter(pl.col("timestamp_bought") < pl.col("timestamp"))["transaction_id"].n_unique() == len(credits)


def test_subscriptions_are_monthly_at_one_price():
    quiet = {"count": 3000, "daily_rate": 1e-6, "online_share": 0.2}
    payments = {"entry_modes": {"chip": 1, "online": 1}, "subscriptions": 2}
    rows, _ = simulate("no-breach", consumers=quiet, payments=payments, background={}, issuer={})
    assert len(rows) == pytest.approx(3000 * 2 * 3, rel=0.05) and set(rows["entry_mode"]) == {"stored"}
    assert rows.group_by("merchant").agg(pl.col("amount").n_unique())["amount"].max() == 1
    single = rows.filter(pl.len().over("card", "merchant") == 3)
    assert set(single.select(DAY.diff().over("card", "merchant")).drop_nulls()["timestamp"]) == {timedelta(30)}


def test_a_bin_attack_tries_a_run_of_numbers_of_which_an_eighth_were_issued():
    attack = {"start": "2026-02-10", "hours": 6, "guesses": 8000, "approved": 0.5, "used": 0.4, "delay_days": 2}
    changes = {"consumers": {"count": 6000, "daily_rate": 0.5, "online_share": 0.2}, "issuer": {}}
    rows, truth = simulate("no-breach", background={"bin_attacks": [attack]}, **changes)
    (merchant,) = truth.roles.filter(role="bin-attack")["merchant"]
    hits = truth.frauds.filter(pl.col("timestamp") == pl.col("timestamp").min().over("card"))
    tried = pl.concat(
        part.select("card", "merchant", "timestamp") for part in (rows.filter(pl.col("response_code") != "00"), hits)
    )
    tried = tried.sort("timestamp", "card")
    assert set(tried["merchant"]) == {merchant} and set(tried["card"].diff().drop_nulls()) == {1} and len(tried) == 8000
    assert tried["timestamp"].max() - tried["timestamp"].min() <= timedelta(hours=6)
    never_issued = rows.filter(response_code="14")
    assert len(never_issued) == pytest.approx(7000, rel=0.02)
    assert rows.join(never_issued, on="card", how="semi").height == len(never_issued)
    assert len(hits) == pytest.approx(500, rel=0.15)
    assert (truth.frauds["card"].value_counts()["count"] > 1).mean() == pytest.approx(0.4, abs=0.09)


def test_a_closed_card_is_only_ever_declined():
    rows, _ = credit_union()
    later = rows.filter(pl.col("timestamp") > pl.col("reported_at").min().over("card"))
    assert shares(later, "response_code").keys() <= {"43", "54", "N7"} and len(later) > 100


def test_shops_have_several_ids_at_the_rates_asked_for_and_the_truth_links_them():
    changes = {"identity__several_ids": 0.2, "identity__new_ids": 0.1, "issuer__missing_merchant": 0, "breaches": []}
    rows, truth = simulate("credit-union", consumers__count=3000, **changes)
    assert truth.shops["shop"].n_unique() == pytest.approx(3000 * (1 - 0.8 * 0.9), rel=0.12)
    # Each of 2 or 3 ids, and twice as many after a change.
    assert len(truth.shops) + 3000 - truth.shops["shop"].n_unique() == pytest.approx(3000 * 1.3 * 1.1, rel=0.04)
    linked = (
        rows.join(truth.shops, on="merchant").group_by("shop").agg(pl.col("city", "category", "processor").n_unique())
    )
    assert linked.drop("shop").max().row(0) == (1, 1, 1)
    assert rows.group_by("terminal").agg(pl.col("merchant").n_unique())["merchant"].max() == 1


def test_a_new_id_takes_over_in_the_middle_of_the_leak_and_without_the_leak_too():
    scenario = load_scenario("changed-id", {"consumers.count": 6000, "identity.several_ids": 0})
    breached, clean = (generate_world(scenario, 0, breached) for breached in (True, False))
    for world in (breached, clean):
        own = world.transactions.filter(
            pl.col("merchant").is_in(breached.truth.breaches["merchants"].explode().to_list())
        )
        (_, _, retired), (_, took_over, _) = (
            own.group_by("merchant").agg(first=DAY.min(), last=DAY.max()).sort("first").rows()
        )
        assert date(2026, 1, 26) <= retired < took_over <= date(2026, 2, 4)


def test_names_are_untidy_at_the_rates_asked_for():
    identity = {"names": True, "name_width": 20, "facilitated": 0.3, "respelled": 0.2}
    rows, _ = simulate("skimmer", identity=identity, merchants__size_curve=[[0, 1]], issuer={})
    named = rows.group_by("merchant").agg(
        pl.col("chain").first(), pl.col("merchant_name").mode().min(), ways=pl.col("merchant_name").n_unique()
    )
    assert rows["merchant_name"].str.len_chars().max() == 20
    own, chained = named.filter(pl.col("chain").is_null()), named.drop_nulls("chain")
    assert own["merchant_name"].str.contains("*", literal=True).mean() == pytest.approx(0.3, abs=0.035)
    assert chained["merchant_name"].str.contains(r" #\d").mean() > 0.8  # a long brand's number is cut off
    assert (
        chained.group_by("chain")
        .agg(pl.col("merchant_name").str.head(5).str.to_uppercase().n_unique())["merchant_name"]
        .max()
        == 1
    )
    assert 0.1 < (named["ways"] == 2).mean() < 0.225  # a spelling that differs only past the width doesn't show
    rows, _ = simulate(
        "skimmer", identity={"names": True, "name_width": 60, "renamed": 1}, consumers__count=3000, issuer={}
    )
    changes = rows.sort("timestamp").group_by("merchant").agg(pl.col("merchant_name").rle_id().max(), pl.len())
    assert changes["merchant_name"].max() == 1 and changes.filter(pl.col("len") > 100)["merchant_name"].mean() > 0.9


def test_no_new_column_gives_a_thief_away():
    rows, truth = credit_union()
    previous = pl.col("transaction_type", "response_code").shift().over("card").name.prefix("previous_")
    rows = rows.with_columns(previous, step=pl.col("transaction_id").diff()).with_row_index().filter(**APPROVED)
    by_thief = pl.col("transaction_id").is_in(truth.frauds.filter(cause="gang")["transaction_id"].implode())
    thieves, honest = rows.filter(by_thief), rows.filter(~by_thief)
    assert len(thieves) > 5000
    subscription = (pl.col("entry_mode") == "stored") & ((pl.col("amount") * 100).round() % 100 == 99)
    for measure in (
        pl.col("transaction_id"),
        pl.col("transaction_id") % 10,
        pl.col("step"),
        pl.col("timestamp").dt.second(),
        pl.col("timestamp").dt.microsecond(),
        pl.col("timestamp").dt.hour(),
        (pl.col("amount") * 100).round() % 10,
    ):
        samples = (part.filter(~subscription).select(measure).to_series().drop_nulls() for part in (thieves, honest))
        assert stats.ks_2samp(*samples).pvalue > 1e-4, measure
    for event, among in (
        (pl.col("merchant").is_null(), True),
        (pl.col("terminal").is_null(), True),
        (pl.col("merchant_name").is_null(), True),
        (pl.col("previous_response_code") == "51", pl.col("online")),
        (pl.col("previous_transaction_type") == "preauth", pl.col("category") == "fuel"),
    ):
        seen, usual = (part.filter(among).select(event).to_series().drop_nulls() for part in (thieves, honest))
        assert stats.binomtest(seen.sum(), len(seen), usual.mean()).pvalue > 1e-4, event


def test_no_id_tells_which_merchant_leaked_or_which_ids_are_one_shop():
    changes = {"consumers.count": 300, "breaches.count": 12, "warm_up_days": 0}
    truths = [cpc.simulate("credit-union", seed=seed, overrides=changes).truth for seed in range(3)]
    for truth in truths:
        ids = 3000 + len(truth.shops) - truth.shops["shop"].n_unique()
        assert stats.kstest(truth.breaches["merchants"].explode().to_numpy() / ids, "uniform").pvalue > 1e-3
        gaps = truth.shops.filter(pl.len().over("shop") == 2).select(pl.col("merchant") - pl.col("shop"))["merchant"]
        assert stats.kstest(gaps.filter(gaps > 0).to_numpy() / ids, stats.triang(0).cdf).pvalue > 1e-3


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.fixed_dictionaries(
        {"consumers.count": st.integers(1, 150), "consumers.daily_rate": st.sampled_from([1e-4, 0.5])},
        optional={
            "warm_up_days": st.just(0),
            "merchants.regions": st.just(1),
            "issuer.reissue": st.just(False),
            "payments.subscriptions": st.just(0),
            "payments.declines": st.sampled_from([0, 1]),
            "payments.refunds": st.just(1),
            "identity.new_ids": st.just(1),
            "identity.several_ids": st.just(1),
            "background.gangs.yearly_rate": st.just(30),
            "background.bin_attacks": st.just([]),
            "consumers.closing": st.just(1),
        },
    ),
    st.integers(0, 100),
)
def test_any_mix_of_features_gives_a_consistent_world(overrides, seed):
    world = cpc.simulate("credit-union", seed=seed, overrides=overrides)
    rows, frauds = world.transactions.collect(), world.truth.frauds
    assert rows["transaction_id"].is_unique().all()
    assert rows.select(DAY.is_between(world.scenario.start, world.scenario.end).all()).item()
    assert rows["card"].rle().len() == rows["card"].n_unique()
    assert rows.select((pl.col("timestamp").diff().over("card") >= timedelta(0)).all()).item()
    assert set(rows.filter("fraud")["transaction_id"]) == set(frauds.filter("reported")["transaction_id"])
    assert (rows["fraud"] == rows["reported_at"].is_not_null()).all()


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("skimmer", {"breaches.entry_modes": ["swipe"]}, "needs entry modes"),
        ("pump-skimmer", {"breaches.entry_modes": ["magstripe"]}, "'swipe'"),
        ("pump-skimmer", {"breaches.entry_modes": ["online"]}, "no terminal left"),
        ("pump-skimmer", {"breaches.terminals": 6}, "merchants.terminals to 7"),
        ("pump-skimmer", {"breaches.fraud": "online"}, "online fraud has no city"),
        ("pump-skimmer", {"payments.entry_modes.chpi": 1}, "Did you mean 'chip'"),
        ("skimmer", {"payments.entry_modes.chip": 1}, "online or stored"),
        ("dunning", {"background.bin_attacks": [{}]}, "needs online merchants"),
        ("skimmer", {"breaches.kind": "processor"}, "merchants.processors"),
        ("skimmer", {"breaches.leak_start": "2025-12-20"}, "warm_up_days"),
        ("skimmer", {"breaches.new_id": True}, "give the breach away"),
        ("skimmer", {"identity.renamed": 0.5}, "set names to true"),
    ],
)
def test_a_feature_that_lacks_another_is_refused(name, overrides, message):
    with pytest.raises(cpc.CpcError, match=message):
        cpc.simulate(name, overrides=overrides)
