"""How long something takes."""

from collections.abc import Sequence

import numpy as np

from cpc.tables import Array


def draw_delays(mean: float, shape: float, curve: Sequence[float], count: int, rng: np.random.Generator) -> Array:
    """Days. A curve gives them at evenly spaced quantiles, and so has any shape; without one they are Gamma."""
    if curve:
        return np.interp(rng.random(count), np.linspace(0, 1, len(curve)), sorted(curve))
    return rng.gamma(shape, mean / shape, count)
