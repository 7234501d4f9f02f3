"""The distance between a profile and a twin, which calibration minimises. docs/twin.md states it."""

import math
from collections.abc import Iterable

import numpy as np

from cpc.tables import Array
from cpc.twin.document import Curves, Figures, Profile
from cpc.twin.trial_rates import trial_name

# The figures that decide how hard a breach is to find. They count three times, and a twin that misses one is refused.
DECISIVE = ("cards", "transactions_per_card", "victims_per_1000_cards", "frauds_per_1000_transactions")
HABIT_FIGURES = ("repeat_share", "favourite_share", "overlap_of_any_two_cards", "overlap_of_fellow_customers")
SOFTENING = 0.2  # a miss beyond this counts by its size, not its square, so one figure can't drag the others away

_DECISIVE_WEIGHT, _SIZE_WEIGHT = 3, 0.5
_SIZE_PREFIX = "size of the merchant at rank"


def targets_of(profile: Profile) -> Figures:
    """The profile's figures, its curve of merchant sizes, and its trial rates."""
    return profile.figures | size_figures(*np.array(profile.curves["merchant size"]).T) | trial_figures(profile)


def trial_figures(profile: Profile) -> Figures:
    return {
        trial_name(method, size): rate for method, rates in profile.trial_rates.items() for size, rate in rates.items()
    }


def size_figures(ranks: Iterable[float], sizes: Iterable[float]) -> Figures:
    return {f"{_SIZE_PREFIX} {rank:.0f}": size for rank, size in zip(ranks, sizes, strict=True)}


def sizes_at_ranks_of(profile: Profile, curves: Curves) -> Figures:
    """A simulated world's curve of merchant sizes, read at the profile's ranks."""
    if not curves["merchant size"]:
        return {}
    ranks = np.array(profile.curves["merchant size"])[:, 0]
    return size_figures(ranks, np.exp(np.interp(np.log(ranks), *np.log(curves["merchant size"]).T)))


def on_scale(names: list[str], figures: Figures) -> Array:
    """Figures on the scale where a difference is a miss: weight * log(figure + offset), or a trial rate as it is."""
    return np.array([_scaled(name, figures[name]) for name in names])


def misses(targets: Figures, achieved: Figures) -> Array:
    """Of the figures that both have."""
    names = [name for name in targets if name in achieved]
    return on_scale(names, achieved) - on_scale(names, targets)


def distance(targets: Figures, achieved: Figures) -> float:
    """The sum of the misses' soft L1 losses, as `scipy.optimize.least_squares` defines them."""
    return float(SOFTENING**2 * (np.sqrt(1 + (misses(targets, achieved) / SOFTENING) ** 2) - 1).sum())


def _scaled(name: str, value: float) -> float:
    if name.endswith(" victims"):
        return value
    weight = _DECISIVE_WEIGHT if name in DECISIVE else _SIZE_WEIGHT if name.startswith(_SIZE_PREFIX) else 1
    # The offset keeps a figure near zero from counting as a huge ratio.
    offset = 1 if name.endswith(("per_1000_cards", "days_to_report")) else 0.01 if name.endswith("_share") else 1e-4
    return weight * math.log(max(value, 0) + offset)
