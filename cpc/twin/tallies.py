"""The SQL steps of a profile. Real and simulated transactions are tallied alike."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.engine.base import Engine
from cpc.tables import DAY_MICROSECONDS, Array
from cpc.twin.sampling import DRAW, most_for_one_card

_LEAST_PANEL_ROWS, _PANEL_SHARE = 400_000, 0.3
DOMINANT = 0.2  # a merchant with more than this share could show its own prices and hours, so they don't count
_HOUR, _WEEKDAY = f"t.moment % {DAY_MICROSECONDS} // {DAY_MICROSECONDS // 24}", "(t.day + 3) % 7 + 1"


@dataclass(frozen=True)
class Tallies:
    """Counts of all cards and merchants. Figures of habit need fewer cards, so they use a random part: the panel."""

    engine: Engine
    cards: pl.DataFrame  # card, transactions, first_day, last_day, number
    merchants: pl.DataFrame  # merchant, transactions, number: from the largest
    with_merchant: int  # transactions
    visits: pl.DataFrame  # the panel's card and merchant numbers, and their transactions

    @classmethod
    def of(cls, engine: Engine, rows: str) -> Tallies:
        """Of the approved ones among these rows, so that the numbers guessed in a BIN attack are no cards."""
        rows = _approved(engine, rows)
        summary = f"count(*) AS transactions, {DRAW} AS draw"
        number = pl.int_range(pl.len(), dtype=pl.Int32)
        cards = engine.query(
            f"SELECT card, {summary}, min(day) AS first_day, max(day) AS last_day FROM {rows} GROUP BY card"
        ).sort("draw", "transactions", "card")
        merchants = engine.query(f"""
            SELECT merchant, {summary}, CASE WHEN min(card) = max(card) THEN min(card) END AS only_card
            FROM {rows} WHERE merchant IS NOT NULL GROUP BY merchant""")
        merchants = merchants.sort(-pl.col("transactions"), "draw", "merchant")
        with_merchant = int(merchants["transactions"].sum())
        cards, merchants = (
            table.drop("draw").with_columns(number=number) for table in (cards, _without_private_extremes(merchants))
        )

        _define_panel(engine, rows, cards, merchants, with_merchant)
        visits = engine.query("""
            SELECT card, merchant, count(*) AS transactions FROM panel WHERE merchant IS NOT NULL
            GROUP BY card, merchant""")
        in_order = visits.sort(pl.col("card").cast(pl.Int64) * 2**32 + pl.col("merchant"))
        return cls(engine, cards, merchants, with_merchant, in_order)

    @property
    def has_amounts(self) -> bool:
        return "amount" in self.engine.columns("panel")

    def time_shares(self) -> pl.DataFrame:
        """For each card of the panel, the shares of its purchases made at night and at weekends."""
        counts = self.engine.query("""
            SELECT card, count(hour) AS timed, count(CASE WHEN hour < 6 THEN 1 END) AS night_share,
                   count(CASE WHEN weekday > 5 THEN 1 END) AS weekend_share
            FROM panel GROUP BY card ORDER BY card""")
        return counts.select((pl.col("night_share", "weekend_share") / pl.col("timed")).fill_nan(None))

    def rhythm(self, slot: str) -> pl.DataFrame:
        """By `hour` or `weekday`: the panel's cards and transactions."""
        return self.engine.query(f"""
            SELECT slot, count(*) AS cards, CAST(sum(n) AS BIGINT) AS transactions
            FROM (SELECT {slot} AS slot, count(*) AS n FROM panel GROUP BY {slot}, card) v
            WHERE slot IS NOT NULL GROUP BY slot ORDER BY slot""")

    def amount_quartiles(self, least_cards: int) -> Array:
        """Empty where too few cards have amounts."""
        priced = self.engine.query(f"SELECT DISTINCT card FROM panel WHERE amount > 0 LIMIT {least_cards}")
        if len(priced) < least_cards:
            return np.empty(0)
        counts = self.engine.query("SELECT amount, count(*) AS n FROM panel WHERE amount > 0 GROUP BY amount")
        return np.quantile(counts["amount"], [0.25, 0.5, 0.75], weights=counts["n"].to_numpy(), method="inverted_cdf")


def _approved(engine: Engine, rows: str) -> str:
    """An export of declined rows alone has no approved card to tell guesses from, so all of it counts."""
    is_approved = "NOT coalesce(declined, false)"
    if "declined" not in engine.columns(rows) or not engine.count(rows, is_approved):
        return rows
    engine.define("approved", f"SELECT * FROM {rows} WHERE {is_approved}")
    return "approved"


def _define_panel(engine: Engine, rows: str, cards: pl.DataFrame, merchants: pl.DataFrame, with_merchant: int) -> None:
    made = pl.col("transactions")
    panel_rows = max(_LEAST_PANEL_ROWS, _PANEL_SHARE * cards["transactions"].to_numpy().sum())
    engine.register("panel_cards", cards.filter(made.cum_sum() - made < panel_rows).select("card", "number"))
    engine.register("numbered", merchants.select("merchant", "number", is_dominant=made > DOMINANT * with_merchant))
    details = {"hour": _HOUR, "weekday": _WEEKDAY}
    details |= {name: f"t.{name}" for name in ("amount", "entry_mode") if name in engine.columns(rows)}
    listed = ", ".join(f"CASE WHEN m.is_dominant THEN NULL ELSE {sql} END AS {name}" for name, sql in details.items())
    engine.define(
        "panel",
        f"""SELECT p.number AS card, m.number AS merchant, {listed} FROM {rows} t
            JOIN panel_cards p ON t.card = p.card LEFT JOIN numbered m ON t.merchant = m.merchant""",
    )


def _without_private_extremes(merchants: pl.DataFrame) -> pl.DataFrame:
    """No card adds an extreme number of merchants that it alone uses."""
    most = max(most_for_one_card(merchants["only_card"].drop_nulls().value_counts()["count"]), 5)
    within = pl.col("only_card").is_null() | (pl.int_range(pl.len()).over("only_card") < most)
    return merchants.filter(within).drop("only_card")
