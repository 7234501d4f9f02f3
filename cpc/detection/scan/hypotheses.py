"""The hypotheses that evidence is averaged over, with their prior weights. All spans are in ticks."""

from functools import cache
from typing import NamedTuple

import numpy as np

from cpc.tables import Array

# Leak lengths, each with the step between its starts.
_LENGTHS = (
    (1, 1),
    (2, 1),
    (3, 1),
    (5, 1),
    (7, 2),
    (10, 2),
    (14, 4),
    (20, 4),
    (28, 4),
    (40, 8),
    (56, 8),
    (80, 16),
    (120, 16),
    (180, 16),
)
DUMP_EDGES = np.array([1, 3, 6, 10, 15, 21, 28, 36, 46, 60, 80, 110, 150, 210])
DELAY_EDGES = np.array([1, 2, 4, 7, 11, 16, 23, 32, 45, 65, 95, 140])


class Periods(NamedTuple):
    """When the fraud follows: from one edge up to a later one, with the log prior of each pair."""

    edges: Array
    log_prior: Array

    @classmethod
    def likely(cls, edges: Array) -> "Periods":
        """Fraud tends to begin within a month, and to last for some weeks. Two such families share the prior."""
        width = np.diff(edges, append=edges[-1])
        span = np.maximum(edges[None, :] - edges[:, None], 1e-9)
        begins = width / (edges + 4) * np.exp(-edges / 60)
        lasts = np.roll(width, 1) / span * np.exp(-0.5 * np.log(span / 22) ** 2)
        weights = np.triu(begins[:, None] * lasts, 1)
        return cls(edges, np.log(0.5 * weights / weights.sum() + 1e-300))

    @classmethod
    def even(cls, edges: Array | list[int]) -> "Periods":
        count = len(edges)
        return cls(np.asarray(edges, np.int64), np.full((count, count), -np.log(max(count * (count - 1) / 2, 1))))


DUMPS, DELAYS, NO_PERIODS = Periods.likely(DUMP_EDGES), Periods.likely(DELAY_EDGES), Periods.even([])


@cache
def leak_windows(length: int) -> tuple[Array, Array]:
    """Rows of (start, end), in order, and their log priors. Those cut off by the data's end are leaks still open."""
    weights: dict[tuple[int, int], float] = {}
    lengths = [(days, step) for days, step in _LENGTHS if days < max(length, 2)]
    for days, step in lengths:
        starts = range(0, length - 1, step)
        for start in starts:
            window = (start, min(start + days, length) - 1)
            weights[window] = weights.get(window, 0) + 1 / len(starts) / len(lengths)
    windows = sorted(weights)
    return np.array(windows), np.log([weights[window] for window in windows])
