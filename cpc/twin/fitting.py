"""Searches for the parameters whose worlds are nearest to a profile.

A simulation is too slow and too noisy to hand to a solver. So each round makes a quick model of the figures that
agrees with the worlds simulated so far, has scipy minimise the distance on that model within the bounds, and
simulates the answer. The nearest point that was simulated is kept.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.optimize import least_squares

from cpc.seeds import derive
from cpc.tables import Array
from cpc.twin.approximation import approximate_figures
from cpc.twin.distance import HABIT_FIGURES, SOFTENING, distance, on_scale, targets_of
from cpc.twin.document import Figures
from cpc.twin.measuring import measure, pilot_habits
from cpc.twin.parameters import HABITS, WHOLE_NUMBERS, InnocentMerchant, Parameters, range_of

ROUNDS = 5
_PILOT_ROUNDS = 4
_WORLDS = 2  # at most, in a round
_ROUGH_ROUNDS = 2  # the first ones, which simulate one world each and are not averaged with the rest
_REACH = 2  # how many of its steps a parameter may move in a round
# What one step costs, as a miss. This settles the parameters that the figures leave open.
_MOVING, _STRAYING = 0.016, 0.04
_RATES_OF_FRAUD = ["thefts", "own_purchase_frauds", "purchases_per_theft", "rogue_frauds"]
_MEASURED = ("regions", "online", "travel")  # the profile's towns give these, so straying from them costs more


@dataclass(frozen=True)
class QuickModel:
    """The figures near some parameters, on the distance's scale: formulas, slopes for habits, and a correction."""

    names: list[str]
    habit_slopes: Array  # of each figure of habit, in each parameter of habit
    corrections: Array  # simulated less modelled, for each name

    @classmethod
    def agreeing_with(cls, simulated: list[tuple[Parameters, Figures]], slopes: Array) -> QuickModel:
        """The correction is a mean over the points, which averages out each world's luck."""
        parameters = simulated[0][0]
        modelled = {*approximate_figures(parameters), *HABIT_FIGURES}.intersection(*(got for _, got in simulated))
        names = [name for name in targets_of(parameters.profile) if name in modelled]
        plain = cls(names, slopes, np.zeros(len(names)))
        return cls(names, slopes, np.mean([on_scale(names, got) - plain.at(point) for point, got in simulated], axis=0))

    def at(self, parameters: Parameters) -> Array:
        habits = self.habit_slopes @ _position(parameters, list(HABITS))
        scaled = on_scale(self.names, dict.fromkeys(HABIT_FIGURES, 1.0) | approximate_figures(parameters))
        scaled[[self.names.index(name) for name in HABIT_FIGURES]] = habits
        return scaled + self.corrections

    def minimum(self, start: Parameters, free: list[str], measured: Parameters) -> Parameters:
        """Move the `free` parameters from `start`. Whole numbers are then rounded, and the others solved again."""
        solved = self._solved(start, start, free, measured)
        if not set(free) & set(WHOLE_NUMBERS):
            return solved
        solved = solved.changed(**{name: round(solved.values[name]) for name in WHOLE_NUMBERS})
        return self._solved(start, solved, [name for name in free if name not in WHOLE_NUMBERS], measured)

    def _solved(self, start: Parameters, fixed: Parameters, free: list[str], measured: Parameters) -> Parameters:
        wanted, here = on_scale(self.names, targets_of(start.profile)), _position(start, free)
        pull, home = _STRAYING * np.isin(free, _MEASURED), _position(measured, free)
        ranges = [range_of(name) for name in free]
        least, most = np.array([(one.position(one.least), one.position(one.most)) for one in ranges]).T

        def point(position: Array) -> Parameters:
            return fixed.changed(**{name: one.value(x) for name, one, x in zip(free, ranges, position, strict=True)})

        def residuals(move: Array) -> Array:
            return np.concatenate([self.at(point(here + move)) - wanted, _MOVING * move, pull * (here + move - home)])

        lower, upper = np.maximum(least - here, -_REACH), np.minimum(most - here, _REACH)
        inside = np.clip(0, lower + 0.05, upper - 0.05)  # the solver stalls if it starts on a bound
        found = least_squares(
            residuals, inside, bounds=(lower, upper), loss="soft_l1", f_scale=SOFTENING, ftol=0.01, max_nfev=10
        )
        return point(here + found.x)


