import numpy as np
import pytest

from cpc.intervals import mean_interval, worlds_needed


@pytest.mark.parametrize(("count", "bounds"), [(20, (0, 1)), (4, None), (30, None)])
def test_intervals_cover_the_mean_about_95_times_in_100(count, bounds):
    rng = np.random.default_rng(0)
    samples = rng.random((400, count)) < 0.9 if bounds else rng.normal(0.9, 1, (400, count))
    intervals = [mean_interval(sample, bounds) for sample in samples]
    assert np.mean([interval["low"] <= 0.9 <= interval["high"] for interval in intervals]) == pytest.approx(
        0.95, abs=0.04
    )


def test_all_hits_are_not_certainty():
    assert 0.8 < mean_interval([1] * 20, (0, 1))["low"] < 0.92


def test_worlds_needed_follows_the_paired_test_formula():
    differences = [1] * 300 + [-1] * 200 + [0] * 500
    assert worlds_needed(differences, (-1, 1)) == pytest.approx(2.8**2 * 0.49 / 0.1**2, rel=0.01)
