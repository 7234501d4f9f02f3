"""Each option with a chance that grows as exp(mean / temperature)."""

import numpy as np

from cpc.bandits.protocol import Options, Tally


class Softmax(Tally):
    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__()
        self.temperature = temperature

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        means = self.means(options)
        # The largest of values plus Gumbel noise is a softmax draw.
        noisy = np.where(means > options.cost, means + rng.gumbel(0, self.temperature, len(means)), -np.inf)
        return int(noisy.argmax()) if means.max() > options.cost else None
