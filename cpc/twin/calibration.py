"""Fits a scenario to a profile: simulate, measure in the same way, correct, and again."""

import itertools
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from cpc.engine.tasks import available_cores, on_threads
from cpc.progress import tracked
from cpc.scenario.settings import Breach, Scenario
from cpc.seeds import derive
from cpc.simulation.world import generate_world
from cpc.tables import DAY_MICROSECONDS, Array
from cpc.twin.document import Curves, Figures, Profile
from cpc.twin.knobs import Knobs
from cpc.twin.profiling import measure
from cpc.twin.signature import failure_signature
from cpc.twin.spending import card_habits, habit_figures

TOLERANCE = 0.1
_VICTIMS = 20
_PACES = (1, 1, 1, 1, 1, 0.8, 0.7, 0.5, 0.4, 0.3, 0.25)  # slowing down averages out each world's luck
_HABIT_ROUNDS, _PILOT_ROWS = 8, 300_000
_FEW = 3  # made-up cards need no protection, so a figure may rest on this few
# These knobs all move all four figures, so they are solved together. Each: scale, range and trial step.
_HABITS = {
    "regions": (np.log, 1, 2_000, 0.4),
    "favourites": (np.log, 1, 200, 0.5),
    "loyalty": (None, 0, 0.98, 0.1),
    "online": (None, 0, 0.9, 0.08),
    "favouritism": (None, 0, 1, 0.25),
    "online_bias": (None, 0, 3, 0.4),
}
_HABIT_FIGURES = ("repeat_share", "favourite_share", "overlap_of_any_two_cards", "overlap_of_fellow_customers")


@dataclass(frozen=True)
class Twin:
    scenario: Scenario
    figures: pl.DataFrame  # figure, target, achieved, error, matched
    curves: pl.DataFrame  # curve, x, value, data
    signature: pl.DataFrame  # method, merchants, quantile, target, achieved


def fit_twin(profile: Profile, seed: int) -> Twin:
    knobs = _best_start(Knobs.first_guess(profile), seed)
    for number, pace in enumerate(tracked(_PACES, "Calibrating", len(_PACES))):
        world_seed = derive(seed, "round", number)
        if number < _HABIT_ROUNDS:
            slopes = _habit_slopes(knobs, world_seed)
        figures, curves, _ = measure(_rows(knobs.scenario(), world_seed), _FEW)
        knobs = _solved(knobs.corrected(figures, curves, pace), slopes, pace * _habit_misses(profile.figures, figures))

    # The fit is judged on worlds that it has not seen.
    worlds = [_rows(knobs.scenario(), derive(seed, "check", number)) for number in range(2)]
    checks = [measure(rows, _FEW) for rows in worlds]
    achieved = {name: float(np.mean([figures.get(name, 0) for figures, _, _ in checks])) for name in profile.figures}
    scale = profile.portfolio_cards / profile.figures["cards"]
    return Twin(
        _with_breach(knobs.scenario(knobs.values["consumers"] * scale), profile),
        _compared(profile.figures, achieved),
        _curve_table({"target": profile.curves, "twin": checks[0][1]}),
        _signature_table(profile, worlds[0]),
    )


