"""The standard columns that take some interpreting: fraud, declined and closed."""

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.columns.table import Table
from cpc.ingest.values.labels import is_closed, is_declined, is_fraud_reason, listed, sort_labels

_MOST_DECLINED = 0.75  # of the rows; more, and the column was probably misread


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
        stated or sum(labels.yes.values()) <= _MOST_DECLINED * engine.count(rows),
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
