"""A breach that is already handled: a leak with a prior of one. It explains its victims, and raises no alert."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.hazards import Fit, Model

_MOST_NOTES = 10


class KnownLeak(Leak):
    """It says nothing of other merchants, so unlike a leak that was found it does not raise their prior."""

    kind = "known"

    def log_prior(self, model: Model) -> float:
        return 0.0


class KnownBreach(NamedTuple):
    site: int
    start: int
    end: int

    def claimed_by(self, fit: Fit) -> Fit:
        """The fit, claiming all the stated ticks. Where it shows no fraud, it explains none."""
        fit = replace(fit, start=self.start, end=self.end)
        return fit if fit.log_odds > 0 else replace(fit, given_hazard=np.zeros(len(fit.exposure.victims)))


def known_breaches(portfolio: Portfolio, known: pl.DataFrame | None) -> tuple[list[KnownBreach], list[str]]:
    """The breaches that are in this data, and a note on each whose merchant is not."""
    if known is None:
        return [], []
    is_group = pl.col("kind").eq_missing("group")
    key = pl.when(is_group).then(pl.col("chain").cast(pl.String)).otherwise(pl.col("merchant").cast(pl.String))
    sites = portfolio.sites.table.with_row_index("site").filter(pl.col("kind") != "terminal")
    known = known.with_columns(is_group=is_group, key=key).join(
        sites.select("site", is_group=is_group, key=key), on=["is_group", "key"], how="left", maintain_order="left"
    )
    missing = known.filter(pl.col("site").is_null())["key"].head(_MOST_NOTES)
    breaches = [
        KnownBreach(site, *portfolio.timeline.ticks_of(first, last))
        for site, first, last in known.drop_nulls("site").select("site", "window_start", "window_end").rows()
    ]
    notes = [f"The known breach at {key} is not in this data." for key in missing]
    return sorted({breach for breach in breaches if breach.start <= breach.end}), notes
