"""Streaming k-means (Shindler, Wong and Meyerson): one pass, holding about k log n weighted centroids."""

import math

import numpy as np

from cpc.compiled import kernel
from cpc.tables import Array

_GROWTH = 1.5
_RESTARTS, _LLOYD_STEPS = 8, 30


class Sketch:
    def __init__(self, k: int, dimensions: int, rng: np.random.Generator) -> None:
        self.k, self.rng, self.seen = k, rng, 0
        self.centroids, self.weights = np.empty((0, dimensions)), np.empty(0)
        self.threshold = 1e-6  # the squared distance at which a point surely starts a centroid of its own

    def add(self, points: Array) -> None:
        self.seen += len(points)
        room, weights = math.ceil(self.k * math.log2(self.seen + 2)), np.ones(len(points))
        while len(points):
            taken = self._absorb(points, weights, room)
            points, weights = points[taken:], weights[taken:]
            while len(self.weights) > room:  # too many: raise the threshold, and sketch the sketch
                self.threshold *= _GROWTH
                old = self.centroids, self.weights
                self.centroids, self.weights = self.centroids[:0], self.weights[:0]
                self._absorb(*old, len(old[1]))

    def clusters(self) -> Array:
        return k_means(self.centroids, self.weights, self.k, self.rng)

    def labels(self, points: Array) -> Array:
        return nearest(points, self.clusters())[0]

    def _absorb(self, points: Array, weights: Array, room: int) -> int:
        centroids, mass = np.zeros((room + 1, points.shape[1])), np.zeros(room + 1)
        count = len(self.weights)
        centroids[:count], mass[:count] = self.centroids, self.weights
        count, taken = _absorb(
            centroids, mass, count, np.ascontiguousarray(points), weights, self.threshold * self.rng.random(len(points))
        )
        self.centroids, self.weights = centroids[:count], mass[:count]
        return taken


def k_means(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """The best of several weighted k-means++ runs."""
    runs = []
    for _ in range(_RESTARTS):
        centres = points[[rng.choice(len(points), p=weights / weights.sum())]]
        while len(centres) < k and (pull := weights * nearest(points, centres)[1]).sum() > 0:
            centres = np.vstack([centres, points[rng.choice(len(points), p=pull / pull.sum())]])
        for _ in range(_LLOYD_STEPS):
            member = np.eye(len(centres))[nearest(points, centres)[0]].T * weights
            centres = (member @ points + 1e-12 * centres) / (member.sum(axis=1, keepdims=True) + 1e-12)
        runs.append((weights @ nearest(points, centres)[1], centres))
    return min(runs, key=lambda run: run[0])[1]


def nearest(points: Array, centres: Array) -> tuple[Array, Array]:
    """Each point's nearest centre, and the squared distance to it."""
    distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)


@kernel
def _absorb(
    centroids: Array, mass: Array, count: int, points: Array, weights: Array, thresholds: Array
) -> tuple[int, int]:
    """Take points until the centroids are full. Return how many centroids there are, and how many points were taken."""
    for point in range(len(points)):
        closest, least = 0, np.inf
        for centroid in range(count):
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[point, axis] - centroids[centroid, axis]) ** 2
            if distance < least:
                closest, least = centroid, distance
        if weights[point] * least > thresholds[point]:
            closest, count = count, count + 1
        mass[closest] += weights[point]
        for axis in range(points.shape[1]):
            centroids[closest, axis] += (
                (points[point, axis] - centroids[closest, axis]) * weights[point] / mass[closest]
            )
        if count == len(mass):
            return count, point + 1
    return count, len(points)
