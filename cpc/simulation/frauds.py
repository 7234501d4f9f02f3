"""Fraud of any cause, in one shape, and the two ways that a thief uses a card."""

from dataclasses import dataclass, fields, replace

import numpy as np

from cpc.scenario.settings import Thieves
from cpc.simulation.clock import Clock
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.spending import Purchases
from cpc.tables import DAY_SECONDS, Array

CAUSES = ("background", "wave", "rogue", "false-claim", "false-lead", "breach")
_SPREE_DAYS = 2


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
    claimable: Array  # the cardholder would notice it
    cause: Array
    breach: Array

    def __len__(self) -> int:
        return len(self.consumer)

    def __getitem__(self, selection: Array) -> "Frauds":
        return Frauds(*(getattr(self, field.name)[selection] for field in fields(self)))

    def caused_by(self, cause: str, breach: int = NONE) -> "Frauds":
        return replace(self, cause=np.full(len(self), CAUSES.index(cause)), breach=np.full(len(self), breach))

    @classmethod
    def at(cls, consumer: Array, second: Array, merchant: Array, **known: Array) -> "Frauds":
        """Single-purchase episodes of background fraud, but for the fields given."""
        count = len(consumer)
        usual = {"row": np.full(count, NONE), "episode": np.arange(count), "theft": np.arange(count)}
        usual |= {"stolen_at": second, "is_test": np.zeros(count, bool), "claimable": np.ones(count, bool)}
        usual |= {"cause": np.zeros(count, int), "breach": np.full(count, NONE)}
        return cls(consumer, second.astype(np.int64), merchant, **(usual | known))

    @classmethod
    def on_rows(cls, purchases: Purchases, rows: Array, **known: Array) -> "Frauds":
        return cls.at(purchases.consumer_of(rows), purchases.second[rows], purchases.merchant[rows], row=rows, **known)

    @classmethod
    def joined(cls, parts: list["Frauds"]) -> "Frauds":
        nothing = np.empty(0, int)
        parts = [cls.at(nothing, nothing, nothing), *parts]
        firsts = np.cumsum([0] + [part.episode.max(initial=-1) + 1 for part in parts])
        parts = [replace(part, episode=part.episode + first) for part, first in zip(parts, firsts, strict=False)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Gang:
    """Thieves who make purchases of their own, and the merchants where they make them."""

    habits: Thieves
    test_merchants: Array
    outlets: Array

    @classmethod
    def draw(cls, habits: Thieves, merchants: Merchants, rng: np.random.Generator) -> "Gang":
        """Ordinary merchants, with honest customers too."""
        test_merchants = rng.choice(len(merchants), habits.test_merchants, p=merchants.share)
        if habits.test_merchant_share:
            miss = np.abs(np.log((merchants.share + 1e-300) / habits.test_merchant_share))
            test_merchants = rng.permutation(np.argsort(miss)[: 5 * habits.test_merchants])[: habits.test_merchants]
        return cls(habits, test_merchants, rng.choice(len(merchants), habits.outlets, p=merchants.share))

    def spend(self, consumer: Array, begins: Array, stolen_at: Array, clock: Clock, rng: np.random.Generator) -> Frauds:
        """One episode per card: perhaps a small test, then a spree at a few outlets."""
        habits, count = self.habits, len(consumer)
        tested = rng.random(count) < habits.tested
        spree = np.repeat(np.arange(count), 1 + rng.poisson(habits.purchases - 1, count))
        later = np.diff(spree, prepend=-1) == 0
        lead = tested * rng.exponential(habits.test_lead_days, count)
        days = lead[spree] + later * rng.uniform(0, _SPREE_DAYS, len(spree))
        theft = np.concatenate([np.flatnonzero(tested), spree])
        is_test = np.arange(len(theft)) < tested.sum()
        second = clock.same_day(begins[theft] + np.concatenate([np.zeros(tested.sum()), days]) * DAY_SECONDS, rng)
        # Redrawing the hours may have swapped purchases: hand each episode its times in order, the test first.
        second[np.argsort(theft, kind="stable")] = second[np.lexsort((second, theft))]
        merchant = np.where(is_test, rng.choice(self.test_merchants, len(theft)), rng.choice(self.outlets, len(theft)))
        claimable = ~is_test | (rng.random(len(theft)) < habits.test_claimed)
        frauds = Frauds.at(
            consumer[theft],
            second,
            merchant,
            episode=theft,
            theft=theft,
            stolen_at=stolen_at[theft],
            is_test=is_test,
            claimable=claimable,
        )
        return frauds[(second < clock.end) & (second >= 0)]


def mark_rows(first: Array, last: Array, chance: Array | float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row in each range, with the given chance: the rows, and the range that each came from."""
    # Poisson hits of mean -ln(1 - p) per row leave a row hit with chance p, at a cost in hits and not in rows.
    hits = rng.poisson((last - first) * -np.log1p(-np.minimum(chance, 1 - 1e-9)))
    ranges = np.repeat(np.arange(len(first)), hits)
    marked = np.unique(ranges << 32 | rng.integers(first[ranges], last[ranges]))
    return marked & 0xFFFFFFFF, marked >> 32
