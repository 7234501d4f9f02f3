"""Fraud of any cause, in one shape."""

from dataclasses import dataclass, fields, replace

import numpy as np

from cpc.simulation.merchants import NONE
from cpc.simulation.spending import Purchases
from cpc.tables import Array

CAUSES = ("background", "wave", "rogue", "false-claim", "false-lead", "breach", "gang", "bin-attack")


@dataclass(frozen=True)
class Frauds:
    """Fraudulent purchases. Those of one episode are discovered, or missed, together."""

    consumer: Array
    second: Array
    merchant: Array
    row: Array  # the consumer's own purchase that was fraud, or NONE for one that the thief added
    episode: Array
    theft: Array  # which of the thefts that were passed in
    stolen_at: Array
    is_test: Array
    is_copy: Array  # the thief has only the card's data, so swipes a counterfeit or types the number
    claimable: Array  # the cardholder would notice it
    cause: Array
    breach: Array

    def __len__(self) -> int:
        return len(self.consumer)

    def __getitem__(self, selection: Array) -> Frauds:
        return Frauds(*(getattr(self, field.name)[selection] for field in fields(self)))

    def caused_by(self, cause: str, breach: int = NONE) -> Frauds:
        return replace(self, cause=np.full(len(self), CAUSES.index(cause)), breach=np.full(len(self), breach))

    @classmethod
    def at(cls, consumer: Array, second: Array, merchant: Array, **known: Array) -> Frauds:
        """Single-purchase episodes of background fraud, but for the fields given."""
        count = len(consumer)
        usual = {"row": np.full(count, NONE), "episode": np.arange(count), "theft": np.arange(count)}
        usual |= {"stolen_at": second, "is_test": np.zeros(count, bool), "claimable": np.ones(count, bool)}
        usual |= {"is_copy": np.zeros(count, bool), "cause": np.zeros(count, int), "breach": np.full(count, NONE)}
        return cls(consumer, second.astype(np.int64), merchant, **(usual | known))

    @classmethod
    def on_rows(cls, purchases: Purchases, rows: Array, **known: Array) -> Frauds:
        return cls.at(purchases.consumer_of(rows), purchases.second[rows], purchases.merchant[rows], row=rows, **known)

    @classmethod
    def joined(cls, parts: list[Frauds]) -> Frauds:
        nothing = np.empty(0, int)
        parts = [cls.at(nothing, nothing, nothing), *parts]
        firsts = np.cumsum([0] + [part.episode.max(initial=-1) + 1 for part in parts])
        parts = [replace(part, episode=part.episode + first) for part, first in zip(parts, firsts, strict=False)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def mark_rows(first: Array, last: Array, chance: Array | float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row in each range, with the given chance: the rows, and the range that each came from."""
    # Poisson hits of mean -ln(1 - p) per row leave a row hit with chance p, at a cost in hits and not in rows.
    hits = rng.poisson((last - first) * -np.log1p(-np.minimum(chance, 1 - 1e-9)))
    ranges = np.repeat(np.arange(len(first)), hits)
    # A range and a row share one 64-bit key, so that a row that is hit twice counts once.
    marked = np.unique(ranges << 32 | rng.integers(first[ranges], last[ranges]))
    return marked & 0xFFFFFFFF, marked >> 32
