"""Whether a twin ranks methods as its source does."""

import itertools
import math
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import cpc
from benchmarks.twin_sources import outside_sources, random_scenario
from benchmarks.writing import SEED, table, verdict, write_report
from cpc.api.inputs import open_input
from cpc.detection.exposure import exposure_views
from cpc.detection.methods import BUILT_IN, SCAN
from cpc.detection.protocol import Settings
from cpc.detection.scores import SCORES
from cpc.ingest.standard import engine_on
from cpc.scenario.settings import Scenario
from cpc.screening.background import prepare_background
from cpc.screening.metrics import credited
from cpc.screening.planting import plant
from cpc.seeds import derive
from cpc.simulation.world import World, generate_world

RANDOM_SOURCES = 20
WORLDS, SCANNED_WORLDS = 20, 6  # scan takes several times as long as all the other methods together
MOST_GAP, SHARE_WITHIN = 0.15, 0.9
METHOD = f"""Each source is profiled and calibrated. The twin's breach is then planted in the source, and simulated in \
the twin. A method's *top-1 rate* is the share of worlds in which it ranks the breached merchant first, and its *gap* \
is the difference between that rate on the source and on the twin. The simple methods get {WORLDS} worlds on each \
side, and `scan` {SCANNED_WORLDS}. The twin's own breach is easy to find in many sources, so the simple methods are \
also tried on one with half as many victims.

These samples are small. Chance alone gives a gap a standard error of up to {math.sqrt(0.5 / WORLDS):.2f}, or \
{math.sqrt(0.5 / SCANNED_WORLDS):.2f} for `scan`. *Beyond chance* is the gap less two standard errors, so a source \
can pass with a true gap well above {MOST_GAP}. Two methods are in a *clear order* if their rates on the source \
differ by over two standard errors. It is *reversed* if the other method has the higher rate on the twin, by any amount.

The random sources have every setting drawn from the ranges in `benchmarks/twin_sources.py`, with a seed on which \
nothing was tuned. The other four were looked at during development. They are the Fraud Detection Handbook's \
simulator (Le Borgne, Siblini, Lebichot and Bontempi), Ted Dunning's log-synth, a debit export from an unrelated \
generator, and Birmingham City Council's real purchase-card data with one fraud marked on 4% of its cards."""


class Rate(NamedTuple):
    """How often a method ranked the breached merchant first."""

    mean: float
    worlds: int

    @property
    def variance(self) -> float:
        return self.mean * (1 - self.mean) / self.worlds

    def beyond_chance(self, other: Rate) -> float:
        """This rate less the other, less two standard errors of that difference."""
        return self.mean - other.mean - 2 * math.sqrt(self.variance + other.variance)


Rates = dict[str, Rate]


class Comparison(NamedTuple):
    """Each method's top-1 rate, with the twin's breach planted in the source and in the twin."""

    source: Rates
    twin: Rates

    def gap(self, method: str) -> float:
        return abs(self.source[method].mean - self.twin[method].mean)

    def gap_beyond_chance(self, method: str) -> float:
        source, twin = self.source[method], self.twin[method]
        return max(source.beyond_chance(twin), twin.beyond_chance(source), 0)

    def clear_orders(self) -> list[tuple[str, str]]:
        pairs = itertools.permutations(self.source, 2)
        return [(better, worse) for better, worse in pairs if self.source[better].beyond_chance(self.source[worse]) > 0]

    def reversed_orders(self) -> list[tuple[str, str]]:
        return [
            (better, worse) for better, worse in self.clear_orders() if self.twin[worse].mean > self.twin[better].mean
        ]


class Outcome(NamedTuple):
    """One source's results."""

    name: str
    figures_matched: str
    own_breach: Comparison
    half_breach: Comparison


def first_places(world: World, with_scan: bool) -> dict[str, float]:
    """Top-1 as `cpc screen` scores it. The simple methods share one count here, which makes them far quicker."""
    shops, leaked = world.truth.shops, world.truth.breaches["merchants"].explode()
    of_a_leaked_shop = pl.col("merchant").is_in(leaked.implode()).any().over("shop")
    guilty = pl.concat([leaked.cast(pl.String), shops.filter(of_a_leaked_shop)["merchant"].cast(pl.String)])
    rows = world.transactions if with_scan else world.transactions.select("card", "merchant", "timestamp", "fraud")
    with closing(engine_on(rows)) as engine:
        rankings = {}
        if with_scan:
            rankings["scan"] = credited(SCAN.run(engine, Settings(details=False)).suspects, guilty)
        for view, sql in exposure_views(Settings()).items():
            engine.define(view, sql, keep=view != "history")
        rankings |= {name: engine.query(score.sql) for name, score in SCORES.items()}
    is_guilty = pl.col("merchant").cast(pl.String).is_in(guilty.implode())
    among_the_first = is_guilty.filter(pl.col("score") == pl.col("score").max()).mean()
    return {name: ranking.select(among_the_first).item() or 0 for name, ranking in rankings.items()}


