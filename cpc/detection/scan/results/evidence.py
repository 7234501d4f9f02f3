"""The evidence for each leak: a row per victim, with its legitimate purchase there and the fraud that followed."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.protocol import EVIDENCE
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.victims import read_cited_rows
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.results.counts import outcomes
from cpc.tables import conform

LOSS_TICKS = 30  # fraud this soon after a victim's first counts as lost to the leak
_CITED = pl.Schema(
    {
        "victim": pl.Int64(),
        "merchant": pl.String(),
        "name": pl.String(),
        "terminal": pl.String(),
        "entry_mode": pl.String(),
        "amount": pl.Float64(),
        "declined": pl.Boolean(),
        "reported_at": pl.Date(),
        "timestamp": pl.Datetime("us"),
        "fraud": pl.Boolean(),
    }
)


class Victims(NamedTuple):
    """One leak's `fraud_cards`."""

    cards: pl.DataFrame  # card (its number), and the ticks of its visit and its first_fraud
    losses: pl.DataFrame  # those of the portfolio's frauds that count as lost to the leak
    units: pl.DataFrame  # the keys of the units whose purchases leaked

    @classmethod
    def of(cls, fit: Fit, portfolio: Portfolio, background: Background) -> Victims:
        assert isinstance(fit.cause, Leak)
        found = outcomes(fit, fit.exposed, background)
        rows = fit.exposed[found.is_victim]
        ticks = {"visit": fit.exposure.tick[rows], "first_fraud": fit.exposure.until[rows] - 1}
        cards = pl.DataFrame({"card": found.card[found.is_victim], **ticks})
        cards = cards.unique("card", keep="first", maintain_order=True)
        losses = portfolio.frauds.join(cards, on="card", maintain_order="left")
        losses = losses.filter((pl.col("tick") - pl.col("first_fraud")).is_between(0, LOSS_TICKS))

        sites = portfolio.sites
        at_site = sites.units_of(fit.cause.site)
        level, leaked = ("shop", fit.shops) if fit.terminals is None else ("terminal", fit.terminals)
        units = portfolio.units[at_site[np.isin(sites.of_unit[level][at_site], leaked)]]
        modes = [mode for mode in units["mode"].unique() if fit.capture.takes(mode)]
        return cls(cards, losses, units.filter(pl.col("mode").is_in(modes)).select(portfolio.queries.unit_keys))


def list_evidence(victims_by_rank: dict[int, Victims], portfolio: Portfolio) -> pl.DataFrame:
    """In order of rank, and of the time of the purchase."""
    if not any(len(victims.cards) for victims in victims_by_rank.values()):
        return EVIDENCE.to_frame()
    cards = pl.concat(_with_losses(one).with_columns(rank=rank) for rank, one in victims_by_rank.items())
    cards = cards.with_columns(card=portfolio.cards["card"].gather(cards["card"]), victim=pl.int_range(pl.len()))
    # An approved row is cited before a declined one, and then the earliest. The other keys only break ties.
    rows = conform(read_cited_rows(portfolio, cards), _CITED).sort(
        "declined", "timestamp", "merchant", "terminal", "entry_mode", "amount", "name", "reported_at"
    )

    keys = portfolio.queries.unit_keys
    leaking = pl.concat(one.units.cast(pl.String).with_columns(rank=rank) for rank, one in victims_by_rank.items())
    purchases = (
        rows.filter(~pl.col("fraud"))
        # Of one day's rows the largest is the purchase, where another is its pre-authorisation.
        .sort("declined", "amount", descending=[False, True], nulls_last=[False, True], maintain_order=True)
        .join(cards.select("victim", "rank"), on="victim", maintain_order="left")
        .join(leaking, on=["rank", *keys], how="semi", nulls_equal=True, maintain_order="left")
        .unique("victim", keep="first")
        .select(
            "victim", "merchant", "name", "terminal", "entry_mode", purchased_at="timestamp", purchase_amount="amount"
        )
    )
    frauds = (
        rows.filter("fraud")
        .sort("timestamp", maintain_order=True)
        .unique("victim", keep="first")
        .select(
            "victim",
            first_fraud_at="timestamp",
            fraud_merchant="merchant",
            fraud_name="name",
            reported_on="reported_at",
        )
    )
    evidence = cards.join(purchases, on="victim", how="left").join(frauds, on="victim", how="left")
    return conform(evidence, EVIDENCE).sort("rank", "purchased_at", "card")


def _with_losses(victims: Victims) -> pl.DataFrame:
    """Amounts in different currencies are never added: a card's `loss` is in the one in which it first lost money."""
    is_unpriced = pl.col("amount").fill_null(0) == 0
    by_currency = (
        victims.losses.sort(is_unpriced, maintain_order=True)
        .group_by("card", "currency", maintain_order=True)
        .agg(frauds=pl.len(), loss=pl.when(pl.count("amount") > 0).then(pl.sum("amount").round(2)))
    )
    others = pl.format("{} {}", "loss", "currency").str.strip_chars().slice(1).str.join("; ")
    by_card = by_currency.group_by("card").agg(pl.sum("frauds"), pl.first("loss", "currency"), other_losses=others)
    by_card = by_card.with_columns(pl.col("currency", "other_losses").replace("", None))
    return victims.cards.join(by_card, on="card", how="left", maintain_order="left")
