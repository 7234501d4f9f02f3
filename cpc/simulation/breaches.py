"""What a breach does: which cards it exposes, and the fraud that follows."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from cpc.scenario.settings import Breach, Scenario
from cpc.seeds import stream
from cpc.simulation.clock import Clock
from cpc.simulation.delays import draw_delays
from cpc.simulation.entry_modes import captured_by
from cpc.simulation.frauds import Frauds, mark_rows
from cpc.simulation.gangs import Gang
from cpc.simulation.spending import Purchases
from cpc.tables import DAY_SECONDS, Array


@dataclass(frozen=True)
class Leak:
    """One breach, with its own dates, at its place."""

    settings: Breach
    gang: Gang
    merchants: Array

    def dates(self, scenario: Scenario) -> tuple[date, ...]:
        """The first and last day of the leak, and of the exploit, from the data's first day on."""
        leak = self.settings.leak_start, min(self.settings.leak_end, scenario.end)
        return tuple(max(day, scenario.start) for day in (*leak, *self._exploit_window(scenario.end)))

    def _exploit_window(self, last_day: date) -> tuple[date, date]:
        """The dump's dates, or else the days that hold about nine in ten first uses."""
        breach = self.settings
        if breach.exploit_start and breach.exploit_end:
            return breach.exploit_start, breach.exploit_end
        leak_days = (min(breach.leak_end, last_day) - breach.leak_start).days + 1
        rng = np.random.default_rng(0)
        days = rng.uniform(0, leak_days, 4000) + _delays(breach, 4000, rng) + rng.uniform(0, breach.use_days, 4000)
        first, last = (breach.leak_start + timedelta(days=int(day)) for day in np.quantile(days, [0.05, 0.95]))
        return min(first, last_day), min(last, last_day)


@dataclass(frozen=True)
class LeakEffects:
    """The cards that some leaks expose in one set of purchases, and the fraud that follows."""

    exposing_rows: Array
    breach: Array  # of each exposing row
    frauds: list[Frauds]

    @classmethod
    def of(
        cls, leaks: list[Leak], purchases: Purchases, candidates: Array, clock: Clock, seed: int, block: int = 0
    ) -> LeakEffects:
        """`candidates` include all the rows at the leaks' merchants."""
        exposed, frauds = [], []
        for number, leak in enumerate(leaks):
            exposed.append(rows := _exposing_rows(leak, purchases, candidates, clock))
            used = exploit(leak.settings, leak.gang, purchases, rows, clock, stream(seed, "breach", number, block))
            frauds.append(used.caused_by("false-lead" if leak.settings.false_lead else "breach", number))
        breach = np.repeat(np.arange(len(exposed)), [len(rows) for rows in exposed])
        return cls(np.concatenate([np.empty(0, int), *exposed]), breach, frauds)


def _exposing_rows(leak: Leak, purchases: Purchases, candidates: Array, clock: Clock) -> Array:
    """Each exposed consumer's first purchase in the leak."""
    rows = within_reach(leak.settings, purchases, candidates, clock)
    rows = rows[np.isin(purchases.merchant[rows], leak.merchants)]
    return rows[np.diff(purchases.consumer_of(rows), prepend=-1) > 0]


def within_reach(breach: Breach, purchases: Purchases, rows: Array, clock: Clock) -> Array:
    """Those of the rows that the breach would see at its merchants: by date, terminal and entry mode."""
    opens, closes = clock.span(breach.leak_start, breach.leak_end)
    second = purchases.second[rows]
    rows = rows[(second >= opens) & (second < closes)]
    if breach.kind == "terminal" and purchases.terminal is not None:
        rows = rows[purchases.terminal[rows] < breach.terminals]
    if breach.entry_modes and purchases.mode is not None:
        rows = rows[captured_by(breach)[purchases.mode[rows]]]
    return rows


def exploit(
    breach: Breach, gang: Gang, purchases: Purchases, exposed: Array, clock: Clock, rng: np.random.Generator
) -> Frauds:
    """The fraud on the cards exposed by these rows. Its `theft` indexes `exposed`."""
    used = np.flatnonzero(rng.random(len(exposed)) < breach.captured * breach.used)
    consumer, stolen_at = purchases.consumer_of(exposed[used]), purchases.second[exposed[used]].astype(np.int64)
    if breach.exploit_start and breach.exploit_end:
        opens, closes = clock.span(breach.exploit_start, breach.exploit_end)
        first = np.maximum(opens, stolen_at + 1)
        last = np.maximum(closes, first)
    else:
        first = stolen_at + 1 + _delays(breach, len(used), rng) * DAY_SECONDS
        last = first + breach.use_days * DAY_SECONDS
    if breach.fraud_rate is None:
        frauds = gang.spend(consumer, rng.uniform(first, last), stolen_at, clock, rng)
        in_time = (last > first) | (breach.exploit_start is None)
        frauds = frauds[(frauds.second > frauds.stolen_at) & in_time[frauds.theft]]
    else:
        ranges = purchases.row_from(consumer, first), purchases.row_from(consumer, last)
        rows, theft = mark_rows(*ranges, breach.fraud_rate, rng)
        frauds = Frauds.on_rows(purchases, rows, theft=theft, stolen_at=stolen_at[theft])
    return replace(frauds, theft=used[frauds.theft])


def _delays(breach: Breach, count: int, rng: np.random.Generator) -> Array:
    return draw_delays(breach.delay_days, breach.delay_shape, breach.delay_curve, count, rng)
