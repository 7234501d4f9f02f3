"""Which rows are refunds or reversals: by their type, by their amount's sign, or by their outcome."""

import re
from dataclasses import dataclass

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.columns.table import Table
from cpc.ingest.values.labels import Labels, is_refund, is_undone, listed, sort_labels
from cpc.tables import DAY_MICROSECONDS, to_date

_NONE = "false"
_MOST_REFUNDS = 0.3  # of the rows
_LEAST_ROWS = 20  # of one day, for their signs to tell anything
_MOSTLY = 0.8
_WAY_OUT = "Pass --refund-value with the types that mean a refund, or --transaction-type none."


@dataclass(frozen=True)
class RefundSigns:
    types: Labels
    by_sign: str  # SQL for whether a row's amount has the rarer sign
    by_outcome: str  # SQL for whether a row's outcome makes it the reversal of an earlier row
    purchases_are_negative: bool

    @classmethod
    def of(cls, engine: Engine, rows: str, table: Table) -> RefundSigns:
        types = Labels("transaction_type", {}, {}, {})
        if titles := table.chosen.get("transaction_type"):
            types = sort_labels(engine, rows, "transaction_type", titles, is_refund, table.options.refund_value)
        negative = engine.count(rows, "amount < 0") if "amount" in table.chosen else 0
        are_negative = negative > 0 and negative > engine.count(rows, "amount > 0")
        by_sign = f"coalesce(amount {'>' if are_negative else '<'} 0, false)" if negative else _NONE
        return cls(types, by_sign, _by_outcome(engine, rows, table, by_sign), are_negative)

    @property
    def by_label(self) -> str:
        return f"({self.types.among(self.types.yes)} OR {self.by_outcome})"

    @property
    def sql(self) -> str | None:
        """Whether a row is a refund or a reversal, or None if the input has no sign of any."""
        if not self.types.yes and self.by_sign == self.by_outcome == _NONE:
            return None
        return f"({self.by_label} OR {self.by_sign})"

    def check(self, engine: Engine, rows: str, table: Table, notes: list[str]) -> None:
        """Refuse types and signs that could mean either, and note what was assumed."""
        types = self.types
        credits = {label: count for label, count in types.unknown.items() if re.search(r"(?i)credit|^\s*c\s*$", label)}
        require(
            not credits or not engine.count(rows, f"{types.among(credits)} AND NOT {self.by_sign}"),
            f"{table.label}: the transaction type {listed(credits)} could mean a refund, or a credit card. {_WAY_OUT}",
        )
        if unknown := {label: count for label, count in types.unknown.items() if label not in credits}:
            notes.append(f"Unknown transaction types were taken as purchases: {listed(unknown)}. {_WAY_OUT}")
        if self.by_sign != _NONE:
            _check_signs(engine, f"(SELECT * FROM {rows} WHERE NOT {self.by_label}) p", table, self.by_sign)
        if self.purchases_are_negative:
            notes.append("Most amounts are negative, so those were taken as purchases, and positive ones as refunds.")


def _by_outcome(engine: Engine, rows: str, table: Table, by_sign: str) -> str:
    """Some exports write "reversed" on the purchase itself, and others on a second row that undoes it.

    It is the second where most such rows have a refund's sign, or follow a purchase of the same amount.
    """
    if "outcome" not in table.chosen or "amount" not in table.chosen:
        return _NONE
    outcomes = sort_labels(engine, rows, "outcome", table.chosen["outcome"], lambda label, _: is_undone(label))
    if not outcomes.yes:
        return _NONE
    is_marked = outcomes.among(outcomes.yes)
    following = f"""(
        SELECT r.card FROM (SELECT * FROM {rows} WHERE {is_marked} AND NOT {by_sign}) r
        SEMI JOIN (SELECT * FROM {rows} WHERE NOT {is_marked}) p
        ON r.card = p.card AND r.merchant = p.merchant AND r.amount = p.amount AND p.happened <= r.happened) f"""
    second_rows = engine.count(following) + engine.count(rows, f"{is_marked} AND {by_sign}")
    return is_marked if second_rows >= _MOSTLY * sum(outcomes.yes.values()) else _NONE


def _check_signs(engine: Engine, rows: str, table: Table, by_sign: str) -> None:
    days = engine.query(f"""
        SELECT epoch_us(happened) // {DAY_MICROSECONDS} AS day, count(*) AS n,
               count(CASE WHEN {by_sign} THEN 1 END) AS refunds
        FROM {rows} GROUP BY 1 ORDER BY 1""")
    is_busy = days["n"] >= max(_LEAST_ROWS, days["n"].sum() / len(days) / 2)
    odd = days.filter(is_busy & (days["refunds"] > 0.9 * days["n"]))
    when = f"on {to_date(odd['day'][0])} nearly all have the other sign" if len(odd) else "many have each sign"
    require(
        odd.is_empty() and days["refunds"].sum() <= _MOST_REFUNDS * int(days["n"].sum()),
        f"{table.label}: the amounts' signs don't tell purchases from refunds, since {when}. Export purchases with one "
        "sign, keep only them with --where, or pass --amount none.",
    )
