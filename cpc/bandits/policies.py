"""Every policy by name, built in or plugged in."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cpc.bandits import linear
from cpc.bandits.epsilon_greedy import EpsilonGreedy
from cpc.bandits.explore_then_commit import ExploreThenCommit
from cpc.bandits.greedy import Greedy
from cpc.bandits.protocol import Option, Options, Policy
from cpc.bandits.softmax import Softmax
from cpc.bandits.thompson import Thompson
from cpc.bandits.ucb import Ucb1
from cpc.bandits.uniform import Uniform
from cpc.decoding import read_text
from cpc.errors import CpcError, require, suggestion
from cpc.plugins import blamed_on, from_source, installed
from cpc.tables import Array

Maker = Callable[..., Policy]  # takes the nodes' adjacency matrix if it has a parameter named `graph`
PolicySource = str | Path | Maker

POLICIES: dict[str, Maker] = {
    "random": Uniform,
    "greedy": Greedy,
    "explore-then-commit": ExploreThenCommit,
    "epsilon-greedy": EpsilonGreedy,
    "softmax": Softmax,
    "ucb1": Ucb1,
    "thompson": Thompson,
    "linucb": linear.shared,
    "linucb-per-node": linear.per_node,
    "goblin": linear.gob_lin,
    "goblin-block": linear.block,
    "goblin-macro": linear.macro,
}


@dataclass(frozen=True)
class NamedPolicy:
    name: str
    make: Maker

    @property
    def takes_graph(self) -> bool:
        with blamed_on(self.name):
            return "graph" in inspect.signature(self.make).parameters

    def start(self, graph: Array | None) -> Policy:
        arguments = {"graph": graph} if self.takes_graph else {}
        with blamed_on(self.name):
            return _Checked(self.name, self.make(**arguments))


@dataclass(frozen=True)
class _Checked:
    name: str
    policy: Any

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        with blamed_on(self.name):
            index = self.policy.choose(options, rng)
        valid = index is None or (isinstance(index, int | np.integer) and 0 <= index < len(options))
        require(valid, f"{self.name} chose {index!r}. Return an index below {len(options)}, or None.")
        return index

    def update(self, option: Option, reward: float) -> None:
        with blamed_on(self.name):
            self.policy.update(option, reward)


def find_policy(source: PolicySource) -> NamedPolicy:
    if callable(source):
        return NamedPolicy(getattr(source, "__name__", "policy"), source)
    name, path = str(source), Path(source)
    if name in POLICIES:
        return NamedPolicy(name, POLICIES[name])
    if path.suffix.lower() == ".py":
        return NamedPolicy(path.stem, from_source(read_text(path), path, "Policy"))
    entries = installed("cpc.policies")
    if name not in entries:
        raise CpcError(f"Unknown policy '{name}'. {suggestion(name, [*POLICIES, *entries])} A .py file works too.")
    with blamed_on(name):
        return NamedPolicy(name, entries[name].load())
