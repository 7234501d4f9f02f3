"""Spends worlds on the candidates that may still be best."""

import numpy as np

from cpc.bandits.protocol import Options
from cpc.bandits.thompson import Thompson
from cpc.tables import Array

MARGIN = 0.05  # a candidate this close to the best top-1 rate is as good
_DRAWS, _DRAWS_FOR_ENTRY = 2_000, 1_000
_FIRST_WORLDS = 8
_CAUTION = 10  # a race is looked at many times, so each look must be this much surer than was asked


class Race:
    """Each candidate's top-1 rate has a Beta posterior. Draws from it decide who runs next, and when to stop."""

    def __init__(self, candidates: int, confidence: float, rng: np.random.Generator) -> None:
        self.options, self.sampler = Options.plain(candidates), Thompson()
        self.confidence, self.rng, self.worlds = confidence, rng, 0
        self._latest_draws: Array | None = None  # kept until a result changes the posterior

    def entrants(self) -> list[int]:
        """Who runs on the next world: all at first, then the winners of Thompson draws, at most two in five."""
        self.worlds += 1
        count = len(self.options)
        if self.worlds <= _FIRST_WORLDS or count <= 2:
            return list(range(count))
        winners = self.rng.permutation(self._draws().argmax(axis=1))[:_DRAWS_FOR_ENTRY]
        return list(dict.fromkeys(winners.tolist()))[: max(2, 2 * count // 5)]

    def record(self, candidate: int, top1: float) -> None:
        self.sampler.update(self.options[candidate], top1)
        self._latest_draws = None

    def standing(self) -> tuple[int, float]:
        """The candidate likeliest to be within the margin of the best, and that probability."""
        draws = self._draws()
        chances = (draws >= draws.max(axis=1, keepdims=True) - MARGIN).mean(axis=0)
        return int(chances.argmax()), float(chances.max())

    @property
    def decided(self) -> bool:
        return self.worlds >= _FIRST_WORLDS and self.standing()[1] >= 1 - (1 - self.confidence) / _CAUTION

    def _draws(self) -> Array:
        """A row for each draw, with a rate for each candidate."""
        if self._latest_draws is None:
            self._latest_draws = self.sampler.draw(self.options, self.rng, _DRAWS)
        return self._latest_draws
