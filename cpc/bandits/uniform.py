"""Any option, at random."""

import numpy as np

from cpc.bandits.protocol import Options, Tally


class Uniform(Tally):
    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        return int(rng.integers(len(options)))
