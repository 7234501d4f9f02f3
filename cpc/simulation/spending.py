"""Honest purchases: the only step that costs time on every row, and so the one that is compiled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cpc.compiled import kernel
from cpc.scenario.settings import Scenario
from cpc.simulation.clock import Clock
from cpc.simulation.consumers import Consumers
from cpc.simulation.merchants import NONE, Merchants
from cpc.tables import DAY_SECONDS, Array


@dataclass(frozen=True)
class Purchases:
    """Rows in order of consumer, then time. Consumer i owns rows offsets[i] to offsets[i + 1]."""

    offsets: Array
    second: Array
    merchant: Array
    terminal: Array | None  # numbered within the merchant
    mode: Array | None = None

    @property
    def consumers(self) -> int:
        return len(self.offsets) - 1

    def consumer_of(self, rows: Array) -> Array:
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def row_from(self, consumers: Array, seconds: Array) -> Array:
        """Each consumer's first row at or after a time."""
        return _row_from(self.offsets, self.second, consumers.astype(np.int64), seconds.astype(np.int64))

    def merged_with(self, added: Purchases) -> tuple[Purchases, Array]:
        """Both sets of the same consumers' rows, in order; and for each added row, how many of these precede it."""
        places = self.row_from(added.consumer_of(np.arange(len(added.second))), added.second)

        def merge(own: Array | None, theirs: Any) -> Any:
            return None if own is None else np.insert(own, places, theirs)

        merged = Purchases(
            self.offsets + added.offsets,
            merge(self.second, added.second),
            merge(self.merchant, added.merchant),
            merge(self.terminal, added.terminal),
            merge(self.mode, added.mode),
        )
        return merged, places

    @classmethod
    def joined(cls, parts: list[Purchases]) -> Purchases:
        """Different consumers' rows, one part after another."""

        def join(columns: list[Any]) -> Any:
            return None if columns[0] is None else np.concatenate(columns)

        return cls(
            np.concatenate([[0], np.cumsum(np.concatenate([np.diff(part.offsets) for part in parts]))]),
            join([part.second for part in parts]),
            join([part.merchant for part in parts]),
            join([part.terminal for part in parts]),
            join([part.mode for part in parts]),
        )


@dataclass(frozen=True)
class Pools:
    """Alias tables that draw a merchant by size in constant time: one pool per region, then the online one."""

    starts: Array
    keep: Array
    choices: Array  # per slot: its own merchant, and its alias

    @classmethod
    def of(cls, merchants: Merchants) -> Pools:
        regions = merchants.region.max() + 1
        pool = np.where(merchants.region == NONE, regions, merchants.region)
        order = np.argsort(pool, kind="stable")
        starts = np.searchsorted(pool[order], np.arange(regions + 2))
        keep, alias = _alias_tables(merchants.share[order], starts)
        return cls(starts, keep.astype(np.float32), np.column_stack([order, order[alias]]).astype(np.int32))


