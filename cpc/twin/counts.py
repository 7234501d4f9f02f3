"""The counts that the simple methods score. A trial breach is added to these, far quicker than to the rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Settings
from cpc.detection.scores import SCORES
from cpc.engine.base import Engine
from cpc.tables import Array, scalar

TRIALS = 200
_TRIAL_MERCHANTS = 10  # of about the right size, so that no rate is one merchant's
_CELLS = ("cards", "victims", "all_cards", "all_victims")
_FORMULAS = {
    weekly: [pl.sql_expr(score.formula).alias(name) for name, score in SCORES.items() if score.weekly == weekly]
    for weekly in (False, True)
}


@dataclass(frozen=True)
class Counts:
    """Each merchant's 2x2 table, as the simple methods count it: cards, victims, all_cards and all_victims."""

    whole: pl.DataFrame  # of the whole period, with the merchant's `number` and `transactions`; by number
    weekly: pl.DataFrame  # the same for each `week`, from 0

    @classmethod
    def of(cls, engine: Engine, merchants: pl.DataFrame) -> Counts:
        """Of the engine's `transactions`. `merchants` are their tallies."""
        for view, sql in exposure_views(Settings()).items():
            engine.define(view, sql)
        whole, weekly = (
            engine.query(f"SELECT * FROM {view}").join(merchants, on="merchant")
            for view in ("cooccurrence", "weekly_cooccurrence")
        )
        weekly = weekly.select("number", *_CELLS, week=pl.col("week") - pl.col("week").min())
        return cls(whole.select("number", "transactions", *_CELLS).sort("number"), weekly.sort("number", "week"))

    def scores(self) -> pl.DataFrame:
        """A row for each merchant, and a column for each method."""
        worst_week = self.weekly.select("number", *_FORMULAS[True]).group_by("number").max()
        whole = self.whole.select("number", *_FORMULAS[False])
        return whole.join(worst_week, on="number", how="left", maintain_order="left").select(*SCORES).fill_null(0)

    def after_breach_elsewhere(self, victims: float) -> Counts:
        """With so many more victims, who shop as other cards do."""
        share = victims / scalar(self.whole["all_cards"].max())
        more = [
            pl.col("victims") + share * (pl.col("cards") - pl.col("victims")),
            pl.col("all_victims") + share * (pl.col("all_cards") - pl.col("all_victims")),
        ]
        return Counts(self.whole.with_columns(more), self.weekly.with_columns(more))

    def customers_in(self, weeks: range) -> Array:
        """Each merchant's customers in these weeks: the sum of its weekly counts, less those who came back.

        A merchant's customers are taken to grow as a power of the weeks, from those of one week to those of all.
        """
        all_weeks = max(scalar(self.weekly["week"].max()) + 1, 2)
        is_within = pl.col("week").is_between(weeks.start, weeks.stop, closed="left")
        sums = self.weekly.group_by("number").agg(ever=pl.sum("cards"), within=pl.col("cards").filter(is_within).sum())
        ever, within = sums.sort("number").drop("number").to_numpy().T
        power = min(np.log(len(weeks)) / np.log(all_weeks), 1)
        return within * (self.whole["cards"].to_numpy() / ever) ** power

    def breached(self, merchants: TrialMerchants, used: float, weeks: range, rng: np.random.Generator) -> Counts:
        """A table for each of TRIALS breaches, in which a share is `used` of one of these merchants' customers."""
        chosen = rng.integers(len(merchants.rows), size=TRIALS)
        exposed, whole = merchants.customers[chosen], self.whole[merchants.rows[chosen]]
        added = rng.binomial(exposed, used * (1 - whole["victims"] / whole["cards"]).to_numpy())
        trials = whole.with_columns(trial=np.arange(TRIALS), added=added, exposed=exposed)
        weekly = trials.select("number", "trial", "added", "exposed").join(
            self.weekly.filter(pl.col("week").is_in(list(weeks))), on="number", maintain_order="left_right"
        )
        # A week's customers are some of the exposed, so its new victims are drawn from them without replacement.
        stolen, everyone = weekly["added"].to_numpy(), weekly["exposed"].to_numpy()
        in_week = np.minimum(weekly["cards"].to_numpy().astype(int), everyone)
        here = rng.hypergeometric(stolen, everyone - stolen, in_week)
        share_shopping = weekly["all_cards"].to_numpy() / scalar(self.whole["all_cards"].max())
        anywhere = here + (stolen - here) * share_shopping
        return Counts(_with_victims(trials, added, added), _with_victims(weekly, here, anywhere))


class TrialMerchants(NamedTuple):
    """Some merchants of a `Counts`."""

    rows: Array  # their places in `whole`
    customers: Array  # in the weeks of a breach; at least 1

    @classmethod
    def nearest(cls, customers: Array, wanted: float) -> TrialMerchants:
        """Given every merchant's customers, those with about the `wanted` number."""
        whole_numbers = np.maximum(customers.round().astype(int), 1)
        rows = np.argsort(np.abs(np.log(np.maximum(customers, 0.1) / wanted)), kind="stable")[:_TRIAL_MERCHANTS]
        return cls(rows, whole_numbers[rows])


def _with_victims(tables: pl.DataFrame, here: Array, anywhere: Array) -> pl.DataFrame:
    return tables.with_columns(
        number="trial",
        victims=pl.min_horizontal(pl.col("victims") + here, "cards"),
        all_victims=pl.min_horizontal(pl.col("all_victims") + anywhere, "all_cards"),
    )