def _rows(scenario: Scenario, seed: int) -> pl.DataFrame:
    rows = generate_world(scenario, seed).transactions
    return rows.with_columns(day=(pl.col("timestamp").dt.epoch("us") // DAY_MICROSECONDS).cast(pl.Int32))


def _best_start(knobs: Knobs, seed: int) -> Knobs:
    """Few favourites used often and many used rarely can give like figures, and steps can't get from one to the
    other."""
    trials = [
        knobs.turned(loyalty=loyalty, favourites=favourites, regions=max(knobs.values["regions"] * factor, 1))
        for loyalty, favourites, factor in itertools.product((0.05, 0.5, 0.9), (3, 15, 100), (0.4, 1))
    ]
    return trials[int((_pilot_misses(trials, seed) ** 2).sum(axis=1).argmin())]


def _habit_slopes(knobs: Knobs, seed: int) -> Array:
    """How each habit figure moves with each habit knob."""
    nudged = [_nudged(knobs, name) for name in _HABITS]
    misses = _pilot_misses([knobs, *nudged], seed)
    return (misses[1:] - misses[0]).T / [(_position(trial) - _position(knobs)).sum() for trial in nudged]


def _pilot_misses(trials: list[Knobs], seed: int) -> Array:
    """How far each trial's habit figures are off, in a small world."""
    wanted = trials[0].profile.figures
    consumers = min(
        wanted["cards"], max(_PILOT_ROWS / wanted["transactions_per_card"], 10 * trials[0].values["regions"])
    )

    def misses(trial: Knobs) -> Array:
        return _habit_misses(wanted, habit_figures(*card_habits(_rows(trial.scenario(consumers), seed))))

    return np.array(list(on_threads(available_cores(), misses, trials)))


def _position(knobs: Knobs) -> Array:
    return np.array([(scale or float)(knobs.values[name]) for name, (scale, *_) in _HABITS.items()])


def _nudged(knobs: Knobs, name: str) -> Knobs:
    (scale, _, most, step), value = _HABITS[name], knobs.values[name]
    up, down = (max(value * np.exp(step), value + 1), value / np.exp(step)) if scale else (value + step, value - step)
    return knobs.turned(**{name: up if up <= most else down})


def _habit_misses(wanted: Figures, got: Figures) -> Array:
    return np.log([(got[name] + 1e-4) / (wanted[name] + 1e-4) for name in _HABIT_FIGURES])


def _solved(knobs: Knobs, slopes: Array, misses: Array) -> Knobs:
    """One damped Gauss-Newton step, within each knob's range."""
    from scipy.optimize import lsq_linear

    here = _position(knobs)
    least, most = (np.array([(scale or float)(ends[end]) for scale, *ends in _HABITS.values()]) for end in (0, 1))
    reach = np.array([2.5 * step for *_, step in _HABITS.values()])
    bounds = np.clip(least - here, -reach, 0), np.clip(most - here, 1e-9, reach)
    step = lsq_linear(np.vstack([slopes, np.diag(0.04 / reach)]), np.append(-misses, np.zeros(len(here))), bounds).x
    moved = zip(_HABITS.items(), np.clip(here + step, least, most), strict=True)
    return knobs.turned(**{name: float(np.exp(value) if scale else value) for (name, (scale, *_)), value in moved})


def _with_breach(scenario: Scenario, profile: Profile) -> Scenario:
    """A skimmer: three weeks at one shop, with an eighth of its cards used about two weeks later. Where even the
    larger shops have few customers, more of the cards are used."""
    start, days = scenario.start + timedelta(scenario.days // 5), min(21, scenario.days // 4 + 1)
    large_shop = profile.curves["merchant size"][:3][-1][1] * profile.portfolio_cards / profile.figures["cards"]
    exposed = 0.5 * large_shop * days / scenario.days
    used = round(float(np.clip(_VICTIMS / exposed, 0.12, 0.6)), 2)
    breach = Breach(
        leak_start=start,
        leak_end=start + timedelta(days - 1),
        victims=max(min(_VICTIMS, round(used * exposed)), 1),
        used=used,
        delay_days=min(16, scenario.days / 5),
    )
    description = "A synthetic twin, fitted to a profile. Its one breach is a typical skimmer: edit it freely."
    return scenario.model_copy(update={"description": description, "breaches": (breach,)})


def _compared(wanted: Figures, achieved: Figures) -> pl.DataFrame:
    table = pl.DataFrame({"figure": list(wanted), "target": list(wanted.values()), "achieved": list(achieved.values())})
    error = ((pl.col("achieved") - pl.col("target")) / pl.col("target").abs()).fill_nan(0).clip(-9.99, 9.99).round(4)
    return table.with_columns(pl.col("achieved").round_sig_figs(4), error=error, matched=error.abs() <= TOLERANCE)


def _curve_table(sources: dict[str, Curves]) -> pl.DataFrame:
    rows = [
        (name, *map(float, point), data)
        for data, curves in sources.items()
        for name, curve in curves.items()
        for point in curve
    ]
    return pl.DataFrame(rows, ["curve", "x", "value", "data"], orient="row")


def _signature_table(profile: Profile, rows: pl.DataFrame) -> pl.DataFrame:
    got = failure_signature(rows) if profile.signature else {}
    compared = [
        (method, band, quantile, target, got[method].get(band, {}).get(quantile))
        for method, bands in profile.signature.items()
        for band, quantiles in bands.items()
        for quantile, target in quantiles.items()
        if method in got
    ]
    schema = {
        "method": pl.String,
        "merchants": pl.String,
        "quantile": pl.String,
        "target": pl.Float64,
        "achieved": pl.Float64,
    }
    return pl.DataFrame(compared, schema, orient="row").with_columns(pl.col("achieved").round_sig_figs(3))
