"""Card testing: thieves try a stolen card at one merchant, and the small charge goes undisputed.

The visit is then a sign of the coming fraud and not its source. So testing multiplies whatever hazard a card has, and
adds none of its own: its victims are still there for the leak that they came from to explain.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpc.detection.scan.model import grids
from cpc.detection.scan.model.delays import AfterVisit
from cpc.detection.scan.model.exposure import NEVER, Exposure
from cpc.detection.scan.model.hazards import Fit, Model, SiteCause
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.detection.scan.model.kinds import averaged
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.tables import Array

_MEAN_LEADS, _LEAD_PRIOR = np.array([1, 2.5, 6, 13]), np.array([0.35, 0.3, 0.25, 0.1])
_SMALL = 0.25  # of what the merchant usually charges
_LULL = 21  # a test is at a merchant that the card has not used for this many ticks


class _Prior(NamedTuple):
    """The chance that a test site has this sign, and is used throughout the data, or else only for a while."""

    throughout: float
    for_a_while: float


_SMALL_AMOUNTS = _Prior(0.3, 0.1)
_FAR_FROM_HOME = _Prior(0.2, 0.01)
_NO_SIGN = _Prior(0.4, 0.002)  # for a while and with no sign, it is far more often a fast breach


def testing_grid(leaks: grids.Grid, reported: Array) -> grids.Grid:
    """A leak's windows, and one for the whole period. The priors of the two sorts each sum to one."""
    whole = [0, len(reported) - 1]
    windows, place = np.unique(np.vstack([leaks.windows, whole]), axis=0, return_inverse=True)
    prior = np.bincount(place, np.append(leaks.window_prior, 0))
    prior[place[-1]] = 1
    leads = AfterVisit.exponential(_MEAN_LEADS, _LEAD_PRIOR, reported)
    return grids.Grid(windows, prior, (leads,), *grids.intensities(0.001, median=0.1, spread=2.5))


@dataclass(eq=False)
class Testing(SiteCause):
    kind = "testing"

    grid: grids.Grid
    prior: float
    is_stranger: Array  # per visit: the card belongs to another community than the merchant
    intervals: RiskIntervals

    def fit(self, model: Model) -> Fit:
        background, raised = model.background, self._raised_by_causes(model)
        is_whole = np.ptp(self.grid.windows, axis=1) == model.intervals.length - 1
        fits = []
        for prior, likelihood in self._by_sign:
            kind = model.intervals.episodes.kind[likelihood.episode]
            so_far = background.hazard[likelihood.episode] * raised
            posterior = likelihood.weigh(background.kind_shares[kind], so_far, np.where(is_whole, *prior))
            fits.append(Fit.of(self, posterior.log_factor + math.log(self.prior), posterior))
        best = averaged(fits)
        return replace(best, given_hazard=np.zeros(len(best.exposure.victims)), shops=self.visits.shops)

    @cached_property
    def _by_sign(self) -> list[tuple[_Prior, Likelihood]]:
        visits, found = self.visits, []
        amounts = visits.amount[visits.amount > 0]
        is_small = visits.amount < _SMALL * (np.median(amounts) if len(amounts) else 0)
        # A small sum beside a usual one, such as a fuel pump's pre-authorisation, is the holder's.
        day = visits.card.astype(np.int64) << 32 | visits.tick
        is_small &= ~np.isin(day, day[~is_small])
        signs = ((_SMALL_AMOUNTS, is_small), (_FAR_FROM_HOME, self.is_stranger), (_NO_SIGN, np.ones(len(visits), bool)))
        for prior, has_sign in signs:
            rows = Exposure.of(visits.where(has_sign), self.intervals)
            rows = rows.where((rows.previous == NEVER) | (rows.tick - rows.previous > _LULL))
            each_counts = replace(rows, previous=np.full_like(rows.previous, NEVER))
            found.append((prior, Likelihood(each_counts, self.grid)))
        return found

    def _raised_by_causes(self, model: Model) -> float:
        """How many times the background the accepted causes make the hazard of this merchant's honest customers."""
        intervals = model.intervals
        is_customer = np.zeros(len(intervals), bool)
        is_customer[self.visits.card] = True
        is_customer[intervals.card[intervals.episodes.interval]] = False
        raised = 1.0
        for fit in model.accepted:
            episodes, hazard = fit.hazard
            if len(episodes):
                shared = np.count_nonzero(is_customer[fit.exposure.interval[fit.exposed]]) / max(is_customer.sum(), 1)
                rise = np.average(hazard / model.background.hazard[episodes], weights=hazard / model.hazard[episodes])
                raised += shared * rise
        return float(raised)
