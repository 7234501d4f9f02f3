"""Dates written as bare numbers: counts of days or seconds, or digits with no separators."""

import re
from datetime import datetime

import polars as pl

from cpc.errors import CpcError
from cpc.ingest.values.dates import COUNT, UNIT_SECONDS, from_formats, order_of, strptime_format

_EPOCH = datetime(1970, 1, 1)
_USUAL_COUNTS = ("days", "days since 1899-12-30", "seconds", "milliseconds", "microseconds", "nanoseconds")
_DATES = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y", "%Y%j", "%y%j")
_LAYOUTS = tuple(day + clock for day in _DATES for clock in ("", "%H%M", "%H%M%S") if not (clock and "%j" in day))
_LIKELY = (datetime(1990, 1, 1), datetime(2040, 1, 1))  # any later, and spreadsheets' day numbers would read as %y%j
_MOSTLY = 0.98


def readings(column: str, sample: pl.Series, date_format: str | None, title: str) -> dict[str, str] | None:
    """SQL for each likely way in which a sample of numbers reads as dates, by its format. None if it isn't numbers."""
    numbers = sample.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    if len(numbers) <= 0.9 * sample.count():
        return None
    stated = "seconds" if date_format == "%s" else date_format or ""
    if COUNT.fullmatch(stated):
        return {stated: _count(column, stated)}
    if re.fullmatch("(%[YymdjHMS])+", layout := strptime_format(stated)):
        return {layout: _digits(column, layout)}
    layouts = [layout for layout in _LAYOUTS if order_of(stated) in (None, order_of(layout))]
    found = {layout: _digits(column, layout) for layout in layouts if _is_likely(_parsed(numbers, layout))}
    if found and stated:
        return found
    for count in _USUAL_COUNTS:
        unit, origin = _unit_and_origin(count)
        least, most = (((end - _EPOCH).total_seconds() - origin) / unit for end in _LIKELY)
        if numbers.is_between(least, most).sum() > _MOSTLY * len(numbers):
            found[count] = _count(column, count)
    if not found and "day" in title.lower() and numbers.abs().sort()[-1] < 10_000:  # counted from the data's start
        found["days"] = _count(column, "days")
    return found


def _width(layout: str) -> int:
    return len(_LIKELY[0].strftime(layout))


def _parsed(numbers: pl.Series, layout: str) -> pl.Series:
    """A number has lost at most one leading zero."""
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    fits = digits.str.len_chars().is_between(_width(layout) - 1, _width(layout))
    return digits.str.zfill(_width(layout)).set(~fits.fill_null(False), "").str.to_datetime(layout, strict=False)


def _is_likely(times: pl.Series) -> bool:
    return times.is_between(*_LIKELY).sum() > _MOSTLY * len(times)


def _digits(column: str, layout: str) -> str:
    digits = f"CAST(TRY_CAST({column} AS BIGINT) AS VARCHAR)"
    padded = f"CASE WHEN length({digits}) <= {_width(layout)} THEN lpad({digits}, {_width(layout)}, '0') END"
    return from_formats(padded, [layout])


def _unit_and_origin(count: str) -> tuple[float, float]:
    """Both in seconds, the origin since 1970."""
    unit, start = COUNT.fullmatch(count).groups()  # type: ignore[union-attr]
    try:
        origin = datetime.fromisoformat(start.strip()).replace(tzinfo=None) if start else _EPOCH
    except ValueError:
        raise CpcError(f"--date-format '{count}': write the start as YYYY-MM-DD, or YYYY-MM-DD HH:MM.") from None
    return UNIT_SECONDS[unit.lower()], (origin - _EPOCH).total_seconds()


def _count(column: str, count: str) -> str:
    unit, origin = _unit_and_origin(count)
    milliseconds = f"TRY_CAST({column} AS DOUBLE) * {unit * 1e3:e} + {origin * 1e3:.0f}"
    return f"CASE WHEN {milliseconds} BETWEEN -3e13 AND 2e14 THEN epoch_ms(CAST(round({milliseconds}) AS BIGINT)) END"