def draw_purchases(
    scenario: Scenario, clock: Clock, merchants: Merchants, pools: Pools, consumers: Consumers, rng: np.random.Generator
) -> Purchases:
    settings, count = scenario.consumers, len(consumers.rate)
    offsets = np.concatenate(
        [[0], np.cumsum(rng.poisson(consumers.rate * clock.days * (consumers.closes - consumers.opens)))]
    )
    rows = offsets[-1]
    gaps = rng.standard_exponential(rows + count, np.float32)
    second = _arrivals(offsets, gaps, consumers.opens, consumers.closes, clock.seconds_at)

    # Time is cut into trip-long stays, out of step between consumers; each is spent at home or away.
    stay_seconds = settings.trip_days * DAY_SECONDS if settings.travel else clock.end
    stays = np.repeat(consumers.home[:, None], clock.end // stay_seconds + 2, axis=1)
    away, regions = rng.random(stays.shape, np.float32) < settings.travel, merchants.region_shares
    stays[away] = rng.choice(len(regions), away.sum(), p=regions)
    draws, favourites = rng.random(rows), rng.random((count, settings.favourites))
    if settings.distinct_favourites:  # one from each equal part of the pool
        favourites = rng.permuted((favourites + np.arange(settings.favourites)) / max(settings.favourites, 1), axis=1)
    merchant = _shop(
        offsets,
        second,
        draws,
        (consumers.home, consumers.online, favourites, float(settings.loyalty), float(settings.favouritism)),
        (stays, rng.random(count), 1 / stay_seconds),
        (pools.starts, pools.keep, pools.choices),
    )
    terminal = draw_terminals(merchants, merchant, rng) if scenario.merchants.terminals else None
    return Purchases(offsets, second, merchant, terminal)


def draw_terminals(merchants: Merchants, merchant: Array, rng: np.random.Generator) -> Array:
    return (rng.integers(0, 1 << 16, len(merchant), np.uint16) * merchants.terminals.take(merchant)) >> 16


@kernel
def looked_up(table: Array, index: Array) -> Array:
    """table[index], without numpy's copy of the index as 64-bit numbers."""
    found = np.empty(len(index), table.dtype)
    for row in range(len(index)):
        found[row] = table[np.uint32(index[row])]
    return found


@kernel
def _arrivals(offsets: Array, gaps: Array, opens: Array, closes: Array, seconds_at: Array) -> Array:
    """Sorted Poisson arrivals without a sort: n + 1 exponential gaps, scaled to fill the card's open period."""
    second = np.empty(offsets[-1], np.int32)
    steps = len(seconds_at) - 1
    for consumer in range(len(opens)):
        first, count = offsets[consumer], offsets[consumer + 1] - offsets[consumer]
        own, times = gaps[first + consumer : first + consumer + count + 1], second[first : first + count]
        total = 1e-9
        for gap in own:
            total += gap
        position, scale = opens[consumer] * steps, (closes[consumer] - opens[consumer]) * steps / total
        for row in range(count):
            position += own[row] * scale
            step = np.uint32(min(position, steps - 1))
            times[row] = seconds_at[step] + (position - step) * (seconds_at[step + np.uint32(1)] - seconds_at[step])
    return second


@kernel
def _shop(offsets: Array, second: Array, draws: Array, tastes: tuple, trips: tuple, pools: tuple) -> Array:
    homes, online, favourite_draws, loyalty, favouritism = tastes
    stays, phases, stays_per_second = trips
    starts, keep, choices = pools

    def by_size(pool: int, draw: float) -> int:
        size = starts[pool + 1] - starts[pool]
        slot = min(int(draw * size), size - 1)
        place = np.uint64(starts[pool] + slot)
        return choices[place, np.uint64(draw * size - slot >= keep[place])]

    merchant = np.empty(len(second), np.int32)
    favourites = np.empty(favourite_draws.shape[1], np.int32)
    for consumer in range(len(homes)):
        home, taste, phase = homes[consumer], online[consumer], phases[consumer]
        for number in range(len(favourites)):
            favourites[number] = by_size(home, favourite_draws[consumer, number])
        stretch, first, stop = 1 / (1 - taste), np.uint64(offsets[consumer]), np.uint64(offsets[consumer + 1])
        if taste == 0 and loyalty == 0 and len(starts) == 3:  # one region and no habits leave nothing to choose
            for row in range(first, stop):
                merchant[row] = by_size(0, draws[row])
            continue
        for row in range(first, stop):
            # One uniform draw serves every choice: what is left of it after each is uniform again.
            draw = draws[row]
            if draw < taste:
                merchant[row] = by_size(len(starts) - 2, draw / taste)
                continue
            draw = (draw - taste) * stretch
            region = stays[consumer, np.uint32(second[row] * stays_per_second + phase)]
            if region != home or loyalty == 0:
                merchant[row] = by_size(region, draw)
            elif draw < loyalty:  # squaring makes the first favourites the most visited
                draw /= loyalty
                merchant[row] = favourites[int(draw * (1 - favouritism * (1 - draw)) * len(favourites))]
            else:
                merchant[row] = by_size(home, (draw - loyalty) / (1 - loyalty))
    return merchant


@kernel
def _row_from(offsets: Array, second: Array, consumers: Array, seconds: Array) -> Array:
    rows = np.empty(len(consumers), np.int64)
    for number, consumer in enumerate(consumers):
        low, high = offsets[consumer], offsets[consumer + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if second[middle] < seconds[number] else (low, middle)
        rows[number] = low
    return rows


@kernel
def _alias_tables(weights: Array, starts: Array) -> tuple[Array, Array]:
    """Vose's method: each light slot is topped up from a heavy one."""
    keep, alias, stack = np.empty(len(weights)), np.empty(len(weights), np.int64), np.empty(len(weights), np.int64)
    for pool in range(len(starts) - 1):
        first, last = starts[pool], starts[pool + 1]
        total = 0.0
        for slot in range(first, last):
            total += weights[slot]
        light, heavy = first, last  # two stacks, growing towards each other
        for slot in range(first, last):
            keep[slot], alias[slot] = weights[slot] * (last - first) / total, slot
            if keep[slot] < 1:
                stack[light], light = slot, light + 1
            else:
                stack[heavy - 1], heavy = slot, heavy - 1
        while light > first and heavy < last:
            small, large = stack[light - 1], stack[heavy]
            alias[small] = large
            keep[large] -= 1 - keep[small]
            if keep[large] < 1:
                stack[light - 1], heavy = large, heavy + 1
            else:
                light -= 1
    return keep, alias
