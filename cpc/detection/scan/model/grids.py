"""The hypotheses that a cause's likelihood is averaged over: windows, delays and intensities, with their priors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpc.detection.scan.model.delays import AfterVisit, Delays, OnCalendar
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

# Lengths, each with the step between its starts.
_WINDOWS = {1: 1, 3: 1, 5: 2, 7: 2, 10: 3, 14: 3, 20: 4, 28: 4, 40: 8, 56: 8, 80: 16, 120: 16, 180: 16}
PERIODS = {2: 1, 7: 7, 14: 7, 30: 7, 60: 14, 120: 28, 240: 112}
MOST_PERIODS = 40  # of one length; in longer data, the delays after a visit stand in for short dumps
_MOST_INTENSITY = 4.0
_SPREADS, _SHAPES = [0.15, 0.3, 0.55, 0.9], [1.0, 1.5, 2.2, 3.5]  # of lognormal and of Weibull delays


@dataclass(frozen=True, eq=False)
class Grid:
    windows: Array  # rows of first and last tick, sorted
    window_prior: Array
    delays: tuple[Delays, ...]
    intensities: Array  # the frauds that one exposed card can expect, rising
    intensity_prior: Array

    @cached_property
    def log_prior(self) -> Array:
        """Per delay and window."""
        prior = np.hstack([family.window_prior(self.windows) for family in self.delays]).T * self.window_prior
        with np.errstate(divide="ignore"):
            return np.ascontiguousarray(np.log(prior))

    def delay(self, number: int) -> tuple[Delays, int]:
        """A delay's family, and its number within it."""
        for family in self.delays:
            if number < len(family):
                break
            number -= len(family)
        return family, number


def lognormal_weights(values: Array, median: float, spread: float) -> Array:
    """A lognormal prior on rising values, each standing for those nearest to it."""
    logs = np.log(values)
    weights = np.exp(-0.5 * ((logs - np.log(median)) / spread) ** 2) * (np.gradient(logs) if len(logs) > 1 else 1)
    return weights / weights.sum()


def intensities(least: float, median: float, spread: float, ratio: float = 1.7) -> tuple[Array, Array]:
    """Values from `least` up, each `ratio` times the one before, and their prior."""
    values = _MOST_INTENSITY / ratio ** np.arange(np.log(_MOST_INTENSITY / least) / np.log(ratio))[::-1]
    return values, lognormal_weights(values, median, spread)


def leak_windows(length: int, origin: int, priors: Priors) -> tuple[Array, Array]:
    """Windows and their prior. Starts are anchored to the calendar, so they hold still as an export moves on."""
    lengths = np.array([ticks for ticks in _WINDOWS if ticks < 1.5 * length])
    weights = lognormal_weights(lengths, priors.leak_length, priors.leak_length_spread)
    prior: dict[tuple[int, int], float] = {}
    for ticks, weight in zip(lengths, weights, strict=True):
        step = _WINDOWS[ticks]
        starts = range(-(origin % step), length - 1, step)
        for start in starts:
            window = (max(start, 0), min(start + ticks, length) - 1)
            prior[window] = prior.get(window, 0) + weight / len(starts)
    windows = sorted(prior)
    return np.array(windows), np.array([prior[window] for window in windows])


def visit_delays(medians: Array, spreads: list[float], reported: Array, priors: Priors) -> AfterVisit:
    prior = (1 - priors.dump_share) * lognormal_weights(medians, priors.delay, priors.delay_spread) / len(spreads)
    return AfterVisit.lognormal(
        np.repeat(medians, len(spreads)), np.tile(spreads, len(medians)), np.repeat(prior, len(spreads)), reported
    )


def fine_delays(medians: Array, reported: Array, priors: Priors) -> tuple[AfterVisit, AfterVisit]:
    """Delays with long tails and with short ones, equally likely. The forecast depends on which the data favours."""
    by_median = (1 - priors.dump_share) * lognormal_weights(medians, priors.delay, priors.delay_spread) / 2

    def crossed(values: list[float]) -> tuple[Array, Array, Array]:
        count = len(values)
        return np.repeat(medians, count), np.tile(values, len(medians)), np.repeat(by_median / count, count)

    return AfterVisit.lognormal(*crossed(_SPREADS), reported), AfterVisit.weibull(*crossed(_SHAPES), reported)


def calendar_periods(
    length: int, origin: int, priors: Priors, steps: dict[int, int] = PERIODS, most: int = MOST_PERIODS
) -> tuple[Array, Array, Array]:
    """When each period opens and closes, and the prior of its length times the ticks that its start stands for."""
    fitting = [ticks for ticks, step in steps.items() if ticks <= max(length, 14) and length <= most * step]
    opens, closes, prior = [], [], []
    for ticks, weight in zip(fitting, lognormal_weights(np.array(fitting), priors.dump_length, 1), strict=True):
        step = steps[ticks]
        starts = np.arange(-(origin % step), length, step)
        opens.append(starts)
        closes.append(starts + ticks)
        prior.append(np.full(len(starts), weight * step))
    return np.concatenate(opens), np.concatenate(closes), np.concatenate(prior)


def periods_near(opens: int, closes: int, priors: Priors) -> tuple[Array, Array, Array]:
    """As `calendar_periods`, but to the tick, and only around one period."""
    reach = max(4, (closes - opens) // 6)
    step = max(1, reach // 5)
    shifts = np.arange(-reach, reach + 1, step)
    starts, stops = (edges.ravel() for edges in np.meshgrid(opens + shifts, closes + shifts))
    starts, stops = starts[starts < stops], stops[starts < stops]
    return starts, stops, _lognormal_density(stops - starts, priors.dump_length, 1) * step**2


def windows_between(starts: Array, ends: Array, length: int, priors: Priors) -> tuple[Array, Array]:
    """Every window from one of these starts to one of these ends, and its prior. One to the last tick is still open."""
    first, last = (edges.ravel() for edges in np.meshgrid(starts, ends, indexing="ij"))
    first, last = first[first <= last], last[first <= last]
    by_length = _lognormal_density(np.arange(1, 4 * length + 400), priors.leak_length, priors.leak_length_spread)
    end_step = max(np.ptp(ends), 1) / max(len(ends) - 1, 1)
    at_least = np.cumsum(by_length[::-1])[::-1]
    prior = np.where(last == length - 1, at_least[last - first], by_length[last - first] * end_step)
    return np.column_stack([first, last]), prior / length


def dumps(periods: tuple[Array, Array, Array], reported: Array, priors: Priors) -> OnCalendar:
    opens, closes, prior = periods
    return OnCalendar(opens, closes, priors.dump_share * prior, reported, priors.dump_wait)


def _lognormal_density(values: Array, median: float, spread: float) -> Array:
    return np.exp(-0.5 * (np.log(values / median) / spread) ** 2) / (values * spread * np.sqrt(2 * np.pi))
