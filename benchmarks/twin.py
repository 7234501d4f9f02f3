"""Whether a twin ranks methods as its source does."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import cpc
from benchmarks.twin_sources import outside_sources, random_scenario
from benchmarks.writing import SEED, table, verdict, write_report
from cpc.detection.methods import BUILT_IN
from cpc.seeds import derive

RANDOM_SOURCES, WORLDS = 20, 40
MOST_GAP, SHARE_WITHIN = 0.15, 0.9

Rates = dict[str, float]


class Comparison(NamedTuple):
    """Each method's top-1 rate, with the twin's breach planted in the source and in the twin."""

    name: str
    source: Rates
    twin: Rates

    def gap(self, method: str) -> float:
        return abs(self.source[method] - self.twin[method])

    def gap_beyond_chance(self, method: str) -> float:
        return max(self.gap(method) - 2 * standard_error(self.source[method], self.twin[method]), 0)

    def clear_orders(self) -> list[tuple[str, str]]:
        return [pair for pair in itertools.permutations(BUILT_IN, 2) if is_ahead(self.source, *pair)]

    def reversed_orders(self) -> list[tuple[str, str]]:
        return [(better, worse) for better, worse in self.clear_orders() if self.twin[worse] > self.twin[better]]


def standard_error(first: float, second: float) -> float:
    """Of the difference between two rates."""
    return math.sqrt((first * (1 - first) + second * (1 - second)) / WORLDS)


def is_ahead(rates: Rates, better: str, worse: str) -> bool:
    return rates[better] - rates[worse] > 2 * standard_error(rates[better], rates[worse])


def top1(scenario: object, **options: Any) -> Rates:
    screened = cpc.screen(scenario, BUILT_IN, worlds=WORLDS, seed=SEED, false_alerts=False, **options)
    return {row["method"]: row["top1"]["mean"] for row in screened.leaderboard.results}


def sources() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    yield from outside_sources(SEED)
    for number in range(RANDOM_SOURCES):
        world = cpc.simulate(random_scenario(SEED, number), seed=derive(SEED, "world", number))
        yield f"random {number + 1}", world.transactions, {}


def compare(name: str, source: Any, options: dict[str, Any]) -> Comparison:
    twin = cpc.calibrate(cpc.profile(source, **options), seed=SEED).scenario
    comparison = Comparison(name, top1(twin, background=source, **options), top1(twin))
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
