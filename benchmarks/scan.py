"""How few victims `scan` needs, how often it blames the innocent, and whether its figures can be believed."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from benchmarks import scan_trials as trials
from benchmarks.scan_trials import Trial
from benchmarks.writing import table, verdict, write_report
from cpc.scenario.catalogue import trap_names
from cpc.tables import Array
from cpc.text import counted

TRAP_WORLDS, HARD_TRAP_WORLDS, PRIOR_WORLDS, FORECAST_WORLDS, PEER_WORLDS = 3, 10, 3, 21, 6
HARD_TRAPS = ("busy-cards", "tiny-merchant", "neighbours")
BANDS = (0, 0.05, 0.3, 0.7, 0.95, 1)
_WANTED = 0.8  # the share of worlds
_RESAMPLES = 200


class Skimmer(NamedTuple):
    scenario: str
    first_at: int  # the victims at which it should rank first
    alert_at: int
    worlds: int
    victims: tuple[float, float]  # the range of the victims that its worlds expect
    more_victims: tuple[float, float]  # and that of the further worlds, on which only the published methods run


SKIMMERS = (Skimmer("pump-skimmer", 5, 7, 32, (3, 10), (10, 40)), Skimmer("web-skimmer", 10, 14, 22, (5, 18), (18, 70)))


def over_worlds(pool: Executor, trial: Callable[[int], Any], worlds: int) -> list[Any]:
    return list(pool.map(trial, range(worlds)))


def mean(found: Iterable[Trial], measure: str) -> float:
    return float(np.mean([trial[measure] for trial in found]))


def needed(found: Sequence[Trial], measure: str, victims: str = "victims") -> float:
    """The victims at which a logistic curve in their logarithm reaches 80%; infinite if beyond the worlds' range."""
    size = np.log([max(trial[victims], 1) for trial in found])
    success, centred = np.array([trial[measure] for trial in found]), size - size.mean()

    def loss(line: Array) -> float:
        log_odds = line[0] + line[1] * centred
        return np.logaddexp(0, log_odds).sum() - success @ log_odds + line @ line / 200  # a ridge keeps it finite

    level, slope = optimize.minimize(loss, [0, 1]).x
    reached = size.mean() + (special.logit(_WANTED) - level) / max(slope, 1e-9)
    return float(np.exp(max(reached, size.min()))) if reached <= size.max() else math.inf


def with_range(found: Sequence[Trial], measure: str) -> str:
    """The victims needed, and their 10th and 90th percentiles when the worlds are resampled."""
    most, rng = max(trial["victims"] for trial in found), np.random.default_rng(0)
    resampled = [needed(rng.choice(np.array(found), len(found)), measure) for _ in range(_RESAMPLES)]
    figures = [needed(found, measure), *np.quantile(resampled, [0.1, 0.9], method="nearest")]
    return "{} ({} to {})".format(*(_shown(figure, most) for figure in figures))


def _shown(victims: float, most: float) -> str:
    return f"{victims:.1f}" if victims < math.inf else f"over {most}"


def _verdict_on(worlds: int, enough: int, met: bool) -> str:
    """A miss shows in any sample, but a small one can't show that a target is met."""
    return "too few worlds" if met and worlds < enough else verdict(met)


def skimmer_rows(skimmer: Skimmer, found: dict[str, list[Trial]]) -> Iterator[list[str]]:
    for measure, words, wanted in (("top1", "ranks first", skimmer.first_at), ("alerted", "alerts", skimmer.alert_at)):
        ours, limit = needed(found["scan"], measure), needed(found["limit"], measure)
        yield [f"`scan` {words}", with_range(found["scan"], measure), f"at most {wanted}", verdict(ours <= wanted)]
        yield [
            "... by expected victims",
            _shown(needed(found["scan"], measure, "expected"), skimmer.victims[1]),
            "",
            "",
        ]
        is_near = ours <= 1.3 * limit and ours < math.inf
        yield [f"the limit {words}", with_range(found["limit"], measure), "`scan` within 1.3x", verdict(is_near)]
    for given, times in (("all rows", 4), ("told the mode", 1)):
        peer = max(trials.PEERS, key=lambda peer: mean(found[f"{peer}, {given}"], "top1"))
        runs = found[f"{peer}, {given}"]
        best = min(needed(runs, "top1"), max(trial["victims"] for trial in runs))
        is_met = best >= times * needed(found["scan"], "top1")
        yield [f"`{peer}` ranks first, {given}", with_range(runs, "top1"), f"{times}x `scan`'s", verdict(is_met)]


