"""How few victims `scan` needs, how often it blames the innocent, and whether its figures can be believed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks import scan_trials as trials
from benchmarks.scan_trials import Trial
from benchmarks.writing import table, verdict, write_report
from cpc.scenario.catalogue import trap_names
from cpc.screening.leaderboard import crossing

SKIMMER_WORLDS, TRAP_WORLDS, HARD_TRAP_WORLDS, PRIOR_WORLDS, FORECAST_WORLDS = 25, 6, 20, 10, 18
HARD_TRAPS = ("busy-cards", "tiny-merchant", "neighbours")
_OURS, _TOLD, _ALL = ("scan", "limit"), ("told the mode",), ("all rows",)
# Per scenario: the victims at which it should rank first and alert, and what is tried at each number of victims.
SKIMMERS = {
    "pump-skimmer": (5, 7, {3: _OURS, 5: _OURS + _TOLD, 7: _OURS, 10: _OURS + _TOLD, 20: _TOLD, 32: _ALL}),
    "web-skimmer": (10, 14, {7: _OURS, 10: _OURS, 14: _OURS + _TOLD, 20: _OURS, 48: _ALL + _TOLD}),
}
BANDS = (0, 0.05, 0.3, 0.7, 0.95, 1.0001)

Curve = dict[float, list[Trial]]  # by victims


def over_worlds(pool: Executor, trial: Callable[[int], Any], worlds: int) -> list[Any]:
    return list(pool.map(trial, range(worlds)))


def mean(found: Iterable[Trial], measure: str) -> float:
    return float(np.mean([trial[measure] for trial in found]))


def needed(curve: Curve, measure: str) -> tuple[float, str]:
    """The victims at which 80% is reached, or the end of the sweep; and the same in words."""
    found = crossing([(victims, mean(runs, measure)) for victims, runs in sorted(curve.items())])
    if found["bound"] == "above":
        return found["swept_to"], f"over {found['swept_to']:g}"
    return found["victims_needed"], f"{found['bound'] or ''} {found['victims_needed']:g}".strip()


def skimmers(pool: Executor, runs: list[Trial]) -> list[str]:
    targets, points = [], []
    for name, (first_at, alert_at, sweep) in SKIMMERS.items():
        curves: dict[str, Curve] = defaultdict(dict)
        for victims, methods in sweep.items():
            worlds = over_worlds(pool, partial(trials.skimmer, name, victims, methods), SKIMMER_WORLDS)
            for method in worlds[0]:
                curves[method][victims] = [world[method] for world in worlds]
        runs += [trial for found in curves["scan"].values() for trial in found]
        for measure, words, wanted in (("top1", "ranks first", first_at), ("alerted", "alerts", alert_at)):
            ours, limit = needed(curves["scan"], measure), needed(curves["limit"], measure)
            is_met = mean(curves["scan"][wanted], measure) >= 0.8
            targets.append([name, f"`scan` {words}", ours[1], f"at most {wanted}", verdict(is_met)])
            is_near = ours[0] <= 1.3 * limit[0] and not ours[1].startswith("over")
            targets.append([name, f"the limit {words}", limit[1], "`scan` within 1.3x", verdict(is_near)])
        ours = needed(curves["scan"], "top1")
        for given, times in (("all rows", 4), ("told the mode", 1)):
            best = min(needed(curves[f"{peer}, {given}"], "top1") for peer in trials.PEERS)
            is_met = best[0] >= times * ours[0] and not best[1].startswith("at most")
            targets.append(
                [name, f"the best peer ranks first, {given}", best[1], f"{times}x `scan`'s", verdict(is_met)]
            )
        for method, curve in curves.items():
            rates = [
                f"{victims}: {mean(found, 'top1'):.2f}"
                + (f" / {mean(found, 'alerted'):.2f}" if method in _OURS else "")
                for victims, found in curve.items()
            ]
            points.append([name, method, ", ".join(rates)])
    return [
        "## Victims needed in 80% of worlds",
        f"{SKIMMER_WORLDS} worlds per point, so a rate near 0.8 has a standard error of about "
        f"{np.sqrt(0.16 / SKIMMER_WORLDS):.2f}. Victims are the expected number that the issuer learns of; a world may "
        "have half or twice as many. The limit is `scan` told the scenario's true priors. A peer that is told the mode "
        "sees only the rows in the entry mode that leaked.",
        table(["scenario", "measure", ">victims", "target", ""], targets),
        table(["scenario", "method", "victims: ranked first / alerted"], points),
    ]


def traps(pool: Executor, runs: list[Trial]) -> list[str]:
    rows = []
    for name in ("dunning", *trap_names()):
        worlds = HARD_TRAP_WORLDS if name in HARD_TRAPS else TRAP_WORLDS
        clean = over_worlds(pool, partial(trials.trap, name, False), worlds)
        breached = [] if name == "no-breach" else over_worlds(pool, partial(trials.trap, name, True), worlds)
        runs += clean + breached
        innocent = [round(sum(trial["innocent_alert"] for trial in found)) for found in (breached, clean)]
        rates = [f"{mean(breached, measure):.2f}" if breached else "" for measure in ("top1", "alerted")]
        aim = verdict(mean(breached, "alerted") >= 0.8) if name in HARD_TRAPS else ""
        rows.append([name, worlds, *rates, aim, *innocent, verdict(max(innocent) <= 0.05 * worlds)])
    share = mean(runs, "innocent_alert")
    return [
        "## Traps",
        "Each world is run with its breach and without it. With so few worlds, one innocent alert can miss the "
        "target of 5% for a trap, and none does not prove it.",
        table(
            ["scenario", ">worlds", ">first", ">alerted", "80%", ">innocent alerts: with", ">without", "5%"],
            rows,
        ),
        f"Over these {len(runs):,} runs, the skimmers' included, {share:.1%} alerted an innocent merchant. "
        f"The target of 2% is {verdict(share <= 0.02)}.",
    ]


def calibration(runs: list[Trial]) -> list[str]:
    stated, guilty = np.array([suspect for trial in runs for suspect in trial["stated"]]).T
    rows = []
    for band, (low, high) in enumerate(zip(BANDS, BANDS[1:], strict=False)):  # noqa: RUF007
        inside = np.digitize(stated, BANDS) == band + 1
        said, was = stated[inside].mean(), guilty[inside].mean()
        checks = verdict(abs(said - was) <= 0.1), verdict(inside.sum() >= 50)
        rows.append([f"{low:g} to {high:.2g}", inside.sum(), f"{said:.3f}", f"{was:.3f}", *checks])
    return [
        "## Calibration",
        "The suspects of all the runs above. Two in three of those worlds have a breach, where the prior expects "
        "one in four, so a suspect is guilty more often than stated.",
        table(["stated probability", ">suspects", ">mean stated", ">guilty", "within 0.1", "50 suspects"], rows),
    ]


def forecasts(pool: Executor) -> list[str]:
    worlds = [found for found in over_worlds(pool, trials.forecasts, FORECAST_WORLDS) if found]
    rows = []
    for when in worlds[0]:
        forecast, followed = np.sum([world[when] for world in worlds], axis=0)
        rows.append([when, f"{forecast:.0f}", f"{followed:.0f}", verdict(abs(forecast / followed - 1) <= 0.25)])
    return [
        "## The forecast",
        f"The listed cards' chances of fraud, summed over the {len(worlds)} of {FORECAST_WORLDS} worlds that had "
        "an alert within ten weeks of the leak's start. They are `pump-skimmer`, `web-skimmer` and `skimmer`, with "
        "6,000 cards and 40 victims, run weekly with `--as-of`.",
        table(["", ">victims forecast", ">followed", "within 25%"], rows),
    ]


def priors(pool: Executor) -> list[str]:
    worlds = over_worlds(pool, trials.first_under_other_priors, PRIOR_WORLDS)
    rates = {change: float(np.mean([world[change] for world in worlds])) for change in worlds[0]}
    usual = rates.pop(("none", 1.0))
    moved = [f"`{prior}` x{factor:g}: {rate:.2f}" for (prior, factor), rate in rates.items() if rate != usual]
    is_steady = all(round(abs(rate - usual), 6) <= 0.1 for rate in rates.values())
    return [
        "## Halving or doubling one prior",
        f"On {PRIOR_WORLDS} worlds of 6,000 cards with a faint skimmer, the source ranks first in {usual:.2f}. Of "
        f"{len(rates)} changes, these move that: {', '.join(moved) or 'none'}. "
        f"The target, at most 0.1, is {verdict(is_steady)}.",
    ]


def main() -> None:
    os.environ |= {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    runs: list[Trial] = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        parts = [*skimmers(pool, runs), *traps(pool, runs), *calibration(runs), *forecasts(pool), *priors(pool)]
    intro = "Nothing was tuned on these seeds. Each world's nuisance settings are drawn as by `screen --vary`."
    write_report("scan", "The sensitivity and calibration of `scan`", intro, *parts)


if __name__ == "__main__":
    main()
