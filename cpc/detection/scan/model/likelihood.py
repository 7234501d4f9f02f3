"""What a cause adds to the log likelihood, averaged over a grid of hypotheses.

For one window, delay and intensity, the gain is

    sum over exposed victims of log(1 + intensity * density / hazard so far)  -  intensity * exposure

where `exposure` is the delay's mass over the time for which the exposed cards were at risk.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpc.compiled import kernel
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.grids import Grid, lognormal_weights
from cpc.tables import Array

NO_EVIDENCE = -30.0
_NEGLIGIBLE = 12.0  # a hypothesis this many nats behind the best is left out of the average
_HEADROOM = 2.0  # by which a hypothesis must lead before the weights are scaled to it
_LEAST_VICTIMS = 2  # one has no point in common with anything
_CHUNK = 10_000  # rows whose columns for all delays are held at a time


class Likelihood:
    """It keeps all that does not depend on the other causes, so that weighing it again is cheap."""

    def __init__(self, exposure: Exposure, grid: Grid) -> None:
        self.exposure, self.grid = exposure, grid
        rows = exposure.victims
        self.episode, self.tick, self.previous = exposure.episode[rows], exposure.tick[rows], exposure.previous[rows]

    @cached_property
    def density(self) -> Array:
        """Per delay and victim's row."""
        fraud_tick = self.exposure.intervals.episodes.tick[self.episode]
        density = np.empty((len(self.grid.log_prior), len(fraud_tick)), np.float32)
        np.concatenate([family.density(self.tick, fraud_tick).T for family in self.grid.delays], out=density)
        density *= self.exposure.susceptibility[self.exposure.victims]
        return density

    @cached_property
    def exposed(self) -> Array:
        """Per delay and window, the `exposure` of the formula. Rows that agree in all their ticks are merged first."""
        rows, shape = self.exposure, (self.exposure.intervals.length + 1,) * 4
        weight = rows.weight * rows.susceptibility
        keys = np.ravel_multi_index((rows.previous + 1, rows.tick, rows.since, rows.until), shape)
        keys, merged = np.unique(keys[weight > 0], return_inverse=True)
        weight = np.bincount(merged, weight[weight > 0])
        total = np.zeros(self.grid.log_prior.shape, np.float32)
        for first in range(0, len(keys), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            after_previous, tick, since, until = np.array(np.unravel_index(keys[chunk], shape), np.int32)
            masses = (family.known(tick, since, until) * weight[chunk, None] for family in self.grid.delays)
            total += np.vstack([window_sums(tick, after_previous - 1, mass, self.grid.windows).T for mass in masses])
        return total

    @cached_property
    def by_activity(self) -> Likelihood:
        """The same, where fraud hides among cards' own purchases. Such thieves use most of the cards that they have."""
        prior = lognormal_weights(self.grid.intensities, median=0.7, spread=1.2)
        return Likelihood(replace(self.exposure, by_activity=True), replace(self.grid, intensity_prior=prior))

    def weigh(self, fit: Array, so_far: Array, window_factors: Array | None = None) -> Posterior:
        """Per victim's row: how well its kind of fraud `fit`s the cause, and its hazard `so_far`."""
        grid, log_prior = self.grid, self.grid.log_prior
        no_evidence = Posterior(
            self, fit, so_far, NO_EVIDENCE, grid.window_prior, np.zeros((len(log_prior), len(grid.intensities)))
        )
        if not len(self.episode):
            return no_evidence
        if window_factors is not None:
            log_prior = log_prior + np.log(window_factors)
        victims = (self.tick, self.previous, self.density, fit / so_far)
        hypotheses = (grid.windows, log_prior, grid.intensities, np.log(grid.intensity_prior))
        posterior = Posterior(self, fit, so_far, *_average(victims, self.exposed, hypotheses))
        return posterior if posterior.log_factor > NO_EVIDENCE else no_evidence


@dataclass(frozen=True, eq=False)
class Posterior:
    likelihood: Likelihood
    fit: Array
    so_far: Array
    log_factor: float  # the log Bayes factor
    windows: Array  # the probability of each window
    uses: Array  # and of each delay and intensity

    @property
    def window(self) -> tuple[int, int]:
        start, end = self.likelihood.grid.windows[self.windows.argmax()]
        return int(start), int(end)

    @property
    def delay(self) -> int:
        return int(self.uses.sum(axis=1).argmax())

    def chance_exposed(self, tick: Array, previous: Array) -> Array:
        """For each visit, the probability that it is its card's first in the window."""
        likely = self.windows > 1e-4
        return _chance_first(tick, previous, self.likelihood.grid.windows[likely], self.windows[likely])

    @cached_property
    def hazard(self) -> Array:
        """The cause's mean hazard at each victim's row."""
        likelihood = self.likelihood
        if self.log_factor <= NO_EVIDENCE:
            return np.zeros(len(likelihood.episode))
        by_delay = (self.uses @ likelihood.grid.intensities).astype(np.float32)
        return self.chance_exposed(likelihood.tick, likelihood.previous) * (by_delay @ likelihood.density) * self.fit


def quantiles(values: Array, weights: Array, levels: Sequence[float]) -> Array:
    order = np.argsort(values, kind="stable")
    return values[order][np.searchsorted(np.cumsum(weights[order]) / weights.sum(), levels)]


@kernel
def window_sums(tick: Array, previous: Array, values: Array, windows: Array) -> Array:
    """For each window, the sum of the rows of `values` that are a card's first visit in it.

    Rows come in order of `previous`, and windows in order of start and end. So each start admits some more rows, and
    each end extends the sum of the window before.
    """
    columns, length = values.shape[1], tick.max() + 1
    by_tick, is_used = np.zeros((length, columns)), np.zeros(length, np.bool_)
    sums, total = np.zeros((len(windows), columns)), np.zeros(columns)
    row, now = 0, 0
    for window in range(len(windows)):
        start, end = windows[window, 0], windows[window, 1]
        if window == 0 or start != windows[window - 1, 0]:
            total[:], now = 0, start
            while row < len(tick) and previous[row] < start:
                is_used[tick[row]] = True
                for column in range(columns):
                    by_tick[tick[row], column] += values[row, column]
                row += 1
        while now <= end and now < length:
            if is_used[now]:
                for column in range(columns):
                    total[column] += by_tick[now, column]
            now += 1
        for column in range(columns):
            sums[window, column] = total[column]
    return sums


@kernel
def _average(victims: tuple, exposed: Array, hypotheses: tuple) -> tuple[float, Array, Array]:
    """The log of the mean likelihood ratio, and the posterior. Hypotheses that lower the likelihood count as zero.

    The victims' logarithms are summed over each window as in `window_sums`, but never stored, which is a third quicker.
    """
    tick, previous, density, scale = victims
    windows, log_prior, intensities, log_intensity_prior = hypotheses
    by_window, by_use = np.zeros(len(windows)), np.zeros((len(density), len(intensities)))
    best = NO_EVIDENCE  # the weights are kept relative to exp(best)
    length, levels = tick.max() + 1, len(intensities)
    logs, is_used, total = np.zeros((length, levels)), np.zeros(length, np.bool_), np.zeros(levels)
    for delay in range(len(density)):
        if np.count_nonzero(density[delay]) < _LEAST_VICTIMS:
            continue
        logs[:], is_used[:] = 0, False
        row, now, start, has_victims = 0, 0, -1, False
        for window in range(len(windows)):
            if log_prior[delay, window] == -np.inf:
                continue
            if windows[window, 0] != start:
                start = now = windows[window, 0]
                total[:], has_victims = 0, False
                while row < len(tick) and previous[row] < start:
                    ratio = density[delay, row] * scale[row]
                    if ratio > 0 and tick[row] >= start:
                        is_used[tick[row]] = True
                        for level in range(levels):
                            logs[tick[row], level] += math.log(1 + intensities[level] * ratio)
                    row += 1
            while now <= windows[window, 1] and now < length:
                if is_used[now]:
                    has_victims = True
                    for level in range(levels):
                        total[level] += logs[now, level]
                now += 1
            for level in range(levels if has_victims else 0):
                gain = total[level] - intensities[level] * exposed[delay, window]
                if gain <= 0:  # it is concave in the intensity and starts at zero, so it only falls from here
                    break
                term = gain + log_prior[delay, window] + log_intensity_prior[level]
                if term > best + _HEADROOM:
                    by_window *= math.exp(best - term)
                    by_use *= math.exp(best - term)
                    best = term
                if term > best - _NEGLIGIBLE:
                    weight = math.exp(term - best)
                    by_window[window] += weight
                    by_use[delay, level] += weight
    weights = by_window.sum()
    if weights < 1:
        return NO_EVIDENCE, by_window, by_use
    return best + math.log(weights), by_window / weights, by_use / weights


@kernel
def _chance_first(tick: Array, previous: Array, windows: Array, chances: Array) -> Array:
    found = np.zeros(len(tick))
    for window, chance in enumerate(chances):
        start, end = windows[window, 0], windows[window, 1]
        for row in range(len(tick)):
            if previous[row] < start and start <= tick[row] and tick[row] <= end:
                found[row] += chance
    return found
