"""From a user's staged rows to the table that every method reads."""

from typing import Any

from cpc.engine.base import Engine, QueryError, identifier
from cpc.engine.duck import check_one_select
from cpc.errors import CpcError, require
from cpc.ingest.claims import match_claims
from cpc.ingest.intake import Intake
from cpc.ingest.labels import is_closed, is_declined, is_refund, sort_labels
from cpc.ingest.options import Columns, Reading
from cpc.ingest.period import without_strays
from cpc.ingest.refunds import without_refunds
from cpc.ingest.roles import TRANSACTIONS, sql_name
from cpc.ingest.staging import Form, Staged, stage
from cpc.ingest.standard import PASSED_ON, select_list, with_day_numbers
from cpc.progress import notice
from cpc.text import counted, mask_card_numbers


def load_transactions(engine: Engine, source: Any, reading: Reading, name: str = "loaded") -> Intake:
    """Define the relation `name`, with the columns that docs/input.md lists."""
    required = ("card", "merchant", "time", *["fraud"] * (reading.fraud_reports is None))
    staged = stage(engine, Form("input", TRANSACTIONS, required, True), source, reading.columns, reading.where or "")
    chosen = {role: ",".join(names) for role, names in staged.chosen.items()}
    notice("Columns: " + ", ".join(f"{role.replace('_', ' ')} = {names}" for role, names in chosen.items()))
    intake = Intake(chosen, sum(len(raw.files) for raw in staged.raws))
    intake.rows = intake.rows_read = engine.count(staged.table)

    rows = staged.table
    has_text = any(raw.rejects for raw in staged.raws)
    blank = "card IS NULL AND merchant IS NULL AND happened IS NULL"
    rules = {"repeated_header": "NOT filled", "blank": blank} if has_text else {}
    for reason, condition in (rules | {"no_card": "card IS NULL", "no_date": "happened IS NULL"}).items():
        if count := engine.count(rows, condition):
            rows = _narrow(engine, intake, reason, f"SELECT * FROM {rows} WHERE NOT ({condition})", intake.rows - count)
    _check_two_digit_years(engine, rows, staged, reading.columns)
    if reading.columns.fraud_value is not None and "fraud" in chosen:
        intake.other_labels = _other_labels(engine, rows, reading.columns.fraud_value)
    if "transaction_id" in chosen:
        rows = _without_repeats(engine, intake, rows)

    columns = _columns(engine, rows, staged)
    if reading.fraud_reports is not None:
        joined, intake.claims = match_claims(engine, rows, staged, reading.fraud_reports, reading.columns)
        engine.define(rows := "with_claims", joined, keep=True)
        columns["fraud"] = f"({columns['fraud']} OR claimed)"
        if intake.claims["has_report_dates"]:
            columns["reported_at"] = f"coalesce(claim_reported_at, {columns.get('reported_at', 'NULL')})"
    if reading.where:
        rows = _filtered(engine, intake, rows, staged, columns, reading.where)
    engine.define("standard", f"SELECT {select_list(columns)} FROM {rows}")
    rows = _narrow(engine, intake, "refund", without_refunds(engine, "standard")) if "refund" in columns else "standard"
    engine.define("dated", with_day_numbers(rows))
    days = without_strays(engine.query("SELECT day, count(*) AS n FROM dated GROUP BY day ORDER BY day"))
    engine.register("loaded_days", days)
    inside = f"day BETWEEN {days['day'][0]} AND {days['day'][-1]}" if len(days) else "true"
    rows = _narrow(engine, intake, "stray_date", f"SELECT * FROM dated WHERE {inside}", int(days["n"].sum()))
    engine.define(name, f"SELECT * FROM {rows}")
    intake.frauds, intake.without_merchant = engine.count(name, "fraud"), engine.count(name, "merchant IS NULL")
    require(
        intake.without_merchant < intake.rows or not intake.rows,
        f"{staged.raws[0].label}: the merchant column '{chosen['merchant']}' is empty. Pass --merchant COLUMN.",
    )
    for note in intake.notes():
        notice(note)
    return intake


def _narrow(engine: Engine, intake: Intake, reason: str, sql: str, left: int | None = None, keep: bool = False) -> str:
    engine.define(name := f"without_{reason}", sql, keep)
    left = engine.count(name) if left is None else left
    if left < intake.rows:
        intake.set_aside[reason], intake.rows = intake.rows - left, left
    return name


