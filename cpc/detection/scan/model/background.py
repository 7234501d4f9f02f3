"""The fraud that no cause explains: for each kind of fraud, a card's relative risk times a rate for the tick."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpc.detection.entry_modes import FraudKind
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.tables import Array

_SMOOTHING = np.bartlett(17)[1:-1]  # over a week on either side
_STEADINESS = 6  # episodes' worth of belief that those weeks are like the whole period
_SMOOTHNESS = 20  # and that a tick is like the weeks around it
# The regression's normal prior, for: a constant, log activity, its square, the remote share, and an earlier episode.
_PRIOR_MEAN = np.array([0, 0.7, 0, 0, 0])
_PRIOR_PRECISION = np.diag([0.01, 6, 100, 1, 2])
_NEWTON_STEPS, _EM_STEPS = 10, 40
_SETTLED = 0.05  # episodes
_USUAL_QUANTILE = 0.25  # of the ticks' rates, since a surge may last most of the period
_MUCH_LOWER = 0.8
_SURGE = 0.25  # of a kind's episodes


@dataclass(frozen=True)
class Background:
    intervals: RiskIntervals
    reported: Array  # per tick, the share of its fraud that is known by now
    risk: Array  # per kind and interval
    at_risk: Array  # per kind and tick: the sum of the risks
    rate: Array  # per kind and tick: known episodes per unit of risk

    @classmethod
    def of(cls, intervals: RiskIntervals, reported: Array, explained: Array) -> Background:
        """`explained` is each episode's hazard from other causes."""
        even = cls._with_risk(intervals, reported, np.ones((len(FraudKind), len(intervals)))).refitted(explained)
        return cls._with_risk(intervals, reported, _regress(even, explained)).refitted(explained)

    @classmethod
    def _with_risk(cls, intervals: RiskIntervals, reported: Array, risk: Array) -> Background:
        at_risk = np.array([total_by_tick(intervals.enters, intervals.leaves, own, intervals.length) for own in risk])
        unfitted = cls(intervals, reported, risk, at_risk, np.zeros_like(at_risk))
        return unfitted._fitted_to(np.ones(len(intervals.episodes)))

    def refitted(self, explained: Array) -> Background:
        """The rates by EM: an episode counts for the share of its hazard that is the background's."""
        background = self
        for _ in range(_EM_STEPS if explained.any() else 0):
            before, background = background, background._fitted_to(background.share_beside(explained))
            if abs(background.all_expected - before.all_expected) < _SETTLED:
                break
        return background

    @cached_property
    def without_surges(self) -> Background | None:
        """The same, but never above its usual rate. None if no kind of fraud has much of its total above that."""
        rate = self.rate.copy()
        for kind in np.flatnonzero(self.kind_shares):
            usual = np.quantile(self.rate[kind] / self.reported, _USUAL_QUANTILE)
            capped = np.minimum(self.rate[kind], usual * self.reported)
            if (self.rate[kind] - capped) @ self.at_risk[kind] > _SURGE * self.rate[kind] @ self.at_risk[kind]:
                rate[kind] = capped
        return None if np.array_equal(rate, self.rate) else replace(self, rate=rate)

    def is_far_below(self, other: Background) -> bool:
        """In the episodes that it expects of any one kind."""
        ours, theirs = ((one.rate * one.at_risk).sum(axis=1) for one in (self, other))
        return bool((ours < _MUCH_LOWER * theirs).any())

    def log_likelihood(self, explained: Array) -> float:
        """Of all episodes, but for the number that the other causes expect."""
        return float(np.log(self.hazard + explained).sum()) - self.all_expected

    def share_beside(self, explained: Array) -> Array:
        return self.hazard / (self.hazard + explained)

    @cached_property
    def hazard(self) -> Array:
        """At each episode, of its own kind."""
        episodes = self.intervals.episodes
        return self.risk[episodes.kind, episodes.interval] * self.rate[episodes.kind, episodes.tick]

    @cached_property
    def kind_shares(self) -> Array:
        counts = np.bincount(self.intervals.episodes.kind, minlength=len(FraudKind))
        return counts / max(int(counts.sum()), 1)

    @property
    def all_expected(self) -> float:
        return float((self.rate * self.at_risk).sum())

    @property
    def usual_hazard(self) -> float:
        """Episodes per card and tick."""
        return self.all_expected / float((self.intervals.leaves - self.intervals.enters + 1).sum())

    def expected(self, interval: Array, since: Array | int, until: Array | int) -> Array:
        """The episodes expected in each of these intervals, had it been at risk from `since` up to `until`."""
        until = np.minimum(until, self.intervals.length)
        since = np.minimum(since, until)
        expected = np.zeros(len(interval))
        for kind in np.flatnonzero(self.kind_shares):
            expected += self.risk[kind][interval] * (self._cumulative[kind][until] - self._cumulative[kind][since])
        return expected

    @cached_property
    def _cumulative(self) -> Array:
        return running_total(self.rate)

    def _fitted_to(self, weight: Array) -> Background:
        episodes, rate = self.intervals.episodes, np.zeros_like(self.rate)
        counts = np.bincount(episodes.kind * self.intervals.length + episodes.tick, weight, rate.size)
        for kind in np.flatnonzero(self.kind_shares):
            observed, at_risk = counts.reshape(rate.shape)[kind], self.at_risk[kind] * self.reported
            overall = (observed.sum() + 0.5) / at_risk.sum()
            nearby = (_smoothed(observed) + _STEADINESS) / (_smoothed(at_risk) + _STEADINESS / overall)
            rate[kind] = self.reported * (observed + _SMOOTHNESS) / (at_risk + _SMOOTHNESS / nearby)
        return replace(self, rate=rate)


