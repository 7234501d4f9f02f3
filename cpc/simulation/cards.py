"""The cards that one block's consumers hold, one after another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.consumers import Consumers
from cpc.simulation.issuer import Outcome
from cpc.simulation.labels import Labels
from cpc.tables import Array


@dataclass(frozen=True)
class Cards:
    """One entry per card, in order of consumer and time."""

    consumer: Array
    earlier_cards: Array
    issued_at: Array
    closed_at: Array  # by a report of fraud or with its account; NEVER while it is open
    labels: Labels
    first_consumer: int

    @classmethod
    def of(cls, consumers: Consumers, outcome: Outcome, clock: Clock, labels: Labels, first_consumer: int) -> Cards:
        count = len(consumers.rate)
        consumer = np.concatenate([np.arange(count), outcome.reissued_consumer])
        issued_at = np.concatenate([np.zeros(count, int), outcome.reissued_at])
        order = np.lexsort((issued_at, consumer))
        consumer, issued_at = consumer[order], issued_at[order]
        replaced_at = np.where(np.diff(consumer, append=count) == 0, np.roll(issued_at, -1), NEVER)
        leaves_at = np.where(consumers.closes < 1, clock.when_spent(consumers.closes), NEVER).astype(np.int64)
        earlier_cards = outcome.card_count_before(consumer, issued_at)
        closed_at = np.minimum(replaced_at, leaves_at[consumer])
        return cls(consumer, earlier_cards, issued_at, closed_at, labels, first_consumer)

    @cached_property
    def numbers(self) -> Array:
        return self.number(self.consumer, self.earlier_cards)

    def number(self, consumer: Array, earlier_cards: Array) -> Array:
        return self.labels.card(self.first_consumer + consumer, earlier_cards)

    def held_at(self, consumer: Array, second: Array) -> Array:
        """The entry of the card that each consumer had been given last by then."""
        # The consumer fills the high 32 bits of a key and the time the low, so keys sort by consumer and then time.
        wanted = consumer.astype(np.int64) << 32 | np.maximum(second, 0).astype(np.int64)
        return np.searchsorted(self.consumer << 32 | self.issued_at, wanted, "right") - 1
