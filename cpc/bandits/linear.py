"""LinUCB and GOB.Lin. Each keeps a linear model per node; they differ only in how the models are tied together.

GOB.Lin spreads a context through (I + Laplacian)^(-1/2) and runs ridge regression on the result. That is the same as
Bayesian regression on the plain context with prior covariance (I + Laplacian)^(-1) between nodes, the form used here.
"""

import numpy as np
lazy from scipy.cluster.hierarchy import fclusterdata
lazy from scipy.linalg.blas import dger

from cpc.bandits.protocol import Option, Options
from cpc.tables import Array


class TiedLinUcb:
    """`ties` is the prior covariance between models, and `model_of` gives each node's model."""

    def __init__(self, ties: Array, model_of: Array, optimism: float) -> None:
        self.ties, self.model_of, self.optimism, self.rounds = ties, model_of, optimism, 0
        self.covariance: Array = np.empty((0, 0))  # sized by the first context
        self.weights: Array = np.empty(0)

    def choose(self, options: Options, rng: np.random.Generator) -> int | None:
        values = []
        for option in options.items:
            own, context = self._block(option), option.context
            width = np.sqrt(max(context @ self.covariance[own, own] @ context, 0) * np.log(self.rounds + 2))
            values.append((option.guess or 0) + self.weights[own] @ context + self.optimism * width)
        return options.best(values)

    def update(self, option: Option, reward: float) -> None:
        """One rank-one step (Sherman-Morrison). The model learns by how much the caller's guess is off."""
        own, context = self._block(option), option.context
        reach = context @ self.covariance[own]
        scale = 1 / (1 + reach[own] @ context)
        self.weights += scale * (reward - (option.guess or 0) - self.weights[own] @ context) * reach
        dger(-scale, reach, reach, a=self.covariance.T, overwrite_a=True)
        self.rounds += 1

    def _block(self, option: Option) -> slice:
        size = len(option.context)
        if not len(self.weights):
            self.covariance, self.weights = np.kron(self.ties, np.eye(size)), np.zeros(len(self.ties) * size)
        return slice(size * self.model_of[option.node], size * (self.model_of[option.node] + 1))


def shared(graph: Array, optimism: float = 0.1) -> TiedLinUcb:
    return TiedLinUcb(np.eye(1), np.zeros(len(graph), int), optimism)


def per_node(graph: Array, optimism: float = 0.1) -> TiedLinUcb:
    return TiedLinUcb(np.eye(len(graph)), np.arange(len(graph)), optimism)


def gob_lin(graph: Array, optimism: float = 0.1) -> TiedLinUcb:
    return TiedLinUcb(_smoothing(graph), np.arange(len(graph)), optimism)


def block(graph: Array, optimism: float = 0.1) -> TiedLinUcb:
    """GOB.Lin with the edges between clusters cut."""
    cluster = clusters(graph)
    return gob_lin(graph * (cluster[:, None] == cluster), optimism)


def macro(graph: Array, optimism: float = 0.1) -> TiedLinUcb:
    """GOB.Lin with each cluster merged into one node."""
    cluster = clusters(graph)
    member = np.eye(cluster.max() + 1)[cluster]
    return TiedLinUcb(_smoothing(member.T @ graph @ member), cluster, optimism)


def clusters(graph: Array) -> Array:
    """Nodes grouped by the likeness of their neighbourhoods, into at most the root of their number."""
    if len(graph) < 2:
        return np.zeros(len(graph), int)
    count = int(np.sqrt(len(graph)))
    return fclusterdata(graph + np.eye(len(graph)), count, "maxclust", method="ward") - 1


def _smoothing(graph: Array) -> Array:
    return np.linalg.inv(np.eye(len(graph)) + np.diag(graph.sum(axis=1)) - graph)