def running_total(values: Array) -> Array:
    """Along the last axis: at t, the sum of the values before t."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals


def total_by_tick(first: Array, last: Array, values: Array, length: int) -> Array:
    """For each tick, the sum of the values whose span from `first` to `last` holds it."""
    changes = np.bincount(first, values, length + 1) - np.bincount(last + 1, values, length + 1)
    return np.maximum(np.cumsum(changes[:length]), 0)


def _smoothed(values: Array) -> Array:
    reach = len(_SMOOTHING) // 2
    return np.convolve(values, _SMOOTHING)[reach:-reach]


def _regress(even: Background, explained: Array) -> Array:
    """Each interval's relative risk of each kind: a ridge Poisson regression, fitted on bins of like cards."""
    intervals, episodes = even.intervals, even.intervals.episodes
    level = np.log(intervals.activity)
    level = np.rint(np.clip(level - level.mean(), -3, 3) * 20).astype(int) + 60
    remote = np.rint(intervals.remote_share * 20).astype(int)
    is_repeat = intervals.card != np.arange(len(intervals))
    shape = (121, 21, 2)
    cell = np.ravel_multi_index((level, remote, is_repeat), shape)
    used = np.flatnonzero(np.bincount(cell))
    level, remote, is_repeat = np.unravel_index(used, shape)
    level, remote = (level - 60) / 20, remote / 20 - intervals.remote_share.mean()
    design = np.column_stack([np.ones(len(used)), level, level**2, remote, is_repeat])
    cell = np.searchsorted(used, cell)

    risk, weight = even.risk.copy(), even.share_beside(explained)
    for kind in np.flatnonzero(even.kind_shares):
        cumulative = running_total(even.rate[kind])
        expected = np.bincount(cell, cumulative[intervals.leaves + 1] - cumulative[intervals.enters])
        observed = np.bincount(cell[episodes.interval], weight * (episodes.kind == kind), len(used))
        fit = _PRIOR_MEAN.copy()
        for _ in range(_NEWTON_STEPS):
            mean = expected * np.exp(design @ fit)
            gradient = design.T @ (observed - mean) - _PRIOR_PRECISION @ (fit - _PRIOR_MEAN)
            fit += np.clip(np.linalg.solve(design.T * mean @ design + _PRIOR_PRECISION, gradient), -0.5, 0.5)
        risk[kind] = np.exp(design @ fit)[cell]
    return risk
