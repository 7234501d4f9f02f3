"""How hard a portfolio is for the simple methods: their scores of innocent merchants, and their trial rates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Settings
from cpc.detection.scores import SCORES
from cpc.engine.base import Engine
from cpc.scenario.settings import Breach
from cpc.seeds import stream
from cpc.tables import Array, scalar
from cpc.twin.document import LEAST_CARDS, Figures, Signature, TrialRates

TRIAL_VICTIMS = (5, 10, 20, 40, 80)
TRIALS = 200
_TRIAL_MERCHANTS = 10  # of about the right size, so that no rate is one merchant's
_NEARLY = 0.7  # a size is possible if those merchants give this share of its victims
_SIZES = {"20 to 99 cards": (LEAST_CARDS, 99), "100 to 999 cards": (100, 999), "1000 cards or more": (1_000, np.inf)}
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_MERCHANTS_ABOVE = 5  # a quantile has at least this many merchants beyond it, so it is never a maximum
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

    def breached(self, merchants: Merchants, used: float, weeks: range, rng: np.random.Generator) -> Counts:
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


class Merchants(NamedTuple):
    """Some merchants of a `Counts`."""

    rows: Array  # their places in `whole`
    customers: Array  # in the weeks of a breach; at least 1

    @classmethod
    def nearest(cls, customers: Array, wanted: float) -> Merchants:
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


class TrialScores(NamedTuple):
    """Each array's axes are the breach's size, the trial and the method."""

    breached: Array
    innocent: Array  # the highest score of any other merchant
    possible: list[int]  # the sizes for which the portfolio has large enough merchants

    @classmethod
    def of(cls, counts: Counts, breach: Breach, days: int) -> TrialScores:
        """Of breaches like this one, of each size. They are added to the counts, and not to rows, so are cheap."""
        weeks = weeks_of(days // 5, (breach.leak_end - breach.leak_start).days + 1)
        with_victims = Counts(counts.whole, counts.weekly.filter(pl.col("victims") > 0))
        customers = counts.customers_in(weeks)
        breached, innocent, possible = [], [], []
        for victims in TRIAL_VICTIMS:
            merchants = Merchants.nearest(customers, victims / breach.used)
            breached.append(counts.breached(merchants, breach.used, weeks, stream(0, "trials")).scores().to_numpy())
            innocent.append(with_victims.after_breach_elsewhere(victims).scores().max().to_numpy())
            if np.median(merchants.customers) * breach.used >= _NEARLY * victims:
                possible.append(victims)
        return cls(np.array(breached), np.array(innocent), possible)

    def rates(self, rival: Array | float = -np.inf) -> Figures:
        """How often each method ranks the breach first; beside one more innocent merchant, if its scores are given."""
        first = (self.breached > np.maximum(self.innocent, rival)).mean(axis=1)
        return {
            trial_name(method, f"{victims} victims"): first[size, number]
            for number, method in enumerate(SCORES)
            for size, victims in enumerate(TRIAL_VICTIMS)
        }

    def by_method(self) -> TrialRates:
        """For the possible sizes, in steps of 0.05."""
        rates, sizes = self.rates(), [f"{victims} victims" for victims in self.possible]
        return {method: {size: round(20 * rates[trial_name(method, size)]) / 20 for size in sizes} for method in SCORES}


def trial_name(method: str, size: str) -> str:
    return f"{method} at {size}"


def weeks_of(first_day: int, days: int) -> range:
    first = round(first_day / 7)
    return range(first, first + max(round(days / 7), 1))


def failure_signature(counts: Counts) -> Signature:
    """Quantiles of each method's scores, by the merchants' size."""
    signature: Signature = {method: {} for method in SCORES}
    scores = counts.scores()
    for name, band in _SIZES.items():
        for column in scores.filter(counts.whole["cards"].is_between(*band)):
            if quantiles := _quantiles(column):
                signature[column.name][name] = quantiles
    return signature


def _quantiles(scores: pl.Series) -> Figures:
    return {
        name: np.quantile(scores, quantile)
        for name, quantile in _QUANTILES.items()
        if round(len(scores) * (1 - quantile), 6) >= _MERCHANTS_ABOVE
    }
