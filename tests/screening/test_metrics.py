import itertools
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpc.detection.protocol import ranked
from cpc.screening.leaderboard import crossing
from cpc.screening.metrics import judge


def breaches(*merchants):
    return pl.DataFrame(
        {
            "breach": range(len(merchants)),
            "merchants": merchants,
            "leak_start": date(2026, 1, 1),
            "leak_end": date(2026, 1, 10),
        }
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from([None, 0, 1, 2]), min_size=6, max_size=6),
    st.sets(st.integers(0, 5), min_size=1, max_size=3),
)
def test_ties_score_their_mean_over_every_order(scores, guilty):
    suspects = ranked(
        pl.DataFrame({"merchant": range(6), "score": scores}, {"merchant": pl.Int64, "score": pl.Float64}), "test"
    )
    outcomes = []
    for order in itertools.permutations(range(6)):
        ranks = (
            np.flatnonzero([m in guilty for m in sorted(order, key=lambda m: 1 if scores[m] is None else -scores[m])])
            + 1
        )
        outcomes.append((ranks[0] == 1, ranks[0] <= 3, 1 / ranks[0], np.mean(np.arange(1, len(ranks) + 1) / ranks)))
    got = judge(suspects, breaches(*([merchant] for merchant in guilty)), 6, 3)
    assert [got[name] for name in ("top1", "topk", "reciprocal_rank", "average_precision")] == pytest.approx(
        np.mean(outcomes, axis=0)
    )


def test_alerts_and_windows():
    table = pl.DataFrame(
        {
            "merchant": [1, 2, 3],
            "score": [3, 2, 1],
            "alert": [True, True, False],
            "window_start": date(2026, 1, 6),
            "window_end": date(2026, 1, 20),
        }
    )
    got = judge(ranked(table, "test"), breaches([2, 3]), 10, 5)
    assert (got["innocent_alert"], got["alerted"], got["window_overlap"], got["average_precision"]) == (1, 1, 0.25, 0.5)


@pytest.mark.parametrize(
    ("merchant", "merchants", "credit"), [("2", "2456", 1), ("4", "4523", 1), ("4", "452", 0), ("4", "", 0)]
)
def test_a_suspect_is_credited_if_its_merchant_or_half_of_its_merchants_leaked(merchant, merchants, credit):
    table = pl.DataFrame({"merchant": [merchant], "merchants": [list(merchants)], "score": 1, "alert": True})
    got = judge(ranked(table, "test"), breaches([2, 3]), 10, 5)
    assert (got["top1"], got["alerted"], got["innocent_alert"]) == (credit, credit, 1 - credit)


def test_the_crossing_of_a_power_curve():
    assert crossing([(5, 0.2), (10, 0.7), (40, 0.9)])["victims_needed"] == 20
    assert crossing([(5, 0.2), (10, 0.7)])["victims_needed"] is None
