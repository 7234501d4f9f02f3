"""The transactions that an alert's evidence cites."""

import polars as pl

from cpc.detection.scan.data.portfolio import Portfolio
from cpc.engine.base import identifier

_CITED = ("merchant", "name", "terminal", "entry_mode", "amount", "declined", "reported_at", "timestamp", "fraud")


def read_cited_rows(portfolio: Portfolio, victims: pl.DataFrame) -> pl.DataFrame:
    """One pass for all alerts: each victim's purchases at the tick of its `visit`, and its frauds at `first_fraud`.

    `victims` has the card's id. The result's `victim` is a row number of it.
    """
    engine, timeline = portfolio.queries.engine, portfolio.timeline
    wanted = victims.select(
        "card",
        victim=pl.int_range(pl.len(), dtype=pl.Int64),
        visit=pl.col("visit").cast(pl.Int64),
        first_fraud=pl.col("first_fraud").cast(pl.Int64) - timeline.fraud_shift,
    )
    engine.register("scan_victims", wanted)
    columns = ", ".join(f"t.{identifier(name)}" for name in _CITED if name in portfolio.queries.columns)
    return engine.query(
        f"""SELECT v.victim, {columns} FROM transactions t JOIN scan_victims v ON t.card = v.card
            WHERE (t.moment - ({timeline.origin * timeline.step})) // {timeline.step}
                  = CASE WHEN t.fraud THEN v.first_fraud ELSE v.visit END""",
        "Reading the evidence",
    )
