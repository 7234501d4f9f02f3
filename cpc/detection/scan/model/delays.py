"""When an exposed card's fraud comes. Each class holds several hypotheses, and answers with a column for each.

A density sums to one over all time, and is thinned by the share of each tick's fraud that has been claimed so far.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.detection.scan.model.background import running_total
from cpc.tables import Array

LONGEST_DELAY = 400


@dataclass(frozen=True, eq=False)
class AfterVisit:
    """Each card is used some time after its own visit."""

    by_lag: Array  # per lag from 0 to LONGEST_DELAY, and hypothesis
    prior: Array
    reported: Array

    @classmethod
    def lognormal(cls, medians: Array, spreads: Array, prior: Array, reported: Array) -> AfterVisit:
        lag = np.arange(1, LONGEST_DELAY)[:, None]
        return cls.shaped(np.exp(-0.5 * (np.log(lag / medians) / spreads) ** 2) / lag, prior, reported)

    @classmethod
    def weibull(cls, medians: Array, shapes: Array, prior: Array, reported: Array) -> AfterVisit:
        """Its tail is shorter than a lognormal's. With a shape of 1, thieves use a card at a constant rate."""
        scaled = np.arange(1, LONGEST_DELAY)[:, None] / medians
        return cls.shaped(scaled ** (shapes - 1) * 0.5**scaled**shapes, prior, reported)

    @classmethod
    def exponential(cls, means: Array, prior: Array, reported: Array) -> AfterVisit:
        return cls.weibull(means * np.log(2), np.ones(len(means)), prior, reported)

    @classmethod
    def shaped(cls, heights: Array, prior: Array, reported: Array) -> AfterVisit:
        """Nothing comes at a lag of 0, which can't be told from a visit after the fraud, or at the longest."""
        is_negligible = heights < 1e-4 * heights.max(axis=0)  # and is cut, so that most victims can be skipped
        heights = np.where(is_negligible, 0, heights)
        density = heights / heights.sum(axis=0)
        return cls(np.pad(density, ((1, 1), (0, 0))), prior, reported)

    def __len__(self) -> int:
        return len(self.prior)

    def only(self, hypothesis: int) -> AfterVisit:
        return AfterVisit(self.by_lag[:, [hypothesis]], self.prior[[hypothesis]], self.reported)

    def window_prior(self, windows: Array) -> Array:
        return np.broadcast_to(self.prior, (len(windows), len(self)))

    def density(self, visit: Array, tick: Array) -> Array:
        return self.by_lag[np.minimum(tick - visit, LONGEST_DELAY)] * self.reported[tick, None]

    def known(self, visit: Array, since: Array, until: Array) -> Array:
        """The mass from `since` up to `until` that would be known by now. Exact for cards at risk to the end."""
        by_now = self._known_by_now[visit]
        to_the_end = (until >= len(self.reported))[:, None]
        before_leaving = np.where(to_the_end, by_now, np.minimum(self.mass_before(visit, until), by_now))
        return before_leaving - np.minimum(self.mass_before(visit, since), by_now)

    def mass_before(self, visit: Array, tick: Array) -> Array:
        return self._cumulative[np.minimum(tick - visit, LONGEST_DELAY)]

    def span(self, hypothesis: int, visit: Array) -> tuple[Array, Array]:
        """From when, and up to when, each visit's risk is raised."""
        return visit, visit + np.searchsorted(self._cumulative[:, hypothesis], 0.995) + 1

    @cached_property
    def _cumulative(self) -> Array:
        return np.ascontiguousarray(running_total(self.by_lag.T).T)

    @cached_property
    def _known_by_now(self) -> Array:
        ahead = np.lib.stride_tricks.sliding_window_view(np.pad(self.reported, (0, LONGEST_DELAY)), LONGEST_DELAY + 1)
        return ahead @ self.by_lag


@dataclass(frozen=True, eq=False)
class OnCalendar:
    """All cards are used in one period, evenly: a dump after a leak, or a wave."""

    opens: Array
    closes: Array  # the tick after its last
    prior: Array
    reported: Array
    wait: float | None = None  # for a dump: the mean time from a window's end until it opens

    def __len__(self) -> int:
        return len(self.prior)

    def only(self, hypothesis: int) -> OnCalendar:
        one = [hypothesis]
        return OnCalendar(self.opens[one], self.closes[one], self.prior[one], self.reported, self.wait)

    def window_prior(self, windows: Array) -> Array:
        if self.wait is None:
            return np.broadcast_to(self.prior, (len(windows), len(self)))
        waited = self.opens - windows[:, 1:]
        return np.where(waited >= 0, self.prior * np.exp(-np.abs(waited) / self.wait) / self.wait, 0)

    def density(self, visit: Array, tick: Array) -> Array:
        return self._density[tick] * (visit < tick)[:, None]

    def known(self, visit: Array, since: Array, until: Array) -> Array:
        return self._known_before[until] - self._known_before[since]

    def mass_before(self, visit: Array, tick: Array) -> Array:
        opens = np.maximum(self.opens, visit[:, None] + 1)
        return np.maximum(np.minimum(tick[:, None], self.closes) - opens, 0) / (self.closes - self.opens)

    def span(self, hypothesis: int, visit: Array) -> tuple[Array, Array]:
        return np.maximum(visit, self.opens[hypothesis]), np.full(len(visit), self.closes[hypothesis])

    @cached_property
    def _density(self) -> Array:
        tick = np.arange(len(self.reported))[:, None]
        return ((self.opens <= tick) & (tick < self.closes)) * self.reported[:, None] / (self.closes - self.opens)

    @cached_property
    def _known_before(self) -> Array:
        return np.ascontiguousarray(running_total(self._density.T).T)


Delays = AfterVisit | OnCalendar
