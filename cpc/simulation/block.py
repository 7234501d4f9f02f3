"""One block of a world, from honest purchases to the issuer's rows and the truth about them."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from cpc.seeds import stream
from cpc.simulation.background import BlockSetting, background_frauds
from cpc.simulation.breaches import Harm
from cpc.simulation.frauds import CAUSES, Frauds
from cpc.simulation.issuer import NEVER, Outcome, settle
from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Plan
from cpc.simulation.spending import Purchases, draw_terminals, looked_up
from cpc.tables import DAY_MICROSECONDS, Array, day_number

TEST_AMOUNTS = (0.5, 3.0)


@dataclass(frozen=True)
class Block:
    transactions: pl.DataFrame
    exposed: pl.DataFrame
    frauds: pl.DataFrame


def generate_block(plan: Plan, number: int) -> Block:
    population = plan.population
    scenario, clock, seed = population.scenario, population.clock, population.seed
    consumers, purchases = population.spend(number)
    watched = np.flatnonzero(looked_up(plan.watched, purchases.merchant))
    harm = Harm.of(plan.leaks, purchases, watched, clock, seed, number)
    setting = BlockSetting(scenario, clock, consumers, purchases, watched)
    other = background_frauds(setting, plan.backdrop, plan.gang, stream(seed, "background", number))
    frauds = Frauds.joined([*harm.frauds, *other])
    spent = np.linspace(0, 1, len(clock.seconds_at))
    opens, closes = (
        np.interp(at[frauds.consumer], spent, clock.seconds_at) for at in (consumers.opens, consumers.closes)
    )
    on_open_card = (frauds.row != NONE) | ((frauds.second >= opens) & (frauds.second <= closes))
    rng = stream(seed, "issuer", number)
    outcome = settle(frauds[on_open_card], scenario.issuer, clock.end, rng)

    first_consumer = number * population.block_size
    transactions, fraud_rows = _issuer_rows(plan, purchases, outcome, first_consumer, rng)
    consumer, second = purchases.consumer_of(harm.exposing_rows), purchases.second[harm.exposing_rows]
    exposures = {
        "breach": harm.breach,
        "card": plan.labels.card(first_consumer + consumer, outcome.card_count_before(consumer, second)),
        "timestamp": timestamps(second, clock.start),
    }
    truth = transactions[fraud_rows].select(pl.col("^(card|merchant|timestamp|amount|reported_at)$"), reported="fraud")
    return Block(transactions, pl.DataFrame(exposures), truth.hstack(cause_columns(outcome.frauds)))


def cause_columns(frauds: Frauds) -> list[pl.Series]:
    causes = pl.Series("cause", CAUSES, pl.Enum(CAUSES)).gather(frauds.cause)
    return [causes, pl.Series("breach", frauds.breach).replace(NONE, None)]


def timestamps(seconds: Array, start: date) -> pl.Series:
    microseconds = np.multiply(seconds, 1_000_000, dtype=np.int64)
    microseconds += day_number(start) * DAY_MICROSECONDS
    return pl.Series(microseconds).cast(pl.Datetime("us"))


def _issuer_rows(
    plan: Plan, purchases: Purchases, outcome: Outcome, first_consumer: int, rng: np.random.Generator
) -> tuple[pl.DataFrame, Array]:
    """The block as the issuer sees it, and the row of each fraud."""
    scenario, clock, frauds = plan.population.scenario, plan.population.clock, outcome.frauds
    merged, fraud_rows = _with_thieves_purchases(plan, purchases, frauds, rng)
    rows = len(merged.second)

    # A consumer's rows run card after card, so the card column is a run per card.
    consumer = np.concatenate([np.arange(merged.consumers), outcome.reissued_consumer])
    issued = np.concatenate([np.zeros(merged.consumers, int), outcome.reissued_at])
    order = np.lexsort((issued, consumer))
    consumer, issued = consumer[order], issued[order]
    cards = plan.labels.card(first_consumer + consumer, outcome.card_count_before(consumer, issued))
    known = outcome.reported < NEVER
    claimed = np.zeros(rows, bool)
    claimed[fraud_rows[known]] = True
    columns = {
        "card": pl.Series(np.repeat(cards, np.diff(merged.row_from(consumer, issued), append=rows))),
        "merchant": pl.Series(looked_up(plan.labels.merchant, merged.merchant)),
        "timestamp": timestamps(merged.second, clock.start),
        "fraud": pl.Series(claimed),
    }
    if scenario.merchants.categories:
        columns["amount"] = pl.Series(_amounts(plan, merged.merchant, frauds, fraud_rows, rng))
    if scenario.issuer.report_delay_days:
        order = np.argsort(fraud_rows[known])
        columns["reported_at"] = pl.repeat(None, rows, dtype=pl.Datetime("us"), eager=True).scatter(
            fraud_rows[known][order], timestamps(outcome.reported[known][order], clock.start)
        )
    frame = pl.DataFrame(columns | _merchant_columns(plan, merged))
    if scenario.issuer.missing_merchant:
        present = pl.Series(rng.random(rows, np.float32) >= scenario.issuer.missing_merchant)
        frame = frame.with_columns(pl.when(present).then(pl.col("^(merchant|terminal|chain)$")).name.keep())
    return frame, fraud_rows


def _with_thieves_purchases(
    plan: Plan, purchases: Purchases, frauds: Frauds, rng: np.random.Generator
) -> tuple[Purchases, Array]:
    """Thieves' purchases take their place in time, so that row order gives none away."""
    added = frauds.row == NONE
    if not added.any():
        return purchases, frauds.row
    places = purchases.row_from(frauds.consumer[added], frauds.second[added])
    rows = frauds.row + np.searchsorted(places, frauds.row, "right")
    rows[added] = places + np.arange(len(places))
    terminal = purchases.terminal
    if terminal is not None:
        terminal = np.insert(terminal, places, draw_terminals(plan.population.merchants, frauds.merchant[added], rng))
    merged = Purchases(
        purchases.offsets + np.searchsorted(frauds.consumer[added], np.arange(len(purchases.offsets))),
        np.insert(purchases.second, places, frauds.second[added]),
        np.insert(purchases.merchant, places, frauds.merchant[added]),
        terminal,
    )
    return merged, rows


