"""A policy is two functions: `choose` and `update`."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cpc.tables import Array

PRIOR_PULLS = 2  # how many pulls the caller's own guess is worth


@dataclass(frozen=True)
class Option:
    arm: Hashable  # options of one arm are thought to pay alike
    node: int = 0  # its place in the graph
    context: Array = field(default_factory=lambda: np.ones(1))
    guess: float | None = None  # the caller's own estimate of the reward


@dataclass(frozen=True)
class Options:
    items: Sequence[Option]
    cost: float = -np.inf  # of choosing any; choosing none is free

    @classmethod
    def plain(cls, arms: int) -> Options:
        return cls([Option(arm) for arm in range(arms)])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Option:
        return self.items[index]

    def best(self, values: Array | Sequence[float]) -> int | None:
        """The first option of the highest value, if that covers the cost."""
        index = int(np.argmax(values))
        return index if values[index] > self.cost else None


class Policy(Protocol):
    def choose(self, options: Options, rng: np.random.Generator) -> int | None: ...

    def update(self, option: Option, reward: float) -> None: ...


class Tally:
    """Learns each arm's pulls and total reward."""

    def __init__(self) -> None:
        self.pulls: dict[Hashable, int] = defaultdict(int)
        self.totals: dict[Hashable, float] = defaultdict(float)

    def update(self, option: Option, reward: float) -> None:
        self.pulls[option.arm] += 1
        self.totals[option.arm] += reward

    def counts(self, options: Options) -> Array:
        return np.array([self.pulls[option.arm] for option in options.items])

    def means(self, options: Options) -> Array:
        """Each option's guess, moved toward its arm's record. With neither, it is infinite, so it is tried first."""
        return np.array([self._mean(option) for option in options.items])

    def _mean(self, option: Option) -> float:
        pulls, total = self.pulls[option.arm], self.totals[option.arm]
        if option.guess is None:
            return total / pulls if pulls else np.inf
        return (total + PRIOR_PULLS * option.guess) / (pulls + PRIOR_PULLS)