def by_victims(skimmer: Skimmer, found: list[Trial]) -> Iterator[list[object]]:
    """The plain counts behind the curve."""
    edges = [0, skimmer.first_at * 4 // 5, skimmer.first_at, skimmer.alert_at, max(one["victims"] for one in found) + 1]
    measures = ("top1", "alerted", "innocent_alert")
    for low, high in pairwise(edges):
        if inside := [trial for trial in found if low <= trial["victims"] < high]:
            counts = [f"{sum(trial[measure] for trial in inside):.0f}" for measure in measures]
            yield [skimmer.scenario, f"{low} to {high - 1}", len(inside), *counts]


def skimmers(pool: Executor, runs: list[Trial]) -> list[str]:
    targets, counts = [], []
    for skimmer in SKIMMERS:
        name, found = skimmer.scenario, defaultdict(list)
        worlds = over_worlds(pool, partial(trials.skimmer, name, skimmer.victims, True), skimmer.worlds)
        worlds += over_worlds(pool, partial(trials.skimmer, name, skimmer.more_victims, False), PEER_WORLDS)
        for world in worlds:
            for method, trial in world.items():
                found[method].append(trial)
        runs += found["scan"]
        targets += [[name, *row] for row in skimmer_rows(skimmer, found)]
        counts += by_victims(skimmer, found["scan"])
    return [
        "## Victims needed in 80% of worlds",
        "Each world has 20,000 cards and a leak of its own size. Its victims are the leak's cards whose fraud the "
        "issuer has learned of. A logistic curve is fitted to the worlds, and read at 80%. In brackets are the 10th "
        "and 90th percentiles when the worlds are resampled. The victims that a scenario expects, which `cpc screen "
        "--victims` sets, give a higher figure, since a world may have half or twice as many.",
        "The limit is `scan` told the scenario's true priors. The published method shown is the best of "
        f"{', '.join(f'`{peer}`' for peer in trials.PEERS)}, which also ran on {PEER_WORLDS} worlds with larger leaks. "
        "Told the mode, it sees only the rows in the entry mode that leaked.",
        table(["scenario", "measure", ">victims", "target", ""], targets),
        table(["scenario", "victims", ">worlds", ">`scan` ranks first", ">alerts", ">alerts an innocent"], counts),
    ]


def traps(pool: Executor, runs: list[Trial]) -> list[str]:
    rows = []
    for name in ("dunning", *trap_names()):
        worlds = HARD_TRAP_WORLDS if name in HARD_TRAPS else TRAP_WORLDS
        trap = partial(trials.trap, name, name in HARD_TRAPS)
        clean = over_worlds(pool, partial(trap, False), TRAP_WORLDS)
        breached = [] if name == "no-breach" else over_worlds(pool, partial(trap, True), worlds)
        runs += clean + breached
        innocent = [round(sum(trial["innocent_alert"] for trial in found)) for found in (breached, clean)]
        rates = [f"{mean(breached, measure):.2f}" if breached else "" for measure in ("top1", "alerted")]
        aim = verdict(mean(breached, "alerted") >= 0.8) if name in HARD_TRAPS else ""
        rows.append(
            [
                name,
                worlds,
                *rates,
                aim,
                *innocent,
                _verdict_on(worlds, 20, innocent[0] <= 0.05 * worlds and innocent[1] <= 0.05 * TRAP_WORLDS),
            ]
        )
    share = mean(runs, "innocent_alert")
    return [
        "## Traps",
        f"The three hard traps have their own size, and the others at most {trials.FEWER_CARDS:,} cards. "
        f"Each is also run on {counted(TRAP_WORLDS, 'world')} with no breach. "
        "With so few, one innocent alert can miss the target of 5% for a trap, and none does not prove it.",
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
    for band, (low, high) in enumerate(pairwise(BANDS)):
        inside = np.digitize(stated, BANDS[1:-1]) == band
        said, was = stated[inside].mean(), guilty[inside].mean()
        checks = verdict(abs(said - was) <= 0.1), verdict(inside.sum() >= 50)
        rows.append([f"{low:g} to {high:.2g}", inside.sum(), f"{said:.3f}", f"{was:.3f}", *checks])
    return [
        "## Calibration",
        f"The suspects of all the runs above, {np.mean(['top1' in trial for trial in runs]):.0%} of which have a "
        "breach.",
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
        "6,000 cards and 40 victims, run weekly with `--as-of`. A single forecast can be off several times over.",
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
        f"On {PRIOR_WORLDS} worlds of 4,000 cards with a faint skimmer, the source ranks first in {usual:.2f}. Of "
        f"{len(rates)} changes, these move that: {', '.join(moved) or 'none'}. "
        f"The target, at most 0.1, has this result: {_verdict_on(PRIOR_WORLDS, 10, is_steady)}.",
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
