"""Column contracts, and the day numbers that all date arithmetic uses."""

from datetime import date, timedelta
from typing import Any

import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

EPOCH = date(1970, 1, 1)
DAY_SECONDS = 86_400
DAY_MICROSECONDS = DAY_SECONDS * 1_000_000

SUSPECTS = pl.Schema(
    {
        "rank": pl.Int64(),
        "kind": pl.String(),
        "merchant": pl.String(),
        "name": pl.String(),
        "score": pl.Float64(),
        "probability": pl.Float64(),
        "alert": pl.Boolean(),
        "window_start": pl.Date(),
        "window_end": pl.Date(),
        "exposed_cards": pl.Int64(),
        "fraud_cards": pl.Int64(),
        "expected_fraud_cards": pl.Float64(),
        "still_open": pl.Boolean(),
        "terminal": pl.String(),
        "group": pl.String(),
        "merchants": pl.List(pl.String()),
        "terminals": pl.List(pl.String()),
        "group_column": pl.String(),
        "group_name": pl.String(),
        "shops": pl.Int64(),
        "group_shops": pl.Int64(),
        "region": pl.String(),
        "entry_modes": pl.String(),
        "followed_by": pl.String(),
        "start_earliest": pl.Date(),
        "start_latest": pl.Date(),
        "end_earliest": pl.Date(),
        "end_latest": pl.Date(),
        "known": pl.Boolean(),
    }
)


def day_number(day: date) -> int:
    return (day - EPOCH).days


def to_date(number: int) -> date:
    return EPOCH + timedelta(days=int(number))


def scalar(value: Any) -> float:
    """A polars aggregate, whose declared type is any Python value, as the number that it is."""
    return float(value)


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The schema's columns in its order and types, null where the frame has none."""
    missing = [pl.Series(name, [None] * len(frame), kind) for name, kind in schema.items() if name not in frame.columns]
    return frame.hstack(missing).select(pl.col(name).cast(kind) for name, kind in schema.items())
