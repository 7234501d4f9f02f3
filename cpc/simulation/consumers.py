"""One block of consumers: how much they buy, where they live and when their cards are open."""

from dataclasses import dataclass

import numpy as np

from cpc.scenario.settings import Scenario
from cpc.simulation.merchants import NONE, Merchants
from cpc.tables import Array

_TASTE_CONCENTRATION = 4


@dataclass(frozen=True)
class Consumers:
    rate: Array  # purchases a day
    home: Array
    online: Array  # the share of purchases made online
    opens: Array  # as a fraction of the world's spending
    closes: Array


def draw_consumers(scenario: Scenario, merchants: Merchants, count: int, rng: np.random.Generator) -> Consumers:
    wanted = scenario.consumers
    if wanted.activity_curve:
        curve = np.array(wanted.activity_curve)
        rate = np.interp(rng.random(count), np.linspace(0, 1, len(curve)), curve)
        rate *= wanted.daily_rate / (np.mean(curve[1:] + curve[:-1]) / 2 if len(curve) > 1 else curve[0])
    else:
        rate = rng.gamma(wanted.activity_shape, wanted.daily_rate / wanted.activity_shape, count)
    # Regions are peopled in proportion to their trade, so that each merchant gets its share of all purchases.
    regions = merchants.region_shares
    home = rng.choice(len(regions), count, p=regions).astype(np.int32)
    online = np.zeros(count)
    if mean := merchants.share[merchants.region == NONE].sum():
        online = rng.beta(_TASTE_CONCENTRATION * mean, _TASTE_CONCENTRATION * (1 - mean), count)
    ends = np.sort(rng.random((2, count)), axis=0)
    opens_late, closes_early = rng.random(count) < wanted.opening, rng.random(count) < wanted.closing
    both, either = opens_late & closes_early, rng.random(count)
    opens = np.where(both, ends[0], np.where(opens_late, either, 0))
    closes = np.where(both, ends[1], np.where(closes_early, either, 1))
    return Consumers(rate, home, online, opens, closes)
