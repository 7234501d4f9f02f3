"""How a card is presented. A mode's chance is proportional to the merchant's weight for it times the holder's."""

from typing import get_args

import numpy as np

from cpc.compiled import kernel
from cpc.scenario.settings import ONLINE_MODES, Breach, EntryMode, EntryModes, Payments, Scenario
from cpc.tables import Array

MODES = get_args(EntryMode)
SWIPE, KEYED, ONLINE, STORED = map(MODES.index, ("swipe", "keyed", "online", "stored"))
SUBSCRIPTION = len(MODES)  # a code of its own, because its amount is fixed; the issuer sees a stored card
SHOWN_AS = (*MODES, "stored")  # by code

_MODE_COUNT = len(MODES)
_IS_ONLINE = np.isin(MODES, ONLINE_MODES)


def merchant_weights(scenario: Scenario, category: Array, online: Array, rng: np.random.Generator) -> Array:
    """Each merchant's shares of the modes: its category's weights, or else the scenario's, times its own factors."""

    def weights_of(modes: EntryModes, is_online: bool) -> Array:
        return np.array([getattr(modes, mode) for mode in MODES]) * (is_online == _IS_ONLINE)

    categories = [kind.entry_modes for kind in scenario.merchants.categories] or [EntryModes()]
    table = np.empty((len(categories), 2, len(MODES)))
    for number, modes in enumerate(categories):
        for is_online in (False, True):
            own = weights_of(modes, is_online)
            table[number, int(is_online)] = own if own.any() else weights_of(scenario.payments.entry_modes, is_online)
    weights = table[category, online.astype(int)]
    weights *= rng.lognormal(0, scenario.payments.merchant_spread, weights.shape)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def draw_modes(payments: Payments, weights: Array, offsets: Array, merchant: Array, rng: np.random.Generator) -> Array:
    """The mode of each purchase. Holder i makes those from offsets[i] to offsets[i + 1]."""
    holders = rng.lognormal(0, payments.holder_spread, (len(offsets) - 1, len(MODES))).astype(np.float32)
    draws, habit_keys = rng.random(len(merchant)), rng.random(len(holders))
    return _choose(offsets, merchant.astype(np.int32, copy=False), weights, holders, draws, habit_keys, payments.habit)


def captured_by(breach: Breach) -> Array:
    """For each mode's code, whether the breach gets the card's data."""
    return np.isin(SHOWN_AS, breach.entry_modes)


def captured_share(breach: Breach, weights: Array) -> Array:
    """Of each merchant's purchases."""
    return weights @ captured_by(breach)[: len(MODES)]


@kernel
def _choose(
    offsets: Array, merchant: Array, weights: Array, holders: Array, draws: Array, habit_keys: Array, habit: float
) -> Array:
    modes, reach = np.empty(len(merchant), np.uint8), np.empty(_MODE_COUNT, np.float32)
    for holder in range(len(holders)):
        for row in range(offsets[holder], offsets[holder + 1]):
            shop = np.uint32(merchant[row])
            # A habit is a uniform draw that is the same at every visit of this holder to this merchant.
            habitual = habit_keys[holder] * (shop + 1.0)
            draw = habitual - np.floor(habitual) if draws[row] < habit else (draws[row] - habit) / (1 - habit)
            total = np.float32(0)
            for mode in range(_MODE_COUNT):
                total += weights[shop, mode] * holders[holder, mode]
                reach[mode] = total
            chosen, point = 0, draw * total
            for mode in range(_MODE_COUNT - 1):
                chosen += reach[mode] <= point
            modes[row] = chosen
    return modes
