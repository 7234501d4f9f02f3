"""Time in whole ticks from the first transaction: days, or hours where the data spans only a few days."""

import datetime
from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.errors import require
from cpc.tables import DAY_MICROSECONDS, Array, day_number, to_date

MAX_DAYS = 3_660
_FEW_DAYS = 4


@dataclass(frozen=True)
class Timeline:
    step: int  # microseconds per tick
    origin: int
    length: int
    fraud_shift: int  # where all rows have one time, frauds are taken to come after the purchases

    @classmethod
    def spanning(cls, first: int, last: int) -> Timeline:
        days = last // DAY_MICROSECONDS - first // DAY_MICROSECONDS + 1
        require(days <= MAX_DAYS, f"The data spans {days:,} days; the limit is {MAX_DAYS:,}. Narrow it with --where.")
        has_hours = bool(first % DAY_MICROSECONDS or last % DAY_MICROSECONDS)
        step = DAY_MICROSECONDS // 24 if days <= _FEW_DAYS and has_hours else DAY_MICROSECONDS
        length = last // step - first // step + 1
        return cls(step, first // step, max(length, 2), int(length == 1))

    @property
    def in_hours(self) -> bool:
        return self.step < DAY_MICROSECONDS

    def tick(self, moments: Array) -> Array:
        return (moments // self.step - self.origin).astype(np.int32)

    def date(self, tick: int) -> datetime.date:
        return to_date(
            (self.origin + min(int(tick), self.length - 1 - self.fraud_shift)) * self.step // DAY_MICROSECONDS
        )

    def dates(self, ticks: Array) -> pl.Series:
        moments = (self.origin + np.minimum(ticks, self.length - 1 - self.fraud_shift).astype(np.int64)) * self.step
        return pl.Series(moments // DAY_MICROSECONDS).cast(pl.Date)

    def ticks_of(self, first: datetime.date | None, last: datetime.date | None) -> tuple[int, int]:
        """The first and last tick of these days that the data holds. A missing day is the data's own edge."""
        start = self._tick_of(day_number(first)) if first else 0
        stop = self._tick_of(day_number(last) + 1) if last else self.length
        return max(start, 0), min(stop, self.length) - 1

    def _tick_of(self, day: int) -> int:
        return day * DAY_MICROSECONDS // self.step - self.origin
