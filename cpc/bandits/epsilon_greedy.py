"""The best so far, but now and then any option."""

import numpy as np

from cpc.bandits.protocol import Options, Tally


class EpsilonGreedy(Tally):
    def __init__(self, epsilon: float = 0.1) -> None:
        super().__init__()
        self.epsilon = epsilon

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        return int(rng.integers(len(options))) if rng.random() < self.epsilon else options.best(self.means(options))
