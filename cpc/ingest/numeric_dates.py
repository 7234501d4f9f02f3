"""Dates written as bare numbers: counts of days or seconds, or digits with no separators."""

import re

import polars as pl

from cpc.ingest.dates import from_formats, order_of
from cpc.tables import scalar

# Below which size a count has which unit (in milliseconds) and origin.
_UNITS = (
    (3e4, 86_400e3, 0),  # plain day numbers, counted from 1970-01-01
    (8e4, 86_400e3, 25_569),  # spreadsheets' day numbers
    (1e11, 1e3, 0),
    (1e14, 1, 0),
    (1e17, 1e-3, 0),
    (float("inf"), 1e-6, 0),
)
_WIDTHS = {
    "%Y%m%d": 8,
    "%d%m%Y": 8,
    "%m%d%Y": 8,
    "%y%m%d": 6,
    "%d%m%y": 6,
    "%m%d%y": 6,
    "%Y%j": 7,
    "%Y%m%d%H%M": 12,
    "%Y%m%d%H%M%S": 14,
}
_YEARS = (1990, 2068)


def readings(column: str, sample: pl.Series, date_format: str | None) -> dict[str, str]:
    """SQL for each way in which a sample of numbers reads as dates, by its format; none if they aren't numbers."""
    numbers = sample.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    if len(numbers) <= 0.9 * sample.count():
        return {}
    typical = scalar(numbers.top_k(len(numbers) // 400 + 2).min())  # near the top: a count from zero starts small
    digits, layouts = numbers.cast(pl.Int64, strict=False).cast(pl.String), list(_WIDTHS)
    if date_format:
        stated = re.sub(
            "(?i)yyyy|yy|mm|dd", lambda part: "%Y" if len(part[0]) == 4 else "%" + part[0][0].lower(), date_format
        )
        layouts = (
            [stated]
            if stated in _WIDTHS
            else [layout for layout in layouts if order_of(layout) == order_of(date_format)]
        )
    elif typical < _UNITS[1][0]:
        layouts = []
    found = {}
    for layout in layouts:
        padded = digits.str.zfill(width := _WIDTHS[layout])
        years = padded.filter(padded.str.len_chars() == width).str.to_datetime(layout, strict=False).dt.year()
        if years.is_between(*_YEARS).sum() > 0.98 * len(numbers):
            found[layout] = from_formats(f"lpad(CAST(TRY_CAST({column} AS BIGINT) AS VARCHAR), {width}, '0')", [layout])
    if found:
        return {"%Y%m%d": found["%Y%m%d"]} if "%Y%m%d" in found else found
    milliseconds, origin = next((unit, origin) for below, unit, origin in _UNITS if typical < below)
    since_epoch = f"(TRY_CAST({column} AS DOUBLE) - {origin}) * {milliseconds:e}"
    return {
        "": f"CASE WHEN {since_epoch} BETWEEN -3e13 AND 2e14 THEN epoch_ms(CAST(round({since_epoch}) AS BIGINT)) END"
    }
