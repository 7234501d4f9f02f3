"""Rows that the input holds twice: under one transaction id, or in two files that overlap."""

from cpc.engine.base import Engine
from cpc.ingest.table import Table

_MOSTLY_DISTINCT = 0.9  # fewer distinct ids than this share of the rows, and they are numbered within each file


def without_repeats(engine: Engine, rows: str, table: Table, may_overlap: bool) -> str:
    """The name of a relation in which each row stands once. Identical rows within one file are real purchases."""
    chosen = table.chosen
    same = ["card", "merchant", "happened", *(role for role in ("amount", "transaction_type") if role in chosen)]
    # A later export may have marked a row as fraud since, so the marked one stays.
    order = [sql for role, sql in (("fraud", "fraud DESC"), ("reported_at", "reported_at")) if role in chosen]
    preferred, unnumbered = ", ".join([*order, "file DESC"]), "true"
    if "transaction_id" in chosen:
        distinct, given = engine.query(f"SELECT count(DISTINCT transaction_id), count(transaction_id) FROM {rows}").row(
            0
        )
        if distinct < given:
            place = f"row_number() OVER (PARTITION BY transaction_id, {', '.join(same)} ORDER BY {preferred})"
            sql = f"SELECT * FROM {rows} QUALIFY transaction_id IS NULL OR {place} = 1"
            engine.define(rows := "one_per_id", sql, keep=True)
            given = engine.count(rows, "transaction_id IS NOT NULL")
        if distinct >= _MOSTLY_DISTINCT * given and all("transaction_id" in choice for choice in table.choices):
            unnumbered = "transaction_id IS NULL"
    if not may_overlap:
        return rows
    key = ", ".join(same)
    if not _define_overlap(engine, f"(SELECT * FROM {rows} WHERE {unnumbered}) u", key):
        return rows
    is_repeated, columns = (
        f"{unnumbered} AND hash({key}) IN (SELECT mark FROM in_overlap)",
        ", ".join(engine.columns(rows)),
    )
    engine.define(
        "one_per_overlap",
        f"""SELECT {columns} FROM {rows} WHERE NOT ({is_repeated}) UNION ALL
            SELECT {columns} FROM (
                SELECT *, row_number() OVER (PARTITION BY file, {key} ORDER BY {preferred}) AS copy
                FROM {rows} WHERE {is_repeated}
            ) c QUALIFY row_number() OVER (PARTITION BY copy, {key} ORDER BY {preferred}) = 1""",
        keep=True,
    )
    return "one_per_overlap"


def _define_overlap(engine: Engine, rows: str, key: str) -> bool:
    """Define `in_overlap`, the hashes of rows in several files. Files cut by time or by card are ruled out first."""
    moment = "epoch_us(happened)"
    spans = engine.query(f"SELECT min({moment}) AS first, max({moment}) AS last FROM {rows} GROUP BY file").sort(
        "first"
    )
    reach = spans["last"].cum_max().shift()
    shared = spans.with_columns(last=spans["last"].clip(upper_bound=reach)).filter(spans["first"] <= reach)
    if shared.is_empty():
        return False
    inside = f"{moment} BETWEEN {shared['first'][0]} AND {shared['last'].sort()[-1]}"
    in_several = "GROUP BY 1 HAVING min(file) <> max(file)"
    engine.define("shared_cards", f"SELECT card FROM {rows} WHERE {inside} {in_several}", keep=True)
    if not engine.count("shared_cards"):
        return False
    sql = f"SELECT hash({key}) AS mark FROM {rows} WHERE {inside} AND card IN (SELECT card FROM shared_cards)"
    engine.define("in_overlap", f"{sql} {in_several}", keep=True)
    return bool(engine.count("in_overlap"))
