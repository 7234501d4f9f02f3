"""Fraud that no breach caused: a standing risk, waves, gangs, and merchants who cheat their own customers."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cpc.scenario.settings import Gangs, Scenario
from cpc.simulation.clock import Clock
from cpc.simulation.consumers import Consumers
from cpc.simulation.frauds import Frauds, mark_rows
from cpc.simulation.gangs import Gang
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.spending import Purchases
from cpc.tables import DAY_SECONDS, Array


@dataclass(frozen=True)
class OutsideGang:
    """A gang whose cards were stolen outside the data, so that its victims have no common point."""

    gang: Gang
    town: int  # where its victims live, or NONE for anywhere
    opens: int
    closes: int
    thefts: float  # expected, per card of ordinary risk within its reach


@dataclass(frozen=True)
class BackgroundPlan:
    """The part of the background fraud that is drawn once, and is the same for all blocks."""

    region_risk: Array
    niches: Array
    rogues: Array
    rogue_entry: Array  # each rogue's entry in the scenario
    rogue_opens: Array
    gangs: list[OutsideGang]

    @classmethod
    def draw(
        cls, scenario: Scenario, clock: Clock, merchants: Merchants, gang: Gang, rng: np.random.Generator
    ) -> BackgroundPlan:
        settings = scenario.background
        risk = rng.lognormal(0, settings.region_spread, scenario.merchants.regions)
        if scenario.merchants.size_curve:  # one real portfolio has the same risks in every world
            risk = np.exp(settings.region_spread * _normal_quantiles(len(risk)))[np.argsort(risk)]
        first_pinned = len(merchants) - len(scenario.pinned_shares)
        niches = first_pinned + len(scenario.merchants.giants) + np.arange(len(settings.niches))
        entry = np.repeat(np.arange(len(settings.rogues)), [rogue.count for rogue in settings.rogues]).astype(int)
        pinned = np.array([rogue.share is not None for rogue in settings.rogues], bool)[entry]
        first_rogue = first_pinned + len(scenario.merchants.giants) + len(niches)
        rogues = np.where(pinned, first_rogue + np.cumsum(pinned) - 1, rng.integers(0, first_pinned, len(entry)))
        days = np.array([rogue.days for rogue in settings.rogues], int)[entry]
        opens = rng.integers(0, np.maximum(clock.days - days, 0) + 1) * DAY_SECONDS
        for number, rogue in enumerate(settings.rogues):
            if rogue.start:
                opens[entry == number] = clock.span(rogue.start, rogue.start)[0]
        gangs = [_outside_gang(some, clock, merchants, gang, rng) for some in settings.gangs for _ in range(some.count)]
        return cls(risk / (risk @ merchants.region_shares), niches, rogues, entry, opens, gangs)


def _normal_quantiles(count: int) -> Array:
    return np.array([NormalDist().inv_cdf((number + 0.5) / count) for number in range(count)])


def _outside_gang(
    settings: Gangs, clock: Clock, merchants: Merchants, gang: Gang, rng: np.random.Generator
) -> OutsideGang:
    town, thefts = NONE, settings.yearly_rate / settings.count * clock.days / 365
    if settings.one_town:
        town = int(rng.choice(len(merchants.region_shares), p=merchants.region_shares))
        thefts /= merchants.region_shares[town]
    days = min(settings.days or clock.days, clock.days)
    opens = int(rng.integers(clock.days - days + 1)) * DAY_SECONDS
    return OutsideGang(
        gang.cashing_out(settings, merchants, town, rng), town, opens, opens + days * DAY_SECONDS, thefts
    )


@dataclass(frozen=True)
class HonestBlock:
    """One block's honest world, on which fraud is laid."""

    scenario: Scenario
    clock: Clock
    consumers: Consumers
    purchases: Purchases
    watched_rows: Array  # the rows at merchants that have a role


