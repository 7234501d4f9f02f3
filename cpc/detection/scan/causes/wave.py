"""A wave: one community's cards see more fraud for a time, and were stolen outside the data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.delays import OnCalendar
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.model.kinds import averaged, fit_kinds
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

_LEAST_INTENSITY, _USUAL_INTENSITY, _INTENSITY_SPREAD = 0.001, 0.03, 1.5
_FINE_PERIODS = {4: 2, 7: 2, 10: 3, 14: 3, 20: 3, 28: 4, 40: 6, 60: 10, 90: 16, 140: 28, 240: 56}
_WORTH_A_CLOSER_LOOK = -0.5  # a log Bayes factor


def wave_grids(reported: Array, timeline: Timeline, priors: Priors) -> tuple[grids.Grid, grids.Grid]:
    """A coarse grid and a fine one. On the coarse one alone, a wave would lose to a leak that fits its dates better."""

    def grid(lengths: dict[int, int], most: int, ratio: float) -> grids.Grid:
        opens, closes, prior = grids.calendar_periods(timeline.length, timeline.origin, priors, lengths, most)
        return grids.Grid(
            np.zeros((1, 2), int),  # a community's cards are exposed from the first tick
            np.ones(1),
            (OnCalendar(opens, closes, prior / prior.sum(), reported),),
            *grids.intensities(_LEAST_INTENSITY, _USUAL_INTENSITY, _INTENSITY_SPREAD, ratio),
        )

    return grid(grids.PERIODS, grids.MOST_PERIODS, ratio=2), grid(_FINE_PERIODS, most=150, ratio=1.5)


@dataclass(eq=False)
class Wave(Cause):
    kind = "wave"

    exposure: Exposure
    coarse_grid: grids.Grid
    fine_grid: grids.Grid
    prior: float
    landmark: int  # the community's largest merchant, by which it is named

    def fit(self, model: Model) -> Fit:
        fit = fit_kinds(self, self._coarse, model, worth_trying=_WORTH_A_CLOSER_LOOK)
        if fit.log_odds < _WORTH_A_CLOSER_LOOK:
            return averaged({fit: self.prior})
        return averaged({fit_kinds(self, one, model, worth_trying=-np.inf): self.prior / 2 for one in self._fine})

    @cached_property
    def _coarse(self) -> Likelihood:
        return Likelihood(self.exposure, self.coarse_grid)

    @cached_property
    def _fine(self) -> list[Likelihood]:
        """All cards are alike to the thieves, or else busy ones were more often stolen."""
        return [Likelihood(replace(self.exposure, by_activity=busy), self.fine_grid) for busy in (False, True)]
