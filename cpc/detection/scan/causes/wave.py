"""A wave: one community's cards see more fraud for a time, and were stolen outside the data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.delays import OnCalendar
from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.model.kinds import fit_kinds
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

_LEAST_INTENSITY, _USUAL_INTENSITY, _INTENSITY_SPREAD = 0.001, 0.03, 1.5


def wave_grid(reported: Array, timeline: Timeline, priors: Priors) -> grids.Grid:
    opens, closes, prior = grids.calendar_periods(timeline.length, timeline.origin, priors)
    return grids.Grid(
        np.zeros((1, 2), int),  # a community's cards are exposed from the first tick
        np.ones(1),
        (OnCalendar(opens, closes, prior / prior.sum(), reported),),
        *grids.intensities(_LEAST_INTENSITY, _USUAL_INTENSITY, _INTENSITY_SPREAD),
    )


@dataclass(eq=False)
class Wave(Cause):
    kind = "wave"

    likelihood: Likelihood
    prior: float
    landmark: int  # the community's largest merchant, by which it is named

    def fit(self, model: Model) -> Fit:
        fit = fit_kinds(self, self.likelihood, model)
        return replace(fit, log_odds=fit.log_odds + math.log(self.prior))
