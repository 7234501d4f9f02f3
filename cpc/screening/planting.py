"""A scenario's breaches, planted in the user's own transactions."""

from datetime import timedelta

import numpy as np
import polars as pl

from cpc.errors import require
from cpc.scenario.settings import Breach, CashOut, Scenario
from cpc.screening.background import Background
from cpc.screening.market import Market, read_market
from cpc.seeds import stream
from cpc.simulation.authorizations import TEST_AMOUNTS
from cpc.simulation.background import BackgroundPlan, HonestBlock, background_frauds
from cpc.simulation.block import cause_columns
from cpc.simulation.breaches import LeakEffects
from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.entry_modes import ONLINE, SWIPE
from cpc.simulation.frauds import Frauds
from cpc.simulation.gangs import Gang
from cpc.simulation.issuer import Outcome, settle
from cpc.simulation.merchants import NONE
from cpc.simulation.placement import PlacementBasis, place_breaches
from cpc.simulation.truth import SHOPS, Truth, describe
from cpc.simulation.world import World
from cpc.tables import DAY_SECONDS, Array

_NEAR_ENOUGH = 0.1  # merchants whose sizes are this near, as a log ratio, are drawn from alike


def plant(background: Background, scenario: Scenario, seed: int, breached: bool = True) -> World:
    """The data keeps its own fraud. Data that has none gets the scenario's ordinary fraud too."""
    market, rng = read_market(background), stream(seed, "planting")
    purchases, merchants = market.purchases, market.merchants
    scenario = _adapted(scenario, background, market, breached, stream(seed, "planting", "sizes"))
    clock, gang = Clock.of(scenario), Gang.draw(scenario.thieves, merchants, rng)
    basis = PlacementBasis(clock, merchants, gang, lambda: purchases, background.cards, np.array([len(merchants) - 1]))
    leaks = place_breaches(scenario, basis, seed)
    breached_rows = np.flatnonzero(np.isin(purchases.merchant, [shop for leak in leaks for shop in leak.merchants]))
    effects = LeakEffects.of(leaks, purchases, breached_rows, clock, seed)
    ordinary = [] if background.has_fraud else _ordinary_fraud(market, scenario, clock, gang, rng)
    outcome = settle(Frauds.joined([*effects.frauds, *ordinary]), scenario.issuer, clock.end, rng)

    rows = market.rows.with_columns(card=_card_held(market.rows["card"].to_numpy(), market.second, market, outcome))
    planted = _fraud_rows(market, outcome, scenario, clock, rng)
    truth = Truth.of(
        [describe(number, leak, leak.merchants, scenario) for number, leak in enumerate(leaks)],
        rows[market.purchase_rows[effects.exposing_rows]].select("card", "timestamp", breach=effects.breach),
        planted.select(pl.col("^(card|merchant|timestamp|amount|reported_at|entry_mode)$"), reported="fraud").hstack(
            cause_columns(outcome.frauds)
        ),
        pl.DataFrame(),
        SHOPS.to_frame(),
    )
    untouched = np.ones(len(rows), bool)
    untouched[market.purchase_rows[outcome.frauds.row[outcome.frauds.row != NONE]]] = False
    return World(pl.concat([rows.filter(untouched), planted]).sort("card", "timestamp", maintain_order=True), truth)


def _adapted(
    scenario: Scenario, background: Background, market: Market, breached: bool, rng: np.random.Generator
) -> Scenario:
    """The scenario moved to the data's first day, without what the data can't show."""
    shift, merchants = background.start - scenario.start, market.merchants
    regions = len(merchants.region_shares)
    breaches = [
        _moved(breach, shift, market, rng) for breach in scenario.breaches if breached and not breach.false_lead
    ]
    for breach in breaches:
        _check_fits(breach, background, market)
    waves = [
        wave.model_copy(update={"start": wave.start + shift, "end": wave.end + shift})
        for wave in scenario.background.waves
        if (wave.region_rank or 0) <= regions
    ]
    gangs = [gang.model_copy(update=_cash_out(gang, market)) for gang in scenario.background.gangs]
    usual = {"daily_rate": market.consumers.rate.mean(), "online_share": market.consumers.online.mean()}
    sections = {
        "thieves": {"test_online": scenario.thieves.test_online and merchants.online.any()},
        "background": {"waves": tuple(waves), "gangs": tuple(gangs), "niches": (), "rogues": ()},
        "merchants": {"count": len(merchants), "regions": regions},
        "consumers": usual,
    }
    changed = {name: getattr(scenario, name).model_copy(update=changes) for name, changes in sections.items()}
    period = {"start": background.start, "end": background.end, "warm_up_days": 0}
    return scenario.model_copy(update={**changed, **period, "breaches": tuple(breaches)})


