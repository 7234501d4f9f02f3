"""Spends worlds on the candidates that may still be best."""

import numpy as np

from cpc.bandits.protocol import Options
from cpc.bandits.thompson import Thompson
from cpc.tables import Array

MARGIN = 0.05  # a candidate this close to the best top-1 rate is as good
_DRAWS = 2_000
_FIRST_WORLDS = 8
_CAUTION = 10  # a race is looked at many times, so each look must be this much surer than was asked


class Race:
    def __init__(self, candidates: int, confidence: float, rng: np.random.Generator) -> None:
        self.options, self.sampler = Options.plain(candidates), Thompson()
        self.confidence, self.rng, self.worlds = confidence, rng, 0

    def entrants(self) -> list[int]:
        """Who runs on the next world: all at first, then the winners of Thompson draws, at most two in five."""
        self.worlds += 1
        count = len(self.options)
        if self.worlds <= _FIRST_WORLDS or count <= 2:
            return list(range(count))
        winners = self._draws(1_000).argmax(axis=1)
        return list(dict.fromkeys(winners.tolist()))[: max(2, 2 * count // 5)]

    def record(self, candidate: int, top1: float) -> None:
        self.sampler.update(self.options[candidate], top1)

    def standing(self) -> tuple[int, float]:
        """The candidate likeliest to be within the margin of the best, and that probability."""
        draws = self._draws(_DRAWS)
        chances = (draws >= draws.max(axis=1, keepdims=True) - MARGIN).mean(axis=0)
        return int(chances.argmax()), float(chances.max())

    @property
    def decided(self) -> bool:
        return self.worlds >= _FIRST_WORLDS and self.standing()[1] >= 1 - (1 - self.confidence) / _CAUTION

    def _draws(self, count: int) -> Array:
        return self.sampler.draw(self.options, self.rng, count)
