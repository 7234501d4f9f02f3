"""The places that can leak: merchants, their terminals and their groups. A site is a set of units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cpc.tables import Array

NONE = -1  # kernels test for a negative number instead, since numba's cache would miss a change here
_LEVELS = {"merchant": ["merchant"], "terminal": ["merchant", "terminal"], "group": ["chain"]}


@dataclass(frozen=True)
class Sites:
    """Sites of one level don't overlap. Those that do, such as a merchant and its group, are on different levels."""

    table: pl.DataFrame  # kind, merchant, terminal, chain, name, region, n, first, last, share
    of_unit: dict[str, Array]  # per level: each unit's site, or NONE

    @classmethod
    def of(cls, units: pl.DataFrame) -> Sites:
        # A merchant's only terminal, and a group's only merchant, are no sites of their own.
        if units["terminal"].count():
            has_several = pl.col("terminal").drop_nulls().n_unique().over("merchant") > 1
            units = units.with_columns(terminal=pl.when(has_several).then("terminal"))
        if units["chain"].count():
            units = units.with_columns(pl.col("chain").max().over("merchant"))
            units = units.with_columns(chain=pl.when(pl.col("merchant").n_unique().over("chain") > 1).then("chain"))
        tables, of_unit, count = [], {}, 0
        for kind, keys in _LEVELS.items():
            members = units.drop_nulls(keys)
            if members.is_empty():
                continue
            labels = [name for name in ("merchant", "terminal", "chain", "name", "region") if name not in keys]
            table = members.group_by(keys, maintain_order=True).agg(
                pl.max(*labels), pl.sum("n"), pl.min("first"), pl.max("last"), units="number"
            )
            of_unit[kind] = np.full(len(units), NONE, np.int32)
            numbers = count + np.arange(len(table))
            of_unit[kind][table["units"].explode()] = np.repeat(numbers, table["units"].list.len())
            # A site's share of the prior grows with the root of its traffic: thieves prefer large ones a little.
            weight = pl.col("n").sqrt()
            tables.append(table.drop("units").with_columns(kind=pl.lit(kind), share=weight / weight.sum()))
            count += len(table)
        return cls(pl.concat(tables, how="diagonal"), of_unit)

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> Array:
        return self.table[name].to_numpy()

    def kind(self, site: int) -> str:
        return str(self.table["kind"][site])

    def units_of(self, site: int) -> Array:
        return np.flatnonzero(self.of_unit[self.kind(site)] == site)

    @cached_property
    def merchants(self) -> pl.DataFrame:
        """Merchants come first among the sites."""
        return self.table.filter(kind="merchant").with_columns(site=pl.int_range(pl.len(), dtype=pl.Int32))

    @property
    def regions(self) -> Array:
        """For each merchant, a number for its region, or NONE."""
        return (self.merchants["region"].rank("dense").cast(pl.Int32) - 1).fill_null(NONE).to_numpy()

    def labels(self, sites: Array | list[int]) -> pl.DataFrame:
        return self.table[np.asarray(sites, int)].select(pl.col("merchant", "name").cast(pl.String))