def top1(make_world: Callable[[Scenario, int], World], scenario: Scenario, scanned: int) -> Rates:
    worlds = [
        first_places(make_world(scenario, derive(SEED, "twin", number)), number < scanned) for number in range(WORLDS)
    ]
    places = {method: [world[method] for world in worlds if method in world] for method in BUILT_IN}
    return {method: Rate(statistics.fmean(each), len(each)) for method, each in places.items() if each}


def sources() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for number in range(RANDOM_SOURCES):
        world = cpc.simulate(random_scenario(SEED, number), seed=derive(SEED, "world", number))
        yield f"random {number + 1}", world.transactions, {}
    yield from outside_sources(SEED)


def compare(name: str, source: Any, options: dict[str, Any]) -> Outcome:
    fit = cpc.calibrate(cpc.profile(source, **options), seed=SEED)
    twin = fit.scenario
    with tempfile.TemporaryDirectory() as folder:
        with open_input(source, options) as opened:
            in_source = partial(plant, prepare_background(opened.engine, Path(folder)))
        own, half = (
            Comparison(top1(in_source, scenario, scanned), top1(generate_world, scenario, scanned))
            for scenario, scanned in ((twin, SCANNED_WORLDS), (twin.with_victims(twin.breaches[0].victims / 2), 0))
        )
    return Outcome(name, f"{len(fit.figures) - len(fit.unmatched)} of {len(fit.figures)}", own, half)


def section(title: str, comparisons: dict[str, Comparison]) -> list[str]:
    rows, within, within_chance = [], 0, 0
    for name, one in comparisons.items():
        worst, beyond_chance = max(one.source, key=one.gap), max(map(one.gap_beyond_chance, one.source))
        within += round(one.gap(worst), 2) <= MOST_GAP
        within_chance += beyond_chance <= MOST_GAP
        rates = (one.source[worst].mean, one.twin[worst].mean, one.gap(worst), beyond_chance)
        orders = len(one.clear_orders()), len(one.reversed_orders())
        rows.append([name, worst, *(f"{rate:.2f}" for rate in rates), *orders])
    clear, flipped = (sum(row[column] for row in rows) for column in (-2, -1))
    on_sources, on_twins = zip(*comparisons.values(), strict=True)
    pooled = [[method, _mean_rate(on_sources, method), _mean_rate(on_twins, method)] for method in on_sources[0]]
    headers = ["source", "method with the largest gap", ">on the source", ">on the twin", ">gap"]
    return [
        f"## {title}",
        f"- Beyond chance, the largest gap is at most {MOST_GAP} for {within_chance} of {len(rows)} sources; the "
        f"target is {SHARE_WITHIN:.0%}: {verdict(within_chance >= SHARE_WITHIN * len(rows))}. With no allowance "
        f"for chance, it is for {within}.\n"
        f"- Of {clear} clear orders, {flipped} are reversed; the target is none: {verdict(not flipped)}.",
        table([*headers, ">largest gap beyond chance", ">clear orders", ">reversed"], rows),
        table(["mean top-1 rate over all sources", ">on the source", ">on the twin"], pooled),
    ]


def _mean_rate(each: Iterable[Rates], method: str) -> str:
    return f"{statistics.fmean(rates[method].mean for rates in each):.2f}"


def report(outcomes: list[Outcome]) -> None:
    write_report(
        "twin",
        "How well a twin stands in for its source",
        METHOD,
        *section("The twin's own breach", {one.name: one.own_breach for one in outcomes}),
        *section("A breach with half as many victims", {one.name: one.half_breach for one in outcomes}),
        "## The fit",
        table(["source", ">figures within 10%"], [[one.name, one.figures_matched] for one in outcomes]),
    )


if __name__ == "__main__":
    report(list(itertools.starmap(compare, sources())))
