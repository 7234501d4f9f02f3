"""Thieves who make purchases of their own, and the merchants where they make them."""

from dataclasses import dataclass, replace

import numpy as np

from cpc.scenario.settings import CashOut, Thieves
from cpc.simulation.clock import Clock
from cpc.simulation.delays import draw_delays
from cpc.simulation.frauds import Frauds
from cpc.simulation.merchants import Merchants
from cpc.tables import DAY_SECONDS, Array

_SPREE_DAYS = 2


@dataclass(frozen=True)
class Gang:
    habits: Thieves
    test_merchants: Array
    outlets: Array
    common_outlets: Array  # those of thieves in general
    elsewhere: float = 0  # the share of its cards that are spent at the common outlets
    has_copies: bool = False  # it has cards' data, and not the cards

    @classmethod
    def draw(cls, habits: Thieves, merchants: Merchants, rng: np.random.Generator) -> Gang:
        """Ordinary merchants, with honest customers too."""
        can_test = merchants.online if habits.test_online else np.ones(len(merchants), bool)
        test_merchants = merchants.by_traffic(can_test, habits.test_merchants, rng)
        if habits.test_merchant_share:
            miss = np.abs(np.log((merchants.share + 1e-300) / habits.test_merchant_share))
            nearest = np.flatnonzero(can_test)[np.argsort(miss[can_test])[: 5 * habits.test_merchants]]
            test_merchants = rng.permutation(nearest)[: habits.test_merchants]
        outlets = rng.choice(len(merchants), habits.outlets, p=merchants.share)
        return cls(habits, test_merchants, outlets, outlets)

    def cashing_out(self, settings: CashOut, merchants: Merchants, stolen_in: int, rng: np.random.Generator) -> Gang:
        """A gang with these habits and outlets of its own. Its city is another region than `stolen_in`."""
        if settings.fraud == "any" and not settings.outlets and not settings.own_city:
            return self
        eligible = np.ones(len(merchants), bool)
        if settings.own_city:
            cities = np.flatnonzero(np.arange(len(merchants.region_shares)) != stolen_in)
            eligible = merchants.region == (rng.choice(cities) if len(cities) else stolen_in)
        elif settings.fraud != "any":
            eligible = merchants.online if settings.fraud == "online" else ~merchants.online
        outlets = merchants.by_traffic(eligible, settings.outlets or self.habits.outlets, rng)
        return replace(self, outlets=outlets, elsewhere=settings.elsewhere, has_copies=settings.fraud != "any")

    def spend(self, consumer: Array, begins: Array, stolen_at: Array, clock: Clock, rng: np.random.Generator) -> Frauds:
        """One episode per card: perhaps a small test, then a spree at a few outlets."""
        habits, count = self.habits, len(consumer)
        tested = rng.random(count) < habits.tested
        spree = np.repeat(np.arange(count), 1 + rng.poisson(habits.purchases - 1, count))
        later = np.diff(spree, prepend=-1) == 0
        lead = tested * draw_delays(habits.test_lead_days, habits.test_lead_shape, (), count, rng)
        days = lead[spree] + later * rng.uniform(0, _SPREE_DAYS, len(spree))
        theft = np.concatenate([np.flatnonzero(tested), spree])
        is_test = np.arange(len(theft)) < tested.sum()
        second = clock.same_day(begins[theft] + np.concatenate([np.zeros(tested.sum()), days]) * DAY_SECONDS, rng)
        # Redrawing the hours may have swapped purchases: hand each episode its times in order, the test first.
        second[np.argsort(theft, kind="stable")] = second[np.lexsort((second, theft))]
        merchant = np.where(is_test, rng.choice(self.test_merchants, len(theft)), rng.choice(self.outlets, len(theft)))
        if self.elsewhere:
            moved = (rng.random(count) < self.elsewhere)[theft] & ~is_test
            merchant[moved] = rng.choice(self.common_outlets, moved.sum())
        claimable = ~is_test | (rng.random(len(theft)) < habits.test_claimed)
        frauds = Frauds.at(
            consumer[theft],
            second,
            merchant,
            episode=theft,
            theft=theft,
            stolen_at=stolen_at[theft],
            is_test=is_test,
            is_copy=np.full(len(theft), self.has_copies),
            claimable=claimable,
        )
        return frauds[(second < clock.end) & (second >= 0)]
