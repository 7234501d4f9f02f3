"""The merchants of a world: sizes, places, chains, processors, terminals and categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.errors import require
from cpc.scenario import settings
from cpc.scenario.settings import Scenario
from cpc.simulation.entry_modes import merchant_weights
from cpc.tables import Array

NONE = -1
_MOST_IDS = 3


@dataclass(frozen=True)
class Merchants:
    """One entry per merchant. Those with a pinned share come last, in the order of `Scenario.pinned_shares`."""

    share: Array  # expected share of all purchases
    region: Array  # NONE when online; regions are numbered from the largest
    chain: Array  # NONE when independent
    terminals: Array
    category: Array
    processor: Array
    ids: Array  # how many it has at one time; its terminals are dealt to them in turn
    mode_weights: Array | None = None  # a column per entry mode, each row summing to 1

    def __len__(self) -> int:
        return len(self.share)

    @cached_property
    def online(self) -> Array:
        return self.region == NONE

    def by_traffic(self, eligible: Array, count: int, rng: np.random.Generator) -> Array:
        """Eligible merchants, drawn in proportion to their sizes, so that the large ones repeat."""
        weights = self.share * eligible
        require(weights.sum() > 0, "The scenario needs online merchants, and has no room for any. Add merchants.")
        return rng.choice(len(self), count, p=weights / weights.sum())

    @cached_property
    def region_shares(self) -> Array:
        local = self.region != NONE
        shares = np.bincount(self.region[local], self.share[local])
        return shares / shares.sum()


def draw_merchants(scenario: Scenario, rng: np.random.Generator) -> Merchants:
    """A size curve describes one real portfolio, so its merchants are laid out evenly, and alike in every world."""
    wanted, pinned = scenario.merchants, np.array(scenario.pinned_shares)
    free = wanted.count - len(pinned)
    size = _sizes(wanted, free, rng)

    online = np.zeros(wanted.count, bool)
    online_share = scenario.consumers.online_share if free > wanted.regions else 0
    if online_share:
        luck = -np.log(-np.log(_evenly(free))) if wanted.size_curve else rng.gumbel(size=free)
        order = np.argsort(-luck - wanted.online_bias * np.log(size))
        count = round(wanted.online * free)
        if wanted.size_curve:  # the sizes are given, so as many go online as it takes
            order = order[size[order] <= max(online_share * size.sum(), size.min())]
            count = int(np.abs(np.cumsum(size[order]) - online_share * size.sum()).argmin()) + 1
        online[order[: np.clip(count, 1, free - wanted.regions)]] = True
        size[online[:free]] *= online_share / size[online[:free]].sum()
    size[~online[:free]] *= (1 - online_share) / size[~online[:free]].sum()
    share = np.concatenate([size * (1 - pinned.sum()), pinned])
    online[free : free + len(wanted.giants)] = True  # everyone can reach a giant

    region = np.full(wanted.count, NONE, np.int32)
    local = np.flatnonzero(~online)
    dealt = rng.permutation(len(local)) % wanted.regions
    if wanted.size_curve:  # in turn, by size; only those with a role fall anywhere
        dealt = np.where(local < free, np.arange(len(local)) % wanted.regions, dealt)
    region[local] = np.argsort(np.argsort(-np.bincount(dealt, share[local]), kind="stable"))[dealt]

    chain = np.full(wanted.count, NONE, np.int32)
    if wanted.chains:
        members = local[rng.random(len(local)) < wanted.chained]
        chain[members] = _zipf(wanted.chains, len(members), rng)

    category = _categories(wanted, online, rng)
    least = np.array([kind.least_terminals for kind in wanted.categories] or [1])[category]
    by_size = np.round(1.5 * np.sqrt(share * wanted.count))
    terminals = np.minimum(np.maximum(by_size, least), max(wanted.terminals, 1)).astype(np.int32)
    terminals[online] = 1

    # Each of these has a stream of its own, so that switching one on changes no other.
    for_processors, for_ids, for_modes = (np.random.default_rng(seed) for seed in rng.integers(2**63, size=3))
    processor = _zipf(max(wanted.processors, 1), wanted.count, for_processors).astype(np.int32)
    ids = np.ones(wanted.count, np.int32)
    several = np.flatnonzero(for_ids.random(wanted.count) < scenario.identity.several_ids)
    ids[several] = np.minimum(for_ids.integers(2, _MOST_IDS + 1, len(several)), wanted.terminals)
    weights = merchant_weights(scenario, category, online, for_modes) if scenario.payments.has_entry_modes else None
    return Merchants(share, region, chain, np.maximum(terminals, ids), category, processor, ids, weights)


def _zipf(groups: int, count: int, rng: np.random.Generator) -> Array:
    weights = 1 / np.arange(1, groups + 1)
    return rng.choice(groups, count, p=weights / weights.sum())


def _categories(wanted: settings.Merchants, online: Array, rng: np.random.Generator) -> Array:
    weights = np.array([kind.share for kind in wanted.categories] or [1.0])
    category = rng.choice(len(weights), len(online), p=weights / weights.sum()).astype(np.uint8)
    if any(kind.online_share is not None for kind in wanted.categories):
        weights = np.array(
            [kind.share if kind.online_share is None else kind.online_share for kind in wanted.categories]
        )
        category[online] = rng.choice(len(weights), online.sum(), p=weights / weights.sum())
    return category


def _evenly(count: int) -> Array:
    """Numbers between 0 and 1, any run of which is evenly spread: the golden ratio's multiples."""
    return np.arange(1, count + 1) * 0.6180339887498949 % 1


def _sizes(wanted: settings.Merchants, count: int, rng: np.random.Generator) -> Array:
    if wanted.size_curve:
        quantiles, sizes = np.array(sorted(wanted.size_curve)).T
        return np.exp(np.interp((np.arange(count) + 0.5) / count, quantiles, np.log(sizes)))
    # Stick-breaking gives the shares that a Pitman-Yor process converges to.
    broken = rng.beta(1 - wanted.discount, wanted.concentration + wanted.discount * np.arange(1, count + 1))
    return np.maximum(broken * np.cumprod(np.concatenate([[1], 1 - broken[:-1]])), 1e-15)
