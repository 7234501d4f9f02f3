"""Kinds of merchant, linked where they share customers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.engine.base import Engine
from cpc.tables import Array

MAX_SEGMENTS = 24
_SIZE_BANDS = ("smallest", "small", "large", "largest")


@dataclass(frozen=True)
class Segments:
    """By category where the data has one, else by size."""

    names: list[str]
    by_merchant: dict[str, int]
    graph: Array

    @classmethod
    def found_in(cls, engine: Engine, table: str) -> Segments:
        category = "CAST(max(category) AS VARCHAR)" if "category" in engine.columns(table) else "CAST(NULL AS VARCHAR)"
        merchants = engine.query(
            f"SELECT merchant, count(*) AS n, {category} AS category FROM {table} WHERE merchant IS NOT NULL "
            "GROUP BY merchant"
        ).sort("n")
        if merchants["category"].count():
            traffic = (
                merchants.drop_nulls("category")
                .group_by("category")
                .agg(pl.col("n").sum())
                .sort("n", "category", descending=True)
            )
            names = traffic["category"].head(MAX_SEGMENTS - 1).to_list()
            segment = pl.col("category").replace_strict(names, range(len(names)), default=len(names))
            names.append("other")
        else:  # each band has a quarter of the traffic
            names = list(_SIZE_BANDS)
            segment = (pl.col("n").cum_sum().max().over("n") * len(names) - 1) // pl.col("n").sum()
        merchants = merchants.select("merchant", segment=segment.cast(pl.Int32))
        engine.register("segments", merchants)
        habits = engine.query(f"""
            SELECT used, count(*) AS cards FROM (
                SELECT bit_or(1 << s.segment) AS used FROM {table} t JOIN segments s ON t.merchant = s.merchant
                GROUP BY t.card
            ) c GROUP BY used ORDER BY used""")
        uses = habits["used"].to_numpy()[:, None] >> np.arange(len(names)) & 1
        shared = uses.T * habits["cards"].to_numpy() @ uses
        overlap = shared / np.maximum(np.add.outer(shared.diagonal(), shared.diagonal()) - shared, 1)
        np.fill_diagonal(overlap, 0)
        typical = np.median(overlap[overlap > 0]) if overlap.any() else 1
        return cls(names, dict(merchants.cast({"merchant": pl.String}).rows()), (overlap >= typical).astype(float))

    def of(self, merchant: str) -> int:
        return self.by_merchant.get(merchant, 0)
