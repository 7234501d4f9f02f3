"""Try each arm a few times, then keep to the one that paid best in those tries."""

import numpy as np

from cpc.bandits.protocol import Option, Options, Tally


class ExploreThenCommit(Tally):
    def __init__(self, tries: int = 1) -> None:
        super().__init__()
        self.tries = tries

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        return options.best(np.where(self.counts(options) < self.tries, np.inf, self.means(options)))

    def update(self, option: Option, reward: float) -> None:
        if self.pulls[option.arm] < self.tries:
            super().update(option, reward)
