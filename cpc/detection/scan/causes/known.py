"""A breach that is already known. Its prior is given, not searched for."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from cpc.detection.entry_modes import EVERYTHING
from cpc.detection.scan.causes.group_leak import GroupLeak, LinkedLeak, TerminalsLeak
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Fit, Model, unclaimed
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.unsearched import EveryHypothesis
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

_RULED_OUT = 1e-300  # a factor on a window's prior whose logarithm is still finite


@dataclass(eq=False)
class KnownLeak(Leak):
    """A leak whose window overlaps the stated ticks, and may run past them.

    It says nothing of other merchants, so unlike a leak that was found it does not raise their prior.
    """

    kind = "known"

    stated: tuple[int, int] = field(kw_only=True)  # the first and last tick

    def log_prior(self, model: Model) -> float:
        return math.log(self.prior)

    def _window_factors(self, priors: Priors) -> Array:
        first, last = self.stated
        overlaps = (self.grid.windows[:, 0] <= last) & (self.grid.windows[:, 1] >= first)
        if not overlaps.any():  # no window starts on the data's last tick
            return np.full(len(overlaps), _RULED_OUT)
        return np.where(overlaps, 1 / self.grid.window_prior[overlaps].sum(), _RULED_OUT)

    def taken_as_stated(self, model: Model) -> Fit:
        """The leak of every purchase in the stated ticks, however little fraud followed. It explains no victims."""
        first, last = self.stated
        exposure = Exposure.of(unclaimed(self.visits, model.claims_on(self.visits)), model.intervals)
        grid = replace(self.grid, windows=np.array([self.stated]), window_prior=np.ones(1))
        posterior = EveryHypothesis(Likelihood(exposure, grid), model).posterior
        log_factor = posterior.log_factor
        no_hazard = np.zeros(len(exposure.victims))
        return Fit(self, log_factor, exposure, first, last, posterior, no_hazard, self.visits.shops, EVERYTHING)


@dataclass(eq=False)
class KnownGroupLeak(KnownLeak, GroupLeak):
    """Which of the group's merchants leaked is found afresh, since more of them may have come to light."""


@dataclass(eq=False)
class KnownLinkedLeak(KnownLeak, LinkedLeak):
    """The data may show that it was at one id alone, as where the link is wrong."""

    least_members = 1


@dataclass(eq=False)
class KnownTerminalsLeak(KnownLeak, TerminalsLeak):
    """A known leak at one terminal that has reached others."""
