"""How few victims `scan` needs, and whether its probabilities can be believed."""

import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np

import cpc
from benchmarks.writing import SEED, table, verdict, write_report
from cpc.detection.protocol import Settings
from cpc.detection.scan.method import scan
from cpc.detection.scan.shortlist import Reach
from cpc.ingest.standard import engine_on
from cpc.report import tables
from cpc.scenario.catalogue import trap_names
from cpc.scenario.loading import load_scenario
from cpc.screening.leaderboard import Leaderboard
from cpc.seeds import derive
from cpc.simulation.world import generate_world

WORLDS = 50
PEERS = ["llr", "llr-weekly", "smoothed-ratio"]
# Per scenario: its settings, and the victims at which scan and its peers are tried.
SWEEPS = {
    "dunning": ({"consumers.count": 10_000}, [4, 6, 9, 20], [9, 14, 20, 28]),
    "issuer": ({}, [7, 10, 13, 20], [20, 30, 45, 70]),
    "skimmer": ({}, [7, 10, 13, 20], [13, 20, 30, 45]),
}


def screened(name: str, methods: list[str], **options: object) -> Leaderboard:
    return cpc.screen(
        name, methods, worlds=options.pop("worlds", WORLDS), seed=SEED, false_alerts=False, **options
    ).leaderboard


def power() -> list[str]:
    targets, curves = [], []
    for name, (overrides, few, many) in SWEEPS.items():
        ours = screened(name, ["scan"], overrides=overrides, sweep={"victims": few})
        theirs = screened(name, PEERS, overrides=overrides, sweep={"victims": many})
        needed = next(row for row in ours.power if row["method"] == "scan")["victims_needed"]
        best = min(theirs.power, key=lambda row: row["victims_needed"] or np.inf)
        peer = best["victims_needed"] or best["swept_to"]
        rival = f"{best['method']}: {peer:g}" if best["victims_needed"] else f"all: over {peer:g}"
        alerted = next(row for row in ours.results if row["method"] == "scan" and row["sweep"]["victims"] == 20)[
            "alerted"
        ]
        targets.append(
            [
                name,
                f"{needed:g}",
                rival,
                f"{peer / needed:.1f}x",
                verdict(peer >= 2.5 * needed),
                tables.ranged(alerted),
                verdict(alerted["mean"] >= 0.8),
            ]
        )
        for method in ("scan", *PEERS, "llr-told"):
            rows = [row for row in (ours if method == "scan" else theirs).results if row["method"] == method]
            curves.append(
                [name, method, ", ".join(f"{row['sweep']['victims']}: {row['top1']['mean']:.2f}" for row in rows)]
            )
    return [
        "## Victims needed to rank the source first in 80% of worlds",
        f"{WORLDS} worlds per point; victims are the expected number that the issuer learns of. "
        "`dunning` has 10,000 cards.",
        table(["scenario", ">scan", ">best peer", ">ratio", "2.5x", ">alerted at 20 victims", "80%"], targets),
        table(["scenario", "method", "victims: top-1 rate"], curves),
    ]


def other_targets() -> list[str]:
    open_leak = screened("open-leak", ["scan"], victims=30).results[0]["alerted"]
    many = screened("many-breaches", ["scan", *PEERS], victims=15, worlds=20).results
    ours = next(row for row in many if row["method"] == "scan")["average_precision"]
    peer = next(row for row in many if row["method"] != "scan")
    rows = [
        [
            "`open-leak`, 30 victims: worlds alerted",
            tables.ranged(open_leak),
            "0.80",
            verdict(open_leak["mean"] >= 0.8),
        ],
        [
            "`many-breaches`, 15 victims each: average precision",
            tables.ranged(ours),
            "0.92",
            verdict(ours["mean"] >= 0.92),
        ],
        [f"the same for the best peer, `{peer['method']}`", tables.ranged(peer["average_precision"]), "", ""],
    ]
    return ["## Open leaks and many breaches", table(["measure", ">result", ">target", ""], rows)]


def stated_and_true(number: int) -> list[tuple[float, bool]]:
    name, breached = ("issuer", "dunning")[number // 2 % 2], number % 2 == 0
    world = generate_world(
        load_scenario(name).with_victims(5 + 35 * (number * 0.618 % 1)), derive(SEED, "calibration", number), breached
    )
    with closing(engine_on(world.transactions)) as engine:
        suspects = scan(engine, Settings(cases=False)).suspects
    guilty = set(world.truth.breaches["merchants"].explode())
    return [(chance, int(merchant) in guilty) for merchant, chance in suspects.select("merchant", "probability").rows()]


def alerts_by_shortlist(name: str) -> list[set[str]]:
    world = generate_world(load_scenario(name, {"merchants.count": 1500}), derive(SEED, "shortlist"))
    with closing(engine_on(world.transactions)) as engine:
        return [
            set(scan(engine, Settings(cases=False), reach).suspects.filter("alert")["merchant"])
            for reach in (Reach.NEAR_MISSES, Reach.EVERYTHING)
        ]


def checks() -> list[str]:
    os.environ |= {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        stated, true = np.concatenate(list(pool.map(stated_and_true, range(400)))).T
        pairs = list(pool.map(alerts_by_shortlist, trap_names()))
    rows = []
    for label, band in (
        ("under 0.2", stated < 0.2),
        ("0.2 to 0.8", (stated >= 0.2) & (stated <= 0.8)),
        ("over 0.8", stated > 0.8),
    ):
        said, was = stated[band].mean(), true[band].mean()
        rows.append([label, band.sum(), f"{said:.3f}", f"{was:.3f}", verdict(abs(said - was) <= 0.15)])
    lost = [name for name, (short, full) in zip(trap_names(), pairs, strict=True) if full - short]
    return [
        "## Calibration",
        "The ten best suspects in 400 worlds of `issuer` and `dunning`: "
        "half with no breach, half with 5 to 40 victims.",
        table(["stated probability", ">suspects", ">mean stated", ">guilty", "within 0.15"], rows),
        "## What the shortlist loses",
        "One world of each trap, with 1,500 merchants. "
        f"Weighing every site exactly gives {sum(len(full) for _, full in pairs)} alerts, of "
        "which the shortlist finds "
        f"{sum(len(full & short) for short, full in pairs)}.{' It differs in: ' * bool(lost)}{', '.join(lost)}",
    ]


if __name__ == "__main__":
    write_report("scan", "The sensitivity and calibration of `scan`", *power(), *other_targets(), *checks())
