"""The places that can leak: merchants, their terminals and their chains."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cpc.tables import Array

NONE = -1
# How the prior belief in a leak is shared among kinds of site. Within a kind it grows with the root of the traffic.
_KIND_PRIOR = {"merchant": 1.0, "terminal": 0.25, "group": 0.15}


@dataclass(frozen=True)
class Sites:
    table: pl.DataFrame  # kind, merchant, terminal, chain, name, n, first, last, prior
    of_unit: dict[str, Array]  # per kind: each unit's site, or NONE

    @classmethod
    def of(cls, units: pl.DataFrame) -> "Sites":
        if units["terminal"].count():
            units = units.with_columns(
                pl.col("chain", "name").max().over("merchant"),
                pl.when(pl.col("terminal").count().over("merchant") > 1).then("terminal").alias("terminal"),
            )
        if units["chain"].count():
            units = units.with_columns(chain=pl.when(pl.col("merchant").n_unique().over("chain") > 1).then("chain"))
        tables, of_unit, count = [], {}, 0
        for kind, keys in (("merchant", ["merchant"]), ("terminal", ["merchant", "terminal"]), ("group", ["chain"])):
            members = units.drop_nulls(keys)
            if members.is_empty():
                continue
            others = (pl.col(name).first() for name in ("merchant", "terminal", "chain", "name") if name not in keys)
            table = members.group_by(keys, maintain_order=True).agg(
                *others, pl.col("n").sum(), pl.col("first").min(), pl.col("last").max(), units="number"
            )
            of_unit[kind] = np.full(len(units), NONE, np.int32)
            of_unit[kind][table["units"].explode()] = count + np.repeat(
                np.arange(len(table)), table["units"].list.len()
            )
            weight = pl.col("n").sqrt()
            tables.append(
                table.with_columns(kind=pl.lit(kind), prior=(_KIND_PRIOR[kind] * weight / weight.sum()).log())
            )
            count += len(table)
        table = pl.concat(tables, how="diagonal").drop("units")
        return cls(table.with_columns(terminal=pl.when(pl.col("kind") == "terminal").then("terminal")), of_unit)

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> Array:
        return self.table[name].to_numpy()

    def kind(self, site: int) -> str:
        return str(self.table["kind"][site])

    def units_of(self, site: int) -> Array:
        return np.flatnonzero(self.of_unit[self.kind(site)] == site)

    def shops_of(self, site: int) -> Array:
        """The merchant sites that a site is, has, or belongs to."""
        return np.unique(self.of_unit["merchant"][self.units_of(site)])

    @cached_property
    def merchants(self) -> pl.DataFrame:
        """Merchants come first among the sites."""
        return self.table.filter(kind="merchant").with_columns(site=pl.int_range(pl.len(), dtype=pl.Int32))

    def labels(self, sites: Array | list[int]) -> pl.DataFrame:
        return self.table[np.asarray(sites, int)].select(pl.col("merchant", "name").cast(pl.String))
