"""Means over worlds, with how sure they are."""

import math
from collections.abc import Iterable

import numpy as np
lazy from scipy.special import stdtrit

_RESAMPLES = 2_000
_Z_TEST_PLUS_POWER = 1.96 + 0.84  # a two-sided 5% test, passed 80% of the time

Interval = dict[str, float]


def mean_interval(
    values: Iterable[float | None], bounds: tuple[float, float] | None = None, nonnegative: bool = False
) -> Interval | None:
    """The mean with a 95% Bayesian bootstrap interval, or None where no world has a value.

    A measure with `bounds` gets half a pseudo-world at each, so that twenty hits in twenty don't read as certainty.
    Other intervals are widened as Student's t is, since a few worlds understate their own spread.
    """
    seen = np.array([value for value in values if value is not None], float)
    if not len(seen):
        return None
    points, counts = np.unique(seen, return_counts=True)
    if bounds:
        points, counts = np.append(points, bounds), np.append(counts, [0.5, 0.5])
    low, high = np.quantile(np.random.default_rng(0).dirichlet(counts, _RESAMPLES) @ points, [0.025, 0.975])
    mean, count = seen.mean(), len(seen)
    if not bounds and count > 1:
        widening = stdtrit(count - 1, 0.975) / 1.96 * math.sqrt((count + 1) / (count - 1))
        low, high = (mean + (end - mean) * widening for end in (low, high))
        low = max(low, 0) if nonnegative else low
    return {
        key: round(float(value), 6)
        for key, value in (("mean", mean), ("low", min(low, mean)), ("high", max(high, mean)))
    }


def worlds_needed(differences: list[float], bounds: tuple[float, float]) -> int | None:
    """How many paired worlds would tell apart two methods that differ as these did; None if they never differed."""
    mean = float(np.mean(differences))
    if abs(mean) < 1e-9:
        return None
    weights = [*[1.0] * len(differences), 0.5, 0.5]
    variance = np.average((np.array([*differences, *bounds]) - mean) ** 2, weights=weights)
    return math.ceil(_Z_TEST_PLUS_POWER**2 * variance / mean**2)
