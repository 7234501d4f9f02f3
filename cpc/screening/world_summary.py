"""What a simulated world looks like, in tables small enough to draw."""

from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from cpc.detection.methods import find_method
from cpc.detection.protocol import Settings
from cpc.ingest.standard import engine_on
from cpc.scenario.settings import Scenario
from cpc.simulation.truth import Truth

_SAMPLE_ROWS = 3_000_000  # the growth of the score is drawn for a sample of cards above this
_STEPS = 10
_GROWTH = pl.Schema({"date": pl.Date(), "who": pl.String(), "score": pl.Float64()})


@dataclass(frozen=True)
class WorldSummary:
    breaches: pl.DataFrame
    daily: pl.DataFrame  # date, transactions, frauds
    merchant_sizes: pl.DataFrame  # rank, transactions
    card_activity: pl.DataFrame  # transactions, cards
    growth: pl.DataFrame  # date, who, score
    sampled: bool


def summarise_world(scenario: Scenario, transactions: pl.LazyFrame, truth: Truth) -> WorldSummary:
    daily, merchants, cards = pl.collect_all(
        [
            transactions.group_by(date=pl.col("timestamp").dt.date())
            .agg(transactions=pl.len(), frauds=pl.col("fraud").sum())
            .sort("date"),
            transactions.drop_nulls("merchant").group_by("merchant").len().sort("len", descending=True),
            transactions.group_by("card").len(),
        ],
        engine="streaming",
    )
    ranks = np.unique(np.geomspace(1, max(len(merchants), 1), 120).astype(int))[: len(merchants)]
    counts, edges = np.histogram(cards["len"], 40)
    every = int(daily["transactions"].sum() // _SAMPLE_ROWS) + 1
    sample = transactions.filter(pl.col("card") % every == 0).select("card", "merchant", "timestamp", "fraud")
    return WorldSummary(
        truth.breaches,
        daily,
        pl.DataFrame({"rank": ranks, "transactions": merchants["len"].gather(ranks - 1)}),
        pl.DataFrame({"transactions": edges[:-1].round(1), "up_to": edges[1:].round(1), "cards": counts}),
        _growth(sample, truth),
        every > 1,
    )


def _growth(transactions: pl.LazyFrame, truth: Truth) -> pl.DataFrame:
    """The largest breach's `llr` score as its exploit unfolds, beside the best innocent merchant's."""
    if truth.breaches.is_empty():
        return _GROWTH.to_frame()
    breach = truth.breaches.sort("victims", descending=True).row(0, named=True)
    start, days = breach["exploit_start"], (breach["exploit_end"] - breach["exploit_start"]).days
    is_breached = pl.col("merchant").is_in([str(merchant) for merchant in breach["merchants"]])
    is_innocent = ~pl.col("merchant").is_in(truth.breaches["merchants"].explode().cast(pl.String).to_list())
    # Only a card's distinct merchants before the exploit matter, and its frauds.
    needed = transactions.with_columns(
        visited=pl.when(pl.col("timestamp").dt.date() < start).then("merchant"),
        fraud_at=pl.when("fraud").then("timestamp"),
    ).unique(["card", "visited", "fraud_at"])
    rows = []
    with closing(engine_on(needed.collect(), None)) as engine:
        for day in np.unique(np.linspace(0, days, _STEPS).round()):
            end = start + timedelta(day)
            scores = find_method("llr").run(engine, Settings(start, end)).suspects
            rows.append((end, "breached merchant", scores.filter(is_breached)["score"].max()))
            rows.append((end, "best innocent merchant", scores.filter(is_innocent)["score"].max()))
    return pl.DataFrame(rows, _GROWTH, orient="row")
