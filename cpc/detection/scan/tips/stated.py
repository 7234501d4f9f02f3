"""What a tip states, in the model's terms: its ticks, its windows, and the leak taken at its word."""

import math
from dataclasses import replace

import numpy as np

from cpc.detection.protocol import Ranking
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.grids import Grid
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.model.likelihood import Posterior
from cpc.detection.tips import Tip
from cpc.errors import require
from cpc.tables import SUSPECTS, Array, conform

_EXACT = 0.5  # the prior that a true tip's dates are the leak's own, and not wider


class AsStated(Fit):
    """A leak whose delay the data does not show, so any fraud after a card's visit makes it a victim."""

    @classmethod
    def over(cls, ticks: tuple[int, int], cause: Leak, posterior: Posterior) -> AsStated:
        exposure = posterior.likelihood.exposure
        return cls(cause, posterior.log_factor, exposure, *ticks, posterior, shops=cause.visits.shops)

    def span(self, rows: Array) -> tuple[Array, Array]:
        return self.exposure.tick[rows], np.full(len(rows), self.exposure.intervals.length)


def stated_ticks(tip: Tip, portfolio: Portfolio) -> tuple[int, int]:
    timeline = portfolio.timeline
    start, end = timeline.ticks_of(tip.first_day, tip.last_day)
    require(
        start <= end,
        f"The dates to check lie outside the data, which runs from {timeline.date(0)} to "
        f"{timeline.date(timeline.length - 1)}. Change --from and --to, or give an export that covers them.",
    )
    return start, end


def stated_grid(tip: Tip, ticks: tuple[int, int], grid: Grid) -> Grid:
    """The search's windows, cut to the stated ticks."""
    if not tip.is_dated:
        return grid
    start, end = ticks
    overlaps = (grid.windows[:, 0] <= end) & (grid.windows[:, 1] >= start)
    prior = grid.window_prior[overlaps] / grid.window_prior[overlaps].sum()
    windows = np.vstack([np.clip(grid.windows[overlaps], start, end), ticks])
    windows, merged = np.unique(windows, axis=0, return_inverse=True)
    prior = np.bincount(merged, np.append((1 - _EXACT) * prior, _EXACT))
    return replace(grid, windows=windows, window_prior=prior / prior.sum())


def without_estimates(ranking: Ranking) -> Ranking:
    """Where the dates are given or nothing leaked, their ranges and whether the leak still runs mean nothing."""
    suspects = ranking.suspects.drop("start_earliest", "start_latest", "end_earliest", "end_latest")
    return replace(ranking, suspects=conform(suspects.with_columns(still_open=False), SUSPECTS))


def log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-300), 1 - 1e-16)
    return math.log(probability) - math.log1p(-probability)
