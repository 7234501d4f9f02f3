"""All of scan's SQL. Each query is one pass: an aggregate, or a filter that keeps a bounded share of the rows."""

from collections.abc import Iterator

import polars as pl

from cpc.detection.scan.data.common_period import CommonPeriod
from cpc.detection.scan.data.timeline import Timeline
from cpc.engine.base import Engine, literals
from cpc.ingest.columns.groups import group_columns
from cpc.tables import DAY_MICROSECONDS

# `mark` is a checksum of the times, from which samples are drawn.
_SUMMARY = "count(*) AS n, min(moment) AS first_moment, max(moment) AS last_moment, bit_xor(moment) AS mark"
_MOST_COMMUNITIES = 1_000


class Queries:
    """A unit is the finest source of purchases that the data names: a merchant, by terminal, entry mode and group."""

    def __init__(self, engine: Engine, period: CommonPeriod) -> None:
        self.engine, self.rows = engine, _rows_in(period)
        self.columns = engine.columns("transactions")
        self.groups = group_columns(engine)
        self.unit_keys = self._present("merchant", "terminal", "entry_mode")

    def units(self) -> pl.DataFrame:
        keys = ", ".join([*self.unit_keys, *self.groups])
        facts = "".join(f", max({name}) AS {name}" for name in self._present("name", "region"))
        return self.engine.query(
            f"SELECT {keys}, {_SUMMARY}{facts} FROM {self.rows} t GROUP BY {keys}", "Summarising merchants"
        )

    def cards(self, remote_modes: list[str]) -> pl.DataFrame:
        """`remote` counts honest purchases in these entry modes, and `approved` all that were not declined."""
        remote, approved = "0", "count(*)"
        if remote_modes:
            remote = f"count(CASE WHEN NOT fraud AND entry_mode IN ({literals(remote_modes)}) THEN 1 END)"
        if "declined" in self.columns:
            approved = "count(*) - count(CASE WHEN declined THEN 1 END)"
        return self.engine.query(
            f"""SELECT card, {_SUMMARY}, {remote} AS remote, {approved} AS approved,
                       max(CASE WHEN NOT fraud THEN moment END) AS last_honest_moment
                FROM {self.rows} t GROUP BY card""",
            "Summarising cards",
        )

    def frauds(self, timeline: Timeline) -> pl.DataFrame:
        """A declined fraud lost nothing. `report_days` is the time until its claim."""
        amount, report_days = self._or_null("amount", "DOUBLE"), "CAST(NULL AS INTEGER)"
        if len(self._present("amount", "declined")) == 2:
            amount = "CASE WHEN declined THEN 0 ELSE amount END"
        if "reported_at" in self.columns:
            report_days = f"epoch_us(reported_at) // {DAY_MICROSECONDS} - day"
        return self.engine.query(
            f"""SELECT card, merchant, {_tick(timeline)} + {timeline.fraud_shift} AS tick, {amount} AS amount,
                       moment + {timeline.fraud_shift * timeline.step} AS moment,
                       coalesce({self._or_null("currency", "VARCHAR")}, '') AS currency,
                       {self._or_null("entry_mode", "VARCHAR")} AS entry_mode, {report_days} AS report_days
                FROM {self.rows} t WHERE fraud""",
            "Reading the fraud",
        )

    def attempts(self, timeline: Timeline, cards: pl.DataFrame) -> pl.DataFrame:
        """How many of these cards were declined at each merchant, tick by tick."""
        self.engine.register("scan_cards", cards.select("card"))
        return self.engine.query(
            f"""SELECT merchant, tick, count(DISTINCT card) AS cards FROM (
                    SELECT t.merchant, t.card, {_tick(timeline)} AS tick
                    FROM {self.rows} t JOIN scan_cards c ON t.card = c.card WHERE t.declined
                ) v GROUP BY merchant, tick""",
            "Finding guessed card numbers",
        )

    def habits(self, timeline: Timeline, cards: pl.DataFrame) -> pl.DataFrame:
        """These cards' honest purchases, counted by merchant, with the ticks of the first and the last."""
        self.engine.register("scan_cards", cards.select("card", "number"))
        return self.engine.query(
            f"""SELECT c.number AS card, t.merchant, count(*) AS purchases,
                      min({_tick(timeline)}) AS first_visit, max({_tick(timeline)}) AS last_visit
               FROM {self.rows} t JOIN scan_cards c ON t.card = c.card
               WHERE NOT t.fraud GROUP BY c.number, t.merchant""",
            "Reading cards' habits",
        )

    def homes(self, merchants: pl.DataFrame) -> pl.DataFrame:
        """The `community` of these merchants in which each card shops most."""
        self.engine.register("scan_communities", merchants.select("merchant", "community"))
        return self.engine.query(
            f"""SELECT card, max(n * {_MOST_COMMUNITIES} + community) % {_MOST_COMMUNITIES} AS community FROM (
                    SELECT t.card, m.community, count(*) AS n
                    FROM {self.rows} t JOIN scan_communities m ON t.merchant = m.merchant
                    WHERE NOT t.fraud GROUP BY t.card, m.community
                ) v GROUP BY card""",
            "Placing cards",
        )

    def purchases(self, timeline: Timeline, cards: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
        """The honest purchases at these units, by the cards whose `draw` is below the unit's `share`."""
        amount = f"CAST({self._or_null('amount', 'DOUBLE')} AS FLOAT) AS amount"
        sql = self._honest(timeline, cards, units, f"{amount}, t.moment", "c.draw < u.share")
        return self.engine.query(sql, "Reading visits")

    def hold_victims_purchases(self, timeline: Timeline, cards: pl.DataFrame, units: pl.DataFrame, parts: int) -> None:
        """Name each card's honest purchases before its tick `until`. Several parts are held, and cost one pass.

        Each of the units' columns `part_*` is one way to share the purchases out among the parts.
        """
        splits = ", ".join(f"u.{name}" for name in units.columns if name.startswith("part_"))
        sql = self._honest(timeline, cards, units, splits, f"{_tick(timeline)} < c.until")
        self.engine.define("scan_victims_purchases", sql, keep=parts > 1)

    def victims_purchases(self, split: str, parts: int) -> Iterator[pl.DataFrame]:
        for part in range(parts):
            sql = f"SELECT card, unit, tick FROM scan_victims_purchases WHERE {split} = {part}"
            yield self.engine.query(sql, "Reading victims' visits")

    def closed_cards(self, cards: pl.DataFrame) -> pl.DataFrame:
        """Those of these cards whose latest status says that they are closed."""
        if "closed" not in self.columns:
            return cards.select("card").clear()
        self.engine.register("scan_cards", cards.select("card"))
        return self.engine.query(
            """SELECT t.card FROM transactions t JOIN scan_cards c ON t.card = c.card WHERE t.closed IS NOT NULL
               GROUP BY t.card HAVING max(CASE WHEN t.closed THEN t.moment END) = max(t.moment)""",
            "Finding closed cards",
        )

    def _honest(self, timeline: Timeline, cards: pl.DataFrame, units: pl.DataFrame, column: str, condition: str) -> str:
        self.engine.register("scan_cards", cards)
        self.engine.register("scan_units", units)
        self.engine.register("scan_merchants", units.select("merchant").unique())
        # A join on one key discards other merchants' rows a quarter sooner than the join on a unit's keys.
        rows = f"(SELECT t.* FROM {self.rows} t JOIN scan_merchants m ON t.merchant = m.merchant)"
        other_keys = [key for key in (*self.unit_keys[1:], *self.groups) if key in units.columns]
        same_unit = "".join(f" AND t.{key} IS NOT DISTINCT FROM u.{key}" for key in other_keys)
        return f"""
            SELECT c.number AS card, u.number AS unit, {_tick(timeline)} AS tick, {column}
            FROM {rows} t JOIN scan_units u ON t.merchant = u.merchant{same_unit}
            JOIN scan_cards c ON t.card = c.card
            WHERE NOT t.fraud AND {condition}"""

    def _present(self, *names: str) -> list[str]:
        return [name for name in names if name in self.columns]

    def _or_null(self, name: str, sql_type: str) -> str:
        return name if name in self.columns else f"CAST(NULL AS {sql_type})"


def _rows_in(period: CommonPeriod) -> str:
    """Frauds after the period stay, as in any export whose claims run on after its purchases."""
    conditions = []
    if period.first_day is not None:
        conditions.append(f"day >= {period.first_day}")
    if period.last_day is not None:
        conditions.append(f"(fraud OR day <= {period.last_day})")
    return f"(SELECT * FROM transactions WHERE {' AND '.join(conditions)})" if conditions else "transactions"


def _tick(timeline: Timeline) -> str:
    return f"CAST((t.moment - ({timeline.origin * timeline.step})) // {timeline.step} AS SMALLINT)"
