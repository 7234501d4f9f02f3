"""Rows that already have the standard columns, as a table for methods."""

import polars as pl

from cpc.engine.base import Compute, Engine
from cpc.engine.duck import DuckEngine
from cpc.tables import DAY_MICROSECONDS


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
