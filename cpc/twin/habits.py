"""Fits where cards shop. Each of these knobs moves all four habit figures, so they are solved together."""

import itertools
from contextlib import closing
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import lsq_linear

from cpc.engine.base import Engine
from cpc.engine.tasks import available_cores, on_threads
from cpc.ingest.standard import engine_on
from cpc.scenario.settings import Scenario
from cpc.simulation.world import generate_world
from cpc.tables import Array
from cpc.twin.blueprint import trial_scenario
from cpc.twin.document import Figures
from cpc.twin.knobs import Knobs
from cpc.twin.spending import habit_figures
from cpc.twin.tallies import Tallies


class _Habit(NamedTuple):
    least: float
    most: float
    step: float  # for a count, of its log
    is_count: bool = False
    is_measured: bool = False  # the profile's towns give it, so it moves only where the figures insist

    def position(self, value: float) -> float:
        return float(np.log(value)) if self.is_count else value


_HABITS = {
    "regions": _Habit(1, 2_000, 0.4, is_count=True, is_measured=True),
    "online": _Habit(0, 0.9, 0.08, is_measured=True),
    "travel": _Habit(0, 0.9, 0.08, is_measured=True),
    "favourites": _Habit(1, 200, 0.5, is_count=True),
    "loyalty": _Habit(0, 0.98, 0.1),
    "favouritism": _Habit(0, 1, 0.25),
    "online_bias": _Habit(0, 3, 0.5),
}
_FIGURES = ("repeat_share", "favourite_share", "overlap_of_any_two_cards", "overlap_of_fellow_customers")
_PILOT_ROWS = 300_000
# What one step costs, as a miss in the log of a figure: any step, and one away from a measured value.
_DAMPING, _STRAYING = 0.016, 0.04


def simulated(scenario: Scenario, seed: int, threads: int) -> closing[Engine]:
    rows = generate_world(scenario, seed).transactions.drop("category", "region", "online", strict=False)
    return closing(engine_on(rows, threads))


def best_start(knobs: Knobs, seed: int) -> Knobs:
    """Few favourites used often and many used rarely give like figures, and no small step leads between them."""
    wanted = knobs.profile.figures
    by_overlap = wanted["overlap_of_fellow_customers"] / max(wanted["overlap_of_any_two_cards"], 1e-4)
    # Towns with no sharp borders show as a few large ones with much travel. Many small ones may stand in better.
    layouts = [{}, {"regions": round(np.clip(by_overlap, 1, _HABITS["regions"].most)), "travel": 0}]
    trials = [
        knobs.turned(loyalty=loyalty, favourites=favourites, **layout)
        for loyalty, favourites, layout in itertools.product(
            (0.05, 0.5, 0.95), (3, 10, 100), layouts[: 1 + (by_overlap > knobs.values["regions"])]
        )
    ]
    return trials[int((_pilot_misses(trials, seed) ** 2).sum(axis=1).argmin())]


def habit_slopes(knobs: Knobs, seed: int) -> Array:
    """How each figure moves with each knob."""
    nudged = [_nudged(knobs, name) for name in _HABITS]
    misses = _pilot_misses([knobs, *nudged], seed)
    return (misses[1:] - misses[0]).T / [(_position(trial) - _position(knobs)).sum() for trial in nudged]


def stepped(knobs: Knobs, start: Knobs, slopes: Array, got: Figures, pace: float, counts_fixed: bool) -> Knobs:
    """One damped Gauss-Newton step, within each knob's range. Small counts move in jumps, so they are settled first."""
    habits, here = _HABITS.values(), _position(knobs)
    least, most = np.array([[habit.position(end) for end in habit[:2]] for habit in habits]).T
    steps, measured = np.array([(habit.step, habit.is_measured) for habit in habits]).T
    reach = (
        2
        * steps
        * [not (counts_fixed and habit.is_count and at < np.log(20)) for habit, at in zip(habits, here, strict=True)]
    )
    pull, strayed = _STRAYING * measured / steps, here - _position(start)
    move = lsq_linear(
        np.vstack([slopes, np.diag(pull), np.diag(_DAMPING / steps)]),
        -np.concatenate([_misses(knobs.profile.figures, got), pull * strayed, np.zeros(len(here))]),
        (np.clip(least - here, -reach, 0) - 1e-9, np.clip(most - here, 0, reach) + 1e-9),
    ).x
    moved = zip(_HABITS.items(), np.clip(here + pace * move, least, most), strict=True)
    return knobs.turned(
        **{name: round(np.exp(value)) if habit.is_count else float(value) for (name, habit), value in moved}
    )


def _pilot_misses(trials: list[Knobs], seed: int) -> Array:
    """How far each trial's figures are off, in a small world."""
    wanted = trials[0].profile.figures
    cards = max(_PILOT_ROWS / wanted["transactions_per_card"], 10 * trials[0].values["regions"])

    def misses(trial: Knobs) -> Array:
        with simulated(trial_scenario(trial, min(cards / wanted["cards"], 1)), seed, threads=1) as engine:
            return _misses(wanted, habit_figures(Tallies.of(engine, "transactions")))

    return np.array(list(on_threads(available_cores(), misses, trials)))


def _position(knobs: Knobs) -> Array:
    return np.array([habit.position(knobs.values[name]) for name, habit in _HABITS.items()])


def _nudged(knobs: Knobs, name: str) -> Knobs:
    habit, value = _HABITS[name], knobs.values[name]
    up, down = value + habit.step, value - habit.step
    if habit.is_count:
        up, down = max(round(value * np.exp(habit.step)), value + 1), round(value / np.exp(habit.step))
    return knobs.turned(**{name: up if up <= habit.most else down})


def _misses(wanted: Figures, got: Figures) -> Array:
    return np.log([(got[name] + 1e-4) / (wanted[name] + 1e-4) for name in _FIGURES])
