"""Ids as the issuer sees them: shuffled, so that none tells a size, a role, a card's age or which ids are one shop."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.scenario.settings import Scenario
from cpc.seeds import stream
from cpc.simulation.breaches import Leak
from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.issuer import MAX_CARDS_PER_CONSUMER
from cpc.simulation.merchants import Merchants
from cpc.simulation.spending import looked_up
from cpc.tables import DAY_SECONDS, Array

# A transaction id has 13 digits, which a spreadsheet keeps whole.
_TRANSACTION_IDS, _LOWEST_TRANSACTION_ID = 2**43, 10**12


@dataclass(frozen=True)
class Labels:
    """A merchant's ids lie side by side in `merchant`: those that it starts with, then any that replace them.

    Its terminals lie likewise in `terminal`, and get new ids when it does.
    """

    merchants: Merchants
    new_ids_at: Array  # per merchant, or NEVER
    first_id: Array  # per merchant, and one more for the end
    merchant: Array
    first_terminal: Array
    terminal: Array
    chain: Array
    region: Array
    processor: Array
    consumers: int
    card_shuffle: tuple[int, int, int]
    transaction_shuffle: tuple[int, int]

    @classmethod
    def draw(cls, scenario: Scenario, clock: Clock, merchants: Merchants, leaks: list[Leak], seed: int) -> Labels:
        rng, new_ids_at = stream(seed, "ids"), _id_changes(scenario, clock, leaks, stream(seed, "id changes"))
        versions = 1 + (new_ids_at < NEVER)
        first_id, first_terminal = (
            np.concatenate([[0], np.cumsum(counts * versions)]).astype(np.int32)
            for counts in (merchants.ids, merchants.terminals)
        )
        ids = rng.permutation(first_id[-1]).astype(np.int32)
        for leak in leaks:
            if (wanted := leak.settings.merchant_id) is not None:
                own = first_id[leak.merchants[0]]
                ids[ids == wanted], ids[own] = ids[own], wanted
        has_spare_numbers = scenario.issuer.reissue or scenario.background.bin_attacks
        modulus = scenario.consumers.count * (MAX_CARDS_PER_CONSUMER if has_spare_numbers else 1)
        while math.gcd(factor := int(rng.integers(1, modulus + 1)), modulus) != 1:
            pass
        terminal, chain, region = (
            rng.permutation(count).astype(np.int32)
            for count in (first_terminal[-1], max(scenario.merchants.chains, 1), scenario.merchants.regions)
        )
        card_shuffle = (factor, int(rng.integers(modulus)), modulus)
        return cls(
            merchants=merchants,
            new_ids_at=new_ids_at,
            first_id=first_id,
            merchant=ids,
            first_terminal=first_terminal,
            terminal=terminal,
            chain=chain,
            region=region,
            processor=rng.permutation(max(scenario.merchants.processors, 1)).astype(np.int32),
            consumers=scenario.consumers.count,
            card_shuffle=card_shuffle,
            transaction_shuffle=(int(rng.integers(_TRANSACTION_IDS)) | 1, int(rng.integers(_TRANSACTION_IDS))),
        )

    @cached_property
    def owners(self) -> Array:
        """The merchant that each entry of `merchant` belongs to."""
        return np.repeat(np.arange(len(self.merchants), dtype=np.int32), np.diff(self.first_id))

    def ids_of(self, merchants: Array) -> Array:
        return self.merchant[np.isin(self.owners, merchants)]

    def terminals_of(self, merchant: int, count: int) -> Array:
        """Every id that the merchant's first `count` terminals have."""
        own = self.terminal[self.first_terminal[merchant] : self.first_terminal[merchant + 1]]
        return own.reshape(-1, self.merchants.terminals[merchant])[:, :count].ravel()

    def entries(self, merchant: Array, terminal: Array | None, second: Array) -> tuple[Array, Array | None]:
        """For each row, its entry in `merchant`, and in `terminal`."""
        terminal_entry = None if terminal is None else looked_up(self.first_terminal, merchant) + terminal
        if len(self.merchant) == len(self.merchants):
            return merchant, terminal_entry
        entry = looked_up(self.first_id, merchant)
        if terminal is not None:
            entry += terminal % looked_up(self.merchants.ids, merchant)
        changed = np.flatnonzero(second >= looked_up(self.new_ids_at, merchant))
        entry[changed] += self.merchants.ids[merchant[changed]]
        if terminal_entry is not None:
            terminal_entry[changed] += self.merchants.terminals[merchant[changed]]
        return entry, terminal_entry

    def card(self, consumer: Array, earlier_cards: Array | int) -> Array:
        factor, offset, modulus = self.card_shuffle
        return (((consumer + earlier_cards * self.consumers) * factor + offset) % modulus).astype(np.int32)

    def holder_of(self, card: Array) -> tuple[Array, Array]:
        """The inverse of `card`: who would be given each number, and after how many earlier cards."""
        factor, offset, modulus = self.card_shuffle
        earlier_cards, consumer = np.divmod((card - offset) * pow(factor, -1, modulus) % modulus, self.consumers)
        return consumer, earlier_cards

    def transaction(self, serial: Array) -> Array:
        """Distinct serial numbers give distinct ids, because an odd factor is invertible modulo a power of two."""
        factor, offset = self.transaction_shuffle
        return ((serial * factor + offset) & (_TRANSACTION_IDS - 1)) + _LOWEST_TRANSACTION_ID


def _id_changes(scenario: Scenario, clock: Clock, leaks: list[Leak], rng: np.random.Generator) -> Array:
    """The midnight at which each merchant's ids are replaced."""
    changes_at = np.full(scenario.merchants.count, NEVER)
    changing = np.flatnonzero(rng.random(len(changes_at)) < scenario.identity.new_ids)
    changes_at[changing] = clock.first + rng.integers(1, max(scenario.days, 2), len(changing)) * DAY_SECONDS
    for leak in leaks:
        if leak.settings.new_id:
            opens, closes = clock.span(*leak.dates(scenario)[:2])
            within = opens + rng.uniform(1 / 3, 2 / 3, len(leak.merchants)) * (closes - opens)
            changes_at[leak.merchants] = np.round(within / DAY_SECONDS) * DAY_SECONDS
    return changes_at
