"""UCB1: the highest mean plus a bonus for being little tried."""

import numpy as np

from cpc.bandits.protocol import Options, Tally


class Ucb1(Tally):
    def __init__(self, spread: float = 1) -> None:
        super().__init__()
        self.spread = spread  # the range of the rewards

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        bonus = np.sqrt(2 * np.log(sum(self.pulls.values()) + 1) / np.maximum(self.counts(options), 1e-9))
        return options.best(self.means(options) + self.spread * bonus)
