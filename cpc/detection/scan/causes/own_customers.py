"""A merchant that cheats its own customers. No card data leaves it, and its neighbours share its victims.

This cause shows in where the fraud takes place and not in the visits before it, so it is settled before the search.
"""

import numpy as np
import polars as pl

from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.tables import Array

_LEAST_CARDS, _LEAST_RISE = 4, 4
_CLEAR, _LIKELY = 10, 2  # log likelihood ratios
_MUCH_DISPUTED = 0.25  # of a merchant's traffic: more than thieves who spend among honest customers can make
_HABITS = ("card", "shop", "purchases", "first_visit", "last_visit")
_SPREE = 3  # ticks
_NEARLY_ALL = 0.9
_SMALL_AMOUNT = 0.2  # of the usual fraud's


class Outlets:
    """The merchants with far more fraud than their traffic explains, each with the `kind` of finding that it is."""

    def __init__(self, portfolio: Portfolio) -> None:
        self.portfolio, table = portfolio, _with_excess_fraud(portfolio)
        frauds = portfolio.frauds.join(table.select("shop"), on="shop")
        self.victims = frauds.group_by("card", "shop").agg(first_fraud=pl.min("tick"))
        self.habits = pl.DataFrame(schema=dict.fromkeys(_HABITS, pl.Int32))
        if len(table):
            habits = portfolio.queries.habits(portfolio.timeline, portfolio.cards[self.victims["card"].unique()])
            self.habits = (
                habits.join(portfolio.sites.merchants, on="merchant")
                .group_by("card", "shop")
                .agg(pl.sum("purchases"), pl.min("first_visit"), pl.max("last_visit"))
            )
        # An undisputed purchase in the days from a card's first fraud there may be the thief's too.
        first_fraud = pl.col("first_fraud")
        is_customer = (pl.col("first_visit") < first_fraud) | (pl.col("last_visit") > first_fraud + _SPREE)
        # But where nearly every victim has one on that very day, the merchant is charging twice.
        is_charged_twice = (pl.col("first_visit") == first_fraud).fill_null(False)
        own = (
            self.victims.join(self.habits, on=["card", "shop"], how="left")
            .group_by("shop")
            .agg(own=pl.when(is_charged_twice.mean() >= _NEARLY_ALL).then(pl.len()).otherwise(is_customer.sum()))
        )
        table = table.join(own, on="shop", how="left", maintain_order="left")
        self.table = table.with_columns(kind=_kind(portfolio))

    @property
    def findings(self) -> pl.DataFrame:
        return self.table.filter(pl.col("is_clear") | (pl.col("kind") == "own-customers"))

    @property
    def cheats(self) -> pl.DataFrame:
        return self.table.filter(kind="own-customers")

    def other_frauds(self) -> pl.DataFrame:
        """The frauds that a leak could have caused."""
        return self.portfolio.frauds.join(self.cheats.select("shop"), on="shop", how="anti", maintain_order="left")

    def hazard(self, intervals: RiskIntervals) -> Array:
        """Per episode: its hazard, if the merchant where it took place cheats and has no honest trade to show it.

        Its customers are then those who shop where its other victims do. So a card's chance is the share of such
        victims at the card's median merchant. One merchant in common, as after a leak, does not move a median.
        """
        doubtful = self.table.filter("is_much_disputed", pl.col("kind") != "own-customers").select("shop", "days")
        traffic = self.portfolio.sites.shops.select("n", used="shop")
        others = pl.col("purchases").sum().over("shop", "used") - pl.col("purchases")
        chances = (
            self.victims.join(doubtful, on="shop")
            .join(self.habits.rename({"shop": "used"}), on="card")
            .join(traffic, on="used")
            .with_columns(share=others / (pl.col("n") - pl.col("purchases") + 1))
            .group_by("card", "shop")
            .agg(hazard=-(1 - pl.median("share")).log() / pl.first("days"))
        )
        episodes = pl.DataFrame({"card": intervals.victims, "shop": intervals.episodes.shop})
        found = episodes.join(chances, on=["card", "shop"], how="left", maintain_order="left")
        return np.array(found["hazard"].fill_null(0.0), float)


def _with_excess_fraud(portfolio: Portfolio) -> pl.DataFrame:
    tick, cards, rise = pl.col("tick"), pl.col("fraud_cards"), pl.col("rise")
    usual_rate = len(portfolio.frauds) / portfolio.cards["n"].sum()
    share_of_life = (pl.col("days").clip(7) / (pl.col("last") - pl.col("first") + 1)).clip(0, 1)
    return (
        portfolio.frauds.drop_nulls("shop")
        .group_by("shop")
        .agg(
            frauds=pl.len(),
            fraud_cards=pl.col("card").n_unique(),
            start=tick.min(),
            end=tick.max(),
            days=(tick.quantile(0.9, "higher") - tick.quantile(0.1, "lower") + 1) / 0.8,  # stray frauds don't count
            amount=pl.median("amount"),
        )
        .filter(cards >= _LEAST_CARDS)
        .join(portfolio.sites.shops.select("merchant", "name", "n", "first", "last", "shop"), on="shop")
        .with_columns(traffic=pl.col("n") * share_of_life)
        .with_columns(expected_fraud_cards=pl.col("traffic") * usual_rate * cards / pl.col("frauds"))
        .with_columns(rise=cards / pl.col("expected_fraud_cards"))
        .with_columns(
            is_clear=cards * (rise.log() - 1) > _CLEAR,
            is_much_disputed=pl.col("frauds") >= _MUCH_DISPUTED * pl.col("traffic"),
        )
        .filter(rise >= _LEAST_RISE, pl.col("is_clear") | pl.col("is_much_disputed"))
        .sort("shop")
    )


def _kind(portfolio: Portfolio) -> pl.Expr:
    """Thieves bring cards from anywhere, so few of an outlet's victims are its customers. A cheat's victims are."""
    own = pl.col("own") / pl.col("fraud_cards")
    by_chance = 1 - (-(pl.col("n") - pl.col("frauds")) / len(portfolio.cards)).exp()
    evidence = pl.col("own") * ((own / by_chance).log() - 1 + by_chance / own)
    disputes_its_sales = pl.col("is_much_disputed") & (own >= 0.2)
    charges_again = pl.col("is_clear") & (pl.col("rise") >= 10) & (own >= 0.5)
    cheats = (own > by_chance) & (evidence > _LIKELY) & (disputes_its_sales | charges_again)
    is_test = pl.col("amount") < _SMALL_AMOUNT * pl.lit(portfolio.frauds["amount"].median(), pl.Float64)
    return (
        pl.when(cheats)
        .then(pl.lit("own-customers"))
        .when(is_test)
        .then(pl.lit("testing"))
        .otherwise(pl.lit("cash-out"))
    )
