"""Visits in the order that the kernels need: by site, tick and spell, each knowing the visit before it."""

from dataclasses import dataclass

import numpy as np

from cpc.compiled import kernel
from cpc.detection.scan.spells import Spells
from cpc.tables import Array

NEVER = -(2**14)
MAX_SITES, MAX_SPELLS = 2**24, 2**27
MAX_CARDS = MAX_SPELLS // 2


@dataclass(frozen=True)
class Visits:
    """A visit is a card's first in a window if `previous` lies before the window. That makes counts distinct."""

    offsets: Array  # site i has the visits from offsets[i] up to offsets[i + 1]
    tick: Array
    spell: Array
    previous: Array
    spells: Spells

    @classmethod
    def ordered(cls, site: Array, tick: Array, spell: Array, sites: int, spells: Spells) -> "Visits":
        """Rows with no site or no spell (-1) are left out."""
        keys = _packed(
            site.astype(np.int32, copy=False), tick.astype(np.int16, copy=False), spell.astype(np.int32, copy=False)
        )
        keys.sort()
        offsets, tick, spell, previous = _unpacked(keys, sites, spells.card)
        return cls(offsets, tick, spell, previous, spells)

    @classmethod
    def at_one_site(cls, tick: Array, spell: Array, spells: Spells) -> "Visits":
        return cls.ordered(np.zeros(len(tick), np.int32), tick, spell, 1, spells)

    @classmethod
    def from_start(cls, spell: Array, spells: Spells) -> "Visits":
        """As if these spells had all made one visit, at the first tick."""
        count = len(spell)
        return cls(np.array([0, count]), np.zeros(count, np.int16), spell, np.full(count, NEVER, np.int16), spells)

    def first_within(self, start: int, end: int) -> tuple[Array, Array]:
        """The spells that visits from start to end exposed, each with the tick of its card's first such visit."""
        inside = slice(*np.searchsorted(self.tick, [start, end + 1]))
        first = self.previous[inside] < start
        return self.spells.with_later(self.spell[inside][first], self.tick[inside][first].astype(np.int32))


@kernel
def _packed(site: Array, tick: Array, spell: Array) -> Array:
    keys, count = np.empty(len(site), np.int64), 0
    for row in range(len(site)):
        keys[count] = np.int64(site[row]) << 39 | np.int64(tick[row]) << 27 | np.int64(spell[row])
        count += site[row] >= 0 and spell[row] >= 0
    return keys[:count]


@kernel
def _unpacked(keys: Array, sites: int, card_of: Array) -> tuple[Array, Array, Array, Array]:
    offsets, latest = np.zeros(sites + 1, np.int64), np.zeros(len(card_of), np.int64)
    tick, previous = np.empty(len(keys), np.int16), np.empty(len(keys), np.int16)
    spell, count = np.empty(len(keys), np.int32), 0
    for row, key in enumerate(keys):
        if row and key == keys[row - 1]:
            continue
        site, tick[count], spell[count] = key >> 39, key >> 27 & 4095, key & (MAX_SPELLS - 1)
        visitor = card_of[spell[count]]
        previous[count] = latest[visitor] & 4095 if latest[visitor] >> 12 == site + 1 else NEVER
        latest[visitor] = (key >> 27) + 4096
        count += 1
        offsets[site + 1] += 1
    return np.cumsum(offsets), tick[:count], spell[:count], previous[:count]
