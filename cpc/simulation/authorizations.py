"""A block's authorizations: honest and thieves' purchases with their amounts, and the rows that aren't purchases."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.scenario.settings import Scenario
from cpc.simulation.bin_attacks import Guesses
from cpc.simulation.cards import Cards
from cpc.simulation.clock import NEVER
from cpc.simulation.entry_modes import KEYED, ONLINE, STORED, SUBSCRIPTION, SWIPE, draw_modes
from cpc.simulation.frauds import CAUSES, Frauds
from cpc.simulation.issuer import MAX_CARDS_PER_CONSUMER, Outcome
from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Population
from cpc.simulation.spending import Purchases, draw_terminals, looked_up
from cpc.tables import DAY_SECONDS, Array

TEST_AMOUNTS = (0.5, 3.0)
TYPES = ("purchase", "preauth", "refund", "reversal")
# Approved, do not honour, no such card, stolen card, insufficient funds, wrong expiry, over the limit, issuer
# unavailable, and a wrong security code.
RESPONSES = ("00", "05", "14", "43", "51", "54", "61", "91", "N7")

_DECLINES_IN_SHOPS = {"51": 0.55, "05": 0.3, "61": 0.1, "91": 0.05}
_DECLINES_ONLINE = {"51": 0.35, "05": 0.25, "N7": 0.2, "54": 0.15, "91": 0.05}
_FAILED_GUESSES = {"N7": 0.5, "54": 0.5}
_PREAUTH_AMOUNT = 1.0
_MOMENTS = (20, 600)  # seconds between a purchase and the decline, pre-authorisation or reversal that goes with it
_REFUND_DAYS = (1, 21)


@dataclass(frozen=True)
class Authorizations:
    """Rows in order of consumer, card and time, so that their order gives no thief away."""

    # card, second and merchant; then terminal, mode, amount, type and response where the scenario has them
    rows: pl.DataFrame
    fraud_rows: Array  # the row of each of the outcome's frauds, or NONE for one in the warm-up


def has_declines(scenario: Scenario) -> bool:
    return bool(scenario.payments.declines or scenario.background.bin_attacks)


def has_types(scenario: Scenario) -> bool:
    preauthorised = any(kind.preauthorised for kind in scenario.merchants.categories)
    return bool(scenario.payments.refunds or scenario.payments.reversals or preauthorised)


def authorize(
    population: Population,
    honest: Purchases,
    outcome: Outcome,
    cards: Cards,
    guesses: Guesses,
    rng: np.random.Generator,
) -> Authorizations:
    scenario, clock = population.scenario, population.clock
    purchases, fraud_rows = _with_thieves_purchases(population, honest, outcome.frauds, rng)
    rows_per_card = np.diff(purchases.row_from(cards.consumer, cards.issued_at), append=len(purchases.second))
    rows = _as_rows(population, purchases, np.repeat(cards.numbers, rows_per_card), outcome.frauds, fraud_rows, rng)
    if not (has_declines(scenario) or has_types(scenario) or clock.first):
        return Authorizations(rows, fraud_rows)

    rows = rows.with_columns(type=pl.lit(0, pl.UInt8), response=pl.lit(0, pl.UInt8))
    added = _accompanying_rows(population, rows, purchases, fraud_rows[outcome.reported < NEVER], cards, rng)
    if has_declines(scenario):
        added += _failed_attempts(population, outcome.refused, guesses, cards, rng)
    others = pl.concat(added).sort("order", maintain_order=True)
    order = np.repeat(_order(cards.consumer, cards.earlier_cards, 0), rows_per_card) | purchases.second
    places = np.searchsorted(order, others["order"].to_numpy())
    both = pl.concat([rows, others.drop("order")], rechunk=True)
    source = np.insert(np.arange(len(rows), dtype=np.uint32), places, np.arange(len(rows), len(both)))
    in_period = both["second"].is_between(clock.first, clock.end, "left").to_numpy()
    source = source[looked_up(in_period, source)]
    position = np.full(len(both), NONE, np.int32)
    position[source] = np.arange(len(source), dtype=np.int32)
    return Authorizations(both[pl.Series(source)], position[fraud_rows])


def _order(consumer: Array, earlier_cards: Array, second: Array | int) -> Array:
    """One number that sorts by consumer, card and time."""
    return (consumer * MAX_CARDS_PER_CONSUMER + earlier_cards) << 32 | np.maximum(second, 0)


def _with_thieves_purchases(
    population: Population, honest: Purchases, frauds: Frauds, rng: np.random.Generator
) -> tuple[Purchases, Array]:
    """All purchases, and the row of each fraud among them."""
    added = frauds.row == NONE
    if not added.any():
        return honest, frauds.row
    merged, places = honest.merged_with(_thieves_purchases(population, frauds[added], honest.consumers, rng))
    rows = frauds.row + np.searchsorted(places, frauds.row, "right")
    rows[added] = places + np.arange(len(places))
    return merged, rows


def _thieves_purchases(population: Population, frauds: Frauds, consumers: int, rng: np.random.Generator) -> Purchases:
    scenario, merchants = population.scenario, population.merchants
    terminal = draw_terminals(merchants, frauds.merchant, rng) if scenario.merchants.terminals else None
    mode = None
    if merchants.mode_weights is not None:
        online, one_each = merchants.online[frauds.merchant], np.arange(len(frauds) + 1)
        # A stream of its own, so that entry modes change no other column.
        mode = draw_modes(scenario.payments, merchants.mode_weights, one_each, frauds.merchant, rng.spawn(1)[0])
        mode = np.where(frauds.is_copy, np.where(online, ONLINE, SWIPE), mode)
        # A merchant that charges a customer again has the number, and not the card.
        mode = np.where(frauds.cause == CAUSES.index("rogue"), np.where(online, STORED, KEYED), mode)
    offsets = np.searchsorted(frauds.consumer, np.arange(consumers + 1))
    return Purchases(offsets, frauds.second, frauds.merchant, terminal, mode)


def _as_rows(
    population: Population,
    purchases: Purchases,
    card: Array,
    frauds: Frauds,
    fraud_rows: Array,
    rng: np.random.Generator,
) -> pl.DataFrame:
    columns = {
        "card": card,
        "second": purchases.second.astype(np.int32, copy=False),
        "merchant": purchases.merchant.astype(np.int32, copy=False),
    }
    if purchases.terminal is not None:
        columns["terminal"] = purchases.terminal
    if purchases.mode is not None:
        columns["mode"] = purchases.mode.astype(np.uint8, copy=False)
    if population.scenario.merchants.categories:
        columns["amount"] = _amounts(population, purchases, frauds, fraud_rows, rng)
    return pl.DataFrame(columns)


def _amounts(
    population: Population, purchases: Purchases, frauds: Frauds, fraud_rows: Array, rng: np.random.Generator
) -> Array:
    scenario, merchant = population.scenario, purchases.merchant
    category = looked_up(population.merchants.category, merchant)
    medians = np.log([100 * kind.median_amount for kind in scenario.merchants.categories], dtype=np.float32)
    spreads = np.array([kind.amount_spread for kind in scenario.merchants.categories], np.float32)
    normal = rng.standard_normal(len(merchant), np.float32)
    cents = np.exp(normal * looked_up(spreads, category) + looked_up(medians, category))
    cents[fraud_rows[frauds.row == NONE]] *= scenario.thieves.amount_factor
    cents[fraud_rows[frauds.is_test]] = 100 * rng.uniform(*TEST_AMOUNTS, frauds.is_test.sum())
    amounts = np.divide(np.ceil(cents), 100, dtype=np.float64)
    if population.billers:
        monthly = np.flatnonzero(purchases.mode == SUBSCRIPTION)
        amounts[monthly] = population.billers.price[merchant[monthly]]
    return amounts


def _accompanying_rows(
    population: Population,
    rows: pl.DataFrame,
    purchases: Purchases,
    claimed: Array,
    cards: Cards,
    rng: np.random.Generator,
) -> list[pl.DataFrame]:
    """Copies of purchases, thieves' too: a declined first try or a pre-authorisation before, a credit after."""
    scenario, clock, payments = population.scenario, population.clock, population.scenario.payments

    def some(chance: float | Array) -> Array:
        return np.flatnonzero(rng.random(len(rows), np.float32) < chance)

    def copies(of: Array, second: Array, kind: str, amount: pl.Expr, response: Array | int = 0) -> pl.DataFrame:
        consumer = purchases.consumer_of(of)
        held = cards.held_at(consumer, second)
        copied = rows[of].with_columns(
            amount,
            card=cards.numbers[held],
            second=second.astype(np.int32),
            type=pl.lit(TYPES.index(kind), pl.UInt8),
            response=np.full(len(of), response, np.uint8),
            order=_order(consumer, cards.earlier_cards[held], second),
        )
        return copied.filter(second < cards.closed_at[held])

    def moments(of: Array, sign: int) -> Array:
        return purchases.second[of] + sign * rng.integers(*_MOMENTS, len(of))

    amount = pl.col("^amount$")  # as a pattern, it matches nothing in a world without amounts
    chances = np.array([kind.preauthorised for kind in scenario.merchants.categories] or [0], np.float32)
    preauthorised = some(looked_up(chances[population.merchants.category], purchases.merchant))
    declined = some(payments.declines)
    online, in_shops = (_responses(usual, len(declined), rng) for usual in (_DECLINES_ONLINE, _DECLINES_IN_SHOPS))
    responses = np.where(population.merchants.online[purchases.merchant[declined]], online, in_shops)
    # A purchase that was claimed as fraud is not also credited, and none is credited twice.
    reversed_ = np.setdiff1d(some(payments.reversals), claimed, assume_unique=True)
    refunded = np.setdiff1d(some(payments.refunds), np.concatenate([claimed, reversed_]), assume_unique=True)
    refund_day = purchases.second[refunded] + rng.integers(*_REFUND_DAYS, len(refunded)) * DAY_SECONDS
    return [
        copies(preauthorised, moments(preauthorised, -1), "preauth", amount * 0 + _PREAUTH_AMOUNT),
        copies(declined, moments(declined, -1), "purchase", amount, responses),
        copies(reversed_, moments(reversed_, 1), "reversal", -amount),
        copies(refunded, clock.same_day(refund_day, rng), "refund", -amount),
    ]


