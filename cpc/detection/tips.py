"""A tip, and what `check` finds out about it."""

from dataclasses import dataclass, field
from datetime import date

import polars as pl

from cpc import defaults
from cpc.detection.protocol import Ranking
from cpc.errors import require


@dataclass(frozen=True)
class Tip:
    merchant: str | None = None  # an id or a name, or a group's
    cards: pl.Series | None = None  # or else cards that are said to be exposed, spelled as in the transactions
    first_day: date | None = None
    last_day: date | None = None
    prior: float = defaults.TIP_PRIOR  # the probability that it is true, before the data is seen

    def __post_init__(self) -> None:
        if self.first_day and self.last_day:
            require(
                self.first_day <= self.last_day,
                f"--to ({self.last_day}) is before --from ({self.first_day}). Put them in order.",
            )
        require(0 < self.prior < 1, f"--prior is {self.prior}; give a probability between 0 and 1, such as 0.2.")

    @property
    def is_dated(self) -> bool:
        return bool(self.first_day or self.last_day)


@dataclass(frozen=True)
class Missed:
    """The largest leak that the data does not rule out.

    Attributes:
        victims: How many victims it would have in the end.
        cards: How many cards it would have exposed.
        share: The victims as a share of those cards. At 1, the data rules out no leak at all.
        days: How long it would have lasted: the dates checked, or a usual leak's length if there were none.
        unseen_after: A later leak could be larger, since much of its fraud would not be known yet. None where the
            tip gave dates.
    """

    victims: int
    cards: int
    share: float
    days: int
    unseen_after: date | None


@dataclass(frozen=True)
class CommonPoint:
    """How well the place and dates of the suspect account for a list of cards.

    Attributes:
        listed_cards: How many of the listed cards were used there then.
        expected_cards: How many would have been, of a list of like cards with nothing in common.
        all_cards: How many cards in all were used there then.
    """

    listed_cards: int
    expected_cards: float
    all_cards: int


@dataclass(frozen=True)
class Answer:
    ranking: Ranking  # with the one suspect that was asked about
    missed: Missed | None = None  # where the suspect is no alert
    common_point: CommonPoint | None = None  # for a list of cards that has one
    explained: int = 0  # the expected victims that come from other leaks or waves, and not from the background
    remarks: list[str] = field(default_factory=list)  # sentences that belong in the conclusion
