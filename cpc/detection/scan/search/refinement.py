"""A fit on the coarse grid is done again on a fine one, where its posterior lies. Its odds stay as they were."""

from dataclasses import replace

import numpy as np

from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.causes.wave import Wave
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.delays import Delays, OnCalendar
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.model.likelihood import NO_EVIDENCE, Likelihood, Posterior, quantiles
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

_MEDIAN_DELAYS = 1.35 ** np.arange(16)
_TAILS = (0.002, 0.998)
_MOST_EDGES, _INTENSITIES = 28, 10


def refined(fit: Fit, model: Model) -> Fit:
    coarse = fit.posterior
    if not isinstance(fit.cause, Leak | Wave) or coarse is None or coarse.log_factor <= NO_EVIDENCE:
        return fit
    grid, priors, length = coarse.likelihood.grid, model.priors, model.intervals.length
    windows, window_prior = grid.windows, grid.window_prior
    delays: tuple[Delays, ...] = (_periods(coarse, priors),)
    if isinstance(fit.cause, Leak):
        reach = max(4, (fit.end - fit.start) // 4)  # the coarse grid's step, or more
        starts, ends = (_edges(ticks, coarse.windows, reach, length) for ticks in grid.windows.T)
        windows, window_prior = grids.windows_between(starts, ends, length, priors)
        delays = (*grids.fine_delays(_MEDIAN_DELAYS, model.background.reported, priors), *delays)
    likelihood = Likelihood(fit.exposure, grids.Grid(windows, window_prior, delays, *_intensities(coarse)))
    fine = likelihood.weigh(coarse.fit, coarse.so_far)
    if fine.log_factor <= NO_EVIDENCE:
        return fit
    # Medians move less than the likeliest window does when a few rows change.
    start, end = (int(quantiles(ticks, fine.windows, [0.5])[0]) for ticks in windows.T)
    start, end = fit.exposure.trimmed(start, end)
    return replace(fit, start=start, end=end, posterior=fine)


def _edges(ticks: Array, weights: Array, reach: int, length: int) -> Array:
    """The ticks where an edge of the window may lie: each one, or evenly spaced where there are many."""
    low, high = quantiles(ticks, weights, _TAILS)
    low, high = max(low - reach, 0), min(high + reach, length - 1)
    return np.unique(np.linspace(low, high, _MOST_EDGES).round().astype(int))


def _periods(coarse: Posterior, priors: Priors) -> Delays:
    """The calendar's periods to the tick, where one of them stands out and is over. Otherwise the coarse ones."""
    grid = coarse.likelihood.grid
    family, number = grid.delay(coarse.delay)
    stands_out = coarse.uses[coarse.delay].sum() > 0.5
    if not (isinstance(family, OnCalendar) and stands_out):
        return grid.delays[-1]
    periods = grids.periods_near(family.opens[number], family.closes[number], priors)
    if family.wait is None:
        return OnCalendar(*periods, family.reported)
    return grids.dumps(periods, family.reported, priors)


def _intensities(coarse: Posterior) -> tuple[Array, Array]:
    grid = coarse.likelihood.grid
    low, high = quantiles(grid.intensities, coarse.uses.sum(axis=0), _TAILS)
    values = np.geomspace(max(low / 1.5, grid.intensities[0]), min(high * 1.5, grid.intensities[-1]), _INTENSITIES)
    prior = np.exp(np.interp(np.log(values), np.log(grid.intensities), np.log(grid.intensity_prior)))
    return values, prior / prior.sum()
