"""The standard columns that take some interpreting: fraud, declined, refund, closed, and the amount with its sign."""

import re

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.columns.table import Table
from cpc.ingest.values.labels import Labels, is_closed, is_declined, is_fraud_reason, is_refund, listed, sort_labels
from cpc.tables import DAY_MICROSECONDS, to_date

_MOST_REFUNDS = 0.3  # of the rows
_LEAST_ROWS = 20  # of one day, for their signs to tell anything


def fraud(engine: Engine, rows: str, table: Table, notes: list[str]) -> str:
    """SQL for whether a row is fraud, by its label and its reason for a dispute. With neither, it is."""
    is_fraud = "true"
    if "fraud" in table.chosen:
        is_fraud = "coalesce(fraud, false)" if engine.count(rows, "fraud IS NULL") else "fraud"
    if "reason" not in table.chosen:
        return is_fraud
    disputes = f"(SELECT reason FROM {rows} WHERE {is_fraud}) d"
    reasons = sort_labels(engine, disputes, "reason", table.chosen["reason"], is_fraud_reason)
    if reasons.unknown:
        require(  # among disputes that are known not to be all fraud, an unknown reason could be either
            not reasons.no,
            f"{table.label}: it is not known whether these reasons mean fraud: {listed(reasons.unknown)}. Pass "
            f"{table.form.option('fraud', 'COLUMN')} and {table.form.option('fraud_value', 'REASON,REASON')} with the "
            "reasons' column, and those that do.",
        )
        notes.append(f"Disputes with these unknown reasons were taken as fraud: {listed(reasons.unknown)}.")
    if reasons.no:
        notes.append(f"Disputes with these reasons were not taken as fraud: {listed(reasons.no)}.")
    return f"({is_fraud} AND NOT {reasons.among(reasons.no)})"


def declined(engine: Engine, rows: str, table: Table, is_fraud: str, notes: list[str]) -> str:
    """SQL for whether a row is an attempt that moved no money."""
    stated, title = table.options.declined_value, table.title("outcome")
    labels = sort_labels(engine, rows, "outcome", table.chosen["outcome"], is_declined, stated)
    way_out = "Pass --declined-value with the labels that mean declined, or --outcome none."
    if labels.unknown:
        require(  # on a fraud, the outcome decides the loss
            not engine.count(rows, f"{is_fraud} AND {labels.among(labels.unknown)}"),
            f"{table.locate(next(iter(labels.unknown)))}: unknown outcomes in '{title}': "
            f"{listed(labels.unknown)}. {way_out}",
        )
        notes.append(f"Unknown outcomes in '{title}' were taken as approved: {listed(labels.unknown)}. {way_out}")
    require(
        stated or sum(labels.yes.values()) <= 0.75 * engine.count(rows),
        f"{table.label}: by the column '{title}', most rows were declined: {listed(labels.yes)}. {way_out}",
    )
    return labels.among(labels.yes)


def closed(engine: Engine, rows: str, table: Table, notes: list[str]) -> str:
    """SQL for whether a row's card is closed; NULL where the row doesn't say."""
    labels = sort_labels(engine, rows, "status", table.chosen["status"], is_closed, table.options.closed_value)
    if labels.unknown:
        notes.append(
            f"Cards with an unknown status were taken as open: {listed(labels.unknown)}. Pass --closed-value with the "
            "labels that mean closed."
        )
    return f"CASE WHEN status IS NOT NULL THEN {labels.among(labels.yes)} END"


def transaction_types(engine: Engine, rows: str, table: Table) -> Labels:
    if "transaction_type" not in table.chosen:
        return Labels("transaction_type", {}, {}, {})
    titles = table.chosen["transaction_type"]
    return sort_labels(engine, rows, "transaction_type", titles, is_refund, table.options.refund_value)


def refund_by_sign(engine: Engine, rows: str, table: Table) -> str:
    """SQL for whether a row's amount has the rarer sign. Some exports write purchases as negative."""
    negative = engine.count(rows, "amount < 0") if "amount" in table.chosen else 0
    if not negative:
        return "false"
    return f"coalesce(amount {'>' if negative > engine.count(rows, 'amount > 0') else '<'} 0, false)"


def refund(engine: Engine, rows: str, table: Table, notes: list[str]) -> str | None:
    """SQL for whether a row is a refund or a reversal, or None if the input has no sign of any."""
    types, by_sign = transaction_types(engine, rows, table), refund_by_sign(engine, rows, table)
    by_type = types.among(types.yes)
    way_out = "Pass --refund-value with the types that mean a refund, or --transaction-type none."
    credits = {label: count for label, count in types.unknown.items() if re.search(r"(?i)credit|^\s*c\s*$", label)}
    require(
        not credits or not engine.count(rows, f"{types.among(credits)} AND NOT {by_sign}"),
        f"{table.label}: the transaction type {listed(credits)} could mean a refund, or a credit card. {way_out}",
    )
    if unknown := {label: count for label, count in types.unknown.items() if label not in credits}:
        notes.append(f"Unknown transaction types were taken as purchases: {listed(unknown)}. {way_out}")
    if by_sign != "false":
        _check_signs(engine, f"(SELECT * FROM {rows} WHERE NOT {by_type}) p", table, by_sign)
        if "amount > 0" in by_sign:
            notes.append("Most amounts are negative, so those were taken as purchases, and positive ones as refunds.")
    return None if by_sign == by_type == "false" else f"({by_type} OR {by_sign})"


def _check_signs(engine: Engine, rows: str, table: Table, by_sign: str) -> None:
    days = engine.query(f"""
        SELECT epoch_us(happened) // {DAY_MICROSECONDS} AS day, count(*) AS n, count(CASE WHEN {by_sign} THEN 1 END) AS
        refunds FROM {rows} GROUP BY 1 ORDER BY 1""")
    odd = days.filter(
        (days["n"] >= max(_LEAST_ROWS, days["n"].sum() / len(days) / 2)) & (days["refunds"] > 0.9 * days["n"])
    )
    when = f"on {to_date(odd['day'][0])} nearly all have the other sign" if len(odd) else "many have each sign"
    require(
        odd.is_empty() and days["refunds"].sum() <= _MOST_REFUNDS * int(days["n"].sum()),
        f"{table.label}: the amounts' signs don't tell purchases from refunds, since {when}. Export purchases with one "
        "sign, keep only them with --where, or pass --amount none.",
    )
