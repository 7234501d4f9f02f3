"""The passes over all transactions. Each is a SQL aggregate or a filter; none returns more than a bounded share."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.detection.scan.timeline import Timeline
from cpc.engine.base import Engine
from cpc.tables import Array

_SUMMARY = "count(*) AS n, min(moment) AS first_moment, max(moment) AS last_moment, bit_xor(moment) AS mark"


@dataclass(frozen=True)
class Rows:
    """Honest purchases, by card and unit number."""

    card: Array
    unit: Array
    tick: Array


@dataclass(frozen=True)
class Survey:
    """A unit is a merchant's terminal, or the merchant where there are none. Cards and units are numbered by `draw`."""

    engine: Engine
    columns: list[str]
    timeline: Timeline
    cards: pl.DataFrame  # card, n, first, last, draw, number
    units: pl.DataFrame  # merchant, terminal, chain, name, n, first, last, draw, number
    frauds: pl.DataFrame  # card (its number), merchant, tick, amount, currency

    @classmethod
    def of(cls, engine: Engine) -> "Survey":
        columns = engine.columns("transactions")
        engine.define("scanned", "SELECT * FROM transactions")
        by_card = f"SELECT card, {_SUMMARY} FROM scanned GROUP BY card"
        cards = engine.query(by_card, "Summarising cards")
        timeline = Timeline.spanning(*_extent(cards))
        cards = _numbered(cards, timeline, ["card"])

        keys = ["merchant", *["terminal"] * ("terminal" in columns)]
        facts = "".join(f", max({name}) AS {name}" for name in ("chain", "name") if name in columns)
        by_unit = f"""
            SELECT {", ".join(keys)}, {_SUMMARY}{facts} FROM scanned
            WHERE merchant IS NOT NULL GROUP BY {", ".join(keys)}"""
        units = _numbered(engine.query(by_unit, "Summarising merchants"), timeline, keys)
        units = units.with_columns(
            pl.lit(None, pl.String).alias(name) for name in ("terminal", "chain", "name") if name not in columns
        )

        amount = "amount" if "amount" in columns else "CAST(NULL AS DOUBLE)"
        amount = f"CASE WHEN declined THEN 0 ELSE {amount} END" if {"declined", "amount"} <= {*columns} else amount
        currency = "coalesce(currency, '')" if "currency" in columns else "''"
        frauds = engine.query(f"""
            SELECT card, merchant, {timeline.sql} + {timeline.fraud_shift} AS tick, {amount} AS amount,
                   {currency} AS currency
            FROM scanned t WHERE fraud""")
        frauds = frauds.join(cards.select("card", "number"), on="card").with_columns(card="number").drop("number")
        return cls(
            engine,
            columns,
            timeline,
            cards,
            units,
            frauds.sort("card", "tick", "amount", "merchant", "currency"),
        )

    @property
    def today(self) -> int:
        """The last tick with ordinary traffic; a few late rows may follow it."""
        return int(np.quantile(self.cards["last"].to_numpy(), 0.9, method="higher"))

    def select_rows(self, cards: pl.DataFrame, units: pl.DataFrame, condition: str, more: str = "") -> str:
        """SQL for the honest purchases of these cards (c) at these units (u) that meet the condition."""
        self.engine.register("scan_cards", cards)
        self.engine.register("scan_units", units)
        same_terminal = "AND t.terminal IS NOT DISTINCT FROM u.terminal" * ("terminal" in self.columns)
        return f"""
            SELECT c.number AS card, u.number AS unit, {self.timeline.sql} AS tick{more}
            FROM scanned t JOIN scan_units u ON t.merchant = u.merchant {same_terminal}
            JOIN scan_cards c ON t.card = c.card
            WHERE NOT t.fraud AND ({condition})"""

    def rows(self, sql: str) -> Rows:
        return Rows(*(column.to_numpy(writable=True) for column in self.engine.query(sql, "Reading visits")))

    @property
    def unit_keys(self) -> pl.DataFrame:
        return self.units.select("merchant", *["terminal"] * ("terminal" in self.columns), "number")


def _extent(cards: pl.DataFrame) -> tuple[int, int]:
    return int(cards["first_moment"].to_numpy().min()), int(cards["last_moment"].to_numpy().max())


def _numbered(summary: pl.DataFrame, timeline: Timeline, keys: list[str]) -> pl.DataFrame:
    """`draw` is uniform on 0 to 1 and comes from the times alone, so no sample depends on how ids are spelled."""
    mixed = np.zeros(len(summary), np.uint64)
    for column in ("mark", "n", "first_moment", "last_moment"):
        mixed = (mixed ^ summary[column].to_numpy().astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (
        summary.with_columns(
            first=timeline.tick(summary["first_moment"].to_numpy()),
            last=timeline.tick(summary["last_moment"].to_numpy()),
            draw=(mixed >> np.uint64(11)) / 2.0**53,
        )
        .drop("mark", "first_moment", "last_moment")
        .sort("draw", *keys)
        .with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32))
    )
