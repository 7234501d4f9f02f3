"""Single worlds for benchmarks/links.py. Each function plants one leak, runs `scan`, and says how it went."""

import json
import time
from contextlib import closing
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

import cpc
from benchmarks.writing import SHARED
from cpc.detection.protocol import Settings
from cpc.detection.scan.method import scan
from cpc.ingest.standard import engine_on
from cpc.linking.links import find_links
from cpc.scenario.loading import load_scenario
from cpc.screening.nuisance import varied
from cpc.simulation.world import World, generate_world

CARDS = 6_000
BIRMINGHAM = SHARED / "birmingham" / "2014-2015.parquet"
# Brands with many spellings there, as patterns that owe nothing to cpc's own linking.
BRANDS = ("^tesco", "^asda", "^sainsbury", "^bp ", "^shell ", "morrison", "^esso ", "^argos")
SPLITS = ("one id", "a new id halfway through the leak", "three ids at once", "four spellings, and no ids")
_NAMED = {"identity.names": True, "identity.cities": True}
_time, _merchant = pl.col("timestamp"), pl.col("merchant")


class Outcome(NamedTuple):
    is_first: bool  # the leak is the first suspect
    alerts: int  # that name it
    false_alerts: int
    kind: str | None  # of the best suspect that names it
    score: float  # its log odds, or else those of the last suspect


def judged(rows: pl.DataFrame, leaked: list, least_shops: int = 1) -> Outcome:
    """A suspect names the leak if its worst-hit merchant leaked, or half of its merchants did."""
    with closing(engine_on(rows)) as engine:
        suspects = scan(engine, Settings(details=False)).suspects
    guilty = [str(merchant) for merchant in leaked]
    share_guilty = pl.col("merchants").list.eval(pl.element().is_in(guilty)).list.mean()
    is_guilty = _merchant.is_in(guilty) | (share_guilty >= 0.5)
    named = suspects.filter(is_guilty, pl.col("shops") >= least_shops)
    best = named.row(0, named=True) if len(named) else {"rank": None, "kind": None, "score": suspects["score"].min()}
    false_alerts = suspects.filter("alert", ~is_guilty)
    return Outcome(best["rank"] == 1, named["alert"].sum(), len(false_alerts), best["kind"], best["score"])


def _world(name: str, seed: int, victims: float | None, overrides: dict, breached: bool = True) -> World:
    scenario = load_scenario(name, {"consumers.count": CARDS} | overrides)
    return generate_world(varied(scenario.with_victims(victims) if victims else scenario, seed), seed, breached)


def _leaked(world: World) -> list[int]:
    return world.truth.breaches["merchants"].explode().to_list()


def split_shop(victims: int, seed: int) -> dict[str, Outcome]:
    """One world's web shop under one id, and split in each of three ways."""
    world = _world("web-skimmer", seed, victims, _NAMED)
    rows, (shop,), breach = world.transactions, _leaked(world), world.truth.breaches.row(0, named=True)
    new_id, is_there = rows["merchant"].max() + 1, _merchant == shop
    middle = breach["leak_start"] + (breach["leak_end"] - breach["leak_start"]) / 2
    draw = pl.lit(np.random.default_rng(seed).integers(12, size=len(rows)))

    def with_ids(where: pl.Expr, number: pl.Expr) -> pl.DataFrame:
        return rows.with_columns(merchant=pl.when(is_there & where).then(number).otherwise(_merchant).cast(pl.Int32))

    name = rows.filter(is_there)["merchant_name"][0]
    spellings = [name, name.title(), f"WWW.{name}", name[:-2] if len(name) > 12 else f"{name} INC"]
    respelled = pl.when(is_there).then((draw % 4).replace_strict(range(4), spellings)).otherwise("merchant_name")
    by_name = rows.with_columns(merchant=pl.when(_merchant.is_not_null()).then(respelled)).drop("merchant_name")
    ids = [shop, new_id, new_id + 1, new_id + 2]
    outcomes = [
        judged(rows, ids),
        judged(with_ids(_time.dt.date() > middle, pl.lit(new_id)), ids),
        judged(with_ids(pl.lit(True), new_id + draw % 3), ids),
        judged(by_name, spellings),
    ]
    return dict(zip(SPLITS, outcomes, strict=True))


def processor(share_of_shops: float, victims: int, seed: int) -> Outcome:
    """Only a suspect with several shops names a processor's leak."""
    world = _world("processor-breach", seed, victims, {"breaches.shops": share_of_shops})
    return judged(world.transactions, _leaked(world), least_shops=2)


def brand(share_of_shops: float, victims: int, seed: int) -> Outcome:
    """A chain that only its shops' names show."""
    overrides = _NAMED | {"breaches.kind": "chain", "breaches.shops": share_of_shops, "merchants.processors": 0}
    world = _world("processor-breach", seed, victims, overrides)
    return judged(world.transactions.drop("chain"), _leaked(world), least_shops=2)


def no_breach(name: str, seed: int) -> Outcome:
    return judged(_world(name, seed, None, {"consumers.count": 4_000}, breached=False).transactions, [])


