"""A BIN attack: thieves try runs of guessed numbers at one merchant, and go on to use the few that are real."""

import math

import polars as pl

from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.hazards import Cause, Fit, Model

_LEAST_GUESSES = 10  # in one tick
_LEAST_SHARE = 0.25  # of the merchant's usual traffic, since every large one sees some mistyped numbers


def attacks(portfolio: Portfolio) -> dict[int, list[int]]:
    """For each shop, the ticks at which many numbers were tried there that are approved nowhere."""
    if len(portfolio.guessed) < _LEAST_GUESSES:
        return {}
    usual_traffic = pl.col("n") / portfolio.timeline.length
    found = (
        portfolio.queries.attempts(portfolio.timeline, portfolio.guessed)
        .join(portfolio.sites.merchants, on="merchant")
        .group_by("shop", "tick")
        .agg(pl.sum("cards"))
        .join(portfolio.sites.shops, on="shop")
        .filter(pl.col("cards") >= _LEAST_GUESSES, pl.col("cards") >= _LEAST_SHARE * usual_traffic)
    )
    return dict(found.group_by("shop").agg("tick").rows())


class BinAttack(Leak):
    """To the model it is a leak of the cards seen in those ticks, but one that has already shown itself."""

    kind = "bin-attack"

    def log_prior(self, model: Model) -> float:
        return math.log(self.prior)

    def variants(self, fit: Fit) -> list[Cause]:
        return []