def fit(first: Parameters, seed: int, on_round: Callable[[], None]) -> tuple[Parameters, QuickModel]:
    """The nearest point seen, and the last quick model."""
    targets, seen = targets_of(first.profile), list[tuple[Parameters, Figures]]()
    parameters, measured = _fit_habits(first, seed)
    for number in range(ROUNDS):
        is_rough = number < _ROUGH_ROUNDS
        figures = measure(parameters, derive(seed, "round", number), 1 if is_rough else _WORLDS).figures
        seen.append((parameters, figures))
        if is_rough:
            slopes = _habit_slopes(parameters, derive(seed, "slopes", number))
        model = QuickModel.agreeing_with(seen[-1:] if is_rough else seen[_ROUGH_ROUNDS:], slopes)
        free = [name for name in parameters.values if is_rough or name not in WHOLE_NUMBERS]
        parameters = model.minimum(parameters, free, measured)
        on_round()
    return min(seen, key=lambda point: distance(targets, point[1]))[0], model


def fit_beside(innocent: InnocentMerchant, fitted: Parameters, model: QuickModel, seed: int) -> Parameters:
    """Add the merchant, and take as many victims from the other kinds of fraud."""
    parameters = model.minimum(replace(fitted, innocent=innocent), _RATES_OF_FRAUD, fitted)
    figures = measure(parameters, derive(seed, "beside"), _WORLDS).figures
    model = QuickModel.agreeing_with([(parameters, figures)], model.habit_slopes)
    return model.minimum(parameters, _RATES_OF_FRAUD, fitted)


def _fit_habits(first: Parameters, seed: int) -> tuple[Parameters, Parameters]:
    """On pilots alone. Returns the nearest point, and the one that the search began at."""
    targets = first.profile.figures
    seen = [(start, pilot_habits(start, seed)) for start in _habit_starts(first)]
    start, figures = min(seen, key=lambda point: distance(targets, point[1]))
    parameters = start
    for _ in range(_PILOT_ROUNDS):
        model = QuickModel.agreeing_with([(parameters, figures)], _habit_slopes(parameters, seed))
        parameters = model.minimum(parameters, list(HABITS), start)
        figures = pilot_habits(parameters, seed)
        seen.append((parameters, figures))
    return min(seen, key=lambda point: distance(targets, point[1]))[0], start


def _habit_starts(first: Parameters) -> list[Parameters]:
    """Few favourites used often and many used rarely give like figures, and no small step leads between them."""
    wanted, layouts = first.profile.figures, [dict[str, float]()]
    regions = wanted["overlap_of_fellow_customers"] / max(wanted["overlap_of_any_two_cards"], 1e-4)
    # Towns with no sharp borders show as a few large ones with much travel. Many small ones may stand in better.
    if regions > first.values["regions"]:
        layouts.append({"regions": round(min(regions, HABITS["regions"].most)), "travel": 0})
    return [
        first.changed(loyalty=loyalty, favourites=favourites, **layout)
        for loyalty, favourites, layout in itertools.product((0.05, 0.5, 0.95), (3, 10, 100), layouts)
    ]


def _habit_slopes(parameters: Parameters, seed: int) -> Array:
    """Finite differences between pilots with the same seed."""
    here, slopes = on_scale(list(HABIT_FIGURES), pilot_habits(parameters, seed)), []
    for name, limits in HABITS.items():
        value = parameters.values[name]
        position = limits.position(value)
        moved = limits.value(position + 1 if position + 1 <= limits.position(limits.most) else position - 1)
        if name in WHOLE_NUMBERS:
            moved = np.ceil(moved) if moved > value else np.floor(moved)
        there = on_scale(list(HABIT_FIGURES), pilot_habits(parameters.changed(**{name: moved}), seed))
        slopes.append((there - here) / (limits.position(moved) - position))
    return np.array(slopes).T


def _position(parameters: Parameters, names: list[str]) -> Array:
    return np.array([range_of(name).position(parameters.values[name]) for name in names])
