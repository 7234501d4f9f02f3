"""BreachRadar (Araujo et al., SDM 2017), as a plug-in for comparison.

The method appears to be patented, so it is not part of the cpc package. Check its licence before any other use.
Each victim's blame is shared among the merchant-weeks that it visited, in proportion to their breach rates, and each
rate is then the smoothed share of blame among that week's cards.
"""

import numpy as np
import polars as pl

PRIOR_BLAME, PRIOR_CARDS, ROUNDS = 0.2, 15.2, 30
LEAST_VICTIMS = 5


def score(transactions: pl.LazyFrame) -> pl.DataFrame:
    visits = (
        transactions.with_columns(first_fraud=pl.col("timestamp").filter("fraud").min().over("card"))
        .filter((pl.col("timestamp") < pl.col("first_fraud")).fill_null(True), pl.col("merchant").is_not_null())
        .select(
            "merchant", "card", week=pl.col("timestamp").dt.truncate("1w"), victim=pl.col("first_fraud").is_not_null()
        )
        .unique()
        .collect()
    )
    buckets = visits.group_by("merchant", "week").agg(cards=pl.len(), victims=pl.col("victim").sum())
    buckets = buckets.filter(pl.col("victims") >= LEAST_VICTIMS).sort("merchant", "week").with_row_index("bucket")
    edges = visits.filter("victim").join(buckets, on=["merchant", "week"]).sort("bucket", "card")
    bucket, victim = edges["bucket"].to_numpy(), edges["card"].rank("dense").to_numpy()
    rate = np.ones(len(buckets))
    for _ in range(ROUNDS):
        blame = rate[bucket] / np.bincount(victim, rate[bucket])[victim]
        rate = (np.bincount(bucket, blame, len(buckets)) + PRIOR_BLAME) / (buckets["cards"].to_numpy() + PRIOR_CARDS)
    worst = buckets.with_columns(score=rate).sort("score", "week").group_by("merchant").last()
    start = pl.col("week").dt.date()
    return worst.select("merchant", "score", window_start=start, window_end=start + pl.duration(days=6))
