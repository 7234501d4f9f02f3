"""The data's period. It is decided from the rows per day, which are counted once, when the data is read."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.engine.base import Engine

STRAY_GAP_DAYS = 120
_STRAY_SHARE, _MOST_STRAYS = 0.01, 0.1  # of the rows: in one run of days, and in all
_FULL_DAY_SHARE = 0.3  # of a usual day's rows
_QUIET_DAYS = 3  # a weekend and a part of a day may follow the last full day


class Period(NamedTuple):
    """Day numbers. A thin scatter of rows may lie before `first_day` or after `last_day`."""

    first_day: int
    last_full_day: int
    last_day: int


def period_of(engine: Engine) -> Period | None:
    """The period of the `transactions`, or None if there are none."""
    return period_in(engine.query("SELECT day, n FROM days ORDER BY day"))


def period_in(days: pl.DataFrame) -> Period | None:
    """From each `day`, in order, and its rows `n`."""
    if days.is_empty():
        return None
    full = full_days(days)["day"]
    return Period(full[0], full[-1], days.filter(pl.col("day") <= full[-1] + _QUIET_DAYS)["day"][-1])


def full_days(days: pl.DataFrame) -> pl.DataFrame:
    # The usual day is that of the median row, so that a long thin tail of late rows can't set the standard.
    usual = days.sort("n").filter(pl.col("n").cum_sum() >= pl.col("n").sum() / 2)["n"].first()
    return days.filter(pl.col("n") >= _FULL_DAY_SHARE * pl.lit(usual))


def without_strays(days: pl.DataFrame) -> pl.DataFrame:
    """These sorted days, less the few at either end that lie months from all others."""
    if days.is_empty():
        return days
    day, rows = days["day"].to_numpy(), days["n"].to_numpy()
    run = np.cumsum(np.diff(day, prepend=day[0]) > STRAY_GAP_DAYS)
    sizes = np.bincount(run, rows)
    real = np.flatnonzero((sizes > max(_STRAY_SHARE * rows.sum(), 1)) | (sizes == sizes.max()))
    if sizes[real].sum() < (1 - _MOST_STRAYS) * rows.sum():
        return days
    return days.filter((run >= real[0]) & (run <= real[-1]))
