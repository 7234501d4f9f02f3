"""Each merchant's worst fortnight: its customers' later fraud, in standard deviations above the usual."""

import polars as pl


def score(transactions: pl.LazyFrame) -> pl.DataFrame:
    first_fraud = pl.col("timestamp").filter("fraud").min().over("card")
    visits = (
        transactions.with_columns(first_fraud=first_fraud, window_start=pl.col("timestamp").dt.truncate("2w").dt.date())
        .filter((pl.col("timestamp") < pl.col("first_fraud")).fill_null(True))
        .unique(["merchant", "window_start", "card"])
    )
    counts = visits.group_by("merchant", "window_start").agg(cards=pl.len(), victims=pl.col("first_fraud").count())
    usual = pl.col("cards") * (pl.col("victims").sum() / pl.col("cards").sum()).over("window_start")
    scored = counts.with_columns(score=(pl.col("victims") - usual) / (usual + 2).sqrt())
    worst = scored.sort("score", "window_start").group_by("merchant").last()
    return worst.with_columns(window_end=pl.col("window_start") + pl.duration(days=13)).collect()
