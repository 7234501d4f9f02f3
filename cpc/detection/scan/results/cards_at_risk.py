"""The forecast: each exposed card's chance of a fraud that the issuer does not know of yet."""

import numpy as np
import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.hazards import Fit
from cpc.tables import Array, scalar

HORIZON = 90  # ticks ahead
_PRIOR_VICTIMS = 10  # the weight of all cards' mean loss, beside that of a leak's own victims
_NEGLIGIBLE = 1e-4  # of the posterior


def cards_at_risk(
    fit: Fit, probability: float, losses: pl.DataFrame, portfolio: Portfolio, settings: Settings
) -> pl.DataFrame:
    """The open cards used in the window, and those used just outside it whose risk is still worth a new card."""
    assert fit.posterior is not None
    exposure, intervals = fit.exposure, fit.exposure.intervals
    is_clean = (exposure.episode == NONE) & (exposure.interval < len(portfolio.cards))
    rows = np.flatnonzero(is_clean)
    tick, previous = exposure.tick[rows], exposure.previous[rows]
    exposed = fit.posterior.chance_exposed(tick, previous)
    chance = 1 - (1 - _chance_ahead(fit)[tick]) ** exposure.susceptibility[rows]
    currency, loss = _loss_per_victim(losses, portfolio.frauds, settings.typical_loss)
    # A card that has gone quiet may be closed, but one that a thief uses comes back to life, so it stays listed.
    cards = (
        pl.DataFrame(
            {
                "number": intervals.card[exposure.interval[rows]],
                "tick": tick,
                "shop": exposure.shop[rows],
                "in_window": np.isin(rows, fit.exposed),
                "exposed": exposed,
                "chance": probability * exposed * chance,
            }
        )
        .group_by("number", maintain_order=True)
        .agg(
            pl.col("in_window").any(),
            pl.sum("chance"),
            pl.col("tick", "shop").sort_by("in_window", "exposed", "tick").last(),
        )
        .filter(pl.col("in_window") | (pl.col("chance") * loss > settings.reissue_cost))
    )
    is_worth_it = pl.col("expected_loss") > settings.reissue_cost
    cards = cards.select(
        card=portfolio.cards["card"].gather(cards["number"]),
        shop="shop",
        exposed_on=portfolio.timeline.dates(cards["tick"].to_numpy()),
        fraud_chance=pl.col("chance").round(4),
        expected_loss=(pl.col("chance") * loss).round(2),
        currency=pl.lit(currency, pl.String),
    ).with_columns(action=pl.when(is_worth_it).then(pl.lit("reissue")).otherwise(pl.lit("watch")))
    return cards.join(portfolio.queries.closed_cards(cards), on="card", how="anti", maintain_order="left")


def _chance_ahead(fit: Fit) -> Array:
    """For a card exposed at each tick, with no fraud so far: the posterior mean of 1 - exp(-intensity * mass left).

    The mass left is that of the horizon, and that of the past whose claims have not been made yet.
    """
    assert fit.posterior is not None
    grid, uses, length = fit.posterior.likelihood.grid, fit.posterior.uses, fit.exposure.intervals.length
    visit, end = np.arange(length), np.full(length, length)
    left = np.hstack(
        [family.mass_before(visit, end + HORIZON) - family.known(visit, visit + 1, end) for family in grid.delays]
    )
    delay, level = np.nonzero(uses > _NEGLIGIBLE)
    return -np.expm1(-np.maximum(left[:, delay], 0) * grid.intensities[level]) @ uses[delay, level]


def _loss_per_victim(losses: pl.DataFrame, frauds: pl.DataFrame, typical: float) -> tuple[str | None, float]:
    """The victims' mean loss in their commonest currency, never in a mix, drawn toward that of all cards with fraud.

    A new leak has few victims, and many of their claims are still to come, so their own mean is noisy and low.
    """
    own, everyone = (table.filter(pl.col("amount") > 0) for table in (losses, frauds))
    if everyone.is_empty():
        return None, typical
    currency = (own if len(own) else everyone)["currency"].mode().sort()[0]
    own, everyone = own.filter(currency=currency), everyone.filter(currency=currency)
    usual = scalar(everyone["amount"].sum()) / everyone["card"].n_unique()
    total = scalar(own["amount"].sum()) + _PRIOR_VICTIMS * usual
    return currency or None, total / (own["card"].n_unique() + _PRIOR_VICTIMS)
