"""The option that the caller rates best. Without such guesses, the best so far."""

import numpy as np

from cpc.bandits.protocol import Options, Tally


class Greedy(Tally):
    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        means = zip(options.items, self.means(options), strict=True)
        return options.best([mean if option.guess is None else option.guess for option, mean in means])
