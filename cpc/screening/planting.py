"""A scenario's breaches, planted in the user's own transactions."""

import hashlib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from cpc.detection.unbreached import mark_exposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import notice
from cpc.scenario.settings import Breach, Scenario
from cpc.seeds import stream
from cpc.simulation.block import TEST_AMOUNTS, cause_columns, timestamps
from cpc.simulation.breaches import exploit, exposing_rows
from cpc.simulation.clock import Clock
from cpc.simulation.frauds import Frauds, Gang
from cpc.simulation.issuer import NEVER, settle
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.placement import Ground, place_breaches
from cpc.simulation.spending import Purchases
from cpc.simulation.truth import BREACHES, Truth
from cpc.simulation.world import MAX_ROWS_IN_MEMORY, World
from cpc.tables import DAY_MICROSECONDS, day_number, to_date
from cpc.text import counted

_KEPT = ("amount", "reported_at", "terminal", "chain")


@dataclass(frozen=True)
class Background:
    """The user's rows in a private file, in order of card and time, with numbers in place of ids."""

    path: Path
    rows: int
    cards: int
    start: date
    end: date
    fingerprint: str


def prepare_background(engine: Engine, folder: Path) -> Background:
    rows = engine.count("loaded", "merchant IS NOT NULL")
    require(
        0 < rows <= MAX_ROWS_IN_MEMORY,
        f"--background has {counted(rows, 'row')} with a merchant; it needs 1 to {MAX_ROWS_IN_MEMORY:,}. "
        "Choose cards with --where.",
    )
    engine.define("transactions", "SELECT * FROM loaded")
    period = mark_exposed(engine, "marked")
    if period.breaches:
        notice(
            f"The background has {counted(period.breaches, 'breach', 'breaches')} of its own; "
            "the exposed cards are left out."
        )
    kept = [name for name in _KEPT if name in engine.columns("marked")]
    unexposed = (
        engine.local_frame("marked").filter(~pl.col("exposed")).select("card", "merchant", "timestamp", "fraud", *kept)
    )
    frame = (
        unexposed.with_columns((pl.col("^(card|merchant|terminal|chain)$").rank("dense") - 1).cast(pl.Int32))
        .sort("card", "timestamp", pl.exclude("card", "timestamp"))
        .collect()
    )
    frame.write_parquet(path := folder / "background.parquet")
    fingerprint = hashlib.sha256(path.read_bytes()).hexdigest()
    return Background(
        path, len(frame), frame["card"].n_unique(), to_date(period.first_day), to_date(period.last_day), fingerprint
    )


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
    merchants = Merchants(share / share.sum(), nowhere, chain, terminals, nowhere)
    return rows, Purchases(offsets, second.astype(np.int32), merchant, terminal), merchants


def plant(background: Background, scenario: Scenario, seed: int, breached: bool = True) -> World:
    """The data keeps its own fraud. The scenario's dates move so that both start on the same day."""
    rows, purchases, merchants = _load(background)
    rng, shift = stream(seed, "planting"), background.start - scenario.start
    breaches = tuple(
        _moved(breach, shift, merchants, rng) for breach in scenario.breaches if breached and not breach.false_lead
    )
    late = [breach.leak_start for breach in breaches if breach.leak_start >= background.end]
    require(
        not late,
        f"--background ends on {background.end}, before the scenario's leak would start. Set an earlier leak_start.",
    )
    scenario = scenario.model_copy(update={"start": background.start, "end": background.end, "breaches": breaches})
    clock, gang = Clock.of(scenario), Gang.draw(scenario.thieves, merchants, rng)
    ground = Ground(clock, merchants, gang, lambda: purchases, background.cards, np.array([len(merchants) - 1]))
    leaks = place_breaches(scenario, ground, seed)
    exposed = [
        exposing_rows(leak, purchases, np.flatnonzero(np.isin(purchases.merchant, leak.merchants)), clock)
        for leak in leaks
    ]
    parts = [
        exploit(leak.settings, leak.gang, purchases, at, clock, rng).caused_by("breach", number)
        for number, (leak, at) in enumerate(zip(leaks, exposed, strict=True))
    ]
    outcome = settle(Frauds.joined(parts), scenario.issuer, clock.end, rng)
    frauds, reported = outcome.frauds, outcome.reported < NEVER

    # A thief's own purchase is a copy of an honest one at that merchant, on the victim's card.
    by_merchant = np.argsort(purchases.merchant, kind="stable")
    first, last = (
        np.searchsorted(purchases.merchant[by_merchant], frauds.merchant, side) for side in ("left", "right")
    )
    own = frauds.row != NONE
    planted = rows[np.where(own, frauds.row, by_merchant[rng.integers(first, last)])].with_columns(
        card=pl.Series(frauds.consumer, dtype=pl.Int32),
        timestamp=timestamps(frauds.second, clock.start),
        fraud=reported,
    )
    if "amount" in rows.columns:
        amounts = planted["amount"].to_numpy() * np.where(own, 1, scenario.thieves.amount_factor)
        planted = planted.with_columns(
            amount=np.where(frauds.is_test, rng.uniform(*TEST_AMOUNTS, len(frauds)), amounts).round(2)
        )
    if "reported_at" in rows.columns:
        planted = planted.with_columns(
            reported_at=pl.when("fraud").then(timestamps(np.minimum(outcome.reported, clock.end), clock.start))
        )
    untouched = np.ones(len(rows), bool)
    untouched[frauds.row[own]] = False
    places = [
        (
            number,
            leak.settings.kind,
            leak.merchants.tolist(),
            None,
            None,
            leak.settings.leak_start,
            min(leak.settings.leak_end, scenario.end),
            *leak.exploit_window(scenario.end),
        )
        for number, leak in enumerate(leaks)
    ]
    at = np.concatenate([np.empty(0, int), *exposed])
    truth = Truth.of(
        pl.DataFrame(places, BREACHES, orient="row"),
        rows[at].select(
            "card", "timestamp", breach=np.repeat(np.arange(len(exposed)), [len(part) for part in exposed])
        ),
        planted.rename({"fraud": "reported"}).hstack(cause_columns(frauds)),
        pl.DataFrame(),
    )
    in_order = pl.concat([rows.filter(untouched), planted]).sort("card", "timestamp", maintain_order=True)
    return World(in_order, truth)


def _moved(breach: Breach, shift: timedelta, merchants: Merchants, rng: np.random.Generator) -> Breach:
    """Real merchants' shares can't be pinned, so a share becomes the rank of a merchant of about that size."""
    changes: dict[str, int | None] = {"merchant_id": None, "region_rank": None, "category": None}
    if breach.share is not None:
        miss = np.abs(np.log(np.sort(merchants.share)[:0:-1] / breach.share))
        changes |= {"share": None, "size_rank": int(rng.choice(np.flatnonzero(miss <= miss.min() + 0.1))) + 1}
    return breach.shifted(shift).model_copy(update=changes)
