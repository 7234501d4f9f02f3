"""One pass over a user's table, which gives a relation with a typed column for each role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from cpc.engine.base import Engine, QueryError, select_list
from cpc.errors import CpcError, require
from cpc.ingest.columns.selection import selection
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import IDS, ROW_IDS, TIMES, sql_name
from cpc.ingest.sources.delimited import check_rows_whole
from cpc.ingest.sources.raw import unreadable
from cpc.ingest.values import zones
from cpc.ingest.values.amounts import Amounts
from cpc.ingest.values.base import Values
from cpc.ingest.values.flags import Flags
from cpc.ingest.values.ids import SCIENTIFIC, check_unrounded, respellings
from cpc.ingest.values.times import Times
from cpc.masking import LEAST_DIGITS

_READERS: dict[str, type[Values]] = {"amount": Amounts, "fraud": Flags, "alert": Flags, **dict.fromkeys(TIMES, Times)}


@dataclass(frozen=True)
class Recipe:
    """The SQL that turned written values into typed ones, so that some rows can be read again in just the same way."""

    quick: dict[str, str]  # each step's columns are SQL over those of the step before
    kept: dict[str, str]
    settled: dict[str, str]  # over `t`, and the tables in `joins`
    joins: str
    respellings: dict[str, pl.DataFrame]  # per role: the ids that cleaning changed, as `written` and `id`

    def sql(self, selected: str, wanted: list[str], carried: list[str]) -> str:
        """From a query with the columns of `selection` and `file`: those `wanted` that exist, and those `carried`."""
        also = {column: column for column in carried}
        quick = f"SELECT {select_list(self.quick | also)} FROM ({selected}) u"
        kept = f"SELECT {select_list(self.kept | also)} FROM ({quick}) q"
        typed = {column: self.settled.get(column, f"t.{column}") for column in wanted if column in self.kept}
        return f"SELECT {select_list(typed | also)} FROM ({kept}) t{self.joins}"


@dataclass(frozen=True)
class Staged:
    """Beside its roles, `rows` has `file` (a place in `table.files`), `is_header` and the columns of `others`.

    Where headers are repeated, it also has `headers`: how many stand above each row.
    """

    table: Table
    rows: str
    others: dict[str, str]  # the columns that a condition mentions, by their own names
    ids: dict[str, pl.Series]  # the distinct ones of each role, less short whole numbers
    date_order: str | None
    zone: str | None  # on whose clock the times are, if they were written with one
    recipe: Recipe


def stage(
    engine: Engine,
    table: Table,
    notes: list[str],
    condition: str = "",
    main: Staged | None = None,
    carried: Sequence[str] = (),
) -> Staged:
    """The dates of a table that goes with a `main` one follow its order where they could, and its clock.

    The columns that are `carried`, or that the `condition` mentions, are kept as they were written.
    """
    name, titles = f"{table.form.name}_staged", dict.fromkeys([*mentioned(table, condition), *carried])
    others = {title: f"other_{number}" for number, title in enumerate(titles)}
    selections = [selection(table, raw, choice, others) for raw, choice in zip(table.raws, table.choices, strict=True)]
    sample = _sample(engine.reader, table, selections)
    readers = []
    for role in (role for role in _READERS if role in table.chosen):
        described = sql_name(role), table.title(role), sample[sql_name(role)]
        readers.append(_READERS[role](engine, name, *described, table.options, table.form.option, table.locate))
    quick, kept = _read(engine, table, name, selections, sample.columns, readers)

    columns = {column: f"t.{column}" for column in engine.columns(name)}
    settled = _settled_values(engine, name, readers, main.date_order if main else None)
    zone = main.zone if main else None
    if "zone" in columns:
        time = settled.get("happened", "happened")
        shifted, zone = zones.on_one_clock(engine, name, time, zone, table.locate, notes)
        if shifted != time:
            settled["happened"] = shifted
    source, joins, ids, changed = f"{name} t", "", {}, {}
    if "is_other_header" in columns and engine.count(name, "is_header"):
        source = f"(SELECT *, sum(CAST(is_header AS INTEGER)) OVER (ORDER BY rowid) AS headers FROM {name}) t"
        settled["headers"] = "t.headers"
    for role in (role for role in (*IDS, *ROW_IDS) if role in table.chosen):
        column = sql_name(role)
        ids[role], changes = _checked_ids(engine, table, name, role, sample[column])
        changed[role] = changes
        if len(changes):
            engine.register(lookup := f"{name}_{column}", changes)
            joins += f" LEFT JOIN {lookup} ON t.{column} = {lookup}.written"
            settled[column] = f"CASE WHEN {lookup}.written IS NULL THEN t.{column} ELSE {lookup}.id END"
    if settled:
        is_text = any(raw.is_text for raw in table.raws)  # its table is replaced, which frees the memory
        name = name if is_text else f"{table.form.name}_settled"
        engine.define(name, f"SELECT {select_list(columns | settled)} FROM {source}{joins}", keep=True)
    return Staged(table, name, others, ids, _date_order(readers), zone, Recipe(quick, kept, settled, joins, changed))


def _settled_values(engine: Engine, rows: str, readers: list[Values], date_order: str | None) -> dict[str, str]:
    """For each column with values that the quick reading left, the SQL that reads them all."""
    settled = {}
    for reader in readers:
        if isinstance(reader, Times):
            reader.usual_order = _date_order(readers) or date_order
        if reader.needs_parsing() and engine.count(rows, f"{reader.text} IS NOT NULL"):
            settled[reader.name] = f"CASE WHEN {reader.text} IS NULL THEN {reader.name} ELSE {reader.general()} END"
    return settled


def _date_order(readers: list[Values]) -> str | None:
    return next((reader.order for reader in readers if isinstance(reader, Times) and reader.order), None)


def _read(
    engine: Engine, table: Table, name: str, selections: list[str], columns: list[str], readers: list[Values]
) -> tuple[dict[str, str], dict[str, str]]:
    """Define `name` by the quick readings, and give the columns of its two steps."""
    parts, first_file = [], 0
    for raw, selected in zip(table.raws, selections, strict=True):
        parts.append(f"SELECT {selected}, CAST(file_index + {first_file} AS INTEGER) AS file FROM {raw.relation}")
        first_file += len(raw.files)
    kept = {column: column for column in (*columns, "file")}
    quick = kept | {reader.name: reader.quick() for reader in readers}
    quick |= {reader.written: reader.name for reader in readers}
    for reader in readers:
        kept |= reader.beside()
        if reader.needs_parsing():
            text = f"nullif(trim(CAST({reader.written} AS VARCHAR)), '')"
            kept[reader.text] = f"CASE WHEN {reader.name} IS NULL AND NOT is_header THEN {text} END"
    if "fraud" in table.chosen and table.options.fraud_value is not None:
        kept["fraud_label"] = "CAST(fraud_written AS VARCHAR)"
    union = " UNION ALL BY NAME ".join(parts)
    is_text = any(raw.is_text for raw in table.raws) or any(
        reader.needs_parsing() and not reader.sample.dtype.is_numeric() for reader in readers
    )
    try:
        sql = f"SELECT {select_list(kept)} FROM (SELECT {select_list(quick)} FROM ({union}) u) q"
        engine.define(name, sql, keep=is_text)
    except QueryError as error:
        files = [file for raw in table.raws for file in raw.files]
        raise (unreadable(files, error) if files else error) from None
    for raw in table.raws:
        if raw.rejects:
            check_rows_whole(engine, raw.rejects, raw.files)
    if "is_other_header" in columns:
        for file in engine.query(f"SELECT file FROM {name} WHERE is_other_header LIMIT 1")["file"]:
            raise CpcError(
                f"{table.files[file]}: a header further down has other columns than the first, or another order. Keep "
                "each export in a file of its own, and pass their folder."
            )
    return quick, kept


def mentioned(table: Table, condition: str) -> list[str]:
    """The columns that a condition names."""
    names = dict.fromkeys(name for raw in table.raws for name in raw.sample.columns)
    found = [name for name in names if re.search(rf"(?<![\w']){re.escape(name)}(?![\w'])", condition, re.I)]
    for name in found:
        for raw in table.raws:
            require(name in raw.sample.columns, f"{raw.label} has no column '{name}' for the condition to test.")
    return found


def _sample(engine: Engine, table: Table, selections: list[str]) -> pl.DataFrame:
    for number, raw in enumerate(table.raws):
        engine.register(f"sample_{number}", raw.sample)
    parts = (f"SELECT {selected} FROM sample_{number}" for number, selected in enumerate(selections))
    return engine.query(" UNION ALL BY NAME ".join(parts), f"Reading {table.label}").filter(~pl.col("is_header"))


def _checked_ids(
    engine: Engine, table: Table, rows: str, role: str, sample: pl.Series
) -> tuple[pl.Series, pl.DataFrame]:
    """A role's distinct ids once they are cleaned, and the changes that cleaning makes."""
    name, least = sql_name(role), 10 ** (LEAST_DIGITS - 1)
    wanted = f"{name} IS NOT NULL"
    if sample.dtype.is_integer() and "last" not in table.title(role).lower():
        wanted = f"({name} >= {least} OR {name} <= {-least})"
    if role in ROW_IDS:  # too many to fetch, so the sample stands for those that look ordinary
        text = f"CAST({name} AS VARCHAR)"
        marked = " OR ".join(f"contains({text}, '{mark}')" for mark in "+.,")
        wanted = "false" if sample.dtype.is_integer() else f"({marked}) AND regexp_matches({text}, '{SCIENTIFIC}')"
    ids = engine.query(f"""
        SELECT CAST({name} AS VARCHAR) AS id, min(file) AS file FROM {rows} WHERE {wanted} AND NOT is_header
        GROUP BY {name}""")
    if role in ROW_IDS and sample.drop_nulls().n_unique() < 0.9 * sample.count():  # else rounding has merged none
        sampled = pl.DataFrame({"id": sample.drop_nulls().unique().cast(pl.String), "file": 0})
        ids = pl.concat([ids, sampled], how="vertical_relaxed")
    is_joined = any(len(choice.get(role, ())) > 1 for choice in table.choices)
    changes = respellings(engine.reader, ids["id"], role, is_joined)
    ids = ids.with_columns(pl.col("id").replace(changes["written"], changes["id"])).drop_nulls()
    ids = ids.group_by("id").min() if len(changes) else ids
    check_unrounded(ids, role.replace("_", " "), table.form.if_rounded, table.locate)
    return ids["id"], changes
