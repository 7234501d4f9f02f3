"""Whether a twin ranks methods as its source does."""

import itertools
import tempfile
import time
from pathlib import Path

import cpc
from benchmarks.writing import SEED, SHARED, table, verdict, write_report
from cpc.detection.methods import BUILT_IN
from cpc.scenario.loading import load_scenario

WORLDS, UNCALIBRATED_WORLDS = 100, 20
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
    methods = [*BUILT_IN, "llr-told"]
    gap, stock_gap = (
        max(abs(real[method]["mean"] - other[method]["mean"]) for method in BUILT_IN) for other in (fitted, plain)
    )
    clear = [(a, b) for a, b in itertools.permutations(BUILT_IN, 2) if real[a]["low"] > real[b]["high"]]
    kept = sum(fitted[a]["mean"] > fitted[b]["mean"] for a, b in clear)
    matched = len(fit.figures) - len(fit.unmatched)
    summary = [
        name,
        f"{matched} of {len(fit.figures)}",
        f"{seconds:.0f}",
        f"{gap:.2f}",
        verdict(gap <= 0.15),
        f"{stock_gap:.2f}",
        f"{kept} of {len(clear)}",
    ]
    misses = ", ".join(
        f"{row['figure'].replace('_', ' ')} ({row['error']:+.0%})"
        for row in fit.figures.to_dicts()
        if not row["matched"]
    )
    rates = [[method, *(f"{rates[method]['mean']:.2f}" for rates in (real, fitted, plain))] for method in methods]
    return summary, [
        f"## {name}",
        f"Figures beyond 10%: {misses or 'none'}.",
        table(["top-1 rate", ">source", ">twin", ">uncalibrated"], rates),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cpc.simulate("issuer", folder, seed=SEED, overrides=UNUSUAL)
        sources = {
            "Fraud Detection Handbook": SHARED / "handbook/days-0-89.parquet",
            "log-synth": SHARED / "log-synth/history-5000.json.gz",
        }
        sources = {name: path for name, path in sources.items() if path.exists()} | {"An unusual issuer": Path(folder)}
        summaries, details = zip(*itertools.starmap(compare, sources.items()), strict=True)
    headers = [
        "source",
        ">figures within 10%",
        ">calibration, s",
        ">largest top-1 gap",
        "0.15",
        ">uncalibrated gap",
        ">clear orders kept",
    ]
    write_report(
        "twin",
        "How well a twin stands in for its source",
        f"The twin's own breach is planted in the source and in the twin, {WORLDS} worlds each, and in the "
        "stock `issuer` "
        f"scenario, {UNCALIBRATED_WORLDS} worlds. Two methods differ clearly where their intervals on the "
        "source don't overlap. The outside "
        "data is from the Fraud Detection Handbook's simulator (Le Borgne, Siblini, Lebichot and Bontempi) "
        "and from Ted "
        "Dunning's log-synth.",
        table(headers, summaries),
        *itertools.chain(*details),
    )


if __name__ == "__main__":
    main()
