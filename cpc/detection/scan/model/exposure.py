"""The risk intervals that some visits exposed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpc.compiled import kernel
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.tables import Array

MOST_INTERVALS = 3  # that one visit can expose, so that no single card makes a case
NEVER = -1


@dataclass(frozen=True, eq=False)
class Exposure:
    """A row for each visit and each interval that it exposed.

    A window exposes a card once, from its first visit there: the one with `previous` < start <= `tick` <= end.
    The hazard begins in the tick after, since a purchase just before a fraud is often the thief's own.
    """

    intervals: RiskIntervals
    interval: Array
    tick: Array
    previous: Array  # the tick of the card's visit before, or NEVER
    shop: Array
    weight: Array
    is_later: Array  # the card has had an episode since the visit
    by_activity: bool = False

    @classmethod
    def of(cls, visits: Visits, intervals: RiskIntervals, each_counts: bool = False) -> Exposure:
        """With `each_counts`, every visit is taken as its card's first, and the visits may come in any order."""
        card = np.arange(len(visits), dtype=visits.card.dtype) if each_counts else visits.card
        first = intervals.at_moment(visits.card, visits.moment)
        row, interval, previous = _expand(
            card, visits.tick, visits.moment, first, intervals.following, intervals.leaves
        )
        columns = (visits.tick[row], previous, visits.shop[row], visits.weight[row], interval != first[row])
        return cls(intervals, interval, *columns)

    @classmethod
    def of_cards(cls, cards: Array, intervals: RiskIntervals) -> Exposure:
        """All the intervals of the cards that are marked, as if each had been exposed at the first tick."""
        interval = np.flatnonzero(cards[intervals.card] & (intervals.leaves > 0)).astype(np.int32)
        count = len(interval)
        tick, previous, shop = (np.full(count, value, np.int32) for value in (0, NEVER, NONE))
        return cls(intervals, interval, tick, previous, shop, np.ones(count, np.float32), np.zeros(count, bool))

    @property
    def since(self) -> Array:
        return np.maximum(self.tick + 1, self.intervals.enters[self.interval])

    @property
    def until(self) -> Array:
        return self.intervals.leaves[self.interval] + 1

    @cached_property
    def episode(self) -> Array:
        return self.intervals.episode[self.interval]

    @property
    def susceptibility(self) -> Array:
        """Each row's share of the hazard, relative to that of a usual visitor.

        Thieves use a card once. Or else, `by_activity`, they keep hiding fraud among its own purchases.
        """
        if not self.by_activity:
            return np.where(self.is_later, 0.0, 1.0)
        activity = self.intervals.activity
        return activity[self.interval] * activity.sum() / (activity @ activity)

    @cached_property
    def victims(self) -> Array:
        """The rows that end in fraud, in order of `previous`."""
        rows = np.flatnonzero(self.episode != NONE)
        return rows[np.argsort(self.previous[rows], kind="stable")]

    def within(self, start: int, end: int) -> Array:
        """The rows that a window exposed."""
        return np.flatnonzero((self.previous < start) & (start <= self.tick) & (self.tick <= end))

    def trimmed(self, start: int, end: int) -> tuple[int, int]:
        """A window without the ticks at its ends that have no visit."""
        inside = self.tick[(start <= self.tick) & (self.tick <= end)]
        return (int(inside.min()), int(inside.max())) if len(inside) else (start, end)

    def where(self, kept: Array) -> Exposure:
        columns = ("interval", "tick", "previous", "shop", "weight", "is_later")
        return replace(self, **{name: getattr(self, name)[kept] for name in columns})


@kernel
def _expand(
    card: Array, tick: Array, moment: Array, first: Array, following: Array, leaves: Array
) -> tuple[Array, Array, Array]:
    """For each card's earliest visit of a tick, and each interval that lasts until it: row, interval, previous."""
    found, count = np.empty((3, MOST_INTERVALS * len(card)), np.int32), 0
    for row in range(len(card)):
        previous = tick[row - 1] if row and card[row - 1] == card[row] else NEVER
        if previous == tick[row]:
            continue
        earliest, other = row, row + 1
        while other < len(card) and card[other] == card[row] and tick[other] == tick[row]:
            if moment[other] < moment[earliest]:
                earliest = other
            other += 1
        interval = first[earliest]
        for _ in range(MOST_INTERVALS):
            if interval < 0 or leaves[interval] < tick[row]:
                break
            found[0, count], found[1, count], found[2, count] = earliest, interval, previous
            interval, count = following[interval], count + 1
    return found[0, :count].copy(), found[1, :count].copy(), found[2, :count].copy()
