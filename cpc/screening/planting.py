"""A scenario's breaches, planted in the user's own transactions."""

from datetime import timedelta
from functools import lru_cache

import numpy as np
import polars as pl

from cpc.errors import require
from cpc.scenario.settings import Breach, Scenario
from cpc.screening.background import Background
from cpc.seeds import stream
from cpc.simulation.authorizations import TEST_AMOUNTS
from cpc.simulation.block import cause_columns
from cpc.simulation.breaches import Harm
from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.frauds import Frauds
from cpc.simulation.gangs import Gang
from cpc.simulation.issuer import Outcome, settle
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.placement import Ground, place_breaches
from cpc.simulation.spending import Purchases
from cpc.simulation.truth import SHOPS, Truth, describe
from cpc.simulation.world import World
from cpc.tables import DAY_MICROSECONDS, day_number


@lru_cache(1)
def _load(background: Background) -> tuple[pl.DataFrame, Purchases, Merchants]:
    """Rows with no merchant are given one more, which is never breached."""
    rows = pl.read_parquet(background.path)
    merchant = rows["merchant"].fill_null(pl.Series([rows["merchant"].max()]).item() + 1).to_numpy(writable=True)
    count = rows["merchant"].drop_nulls().n_unique()
    second = (
        rows["timestamp"].dt.epoch("us").to_numpy() - day_number(background.start) * DAY_MICROSECONDS
    ) // 1_000_000
    terminal, terminals, chain = None, np.ones(count + 1, np.int32), np.full(count + 1, NONE, np.int32)
    if "terminal" in rows.columns:
        terminal = (
            rows.select((pl.col("terminal").rank("dense").over("merchant") - 1).fill_null(0)).to_series().to_numpy()
        )
        np.maximum.at(terminals, merchant, terminal + 1)
    if "chain" in rows.columns:
        np.maximum.at(chain, merchant, rows["chain"].fill_null(NONE).to_numpy())
    share = np.append(np.bincount(merchant)[:count], 0)
    offsets = np.searchsorted(rows["card"].to_numpy(), np.arange(background.cards + 1))
    nowhere = np.zeros(count + 1, np.int32)
    merchants = Merchants(share / share.sum(), nowhere, chain, terminals, nowhere, nowhere, nowhere + 1)
    return rows, Purchases(offsets, second.astype(np.int32), merchant, terminal), merchants


def plant(background: Background, scenario: Scenario, seed: int, breached: bool = True) -> World:
    """The data keeps its own fraud. The scenario's dates move so that both start on the same day."""
    rows, purchases, merchants = _load(background)
    rng, shift = stream(seed, "planting"), background.start - scenario.start
    breaches = tuple(
        _moved(breach, shift, merchants, rng) for breach in scenario.breaches if breached and not breach.false_lead
    )
    for breach in breaches:
        require(
            breach.leak_start < background.end,
            f"--background ends on {background.end}, which leaves no time for fraud after a leak from "
            f"{breach.leak_start}. Give more days of data, or set an earlier leak_start.",
        )
        require(
            breach.kind in rows.columns,
            f"The scenario's breach is at a {breach.kind}, and --background has no such column. "
            f"Name one with --{breach.kind.replace('chain', 'group')}, or choose another scenario.",
        )
    period = {"start": background.start, "end": background.end, "warm_up_days": 0}
    thieves = scenario.thieves.model_copy(update={"test_online": False})
    scenario = scenario.model_copy(update={**period, "breaches": breaches, "thieves": thieves})
    clock, gang = Clock.of(scenario), Gang.draw(scenario.thieves, merchants, rng)
    ground = Ground(clock, merchants, gang, lambda: purchases, background.cards, np.array([len(merchants) - 1]))
    leaks = place_breaches(scenario, ground, seed)
    breached_rows = np.flatnonzero(np.isin(purchases.merchant, [shop for leak in leaks for shop in leak.merchants]))
    harm = Harm.of(leaks, purchases, breached_rows, clock, seed)
    outcome = settle(Frauds.joined(harm.frauds), scenario.issuer, clock.end, rng)
    planted = _fraud_rows(rows, purchases, outcome, scenario, clock, rng)
    places = [describe(number, leak, leak.merchants, scenario) for number, leak in enumerate(leaks)]
    truth = Truth.of(
        places,
        rows[harm.exposing_rows].select("card", "timestamp", breach=harm.breach),
        planted.rename({"fraud": "reported"}).hstack(cause_columns(outcome.frauds)),
        pl.DataFrame(),
        SHOPS.to_frame(),
    )
    untouched = np.ones(len(rows), bool)
    untouched[outcome.frauds.row[outcome.frauds.row != NONE]] = False
    return World(pl.concat([rows.filter(untouched), planted]).sort("card", "timestamp", maintain_order=True), truth)


def _fraud_rows(
    rows: pl.DataFrame,
    purchases: Purchases,
    outcome: Outcome,
    scenario: Scenario,
    clock: Clock,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """A thief's own purchase is a copy of an honest one at that merchant, on the victim's card."""
    frauds = outcome.frauds
    at_outlets = np.flatnonzero(np.isin(purchases.merchant, frauds.merchant))
    at_outlets = at_outlets[np.argsort(purchases.merchant[at_outlets], kind="stable")]
    first, last = (np.searchsorted(purchases.merchant[at_outlets], frauds.merchant, side) for side in ("left", "right"))
    own = frauds.row != NONE
    planted = rows[np.where(own, frauds.row, at_outlets[rng.integers(first, last)])].with_columns(
        card=pl.Series(frauds.consumer, dtype=pl.Int32),
        timestamp=clock.timestamps(frauds.second),
        fraud=outcome.reported < NEVER,
    )
    if "amount" in rows.columns:
        amounts = planted["amount"].to_numpy() * np.where(own, 1, scenario.thieves.amount_factor)
        planted = planted.with_columns(
            amount=np.where(frauds.is_test, rng.uniform(*TEST_AMOUNTS, len(frauds)), amounts).round(2)
        )
    if "reported_at" in rows.columns:
        planted = planted.with_columns(
            reported_at=pl.when("fraud").then(clock.timestamps(np.minimum(outcome.reported, clock.end)))
        )
    return planted


def _moved(breach: Breach, shift: timedelta, merchants: Merchants, rng: np.random.Generator) -> Breach:
    """Real merchants' shares can't be pinned, so a share becomes the rank of a merchant of about that size."""
    changes: dict[str, object] = {"merchant_id": None, "region_rank": None, "category": None}
    # The background holds no entry modes or places, and its one kind of group stands for a processor too.
    changes |= {"entry_modes": (), "fraud": "any", "own_city": False, "kind": breach.kind.replace("processor", "chain")}
    if breach.share is not None:
        miss = np.abs(np.log(np.sort(merchants.share)[:0:-1] / breach.share))
        changes |= {"share": None, "size_rank": int(rng.choice(np.flatnonzero(miss <= miss.min() + 0.1))) + 1}
    return breach.shifted(shift).model_copy(update=changes)
