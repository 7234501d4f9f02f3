from contextlib import closing
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cpc.ingest.standard import engine_on
from cpc.twin.counts import Counts, TrialMerchants
from tests.worlds import START, honest, with_background, with_fraud

WEEKS = range(2, 5)
MONDAY = START - timedelta(START.weekday())  # of week 0


def counts_of(rows):
    with closing(engine_on(rows)) as engine:
        return Counts.of(engine, pl.DataFrame({"merchant": range(40), "number": range(40), "transactions": 0}))


def customers(rows, merchant):
    first, end = (MONDAY + timedelta(weeks=week) for week in (WEEKS.start, WEEKS.stop))
    visits = rows.filter(pl.col("timestamp").is_between(first, end, "left"), merchant=merchant)
    return visits["card"].unique().sort().to_numpy()


def test_a_breach_added_to_the_counts_scores_as_one_planted_in_the_rows():
    rows, rng = with_background(honest(1000, each=10), 0.03), np.random.default_rng(0)
    counts, exposed = counts_of(rows), customers(rows, 10)
    estimated = counts.customers_in(WEEKS)
    assert estimated == pytest.approx([len(customers(rows, merchant)) for merchant in range(40)], rel=0.15)

    merchant = TrialMerchants(np.array([10]), estimated[[10]].round().astype(int))
    added = counts.breached(merchant, 0.25, WEEKS, rng).scores().mean()
    planted = []
    for _ in range(12):
        victims = rng.choice(exposed, round(0.25 * len(exposed)), replace=False)
        planted.append(counts_of(with_fraud(rows, victims, np.full(len(victims), 49))).scores()[10])
    for method in ("count", "llr", "llr-weekly"):
        assert added[method].item() == pytest.approx(pl.concat(planted)[method].mean(), rel=0.1), method