@cache
def _birmingham() -> pl.DataFrame:
    rows = pl.read_parquet(BIRMINGHAM)
    return rows.select(
        "card", "amount", merchant="merchant name", timestamp=pl.col("date").cast(pl.Datetime("us")), fraud=False
    )


def _with_frauds(rows: pl.DataFrame, visits: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each visit's card sees a fraud some 15 days later, at the merchant and for the amount of a random purchase."""
    delay = pl.duration(days=pl.lit(1 + rng.gamma(3, 5, len(visits)).astype(int)))
    frauds = rows[rng.integers(len(rows), size=len(visits))].with_columns(visits["card"], visits["timestamp"])
    frauds = frauds.with_columns(_time + delay, fraud=True).filter(_time <= rows["timestamp"].max())
    return pl.concat([rows, frauds])


def birmingham_unplanted(seed: int) -> Outcome:
    return judged(_birmingham_with_background(np.random.default_rng(seed)), [])


def _birmingham_with_background(rng: np.random.Generator) -> pl.DataFrame:
    """A tenth of the cards see fraud in the two years: half of them are any card, and half are picked by purchase."""
    rows = _birmingham()
    shuffled, count = rows[rng.permutation(len(rows))], rows["card"].n_unique() // 20
    any_card = shuffled.unique("card", keep="first", maintain_order=True)
    any_card = any_card[rng.choice(len(any_card), count, replace=False)]
    return _with_frauds(rows, pl.concat([any_card, shuffled.tail(count)]), rng)


def _first_visits(at_site: pl.DataFrame, cards: int, longest: int, rng: np.random.Generator) -> pl.DataFrame | None:
    """The first visits of so many cards from a random day on, if they come within `longest` days."""
    first, last = _birmingham().select(first=_time.min(), last=_time.max()).row(0)
    start = first + timedelta(int(rng.integers(60, (last - first).days - longest - 45)))
    visits = at_site.filter(_time.is_between(start, start + timedelta(longest))).sort("timestamp", "card")
    visits = visits.unique("card", keep="first", maintain_order=True)
    return visits.filter(_time <= visits["timestamp"][cards - 1]) if len(visits) >= cards else None


def birmingham_brand(seed: int) -> Outcome:
    """All of a brand's names leak until 60 cards are exposed, and 25 of those see fraud."""
    rng, visits = np.random.default_rng(seed), None
    while visits is None:
        at_brand = _birmingham().filter(_merchant.str.contains(rng.choice(BRANDS)))
        visits = _first_visits(at_brand, 60, 90, rng)
    victims = visits[rng.choice(len(visits), 25, replace=False)]
    return judged(_with_frauds(_birmingham_with_background(rng), victims, rng), at_brand["merchant"].unique())


def birmingham_store(seed: int) -> Outcome:
    """One name with a store number, of a brand, leaks until 12 cards are exposed, and 10 of those see fraud."""
    rng, visits = np.random.default_rng(seed), None
    numbered = _birmingham().filter(_merchant.str.contains("|".join(BRANDS)), _merchant.str.contains(r"\d{3}"))
    stores = numbered.filter(pl.col("card").n_unique().over("merchant") >= 12)["merchant"].unique().sort()
    while visits is None:
        store = rng.choice(stores)
        visits = _first_visits(numbered.filter(merchant=store), 12, 90, rng)
    victims = visits[rng.choice(len(visits), 10, replace=False)]
    return judged(_with_frauds(_birmingham_with_background(rng), victims, rng), [store])


def credit_union(name: str) -> tuple[int, int]:
    """The alerts on one of the two exports, and its breaches that exactly one alert names."""
    folder = SHARED / "credit-union" / name
    alerts = cpc.detect(folder / "authorizations.parquet", fraud_reports=folder / "disputes.csv").alerts
    truth = folder / "truth" / "breaches.json"
    breaches = json.loads(truth.read_text()).values() if truth.exists() else []
    return len(alerts), sum(alerts["merchant"].is_in(breach["mids"]).sum() == 1 for breach in breaches)


def linking_seconds(count: int) -> float:
    """The CPU time to link so many distinct names, each with one purchase."""
    rng = np.random.default_rng(0)
    words = pl.Series(["".join(word) for word in rng.choice(list("ABCDEFGHIKLMNOPRSTUVWY"), (20_000, 6))])
    first, second = (pl.lit(words.gather(rng.integers(len(words), size=count))) for _ in range(2))
    number = pl.int_range(count)
    name = (
        pl.when(number % 3 == 0)
        .then(pl.format("{} SHOP*{}", pl.lit(words[:50].gather(np.arange(count) % 50)), 10**8 + number * 7))
        .when(number % 3 == 1)
        .then(pl.format("{} STORE {}", first, number))
        .otherwise(pl.format("{} {}", first, second))
    )
    when = pl.datetime(2026, 1, 1) + pl.duration(minutes=number % 100_000)
    with closing(engine_on(pl.select(card=number % 50_000, merchant=name, timestamp=when, fraud=False))) as engine:
        started = time.process_time()
        find_links(engine)
        return time.process_time() - started
