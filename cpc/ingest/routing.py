"""Which engine reads an input. Spark reads only what needs no parsing, so both engines give the same rows."""

import polars as pl

from cpc.engine.base import Engine, QueryError
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import IDS, ROW_IDS, TIMES
from cpc.ingest.options import Reading


def engine_for(engine: Engine, table: Table, reading: Reading) -> Engine:
    """The engine or its `reader`, with the table's relations defined in it."""
    if engine.reader is engine:
        return engine
    raw, is_plain = table.raws[0], _is_plain(table) and not reading.where
    if raw.on_spark:
        if is_plain:
            return engine
        engine.hand_over(raw.relation)
    elif is_plain and raw.files and not any(set("*?[]{}\\") & set(str(file.path.absolute())) for file in raw.files):
        try:
            engine.register_parquet(raw.relation, [file.path for file in raw.files])
        except QueryError:  # Spark refuses some types, even in columns that play no role
            return engine.reader
        return engine
    return engine.reader


def _is_plain(table: Table) -> bool:
    raw = table.raws[0]
    if len(table.raws) > 1 or raw.is_text or raw.zones or table.options.fraud_value is not None:
        return False
    return all(
        len(names) == 1 and names[0] not in raw.folder_columns and _needs_no_parsing(role, raw.sample[names[0]])
        for role, names in table.chosen.items()
    )


def _needs_no_parsing(role: str, sample: pl.Series) -> bool:
    kind = sample.dtype
    if role in TIMES:
        return kind in (pl.Date, pl.Datetime("us"), pl.Datetime("ms")) or getattr(kind, "time_zone", None) is not None
    if role == "fraud":
        return kind == pl.Boolean or (kind.is_signed_integer() and bool(sample.is_in([0, 1]).all()))
    if role == "amount":
        return kind.is_numeric()
    return kind == pl.String or kind.is_signed_integer() or (kind == pl.Boolean and role not in (*IDS, *ROW_IDS))