def _moved(breach: Breach, shift: timedelta, market: Market, rng: np.random.Generator) -> Breach:
    """Real merchants' shares can't be pinned, so a share becomes the rank of a merchant of about that size."""
    changes = _cash_out(breach, market) | {"merchant_id": None, "category": None}
    if market.purchases.mode is None:
        changes["entry_modes"] = ()
    if (breach.region_rank or 0) > len(market.merchants.region_shares):
        changes["region_rank"] = None
    if breach.share is not None:
        shares = market.merchants.share
        miss = np.abs(np.log(np.sort(shares[shares > 0])[::-1] / breach.share))
        rank = int(rng.choice(np.flatnonzero(miss <= miss.min() + _NEAR_ENOUGH))) + 1
        changes |= {"share": None, "size_rank": rank, "region_rank": None}
    return breach.shifted(shift).model_copy(update=changes)


def _cash_out(spender: CashOut, market: Market) -> dict[str, object]:
    """Thieves spend anywhere if the data doesn't tell online merchants, or towns, apart."""
    merchants = market.merchants
    lacks_online = spender.fraud == "online" and not merchants.online.any()
    return {
        "fraud": "any" if lacks_online else spender.fraud,
        "own_city": spender.own_city and len(merchants.region_shares) > 1,
    }


def _check_fits(breach: Breach, background: Background, market: Market) -> None:
    require(
        breach.leak_start < background.end,
        f"--background ends on {background.end}, which leaves no time for fraud after a leak from "
        f"{breach.leak_start}. Give more days of data, or set an earlier leak_start.",
    )
    option = {"chain": "group", "processor": "group"}.get(breach.kind, breach.kind)
    require(
        market.groups if option == "group" else breach.kind in market.rows.columns,
        f"The scenario's breach is at a {breach.kind}, and --background has no such column. "
        f"Name one with --{option}, or choose another scenario.",
    )


def _ordinary_fraud(
    market: Market, scenario: Scenario, clock: Clock, gang: Gang, rng: np.random.Generator
) -> list[Frauds]:
    """Fraud that no breach caused, on cards that have made a purchase."""
    setting = HonestBlock(scenario, clock, market.consumers, market.purchases, np.empty(0, int))
    parts = background_frauds(setting, BackgroundPlan.draw(scenario, clock, market.merchants, gang, rng), gang, rng)
    return [frauds[market.consumers.rate[frauds.consumer] > 0] for frauds in parts]


def _card_held(card: Array, second: Array, market: Market, outcome: Outcome) -> pl.Series:
    """A planted victim's card is closed and replaced, as in a simulated world, so its later rows get a new number."""
    held = card.astype(np.int32)
    replaced = np.flatnonzero(np.isin(card, outcome.reissued_consumer))
    numbers_in_use = market.rows["card"][-1] + 1
    held[replaced] += outcome.card_count_before(card[replaced], second[replaced]) * numbers_in_use
    return pl.Series(held)


def _fraud_rows(
    market: Market, outcome: Outcome, scenario: Scenario, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """A thief's own purchase is a copy of an honest one at that merchant, on the victim's card."""
    frauds, rows = outcome.frauds, market.rows
    marked = frauds.row != NONE
    models = np.where(marked, frauds.row, _purchase_at(frauds.merchant, market, rng))
    victims_own = rows[market.purchase_rows[market.purchases.offsets[frauds.consumer]]]
    # Where the data has dates and no times, a time of day would give the planted rows away.
    step = 1 if (market.second % DAY_SECONDS).any() else DAY_SECONDS
    planted = rows[market.purchase_rows[models]].with_columns(
        *victims_own.select(market.card_columns),
        card=_card_held(frauds.consumer, frauds.second, market, outcome),
        timestamp=clock.timestamps(frauds.second // step * step),
        fraud=outcome.reported < NEVER,
    )
    if "amount" in rows.columns:
        amounts = planted["amount"].to_numpy() * np.where(marked, 1, scenario.thieves.amount_factor)
        amounts = np.where(frauds.is_test, rng.uniform(*TEST_AMOUNTS, len(frauds)), amounts).round(2)
        planted = planted.with_columns(amount=pl.Series(amounts, nan_to_null=True).cast(rows["amount"].dtype))
    if "reported_at" in rows.columns:
        reported_at = clock.timestamps(np.minimum(outcome.reported, clock.end))
        planted = planted.with_columns(reported_at=pl.when("fraud").then(reported_at))
    # A thief who has only a card's data swipes a counterfeit in a shop, and types the number online.
    online = market.merchants.online[frauds.merchant]
    for mode, used in ((SWIPE, frauds.is_copy & ~online), (ONLINE, frauds.is_copy & online)):
        if mode in market.mode_spellings:
            spelled = pl.lit(market.mode_spellings[mode], rows["entry_mode"].dtype)
            planted = planted.with_columns(entry_mode=pl.when(pl.Series(used)).then(spelled).otherwise("entry_mode"))
    return planted


def _purchase_at(merchant: Array, market: Market, rng: np.random.Generator) -> Array:
    """For each of these merchants, one of its honest purchases at random."""
    sold_by = market.purchases.merchant
    candidates = np.flatnonzero(np.isin(sold_by, merchant))
    candidates = candidates[np.argsort(sold_by[candidates], kind="stable")]
    first, last = (np.searchsorted(sold_by[candidates], merchant, side) for side in ("left", "right"))
    return candidates[rng.integers(first, last)]
