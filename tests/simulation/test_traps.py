"""Each trap has its property, and strongly enough to fool a simple method."""

from datetime import date, timedelta
from functools import cache

import polars as pl
import pytest

import cpc
from cpc.scenario.catalogue import trap_names


@cache
def world(name, seed=1):
    made = cpc.simulate(name, seed=seed)
    return made.transactions.collect(), made.truth


def ranking(name, method, top=10**6, **options):
    return cpc.detect(world(name)[0], method=method, top=top, **options).suspects


def first(name, method, **options):
    return int(ranking(name, method, 1, **options)["merchant"][0])


def is_fooled(name, method):
    """It misses the source in at least half of six worlds."""
    misses = 0
    for seed in range(1, 7):
        rows, truth = world(name, seed)
        breach = truth.breaches.row(0, named=True)
        misses += int(cpc.detect(rows, method=method).suspects["merchant"][0]) not in breach["merchants"]
        if misses == 3:
            return True
    return False


def role(name, which):
    return set(world(name)[1].roles.filter(role=which)["merchant"])


def guilty(name):
    return set(world(name)[1].breaches["merchants"].explode())


def told(name):
    breach = world(name)[1].breaches.row(0, named=True)
    return {key: breach[key] for key in ("exploit_start", "exploit_end")}


def customers(name, merchant):
    return set(world(name)[0].filter(merchant=merchant, fraud=False)["card"])


def victims(name, cause=None):
    frauds = world(name)[1].frauds.filter("reported")
    return set((frauds.filter(cause=cause) if cause else frauds)["card"])


def region(name, merchant):
    return world(name)[0].filter(merchant=merchant)["region"][0]


def check_giant(name):
    assert first(name, "count") in role(name, "giant")
    assert len(customers(name, first(name, "count"))) > 0.9 * 20_000


def check_tiny_merchant(name):
    scores = ranking(name, "chi-square").head(30)
    unlucky = ranking(name, "llr").filter(pl.col("fraud_cards") == pl.col("exposed_cards"), pl.col("fraud_cards") >= 2)
    assert len(unlucky) >= 3
    assert (scores["exposed_cards"] <= 3).any()


def check_busy_cards(name):
    rows = world(name)[0]
    cards = (
        rows.group_by("card")
        .agg(
            rate=pl.len() / (pl.col("timestamp").max() - pl.col("timestamp").min()).dt.total_days().clip(30),
            victim=pl.col("fraud").any(),
        )
        .sort("rate")
    )
    assert cards.tail(5000)["victim"].mean() > 4 * cards.head(5000)["victim"].mean()
    assert ranking(name, "llr", **told(name)).filter(pl.col("exposed_cards") > 2000)["score"].max() > 8


def check_neighbours(name):
    (source,) = guilty(name)
    best = ranking(name, "llr", 8, **told(name)).filter(pl.col("merchant") != str(source))
    assert sum(region(name, int(merchant)) == region(name, source) for merchant in best["merchant"]) >= 5
    assert best["score"][0] > 5


def check_regional_wave(name):
    assert len(victims(name, "wave")) > 60
    fooled = first(name, "llr-weekly")
    assert fooled not in guilty(name)
    assert len(customers(name, fooled) & victims(name, "wave")) > 20


def check_niche_merchant(name):
    (niche,) = role(name, "niche")
    own, defrauded = customers(name, niche), victims(name, "background")
    assert len(own & defrauded) / len(own) > 4 * len(defrauded - own) / (20_000 - len(own))
    assert first(name, "llr") == niche


def check_card_testing(name):
    assert first(name, "llr") in role(name, "testing")


def check_cash_out(name):
    frauds = world(name)[1].frauds.filter(cause="breach").drop_nulls("merchant")
    assert set(frauds["merchant"]) <= role(name, "cash-out")
    assert len(role(name, "cash-out")) <= 3
    assert first(name, "llr") in role(name, "cash-out")


def check_rogue_merchant(name):
    assert first(name, "llr") in role(name, "rogue")


def check_chain_breach(name):
    truth = world(name)[1]
    assert len(guilty(name)) >= 5
    assert truth.breaches["victims"].item() / len(guilty(name)) < 6
    assert is_fooled(name, "chi-square")


def check_terminal_skimmer(name):
    rows, truth = world(name)
    breach = truth.breaches.row(0, named=True)
    there = rows.filter(
        pl.col("timestamp").dt.date().is_between(breach["leak_start"], breach["leak_end"]),
        merchant=breach["merchants"][0],
    )
    assert breach["exposed_cards"] < 0.7 * there["card"].n_unique()
    assert first(name, "smoothed-ratio") not in guilty(name)


