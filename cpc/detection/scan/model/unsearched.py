"""The likelihood of a leak that is named and not searched for.

The search counts a hypothesis that lowers the likelihood as zero, which saves time and costs it nothing. Here each
keeps its weight, so cards that stay clean lower the intensity that is believed, and little data leaves the prior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.detection.scan.model.hazards import Model
from cpc.detection.scan.model.likelihood import Likelihood, Posterior, window_sums
from cpc.tables import Array


@dataclass(frozen=True, eq=False)
class EveryHypothesis:
    """The gain of likelihood.py for each delay, window and intensity, for fraud of the usual mix of kinds."""

    likelihood: Likelihood
    model: Model

    @cached_property
    def gains(self) -> Array:
        likelihood, intensities = self.likelihood, self.likelihood.grid.intensities
        gains = -likelihood.exposed[:, :, None] * intensities
        if len(likelihood.episode):
            for delay, ratio in enumerate(likelihood.density * (self._mix / self._so_far)):
                logs = np.log1p(np.outer(ratio, intensities))
                gains[delay] += window_sums(likelihood.tick, likelihood.previous, logs, likelihood.grid.windows)
        return gains

    @cached_property
    def log_weights(self) -> Array:
        """The gains, with each hypothesis's log prior."""
        grid = self.likelihood.grid
        return self.gains + grid.log_prior[:, :, None] + np.log(grid.intensity_prior)

    @cached_property
    def posterior(self) -> Posterior:
        log_factor = float(np.logaddexp.reduce(self.log_weights, axis=None))
        weights = np.exp(self.log_weights - log_factor)
        windows, uses = weights.sum(axis=(0, 2)), weights.sum(axis=1)
        return Posterior(self.likelihood, self._mix, self._so_far, log_factor, windows, uses)

    @property
    def log_factor(self) -> float:
        return float(np.logaddexp(self.posterior.log_factor, self._log_prior_after_data))

    @property
    def log_factor_left_out(self) -> float:
        """The part of the Bayes factor that the search counts as zero: all of it, where there is just one victim."""
        is_left_out = (self.gains <= 0) | (len(self.likelihood.episode) < 2)
        return float(np.logaddexp.reduce(self.log_weights[is_left_out], initial=self._log_prior_after_data))

    @property
    def _log_prior_after_data(self) -> float:
        """The grid has no dump that begins after the data ends. The data can't speak for or against one."""
        rest = 1 - np.exp(self.likelihood.grid.log_prior).sum()
        return float(np.log(rest)) if rest > 0 else -np.inf

    @property
    def _mix(self) -> Array:
        return self.model.background.kind_shares[self.model.intervals.episodes.kind[self.likelihood.episode]]

    @property
    def _so_far(self) -> Array:
        return self.model.hazard[self.likelihood.episode]
