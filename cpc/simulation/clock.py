"""When purchases happen. Times are whole seconds since the first midnight of the world's warm-up."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from cpc.scenario.settings import Scenario
from cpc.tables import DAY_MICROSECONDS, DAY_SECONDS, Array, day_number

NEVER = 2**40
_STEPS_PER_DAY = 96


@dataclass(frozen=True)
class Clock:
    start: date
    days: int
    first: int  # where the warm-up ends and the issuer's rows begin
    seconds_at: Array  # the time by which each equal step of all spending has happened
    hourly: Array

    @classmethod
    def of(cls, scenario: Scenario) -> Clock:
        consumers, start, days = scenario.consumers, scenario.warm_up_start, scenario.warm_up_days + scenario.days
        weekdays = (start.weekday() + np.arange(days)) % 7
        weights = np.outer(np.array(consumers.weekly_rhythm)[weekdays], consumers.hourly_rhythm).ravel() + 1e-12
        spent = np.concatenate([[0], np.cumsum(weights)]) / weights.sum()
        seconds_at = np.interp(np.linspace(0, 1, days * _STEPS_PER_DAY + 1), spent, 3600.0 * np.arange(len(spent)))
        hourly = np.array(consumers.hourly_rhythm, float)
        first = scenario.warm_up_days * DAY_SECONDS
        return cls(start, days, first, np.minimum(seconds_at, days * DAY_SECONDS - 1), hourly / hourly.sum())

    @property
    def end(self) -> int:
        return self.days * DAY_SECONDS

    def span(self, first: date, last: date) -> tuple[int, int]:
        """From the first day's midnight up to, and excluding, the one after the last."""
        return (first - self.start).days * DAY_SECONDS, ((last - self.start).days + 1) * DAY_SECONDS

    def when_spent(self, fraction: Array) -> Array:
        """The time by which this fraction of all spending has happened."""
        return np.interp(fraction, np.linspace(0, 1, len(self.seconds_at)), self.seconds_at)

    def timestamps(self, seconds: Array) -> pl.Series:
        microseconds = np.multiply(seconds, 1_000_000, dtype=np.int64)
        microseconds += day_number(self.start) * DAY_MICROSECONDS
        return pl.Series(microseconds).cast(pl.Datetime("us"))

    def same_day(self, seconds: Array, rng: np.random.Generator) -> Array:
        """Times on the same days, at hours as usual as honest purchases', so that the hour gives no thief away."""
        hours = rng.choice(24, len(seconds), p=self.hourly)
        return (
            (seconds // DAY_SECONDS).astype(np.int64) * DAY_SECONDS + hours * 3600 + rng.integers(0, 3600, len(hours))
        )
