"""All that the blocks of one world share."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from cpc.scenario.settings import Scenario
from cpc.seeds import stream
from cpc.simulation.background import BackgroundPlan
from cpc.simulation.bin_attacks import Guesses, attacked_merchants
from cpc.simulation.breaches import Leak
from cpc.simulation.clock import Clock
from cpc.simulation.consumers import Consumers, draw_consumers
from cpc.simulation.entry_modes import draw_modes
from cpc.simulation.facts import merchant_facts
from cpc.simulation.gangs import Gang
from cpc.simulation.labels import Labels
from cpc.simulation.merchants import Merchants, draw_merchants
from cpc.simulation.names import Names
from cpc.simulation.placement import PlacementBasis, place_breaches
from cpc.simulation.spending import Pools, Purchases, draw_purchases
from cpc.simulation.subscriptions import Billers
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
    billers: Billers | None

    @property
    def block_size(self) -> int:
        rows_each = self.scenario.daily_rows * self.clock.days
        return int(np.clip(_BLOCK_ROWS / rows_each, 1, _MAX_BLOCK_CONSUMERS))

    @property
    def blocks(self) -> int:
        return math.ceil(self.scenario.consumers.count / self.block_size)

    def spend(self, block: int) -> tuple[Consumers, Purchases]:
        rng = stream(self.seed, "spending", block)
        count = min(self.block_size, self.scenario.consumers.count - block * self.block_size)
        consumers = draw_consumers(self.scenario, self.merchants, count, rng)
        purchases = draw_purchases(self.scenario, self.clock, self.merchants, self.pools, consumers, rng)
        if (weights := self.merchants.mode_weights) is not None:
            mode = draw_modes(self.scenario.payments, weights, purchases.offsets, purchases.merchant, rng)
            purchases = replace(purchases, mode=mode)
        if self.billers:
            purchases, _ = purchases.merged_with(self.billers.charges(consumers, self.merchants, self.clock, rng))
        return consumers, purchases

    def pilot(self) -> Purchases:
        return Purchases.joined([self.spend(block)[1] for block in range(min(self.blocks, _PILOT_BLOCKS))])


@dataclass(frozen=True)
class Plan:
    population: Population
    background_plan: BackgroundPlan
    gang: Gang
    leaks: list[Leak]
    guesses: Guesses
    labels: Labels
    names: Names | None
    facts: dict[str, pl.Series]
    watched: Array  # per merchant: its purchases matter to some breach, niche or rogue


def plan_world(scenario: Scenario, seed: int, breached: bool = True) -> Plan:
    clock, merchants = Clock.of(scenario), draw_merchants(scenario, stream(seed, "merchants"))
    billers = Billers.draw(scenario, merchants, stream(seed, "billers")) if scenario.payments.subscriptions else None
    population = Population(scenario, seed, clock, merchants, Pools.of(merchants), billers)
    gang = Gang.draw(scenario.thieves, merchants, stream(seed, "gang"))
    background_plan = BackgroundPlan.draw(scenario, clock, merchants, gang, stream(seed, "backdrop"))
    attacked = attacked_merchants(scenario, merchants, stream(seed, "attacked"))

    pinned = np.arange(len(merchants) - len(scenario.pinned_shares), len(merchants))
    reserved = [pinned, background_plan.rogues, attacked]
    if scenario.thieves.tested:
        reserved.append(gang.test_merchants)
    basis = PlacementBasis(
        clock, merchants, gang, cache(population.pilot), scenario.consumers.count, np.concatenate(reserved)
    )
    # A merchant that changes id during its leak does so in the world without the leak too.
    needed = breached or any(breach.false_lead or breach.new_id for breach in scenario.breaches)
    placed = place_breaches(scenario, basis, seed) if needed else []
    leaks = [leak for leak in placed if breached or leak.settings.false_lead]
    watched = np.zeros(len(merchants), bool)
    watched[np.concatenate([background_plan.niches, background_plan.rogues, *(leak.merchants for leak in leaks)])] = (
        True
    )

    labels = Labels.draw(scenario, clock, merchants, placed, seed)
    guesses = Guesses.draw(scenario, clock, merchants, gang, attacked, labels, stream(seed, "guesses"))
    names = Names.draw(scenario, clock, merchants, labels, stream(seed, "names")) if scenario.identity.names else None
    facts = merchant_facts(scenario, merchants, labels, seed)
    return Plan(population, background_plan, gang, leaks, guesses, labels, names, facts, watched)
