"""Kinds of consumer, from one pass of the sketch over cards' habits."""

import numpy as np
import polars as pl

from cpc.seeds import stream
from cpc.tables import Array
from cpc.twin.document import LEAST_CARDS, Figures
lazy from cpc.twin.sketch import Sketch

SEGMENTS, _BATCH = 6, 10_000


def segments_of(habits: pl.DataFrame) -> list[Figures]:
    """Each is described by its members' medians. Those too small to show are dropped."""
    points = as_points(habits)
    segments = habits.with_columns(segment=sketched(points).labels(points))
    summary = segments.group_by("segment").agg(
        pl.len().alias("cards"), pl.when(pl.all().count() >= 2 * LEAST_CARDS).then(pl.all().median())
    )
    shown = summary.filter(pl.col("cards") >= 2 * LEAST_CARDS).sort("cards", "segment", descending=True).drop("segment")
    return [{name: value for name, value in row.items() if value is not None} for row in shown.to_dicts()]


def as_points(habits: pl.DataFrame) -> Array:
    """Habits on one scale, with the extremes pulled in."""
    habits = habits.select(column.cast(pl.Float64).fill_null(column.median()) for column in habits if column.count())
    points = habits.with_columns(pl.col("^(transactions|median_amount)$").log1p()).to_numpy()
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    return np.clip((points - centre) / np.maximum((high - low) / 2, 0.05), -3, 3)


def sketched(points: Array) -> Sketch:
    sketch = Sketch(SEGMENTS, points.shape[1], stream(0, "sketch"))
    for batch in np.array_split(points, len(points) // _BATCH + 1):
        sketch.add(batch)
    return sketch
