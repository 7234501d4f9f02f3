"""The risk intervals that some visits exposed."""

from dataclasses import dataclass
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
    """

    intervals: RiskIntervals
    interval: Array
    tick: Array
    previous: Array  # the tick of the card's visit before, or NEVER
    shop: Array
    weight: Array

    @classmethod
    def of(cls, visits: Visits, intervals: RiskIntervals) -> "Exposure":
        first = intervals.at(visits.card, visits.tick)
        row, interval, previous = _expand(visits.card, visits.tick, first, intervals.following, intervals.leaves)
        return cls(intervals, interval, visits.tick[row], previous, visits.shop[row], visits.weight[row])

    @classmethod
    def of_cards(cls, cards: Array, intervals: RiskIntervals) -> "Exposure":
        """As if these cards had all made one visit, at the first tick."""
        tick, nowhere = np.zeros(len(cards), np.int32), np.full(len(cards), NONE)
        return cls.of(Visits(NONE, nowhere[:0], False, cards, tick, nowhere, tick, tick, tick + 1.0), intervals)

    @cached_property
    def since(self) -> Array:
        return np.maximum(self.tick + 1, self.intervals.enters[self.interval])

    @cached_property
    def until(self) -> Array:
        return self.intervals.leaves[self.interval] + 1

    @cached_property
    def episode(self) -> Array:
        return self.intervals.episode[self.interval]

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

    def where(self, kept: Array) -> "Exposure":
        columns = (self.interval, self.tick, self.previous, self.shop, self.weight)
        return Exposure(self.intervals, *(column[kept] for column in columns))


@kernel
def _expand(card: Array, tick: Array, first: Array, following: Array, leaves: Array) -> tuple[Array, Array, Array]:
    """For each card's first visit of a tick, and each interval with time left after it: row, interval, previous."""
    found, count = np.empty((3, MOST_INTERVALS * len(card)), np.int32), 0
    for row in range(len(card)):
        previous = tick[row - 1] if row and card[row - 1] == card[row] else NEVER
        interval = first[row] if previous < tick[row] else NONE
        for _ in range(MOST_INTERVALS):
            if interval == NONE or leaves[interval] <= tick[row]:
                break
            found[0, count], found[1, count], found[2, count] = row, interval, previous
            interval, count = following[interval], count + 1
    return found[0, :count].copy(), found[1, :count].copy(), found[2, :count].copy()
