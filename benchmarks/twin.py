"""Whether a twin ranks methods as its source does."""

import itertools
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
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
WORLDS, SCANNED_WORLDS = 30, 10  # scan takes several times as long as all the other methods together
MOST_GAP, SHARE_WITHIN = 0.15, 0.9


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

    name: str
    source: Rates
    twin: Rates

    def gap(self, method: str) -> float:
        return abs(self.source[method].mean - self.twin[method].mean)

    def gap_beyond_chance(self, method: str) -> float:
        source, twin = self.source[method], self.twin[method]
        return max(source.beyond_chance(twin), twin.beyond_chance(source), 0)

    def clear_orders(self) -> list[tuple[str, str]]:
        pairs = itertools.permutations(BUILT_IN, 2)
        return [(better, worse) for better, worse in pairs if self.source[better].beyond_chance(self.source[worse]) > 0]

    def reversed_orders(self) -> list[tuple[str, str]]:
        return [
            (better, worse) for better, worse in self.clear_orders() if self.twin[worse].mean > self.twin[better].mean
        ]


def first_places(world: World, with_scan: bool) -> dict[str, float]:
    """Top-1 as `cpc screen` scores it. The simple methods share one count here, which makes them far quicker."""
    shops = world.truth.shops
    leaked = world.truth.breaches["merchants"].explode()
    same_shop = shops.filter(
        pl.col("shop").is_in(shops.filter(pl.col("merchant").is_in(leaked.implode()))["shop"].implode())
    )
    guilty = pl.concat([leaked.cast(pl.String), same_shop["merchant"].cast(pl.String)])
    with closing(engine_on(world.transactions)) as engine:
        rankings = {}
        if with_scan:
            rankings["scan"] = credited(SCAN.run(engine, Settings(details=False)).suspects, guilty)
        for view, sql in exposure_views(Settings()).items():
            engine.define(view, sql, keep=view != "history")
        rankings |= {name: engine.query(score.sql) for name, score in SCORES.items()}
    is_guilty = pl.col("merchant").cast(pl.String).is_in(guilty.implode())
    among_the_first = is_guilty.filter(pl.col("score") == pl.col("score").max()).mean()
    return {name: ranking.select(among_the_first).item() or 0 for name, ranking in rankings.items()}


def top1(make_world: Callable[[Scenario, int], World], scenario: Scenario) -> Rates:
    worlds = [
        first_places(make_world(scenario, derive(SEED, "twin", number)), number < SCANNED_WORLDS)
        for number in range(WORLDS)
    ]
    places = {method: [world[method] for world in worlds if method in world] for method in BUILT_IN}
    return {method: Rate(statistics.fmean(each), len(each)) for method, each in places.items() if each}


def sources() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    yield from outside_sources(SEED)
    for number in range(RANDOM_SOURCES):
        world = cpc.simulate(random_scenario(SEED, number), seed=derive(SEED, "world", number))
        yield f"random {number + 1}", world.transactions, {}


def compare(name: str, source: Any, options: dict[str, Any]) -> Comparison:
    twin = cpc.calibrate(cpc.profile(source, **options), seed=SEED).scenario
    with tempfile.TemporaryDirectory() as folder:
        with open_input(source, options) as opened:
            background = prepare_background(opened.engine, Path(folder))
        comparison = Comparison(name, top1(partial(plant, background), twin), top1(generate_world, twin))
    print(comparison, file=sys.stderr)
    return comparison


def main() -> None:
    comparisons = list(itertools.starmap(compare, sources()))
    within = sum(max(map(one.gap_beyond_chance, BUILT_IN)) <= MOST_GAP for one in comparisons)
    rows = [
        [one.name, f"{max(map(one.gap, BUILT_IN)):.2f}", len(one.clear_orders()), len(one.reversed_orders())]
        for one in comparisons
    ]
    write_report(
        "twin",
        "How well a twin stands in for its source",
        f"{within} of {len(rows)} sources are within {MOST_GAP}: {verdict(within >= SHARE_WITHIN * len(rows))}.",
        table(["source", ">largest top-1 gap", ">clear orders", ">reversed"], rows),
    )


if __name__ == "__main__":
    main()
