"""All that the blocks of one world share."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from cpc.scenario.settings import Scenario
from cpc.seeds import stream
from cpc.simulation.background import Backdrop
from cpc.simulation.breaches import Leak
from cpc.simulation.clock import Clock
from cpc.simulation.consumers import Consumers, draw_consumers
from cpc.simulation.frauds import Gang
from cpc.simulation.issuer import MAX_CARDS_PER_CONSUMER
from cpc.simulation.merchants import Merchants, draw_merchants
from cpc.simulation.placement import Ground, place_breaches
from cpc.simulation.spending import Pools, Purchases, draw_purchases
from cpc.tables import Array

_BLOCK_ROWS = 450_000
_MAX_BLOCK_CONSUMERS = 20_000
_PILOT_BLOCKS = 8


@dataclass(frozen=True)
class Population:
    """The honest side of a world, which is the same with and without its breaches."""

    scenario: Scenario
    seed: int
    clock: Clock
    merchants: Merchants
    pools: Pools

    @property
    def block_size(self) -> int:
        rows_each = self.scenario.consumers.daily_rate * self.scenario.days
        return int(np.clip(_BLOCK_ROWS / rows_each, 1, _MAX_BLOCK_CONSUMERS))

    @property
    def blocks(self) -> int:
        return math.ceil(self.scenario.consumers.count / self.block_size)

    def spend(self, block: int) -> tuple[Consumers, Purchases]:
        rng = stream(self.seed, "spending", block)
        count = min(self.block_size, self.scenario.consumers.count - block * self.block_size)
        consumers = draw_consumers(self.scenario, self.merchants, count, rng)
        return consumers, draw_purchases(self.scenario, self.clock, self.merchants, self.pools, consumers, rng)

    def pilot(self) -> Purchases:
        parts = [self.spend(block)[1] for block in range(min(self.blocks, _PILOT_BLOCKS))]
        terminals = [part.terminal for part in parts if part.terminal is not None]
        return Purchases(
            np.concatenate([[0], np.cumsum(np.concatenate([np.diff(part.offsets) for part in parts]))]),
            np.concatenate([part.second for part in parts]),
            np.concatenate([part.merchant for part in parts]),
            np.concatenate(terminals) if terminals else None,
        )


@dataclass(frozen=True)
class Labels:
    """Ids as the issuer sees them: shuffled, so that none tells a size, a role or a card's age."""

    merchant: Array
    first_terminal: Array
    terminal: Array
    chain: Array
    region: Array
    consumers: int
    card_shuffle: tuple[int, int, int]

    def card(self, consumer: Array, earlier_cards: Array | int) -> Array:
        factor, offset, modulus = self.card_shuffle
        return (((consumer + earlier_cards * self.consumers) * factor + offset) % modulus).astype(np.int32)


@dataclass(frozen=True)
class Plan:
    population: Population
    backdrop: Backdrop
    gang: Gang
    leaks: list[Leak]
    labels: Labels
    watched: Array  # per merchant: its purchases matter to some breach, niche or rogue


def plan_world(scenario: Scenario, seed: int, breached: bool = True) -> Plan:
    merchants = draw_merchants(scenario, stream(seed, "merchants"))
    population = Population(scenario, seed, Clock.of(scenario), merchants, Pools.of(merchants))
    backdrop = Backdrop.draw(scenario, merchants, stream(seed, "backdrop"))
    gang = Gang.draw(scenario.thieves, merchants, stream(seed, "gang"))
    pinned = np.arange(len(merchants) - len(scenario.pinned_shares), len(merchants))
    reserved = np.concatenate(
        [pinned, backdrop.rogues, gang.test_merchants[: len(merchants) * bool(scenario.thieves.tested)]]
    )
    ground = Ground(population.clock, merchants, gang, cache(population.pilot), scenario.consumers.count, reserved)
    needed = breached or any(breach.false_lead for breach in scenario.breaches)
    leaks = [
        leak
        for leak in (place_breaches(scenario, ground, seed) if needed else [])
        if breached or leak.settings.false_lead
    ]
    watched = np.zeros(len(merchants), bool)
    watched[np.concatenate([backdrop.niches, backdrop.rogues, *(leak.merchants for leak in leaks)])] = True
    return Plan(population, backdrop, gang, leaks, _labels(scenario, merchants, leaks, stream(seed, "ids")), watched)


def _labels(scenario: Scenario, merchants: Merchants, leaks: list[Leak], rng: np.random.Generator) -> Labels:
    ids = rng.permutation(len(merchants)).astype(np.int32)
    for leak in leaks:
        if (wanted := leak.settings.merchant_id) is not None:
            ids[ids == wanted], ids[leak.merchants] = ids[leak.merchants[0]], wanted
    modulus = scenario.consumers.count * (MAX_CARDS_PER_CONSUMER if scenario.issuer.reissue else 1)
    while math.gcd(factor := int(rng.integers(1, modulus + 1)), modulus) != 1:
        pass
    terminal, chain, region = (
        rng.permutation(count).astype(np.int32)
        for count in (merchants.terminals.sum(), max(scenario.merchants.chains, 1), scenario.merchants.regions)
    )
    first_terminal = (np.cumsum(merchants.terminals) - merchants.terminals).astype(np.int32)
    shuffle = (factor, int(rng.integers(modulus)), modulus)
    return Labels(ids, first_terminal, terminal, chain, region, scenario.consumers.count, shuffle)
