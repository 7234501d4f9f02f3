"""Kinds of merchant, linked where they share customers."""

from functools import cached_property

import numpy as np
import polars as pl

from cpc.engine.base import Engine
from cpc.tables import Array

MAX_SEGMENTS = 24
_SIZE_BANDS = ("smallest", "small", "large", "largest")


class Segments:
    """By category where the data has one, else by size."""

    def __init__(self, engine: Engine, table: str) -> None:
        self._engine, self._table = engine, table
        category = "max(category)" if "category" in engine.columns(table) else "NULL"
        merchants = engine.query(f"""
            SELECT merchant, count(*) AS n, CAST({category} AS VARCHAR) AS category FROM {table}
            WHERE merchant IS NOT NULL GROUP BY merchant""").sort("n")
        if merchants["category"].count():
            traffic = merchants.drop_nulls("category").group_by("category").agg(pl.sum("n"))
            names = traffic.sort("n", "category", descending=True)["category"].head(MAX_SEGMENTS - 1).to_list()
            segment = pl.col("category").replace_strict(names, range(len(names)), default=len(names))
            self.names = [*names, "other"]
        else:  # each band has a quarter of the traffic
            self.names = list(_SIZE_BANDS)
            segment = (pl.col("n").cum_sum().max().over("n") * len(self.names) - 1) // pl.col("n").sum()
        self._merchants = merchants.select("merchant", segment=segment.cast(pl.Int32))
        self._by_merchant: dict[str, int] = dict(self._merchants.cast({"merchant": pl.String}).rows())

    def of(self, merchant: str) -> int:
        return self._by_merchant.get(merchant, 0)

    @cached_property
    def graph(self) -> Array:
        """Two segments are linked where the Jaccard overlap of their customers is at least the median pair's."""
        self._engine.register("segments", self._merchants)
        habits = self._engine.query(f"""
            SELECT used, count(*) AS cards FROM (
                SELECT bit_or(1 << s.segment) AS used FROM {self._table} t JOIN segments s ON t.merchant = s.merchant
                GROUP BY t.card
            ) c GROUP BY used ORDER BY used""")
        uses = habits["used"].to_numpy()[:, None] >> np.arange(len(self.names)) & 1
        shared = uses.T * habits["cards"].to_numpy() @ uses
        overlap = shared / np.maximum(np.add.outer(shared.diagonal(), shared.diagonal()) - shared, 1)
        np.fill_diagonal(overlap, 0)
        typical = np.median(overlap[overlap > 0]) if overlap.any() else 1
        return (overlap >= typical).astype(float)
