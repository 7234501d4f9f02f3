"""One block of a world, from honest purchases to the issuer's rows and the truth about them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.seeds import stream
from cpc.simulation.authorizations import authorize
from cpc.simulation.background import HonestBlock, background_frauds
from cpc.simulation.breaches import LeakEffects
from cpc.simulation.cards import Cards
from cpc.simulation.clock import NEVER
from cpc.simulation.columns import issuer_table
from cpc.simulation.frauds import CAUSES, Frauds
from cpc.simulation.issuer import settle
from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Plan
from cpc.simulation.spending import looked_up


@dataclass(frozen=True)
class Block:
    transactions: pl.DataFrame
    cards: Cards
    exposed: pl.DataFrame
    frauds: pl.DataFrame


def generate_block(plan: Plan, number: int) -> Block:
    population = plan.population
    scenario, clock, seed = population.scenario, population.clock, population.seed
    consumers, purchases = population.spend(number)
    first_consumer = number * population.block_size
    guesses = plan.guesses.on(first_consumer, purchases.consumers)

    watched = np.flatnonzero(looked_up(plan.watched, purchases.merchant))
    effects = LeakEffects.of(plan.leaks, purchases, watched, clock, seed, number)
    setting = HonestBlock(scenario, clock, consumers, purchases, watched)
    other = background_frauds(setting, plan.background_plan, plan.gang, stream(seed, "background", number))
    frauds = Frauds.joined([*effects.frauds, *other, *guesses.frauds(clock, stream(seed, "guesses", number))])
    opens, closes = (clock.when_spent(at[frauds.consumer]) for at in (consumers.opens, consumers.closes))
    on_open_card = (frauds.row != NONE) | ((frauds.second >= opens) & (frauds.second <= closes))

    rng = stream(seed, "issuer", number)
    outcome = settle(frauds[on_open_card], scenario.issuer, clock.end, rng)
    cards = Cards.of(consumers, outcome, clock, plan.labels, first_consumer)
    authorized = authorize(population, purchases, outcome, cards, guesses, rng)
    shown = authorized.fraud_rows != NONE
    claimed = shown & (outcome.reported < NEVER)
    table = issuer_table(plan, number, authorized.rows, authorized.fraud_rows[claimed], outcome.reported[claimed], rng)

    consumer, second = purchases.consumer_of(effects.exposing_rows), purchases.second[effects.exposing_rows]
    exposures = {
        "breach": effects.breach,
        "card": cards.numbers[cards.held_at(consumer, second)],
        "timestamp": clock.timestamps(second),
    }
    kept = pl.col("^(card|merchant|timestamp|amount|reported_at|entry_mode|transaction_id)$")
    truth = table[authorized.fraud_rows[shown]].select(kept, reported="fraud")
    return Block(table, cards, pl.DataFrame(exposures), truth.hstack(cause_columns(outcome.frauds[shown])))


def cause_columns(frauds: Frauds) -> list[pl.Series]:
    causes = pl.Series("cause", CAUSES, pl.Enum(CAUSES)).gather(frauds.cause)
    return [causes, pl.Series("breach", frauds.breach).replace(NONE, None)]