def background_frauds(
    block: HonestBlock, background_plan: BackgroundPlan, gang: Gang, rng: np.random.Generator
) -> Iterator[Frauds]:
    scenario, clock, consumers, purchases = block.scenario, block.clock, block.consumers, block.purchases
    settings, offsets = scenario.background, purchases.offsets
    risk = _standing_risk(block, background_plan)
    if spread := settings.card_spread:
        risk *= rng.lognormal(-(spread**2) / 2, spread, len(risk))
    if settings.purchase_rate:
        yield Frauds.on_rows(purchases, mark_rows(offsets[:-1], offsets[1:], settings.purchase_rate * risk, rng)[0])
    if settings.yearly_rate:
        hit = np.repeat(
            np.arange(len(risk)), rng.poisson(np.minimum(settings.yearly_rate * risk, 365) * clock.days / 365)
        )
        begins = rng.uniform(0, clock.end, len(hit))
        yield gang.spend(hit, begins, begins - DAY_SECONDS, clock, rng)
    for wave in settings.waves:
        in_reach = consumers.home == wave.region_rank - 1 if wave.region_rank else True
        hit = np.flatnonzero(in_reach & (rng.random(len(risk)) < wave.share))
        begins = rng.uniform(*clock.span(wave.start, wave.end), len(hit))
        yield gang.spend(hit, begins, begins - DAY_SECONDS, clock, rng).caused_by("wave")
    for entry in range(len(settings.rogues)):
        yield _rogue_frauds(block, background_plan, entry, rng).caused_by("rogue")
    if rate := scenario.issuer.false_claims:
        yield Frauds.on_rows(purchases, mark_rows(offsets[:-1], offsets[1:], rate, rng)[0]).caused_by("false-claim")
    for outside in background_plan.gangs:
        within = np.arange(len(risk)) if outside.town == NONE else np.flatnonzero(consumers.home == outside.town)
        hit = np.repeat(within, rng.poisson(np.minimum(outside.thefts * risk[within], clock.days)))
        begins = rng.uniform(outside.opens, outside.closes, len(hit))
        yield outside.gang.spend(hit, begins, begins - DAY_SECONDS, clock, rng).caused_by("gang")


def _standing_risk(block: HonestBlock, background_plan: BackgroundPlan) -> Array:
    settings, consumers, purchases = block.scenario.background, block.consumers, block.purchases
    risk = background_plan.region_risk[consumers.home]
    risk *= (consumers.rate / block.scenario.consumers.daily_rate) ** settings.activity_power
    risk *= np.exp(settings.online_risk * (consumers.online - block.scenario.consumers.online_share))
    for niche, merchant in zip(settings.niches, background_plan.niches, strict=True):
        rows = block.watched_rows[purchases.merchant[block.watched_rows] == merchant]
        risk[np.unique(purchases.consumer_of(rows))] *= niche.risk
    return risk


def _rogue_frauds(block: HonestBlock, background_plan: BackgroundPlan, entry: int, rng: np.random.Generator) -> Frauds:
    rogue, purchases, rows = block.scenario.background.rogues[entry], block.purchases, block.watched_rows
    opens = np.full(block.scenario.merchants.count, block.clock.end)
    opens[background_plan.rogues[background_plan.rogue_entry == entry]] = background_plan.rogue_opens[
        background_plan.rogue_entry == entry
    ]
    since = purchases.second[rows] - opens[purchases.merchant[rows]]
    rows = rows[(since >= 0) & (since < rogue.days * DAY_SECONDS) & (rng.random(len(rows)) < rogue.rate)]
    if not rogue.delay_days:
        return Frauds.on_rows(purchases, rows)
    bought = purchases.second[rows].astype(np.int64)
    again = block.clock.same_day(bought + (1 + rng.exponential(rogue.delay_days, len(rows))) * DAY_SECONDS, rng)
    frauds = Frauds.at(purchases.consumer_of(rows), again, purchases.merchant[rows], stolen_at=bought)
    return frauds[again < block.clock.end]
