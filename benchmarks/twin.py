"""Whether a twin ranks methods as its source does."""

import itertools
import tempfile
import time
from pathlib import Path

from scipy.cluster.vq import kmeans2

import cpc
from benchmarks.writing import SEED, SHARED, table, verdict, write_report
from cpc.api.inputs import open_input
from cpc.detection.methods import BUILT_IN
from cpc.scenario.loading import load_scenario
from cpc.twin.segments import SEGMENTS, as_points, sketched
from cpc.twin.sketch import nearest
from cpc.twin.tallies import Tallies

WORLDS, UNCALIBRATED_WORLDS = 100, 40
MOST_GAP = 0.15
METHOD = f"""The twin's own breach is planted in the source and in the twin, {WORLDS} worlds each, and in the stock \
`issuer` scenario, {UNCALIBRATED_WORLDS} worlds. Chance alone gives a gap a standard error of up to 0.07. Two methods \
differ clearly where their intervals on the source don't overlap. The outside data is from the Fraud Detection \
Handbook's simulator (Le Borgne, Siblini, Lebichot and Bontempi) and from Ted Dunning's log-synth."""
UNUSUAL = {
    "consumers.count": 6000,
    "consumers.daily_rate": 1.2,
    "consumers.activity_shape": 1.2,
    "consumers.favourites": 5,
    "consumers.loyalty": 0.4,
    "consumers.online_share": 0.3,
    "merchants.count": 2500,
    "merchants.regions": 9,
    "background.yearly_rate": 0.2,
    "background.activity_power": 1.0,
    "issuer.report_delay_days": 11,
}


def top1(scenario: object, worlds: int, **options: object) -> dict[str, dict[str, float]]:
    results = cpc.screen(
        scenario, BUILT_IN, worlds=worlds, seed=SEED, false_alerts=False, **options
    ).leaderboard.results
    return {row["method"]: row["top1"] for row in results}


def compare(name: str, source: Path) -> tuple[list[str], list[str]]:
    profile, started = cpc.profile(source), time.perf_counter()
    fit = cpc.calibrate(profile, seed=SEED)
    seconds, twin = time.perf_counter() - started, fit.scenario
    stock = load_scenario("issuer").model_copy(update={"breaches": twin.breaches})
    real, fitted, plain = top1(twin, WORLDS, background=source), top1(twin, WORLDS), top1(stock, UNCALIBRATED_WORLDS)
    clear = [(a, b) for a, b in itertools.permutations(BUILT_IN, 2) if real[a]["low"] > real[b]["high"]]
    gap, stock_gap = (max(abs(real[m]["mean"] - other[m]["mean"]) for m in BUILT_IN) for other in (fitted, plain))
    kept, stock_kept = (
        f"{sum(other[a]['mean'] > other[b]['mean'] for a, b in clear)} of {len(clear)}" for other in (fitted, plain)
    )
    matched = f"{len(fit.figures) - len(fit.unmatched)} of {len(fit.figures)}"
    summary = [name, matched, f"{seconds:.0f}", f"{gap:.2f}", verdict(round(gap, 2) <= MOST_GAP), kept]
    misses = [f"{row['figure']} ({row['error']:+.0%})" for row in fit.figures.filter(matched=False).to_dicts()]
    rates = [[method, *(f"{rates[method]['mean']:.2f}" for rates in (real, fitted, plain))] for method in BUILT_IN]
    return [*summary, f"{stock_gap:.2f}", stock_kept], [
        f"## {name}",
        f"Figures beyond 10%: {', '.join(misses).replace('_', ' ') or 'none'}.",
        table(["top-1 rate", ">source", ">twin", ">uncalibrated"], rates),
    ]


def sketch_cost(name: str, source: Path) -> list[str]:
    with open_input(source, {}) as opened:
        points = as_points(Tallies.of(opened.engine, "loaded").habits())
    sketch = sketched(points)
    full = min(nearest(points, kmeans2(points, SEGMENTS, 50, minit="++", seed=seed)[0])[1].sum() for seed in range(10))
    cost = nearest(points, sketch.clusters())[1].sum() / full
    return [name, f"{len(points):,}", len(sketch.weights), f"{cost:.3f}", verdict(cost <= 1.1)]


def main() -> None:
    outside = {
        "Fraud Detection Handbook": SHARED / "handbook/days-0-89.parquet",
        "log-synth": SHARED / "log-synth/history-5000.json.gz",
    }
    sources = {name: path for name, path in outside.items() if path.exists()}
    with tempfile.TemporaryDirectory() as folder:
        for name, scenario, overrides in (
            ("An unusual issuer", "issuer", UNUSUAL),
            ("A wave in one town", "regional-wave", {"consumers.count": 10_000}),
        ):
            sources[name] = Path(folder, scenario)
            cpc.simulate(scenario, sources[name], seed=SEED, overrides=overrides)
        costs = list(itertools.starmap(sketch_cost, sources.items()))
        summaries, details = zip(*itertools.starmap(compare, sources.items()), strict=True)
    fit = ["source", ">figures within 10%", ">calibration, s", ">largest top-1 gap", str(MOST_GAP), ">orders kept"]
    sketching = ["source", ">cards sketched", ">centroids", ">cost against full k-means", "1.1"]
    write_report(
        "twin",
        "How well a twin stands in for its source",
        METHOD,
        table([*fit, ">uncalibrated: gap", ">orders kept"], summaries),
        table(sketching, costs),
        *itertools.chain(*details),
    )


if __name__ == "__main__":
    main()