def check_slow_leak(name):
    exposed = world(name)[1].exposed.filter(pl.col("card").is_in(victims(name, "breach")))
    assert len(exposed) / 17 < 3.5  # a week
    assert is_fooled(name, "llr-weekly")


def check_open_leak(name):
    truth = world(name)[1]
    assert truth.exposed["timestamp"].max().date() >= date(2026, 3, 30)
    assert truth.frauds.filter(cause="breach")["timestamp"].min().date() < date(2026, 3, 5)
    assert is_fooled(name, "smoothed-ratio")


def check_twice_exposed(name):
    exposed = world(name)[1].exposed
    assert exposed["card"].is_duplicated().sum() / 2 > 0.2 * len(exposed.filter(breach=1))
    assert set(map(int, ranking(name, "llr", 2)["merchant"])) != guilty(name)


def check_late_reports(name):
    frauds = world(name)[1].frauds
    assert frauds["reported"].mean() < 0.45
    assert (frauds["reported_at"] - frauds["timestamp"]).mean().days >= 12
    assert is_fooled(name, "chi-square")


def check_small_issuer(name):
    assert len(victims(name, "breach")) < 16
    assert is_fooled(name, "smoothed-ratio")


def check_many_breaches(name):
    sizes = world(name)[1].breaches["victims"]
    assert (len(sizes), sizes.min() < 25, sizes.max() > 230) == (20, True, True)
    assert len(set(map(int, ranking(name, "llr", 20)["merchant"])) & guilty(name)) < 12


def check_no_breach(name):
    assert not guilty(name)
    assert ranking(name, "llr-weekly", 1)["score"].item() > 4


def share_exposed(name):
    """Of the breached merchant's customers during the leak."""
    rows, truth = world(name)
    breach = truth.breaches.row(0, named=True)
    during = pl.col("timestamp").dt.date().is_between(breach["leak_start"], breach["leak_end"])
    return breach["exposed_cards"] / rows.filter(during, pl.col("merchant").is_in(guilty(name)))["card"].n_unique()


def check_pump_skimmer(name):
    assert share_exposed(name) < 0.4
    assert len(victims(name) - victims(name, "breach")) / 20_000 == pytest.approx(0.03, rel=0.25)
    assert is_fooled(name, "llr-weekly")


def check_web_skimmer(name):
    assert share_exposed(name) < 0.8
    frauds = world(name)[1].frauds.filter("reported", entry_mode="online")
    assert (frauds["cause"] == "breach").mean() < 0.15
    assert is_fooled(name, "llr-weekly")


def check_processor_breach(name):
    rows = world(name)[0].filter(pl.col("merchant").is_in(guilty(name)))
    assert (rows["processor"].n_unique(), rows["region"].n_unique() >= 5) == (1, True)
    assert is_fooled(name, "llr-weekly")


def check_fast_breach(name):
    truth = world(name)[1]
    used = truth.frauds.filter(cause="breach").group_by("card").agg(used=pl.col("timestamp").min())
    delays = used.join(truth.exposed, on="card").select(pl.col("used") - pl.col("timestamp")).to_series()
    assert delays.quantile(0.8) < timedelta(2.5)


def check_slow_card_testing(name):
    frauds = world(name)[1].frauds.filter(cause="background")
    leads = frauds.group_by("card").agg(lead=pl.col("timestamp").sort().diff().drop_nulls().first())["lead"]
    assert timedelta(6) < leads.median() < timedelta(9)
    assert first(name, "llr") in role(name, "testing")


def check_bin_attack(name):
    rows, (attacked,) = world(name)[0], role(name, "bin-attack")
    assert rows.filter(response_code="14", merchant=attacked)["card"].n_unique() > 3000
    assert len(victims(name, "bin-attack")) > 2 * len(victims(name, "breach"))
    assert int(cpc.detect(rows.filter(response_code="00"), method="llr-weekly").suspects["merchant"][0]) == attacked


def check_first_day_cheat(name):
    days = world(name)[1].frauds.filter(cause="rogue")["timestamp"].dt.date()
    assert (days <= date(2026, 1, 3)).sum() > 0.06 * len(days) and days.min() == date(2026, 1, 1)
    assert first(name, "llr-weekly") not in guilty(name)


def check_changed_id(name):
    rows, truth = world(name)
    exposed = truth.exposed.filter(pl.col("card").is_in(victims(name, "breach")))
    split = exposed.join(rows, on=["card", "timestamp"])["merchant"].drop_nulls().value_counts(normalize=True)
    assert split["proportion"].max() < 0.75
    assert truth.shops.filter(pl.col("merchant").is_in(guilty(name)))["shop"].n_unique() == 1


@pytest.mark.parametrize("name", trap_names())
def test_trap(name):
    globals()["check_" + name.replace("-", "_")](name)
    world.cache_clear()