def _amounts(plan: Plan, merchant: Array, frauds: Frauds, fraud_rows: Array, rng: np.random.Generator) -> Array:
    scenario = plan.population.scenario
    category = plan.population.merchants.category.take(merchant)
    medians = np.log([100 * kind.median_amount for kind in scenario.merchants.categories], dtype=np.float32)
    spreads = np.array([kind.amount_spread for kind in scenario.merchants.categories], np.float32)
    cents = np.exp(rng.standard_normal(len(merchant), np.float32) * spreads.take(category) + medians.take(category))
    cents[fraud_rows[frauds.row == NONE]] *= scenario.thieves.amount_factor
    cents[fraud_rows[frauds.is_test]] = 100 * rng.uniform(*TEST_AMOUNTS, frauds.is_test.sum())
    return np.divide(np.ceil(cents), 100, dtype=np.float64)


def _merchant_columns(plan: Plan, purchases: Purchases) -> dict[str, pl.Series]:
    scenario, merchants, labels = plan.population.scenario, plan.population.merchants, plan.labels
    columns = {}
    if purchases.terminal is not None:
        columns["terminal"] = pl.Series(
            labels.terminal.take(labels.first_terminal.take(purchases.merchant) + purchases.terminal)
        )
    facts = {}
    if scenario.merchants.chains:
        facts["chain"] = pl.Series(labels.chain[merchants.chain]).set(pl.Series(merchants.chain == NONE), None)
    if names := [kind.name for kind in scenario.merchants.categories]:
        facts["category"] = pl.Series(names, dtype=pl.Enum(names)).gather(merchants.category)
    if scenario.merchants.regions > 1:
        facts["region"] = pl.Series(labels.region[merchants.region]).set(pl.Series(merchants.region == NONE), None)
    if scenario.consumers.online_share:
        facts["online"] = pl.Series(merchants.region == NONE)
    index = pl.Series(purchases.merchant.view(np.uint32))
    return columns | {name: fact.gather(index) for name, fact in facts.items()}
