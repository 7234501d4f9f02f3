import numpy as np
from scipy.cluster.vq import kmeans2

from cpc.twin.sketch import Sketch, nearest


def test_the_sketch_is_within_a_tenth_of_full_k_means():
    rng, k = np.random.default_rng(0), 8
    points = rng.normal(0, 3, (12, 5))[rng.integers(12, size=30_000)] + rng.normal(size=(30_000, 5))
    sketch = Sketch(k, 5, rng)
    for batch in np.array_split(points, 30):
        sketch.add(batch)
        assert len(sketch.weights) <= k * np.log2(len(points)) + 2
    full = min(nearest(points, kmeans2(points, k, 20, minit="++", seed=seed)[0])[1].sum() for seed in range(5))
    assert sketch.weights.sum() == len(points)
    assert nearest(points, sketch.clusters())[1].sum() < 1.1 * full
