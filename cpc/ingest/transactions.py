"""The `transactions` table that every method reads, and the account of how it was made."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cpc.engine.base import Compute, Engine, QueryError, identifier, literals
from cpc.engine.duck import DuckEngine, check_one_select
from cpc.errors import CpcError, require
from cpc.ingest.claims import match_claims
from cpc.ingest.options import Columns, Reading
from cpc.ingest.roles import TRANSACTIONS, plain
from cpc.ingest.staging import Form, Staged, sql_name, stage
from cpc.progress import notice
from cpc.tables import DAY_MICROSECONDS
from cpc.text import counted, mask_card_numbers

_DECLINED = "declin|denied|reject|refus|not hono|insufficient|^d$"
_PASSED_ON = ("name", "reported_at", "terminal", "group", "status", "category", "region", "online")


@dataclass
class Intake:
    """What was read, and what became of the rows that are not in the table."""

    columns: dict[str, str]
    files: int
    rows_read: int = 0
    rows: int = 0
    frauds: int = 0
    without_merchant: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)
    other_labels: dict[str, int] = field(default_factory=dict)
    claims: dict[str, Any] | None = None

    def notes(self) -> list[str]:
        notes = [
            f"{counted(count, 'row')} set aside: {reason.replace('_', ' ')}."
            for reason, count in self.set_aside.items()
        ]
        if self.without_merchant:
            notes.append(
                f"{counted(self.without_merchant, 'row')} with no merchant, counted as the card's activity only."
            )
        if self.other_labels:
            labels = ", ".join(f"'{label}' ({count:,})" for label, count in self.other_labels.items())
            notes.append(f"Labels read as not fraud: {labels}.")
        if self.claims and self.claims["unmatched"]:
            examples = "; ".join(self.claims["unmatched_examples"])
            notes.append(
                f"{self.claims['unmatched']:,} of {counted(self.claims['claims'], 'claim')} matched no "
                f"transaction: {examples}."
            )
        if self.claims and self.claims["matching_several"]:
            notes.append(
                f"{counted(self.claims['matching_several'], 'claim')} fitted several purchases equally, and "
                "marked them all as fraud. "
                "A transaction id, amount or merchant in the claims would tell them apart."
            )
        if self.claims and self.claims["without_key"]:
            notes.append(f"{counted(self.claims['without_key'], 'row')} of the claims named no transaction or card.")
        return notes

    def mapping(self, reading: Reading) -> Columns:
        return reading.columns.over(
            Columns(**{k: v for k, v in self.columns.items() if k in Columns.__dataclass_fields__})
        )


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
    engine.define(name, with_day_numbers(", ".join(f"{value} AS {column}" for column, value in columns.items()), rows))
    intake.frauds, intake.without_merchant = engine.count(name, "fraud"), engine.count(name, "merchant IS NULL")
    require(
        intake.without_merchant < intake.rows or not intake.rows,
        f"{staged.raws[0].label}: the merchant column '{chosen['merchant']}' is empty. Pass --merchant COLUMN.",
    )
    for note in intake.notes():
        notice(note)
    return intake


def engine_on(rows: pl.DataFrame, threads: int | None = 1) -> Engine:
    """A local engine in which rows that already have the standard columns are `loaded`, and are the `transactions`."""
    engine = DuckEngine(Compute(threads=threads))
    engine.register("world", rows)
    for name in ("loaded", "transactions"):
        engine.define(name, with_day_numbers("*", "world"))
    return engine


def with_day_numbers(columns: str, rows: str) -> str:
    """Methods count in whole numbers, on which every engine agrees: microseconds and days since 1970."""
    timed = f'SELECT *, epoch_us("timestamp") AS moment FROM (SELECT {columns} FROM {rows}) c'
    return f"SELECT *, CAST(moment // {DAY_MICROSECONDS} AS INTEGER) AS day FROM ({timed}) m"


def _narrow(engine: Engine, intake: Intake, reason: str, sql: str, left: int | None = None, keep: bool = False) -> str:
    engine.define(name := f"without_{reason}", sql, keep)
    left = engine.count(name) if left is None else left
    if left < intake.rows:
        intake.set_aside[reason], intake.rows = intake.rows - left, left
    return name


def _columns(engine: Engine, rows: str, staged: Staged) -> dict[str, str]:
    chosen = staged.chosen
    columns = {"card": "card", "merchant": "merchant", '"timestamp"': "happened", "fraud": "false"}
    if "fraud" in chosen:
        columns["fraud"] = "coalesce(fraud, false)" if engine.count(rows, "fraud IS NULL") else "fraud"
    if "amount" in chosen:
        columns["amount"] = "CASE WHEN abs(amount) < 1e15 THEN amount END"  # neither NaN nor infinite
        if "currency" in chosen:
            columns["currency"] = "upper(trim(CAST(currency AS VARCHAR)))"
        elif "amount_sign" in engine.columns(rows):
            columns["currency"] = "amount_sign"
    if "outcome" in chosen:
        name, yes = plain(chosen["outcome"][0]), ("1", "true", "yes", "y")
        text = "lower(trim(CAST(outcome AS VARCHAR)))"
        flags = {"declined": f"{text} IN ({literals(yes)})", "approved": f"{text} NOT IN ({literals(yes)})"}
        declined = flags.get(name.removeprefix("is"), f"regexp_matches({text}, '{_DECLINED}')")
        if "resp" in name:  # ISO 8583 response codes, all but those that approve
            declined = f"({declined} OR TRY_CAST({text} AS INTEGER) NOT IN (0, 8, 10, 11, 16, 85))"
        columns["declined"] = f"coalesce({declined}, false)"
    return columns | {sql_name(role): sql_name(role) for role in _PASSED_ON if role in chosen}


def _check_two_digit_years(engine: Engine, rows: str, staged: Staged, columns: Columns) -> None:
    """26-03-13 also reads as 26 March 2013. That misreading scatters a few days over many years."""
    if staged.date_order and not columns.date_format:
        spread = (
            "SELECT count(DISTINCT year(happened)), count(DISTINCT day(happened)), count(DISTINCT "
            f"month(happened)) FROM {rows}"
        )
        years, days, months = engine.query(spread).row(0)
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
