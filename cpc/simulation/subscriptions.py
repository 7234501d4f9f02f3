"""Monthly charges of a fixed price to a stored card."""

from dataclasses import dataclass

import numpy as np

from cpc.scenario.settings import Scenario
from cpc.simulation.clock import Clock
from cpc.simulation.consumers import Consumers
from cpc.simulation.entry_modes import SUBSCRIPTION
from cpc.simulation.merchants import Merchants
from cpc.simulation.spending import Purchases, draw_terminals
from cpc.tables import DAY_SECONDS, Array

_PERIOD_DAYS = 30
_MEDIAN_PRICE, _PRICE_SPREAD = 12, 0.8


@dataclass(frozen=True)
class Billers:
    """Online merchants that sell subscriptions, beside their ordinary trade."""

    merchants: Array
    price: Array  # per merchant of the world
    per_consumer: float

    @classmethod
    def draw(cls, scenario: Scenario, merchants: Merchants, rng: np.random.Generator) -> Billers:
        billers = merchants.by_traffic(merchants.online, scenario.payments.billers, rng)
        price = np.ceil(rng.lognormal(np.log(_MEDIAN_PRICE), _PRICE_SPREAD, len(merchants))) - 0.01
        return cls(billers, price.round(2), scenario.payments.subscriptions)

    def charges(self, consumers: Consumers, merchants: Merchants, clock: Clock, rng: np.random.Generator) -> Purchases:
        count = len(consumers.rate)
        subscriber = np.repeat(np.arange(count), rng.poisson(self.per_consumer, count))
        biller, first_day = rng.choice(self.merchants, len(subscriber)), rng.integers(0, _PERIOD_DAYS, len(subscriber))
        periods = np.arange(0, clock.days, _PERIOD_DAYS)
        second = clock.same_day((first_day[:, None] + periods).ravel() * DAY_SECONDS, rng)
        consumer, merchant = np.repeat(subscriber, len(periods)), np.repeat(biller, len(periods))
        opens, closes = clock.when_spent(consumers.opens), clock.when_spent(consumers.closes)
        rows = np.flatnonzero((second >= opens[consumer]) & (second <= closes[consumer]))
        rows = rows[np.argsort(consumer[rows] << 32 | second[rows], kind="stable")]
        return Purchases(
            np.searchsorted(consumer[rows], np.arange(count + 1)),
            second[rows],
            merchant[rows],
            draw_terminals(merchants, merchant[rows], rng),
            np.full(len(rows), SUBSCRIPTION),
        )
