"""Thompson sampling: draw each arm's mean from its posterior, and take the best draw."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from cpc.bandits.protocol import PRIOR_PULLS, Option, Options, Tally
from cpc.tables import Array


class Thompson(Tally):
    """Beta-Bernoulli, for rewards from 0 to 1."""

    def draw(self, options: Options, rng: np.random.Generator, count: int) -> Array:
        guess = np.clip([0.5 if option.guess is None else option.guess for option in options.items], 1e-4, 1 - 1e-4)
        won = np.array([self.totals[option.arm] for option in options.items])
        lost = np.maximum(self.counts(options) - won, 0)
        return rng.beta(PRIOR_PULLS * guess + won, PRIOR_PULLS * (1 - guess) + lost, (count, len(options)))

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        # The optimistic form (Chapelle and Li): a draw for a long shot is nearly always about zero, and would bury it.
        means = self.means(options)
        return options.best(np.maximum(self.draw(options, rng, 1)[0], np.where(np.isfinite(means), means, 0)))


class NormalThompson(Tally):
    """Normal-Gamma with a flat prior, for rewards of unknown mean and spread."""

    def __init__(self) -> None:
        super().__init__()
        self.squares: dict[Hashable, float] = defaultdict(float)

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        pulls = self.counts(options)
        if pulls.min() < 3:  # the posterior is proper only from here on
            return int(pulls.argmin())
        totals, squares = (
            np.array([sums[option.arm] for option in options.items]) for sums in (self.totals, self.squares)
        )
        precision = rng.gamma((pulls - 1) / 2, 2 / np.maximum(squares - totals**2 / pulls, 1e-9))
        return options.best(rng.normal(totals / pulls, (pulls * precision) ** -0.5))

    def update(self, option: Option, reward: float) -> None:
        super().update(option, reward)
        self.squares[option.arm] += reward**2
