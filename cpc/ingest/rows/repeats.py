"""Rows that the input holds twice: under one transaction id, or in two files that overlap."""

import polars as pl

from cpc.engine.base import Engine
from cpc.ingest.columns.table import Table
from cpc.tables import DAY_MICROSECONDS

_MOMENT = "epoch_us(happened)"
_STEPS = (DAY_MICROSECONDS, 60_000_000, 1_000_000)
_MOSTLY_DISTINCT = 0.9  # fewer distinct ids than this share of the rows, and they are numbered within each file


def without_repeats(engine: Engine, rows: str, table: Table, part: str | None) -> str:
    """The name of a relation in which each row stands once. Identical rows within one `part` are real purchases.

    `part` is SQL for a row's file, or None if no two files can overlap.
    """
    chosen = table.chosen
    same = ", ".join(["card", "merchant", *(role for role in ("amount", "transaction_type") if role in chosen)])
    # A later export may have marked a row as fraud since, so the marked one stays; then the one with the finer time.
    order = [sql for role, sql in (("fraud", "fraud DESC"), ("reported_at", "reported_at")) if role in chosen]
    preferred, unnumbered = ", ".join([*order, "happened DESC", "file DESC"]), "true"
    if "transaction_id" in chosen:
        counts = engine.query(f"SELECT count(DISTINCT transaction_id), count(transaction_id) FROM {rows}")
        distinct, given = counts.row(0)
        if distinct < given:
            by_id = f"transaction_id, {same}, {_MOMENT} // {DAY_MICROSECONDS}"
            is_first = f"row_number() OVER (PARTITION BY {by_id} ORDER BY {preferred}) = 1"
            engine.define("one_per_id", f"SELECT * FROM {rows} QUALIFY transaction_id IS NULL OR {is_first}", keep=True)
            rows, given = "one_per_id", engine.count("one_per_id", "transaction_id IS NOT NULL")
        if distinct >= _MOSTLY_DISTINCT * given and all("transaction_id" in choice for choice in table.choices):
            unnumbered = "transaction_id IS NULL"
    if part is None:
        return rows
    key = _define_overlap(engine, f"(SELECT *, {part} AS part FROM {rows} WHERE {unnumbered}) u", same)
    if key is None:
        return rows
    # Equal rows are numbered within each part, and one is kept for each number, so no part loses a purchase.
    is_repeated = f"{unnumbered} AND hash({key}) IN (SELECT mark FROM in_overlap)"
    columns = ", ".join(engine.columns(rows))
    engine.define(
        "one_per_overlap",
        f"""SELECT {columns} FROM {rows} WHERE NOT ({is_repeated}) UNION ALL
            SELECT {columns} FROM (
                SELECT *, row_number() OVER (PARTITION BY {part}, {key} ORDER BY {preferred}) AS copy
                FROM {rows} WHERE {is_repeated}
            ) c QUALIFY row_number() OVER (PARTITION BY copy, {key} ORDER BY {preferred}) = 1""",
        keep=True,
    )
    return "one_per_overlap"


def _define_overlap(engine: Engine, rows: str, same: str) -> str | None:
    """SQL for the columns that make two rows one, if any row is in several parts. `in_overlap` has their hashes."""
    remainders = ", ".join(f"max(abs({_MOMENT} % {step})) AS by_{step}" for step in _STEPS)
    spans = engine.query(f"""
        SELECT min({_MOMENT}) AS first, max({_MOMENT}) AS last, {remainders} FROM {rows} GROUP BY part""")
    # A spreadsheet may have dropped one file's seconds or times, so all are compared at the coarsest step.
    step = next((step for step in _STEPS if (spans[f"by_{step}"] == 0).any()), 1)
    spans = spans.select(pl.col("first", "last") // step).sort("first")
    # Parts that are cut by time or by card are ruled out first, which is much cheaper than comparing rows.
    reach = spans["last"].cum_max().shift()
    shared = spans.with_columns(pl.min_horizontal("last", reach)).filter(spans["first"] <= reach)
    if shared.is_empty():
        return None
    inside = f"{_MOMENT} // {step} BETWEEN {shared['first'][0]} AND {shared['last'].sort()[-1]}"
    in_several, key = "GROUP BY 1 HAVING min(part) <> max(part)", f"{same}, {_MOMENT} // {step}"
    engine.define("shared_cards", f"SELECT card FROM {rows} WHERE {inside} {in_several}", keep=True)
    if not engine.count("shared_cards"):
        return None
    sql = f"SELECT hash({key}) AS mark FROM {rows} WHERE {inside} AND card IN (SELECT card FROM shared_cards)"
    engine.define("in_overlap", f"{sql} {in_several}", keep=True)
    return key if engine.count("in_overlap") else None