def _columns(engine: Engine, rows: str, staged: Staged) -> dict[str, str]:
    chosen = staged.chosen
    columns = {"card": "card", "merchant": "merchant", "timestamp": "happened", "fraud": "false"}
    if "fraud" in chosen:
        columns["fraud"] = "coalesce(fraud, false)" if engine.count(rows, "fraud IS NULL") else "fraud"
    if "amount" in chosen:
        columns["amount"] = "CASE WHEN abs(amount) < 1e15 THEN amount END"  # neither NaN nor infinite
        if "currency" in chosen:
            columns["currency"] = "upper(trim(CAST(currency AS VARCHAR)))"
        elif "amount_sign" in engine.columns(rows):
            columns["currency"] = "amount_sign"
    flags = (
        ("outcome", "declined", is_declined),
        ("transaction_type", "refund", is_refund),
        ("status", "closed", is_closed),
    )
    for role, flag, meaning in flags:
        if role in chosen:
            labels = sort_labels(engine, rows, role, chosen[role][0], meaning, None)
            columns[flag] = labels.among(labels.yes)
    if "amount" in chosen and engine.count(rows, "amount < 0"):
        columns["refund"] = f"({columns.get('refund', 'false')} OR coalesce(amount < 0, false))"
        columns["amount"] = f"abs({columns['amount']})"
    return columns | {sql_name(role): sql_name(role) for role in PASSED_ON if role in chosen}


def _check_two_digit_years(engine: Engine, rows: str, staged: Staged, columns: Columns) -> None:
    """26-03-13 also reads as 26 March 2013. That misreading scatters a few days over many years."""
    if staged.date_order and not columns.date_format:
        counts = ", ".join(f"count(DISTINCT {part}(happened))" for part in ("year", "day", "month"))
        years, days, months = engine.query(f"SELECT {counts} FROM {rows}").row(0)
        require(
            years < 6 or min(days, months if staged.date_order == "month-first" else days) > 3,
            f"{staged.raws[0].label}: the dates seem to have the year first, in two digits. "
            "Pass --date-format year-first.",
        )


def _other_labels(engine: Engine, rows: str, fraud_value: str) -> dict[str, int]:
    labels = engine.query(f"""
        SELECT coalesce(trim(fraud_label), '') AS label, count(*) AS n FROM {rows} WHERE NOT fraud
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20""")
    if not engine.count(rows, "fraud"):
        notice(f"No row has the label '{fraud_value}'.")
    return {mask_card_numbers(label)[:60]: count for label, count in labels.rows()}


def _without_repeats(engine: Engine, intake: Intake, rows: str) -> str:
    """A later export may have marked a row as fraud since, so of exact repeats the marked one stays."""
    distinct, given = engine.query(
        f"SELECT count(DISTINCT transaction_id) AS d, count(transaction_id) AS n FROM {rows}"
    ).row(0)
    if distinct == given:
        return rows
    same = ", ".join(["transaction_id", "card", "merchant", "happened", *["amount"] * ("amount" in intake.columns)])
    preferred = [
        order for role, order in (("fraud", "fraud DESC"), ("reported_at", "reported_at")) if role in intake.columns
    ]
    ranked = f"row_number() OVER (PARTITION BY {same} ORDER BY {', '.join([*preferred, 'happened'])})"
    return _narrow(
        engine,
        intake,
        "repeated_transaction",
        f"SELECT * FROM {rows} QUALIFY transaction_id IS NULL OR {ranked} = 1",
        keep=True,
    )


def _filtered(
    engine: Engine, intake: Intake, rows: str, staged: Staged, columns: dict[str, str], condition: str
) -> str:
    """The condition sees the file's own column names, and the standard ones. Amounts, dates and fraud are parsed."""
    check_one_select(f"SELECT 1 WHERE ({condition}\n)", "--where")
    visible = {name.strip('"'): value for name, value in columns.items()}
    parsed = {
        names[0]: sql_name(role)
        for role, names in staged.chosen.items()
        if role in ("amount", "time", "reported_at") and len(names) == 1
    }
    for name, other in staged.others.items():
        if name.lower() not in ("card", "merchant", "fraud") or name.lower() not in visible:
            visible[name.lower()] = parsed.get(name, other)
    stored = engine.columns(rows)
    both = [f"{name} AS stored_{name}" for name in stored] + [
        f"{value} AS {identifier(name)}" for name, value in visible.items()
    ]
    restored = ", ".join(f"stored_{name} AS {name}" for name in stored)
    try:
        kept = _narrow(
            engine,
            intake,
            "outside_where",
            f"SELECT {restored} FROM (SELECT {', '.join(both)} FROM {rows}) w WHERE ({condition}\n)",
        )
    except QueryError as error:
        names = ", ".join(staged.raws[0].sample.columns)
        raise CpcError(
            f'--where "{condition}" failed: {error.cause.split(" Candidate")[0]} The columns: {names}.'
        ) from None
    if lost := engine.count(rows, columns["fraud"]) - engine.count(kept, columns["fraud"]):
        notice(f"--where also removed {counted(lost, 'fraud')}. To keep them, end the condition with OR fraud.")
    return kept