def _failed_attempts(
    population: Population, refused: Frauds, guesses: Guesses, cards: Cards, rng: np.random.Generator
) -> list[pl.DataFrame]:
    """Thieves' declined rows: on cards that had been closed, and on guessed numbers."""

    def declined(attempts: Frauds, earlier_cards: Array, response: Array | int) -> pl.DataFrame:
        purchases = _thieves_purchases(population, attempts, cards.consumer[-1] + 1, rng)
        card = cards.number(attempts.consumer, earlier_cards)
        return _as_rows(population, purchases, card, attempts, np.arange(len(attempts)), rng).with_columns(
            type=pl.lit(0, pl.UInt8),
            response=np.full(len(attempts), response, np.uint8),
            order=_order(attempts.consumer, earlier_cards, attempts.second),
        )

    stolen = cards.earlier_cards[cards.held_at(refused.consumer, refused.stolen_at)]
    failed, guessed = guesses.declined()
    issued = guessed <= cards.earlier_cards[cards.held_at(failed.consumer, failed.second)]
    responses = np.where(issued, _responses(_FAILED_GUESSES, len(failed), rng), RESPONSES.index("14"))
    return [declined(refused, stolen, RESPONSES.index("43")), declined(failed, guessed, responses)]


def _responses(chances: dict[str, float], count: int, rng: np.random.Generator) -> Array:
    return rng.choice([RESPONSES.index(code) for code in chances], count, p=list(chances.values()))
