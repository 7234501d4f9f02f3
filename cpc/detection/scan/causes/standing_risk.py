"""A standing risk: a merchant's customers, or a community's cards, see more fraud at all times."""

import math
from dataclasses import dataclass, field

import numpy as np

from cpc.detection.scan.model.exposure import NEVER, Exposure
from cpc.detection.scan.model.grids import lognormal_weights
from cpc.detection.scan.model.hazards import Cause, Fit, Model, SiteCause, unclaimed

_EXCESS = np.geomspace(0.2, 100, 32)  # the added hazard, as a multiple of the background
_LOG_PRIOR = np.log(lognormal_weights(_EXCESS, median=2, spread=1.5))


@dataclass(eq=False)
class RiskyCustomers(SiteCause):
    """Counted from each card's first visit, since a victim's history ends before any later one."""

    kind = "standing-risk"

    prior: float
    _exposures: dict[object, Exposure] = field(default_factory=dict, init=False)

    def fit(self, model: Model) -> Fit:
        claims = model.claims_on(self.visits)
        if claims not in self._exposures:
            exposure = Exposure.of(unclaimed(self.visits, claims), model.intervals)
            self._exposures[claims] = exposure.where(exposure.previous == NEVER)
        return fit_standing_risk(self, self._exposures[claims], self.prior, model)


@dataclass(eq=False)
class RiskyCommunity(Cause):
    kind = "standing-risk"
    is_finding = False  # towns differ in their usual fraud, and an analyst has nothing to act on

    exposure: Exposure
    prior: float

    def fit(self, model: Model) -> Fit:
        return fit_standing_risk(self, self.exposure, self.prior, model)


def fit_standing_risk(cause: Cause, exposure: Exposure, prior: float, model: Model) -> Fit:
    """The exposed cards' hazard is raised by an unknown multiple of the background, over which this averages."""
    background, episode = model.background, exposure.episode[exposure.victims]
    expected = background.expected(exposure.interval, exposure.since, exposure.until) @ exposure.weight.astype(float)
    usual = background.hazard[episode] * (exposure.since < exposure.until)[exposure.victims]
    ratio = usual / model.hazard[episode]
    terms = np.log1p(_EXCESS[:, None] * ratio).sum(axis=1) - _EXCESS * expected + _LOG_PRIOR
    log_factor = float(np.logaddexp.reduce(terms))
    hazard = np.exp(terms - log_factor) @ _EXCESS * usual
    return Fit(cause, log_factor + math.log(prior), exposure, 0, model.intervals.length - 1, given_hazard=hazard)
