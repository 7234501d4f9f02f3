"""Some exports hold a longer history for victims than for other cards.

In the extra days, every merchant's customers are all victims, and any of them would pass for a leak. Those days say
nothing about where the cards were stolen, so `scan` leaves them out.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.errors import require
from cpc.tables import DAY_MICROSECONDS, Array, to_date

_BUSIER = 3  # victims' cards may be this many times as busy as others, and so be seen that much sooner
_UNEVEN = 10  # the extra days hold at least this many times as large a share of the victims as of other cards
_CLEAR = 8  # a log likelihood ratio


class CommonPeriod(NamedTuple):
    """The days for which the export holds all cards. None stands for an end at which victims have no more."""

    first_day: int | None = None
    last_day: int | None = None

    @classmethod
    def of(cls, cards: pl.DataFrame, frauds: pl.DataFrame) -> CommonPeriod:
        """`cards` has `first_moment` and `last_honest_moment`. `frauds` has `card` and `moment`."""
        cards = cards.drop_nulls("last_honest_moment")
        is_victim = cards["card"].is_in(frauds["card"].implode()).to_numpy()
        # A card whose first row is a fraud does not show how far back its purchases go.
        begins_with_fraud = cards.join(frauds, left_on=["card", "first_moment"], right_on=["card", "moment"])["card"]
        shows_start = ~cards["card"].is_in(begins_with_fraud.implode()).to_numpy()
        first_seen = cards["first_moment"].to_numpy() // DAY_MICROSECONDS
        first_day = _first_common_day(first_seen[shows_start], is_victim[shows_start])
        # The last day is the first with time running backwards.
        from_the_end = _first_common_day(-(cards["last_honest_moment"].to_numpy() // DAY_MICROSECONDS), is_victim)
        period = cls(first_day, None if from_the_end is None else -from_the_end)
        if period.is_shorter:
            fraud_day = frauds["moment"].to_numpy() // DAY_MICROSECONDS
            require(
                bool(period.holds(fraud_day).any()),
                f"The cards without fraud have purchases only {period.in_words}, and no fraud falls in that time, so "
                "there is nothing to compare the victims with. Export the same period for all cards.",
            )
        return period

    @property
    def is_shorter(self) -> bool:
        return self.first_day is not None or self.last_day is not None

    def holds(self, day: Array) -> Array:
        is_early = self.first_day is not None and day < self.first_day
        is_late = self.last_day is not None and day > self.last_day
        return ~np.logical_or(is_early, is_late)

    @property
    def in_words(self) -> str:
        ends = {"from": self.first_day, "until": self.last_day}
        return " ".join(f"{word} {to_date(day)}" for word, day in ends.items() if day is not None)

    @property
    def note(self) -> str:
        return (
            f"Victims' cards have a longer history here than other cards, which have purchases only {self.in_words}. "
            "Purchases outside that time were left out, since every merchant's customers then are victims, so a leak "
            "outside it can't be seen. Export the same period for all cards."
        )


def _first_common_day(first_seen: Array, is_victim: Array) -> int | None:
    """The day on which the other cards begin, if far more of the victims were seen before it than chance allows."""
    if is_victim.all() or not is_victim.any():
        return None
    day = first_seen - first_seen.min()
    victims, others = (np.bincount(day[chosen], minlength=day.max() + 1).cumsum() for chosen in (is_victim, ~is_victim))
    lead = victims / victims[-1] - _UNEVEN * others / others[-1]
    last_extra = np.flatnonzero(lead == lead.max())[-1]
    seen, due = victims[last_extra], _BUSIER * victims[-1] * (others[last_extra] + 1) / others[-1]
    if lead[last_extra] <= 0 or seen <= due or seen * np.log(seen / due) - seen + due < _CLEAR:
        return None
    return int(first_seen.min() + last_extra + 1)
