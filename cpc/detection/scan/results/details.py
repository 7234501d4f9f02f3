"""What an analyst needs to act on an alert: its history, its cost so far, and the cards still at risk."""

from dataclasses import replace

import numpy as np
import polars as pl

from cpc.detection.protocol import CARDS_AT_RISK, LeakDetails, Settings
from cpc.detection.scan.causes.leak import Leak, captured
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import Sites
from cpc.detection.scan.data.visits import read_visits
from cpc.detection.scan.model.background import Background, total_by_tick
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Fit, unclaimed
from cpc.detection.scan.results.cards_at_risk import cards_at_risk
from cpc.detection.scan.results.counts import explained_elsewhere, outcomes
from cpc.detection.scan.results.evidence import Victims
from cpc.detection.scan.search.assessment import Assessment
from cpc.tables import Array, conform

_CHARTED_TICKS = 45  # on either side of the window
_SHOWN = 8


def fully_counted(assessment: Assessment, portfolio: Portfolio) -> Assessment:
    """The same leak with all the site's visitors, where it was fitted on a sample."""
    fit = assessment.fit
    assert isinstance(fit.cause, Leak)
    if not fit.cause.visits.is_sample:
        return assessment
    visits = read_visits(portfolio, [fit.cause.site])[0]
    visits = unclaimed(fit.covered(visits), assessment.beside.claims_on(visits))
    exposure = Exposure.of(captured(visits, fit.capture), assessment.beside.intervals)
    exposure = replace(exposure, by_activity=fit.exposure.by_activity)
    return replace(assessment, fit=replace(fit, exposure=exposure))


def leak_details(
    assessment: Assessment,
    rank: int,
    victims: Victims,
    portfolio: Portfolio,
    background: Background,
    settings: Settings,
) -> tuple[LeakDetails, pl.DataFrame]:
    """A leak's details, and its cards at risk."""
    fit, sites, losses = assessment.fit, portfolio.sites, victims.losses
    lost = losses.drop_nulls("amount").group_by("currency", maintain_order=True).agg(pl.sum("amount").round(2))
    used_at = losses.drop_nulls("shop").group_by("shop").len("frauds")
    used_at = used_at.sort("frauds", "shop", descending=[True, False]).head(_SHOWN)
    displaced = [one for one in assessment.displaced if sites.kind(one.site) == "shop"]
    displaced = sorted(displaced, key=lambda one: -one.before)[:_SHOWN]
    scores = pl.DataFrame([one[1:] for one in displaced], {"score_before": float, "score_after": float}, orient="row")
    shops = sites.labels(fit.shops)["merchant"].to_list()
    cards = cards_at_risk(fit, assessment.probability, losses, portfolio, settings).cast({"card": pl.String})
    cards = cards.hstack(_exposed_at(cards["shop"].to_numpy(), fit, sites)).with_columns(rank=rank)
    if settings.card_status is not None:
        cards = cards.join(settings.card_status.filter("closed"), on="card", how="anti", maintain_order="left")
    details = LeakDetails(
        rank=rank,
        shops=shops,
        lost=dict(lost.sort("currency").rows()),
        timeline=_history(assessment, victims.cards, portfolio, background),
        by_visit_day=_by_visit_day(fit, portfolio, background),
        used_at=sites.labels(used_at["shop"].to_numpy()).hstack(used_at.select("frauds")),
        explained_away=sites.labels([one.site for one in displaced]).hstack(scores.select(pl.all().round(2))),
        open_cards=len(cards),
        at_risk=round(float(cards["expected_loss"].sum()), 2),
        currency=cards["currency"][0] if len(cards) else None,
    )
    return details, conform(cards, CARDS_AT_RISK)


def _exposed_at(shops: Array, fit: Fit, sites: Sites) -> pl.DataFrame:
    """The merchant and name for each card: in a group's leak the one where it was used, and otherwise the suspect's."""
    assert fit.cause.site is not None
    is_own = np.isin(shops, fit.shops) & (sites.kind(fit.cause.site) == "group")
    return sites.labels(np.where(is_own, shops, fit.shops[0]))


def _history(
    assessment: Assessment, victims: pl.DataFrame, portfolio: Portfolio, background: Background
) -> pl.DataFrame:
    """Day by day: cards newly exposed, new victims, and the victims expected with no leak here."""
    fit, elsewhere = assessment.fit, np.bincount(*explained_elsewhere(assessment), portfolio.timeline.length)
    exposure, rows, timeline = fit.exposure, fit.exposed, portfolio.timeline
    since, last, interval = exposure.since[rows], exposure.until[rows] - 1, exposure.interval[rows]
    at_risk = np.array([total_by_tick(since, last, risk[interval], timeline.length) for risk in background.risk])
    newly = np.bincount(exposure.tick[rows], outcomes(fit, rows, background).weight, timeline.length)
    days = pl.DataFrame(
        {
            "date": timeline.dates(np.arange(timeline.length)),
            "exposed": newly.round().astype(int),
            "victims": np.bincount(victims["first_fraud"], minlength=timeline.length),
            "expected": (at_risk * background.rate).sum(axis=0) + elsewhere,
        }
    ).head(portfolio.today + 1 + timeline.fraud_shift)
    return days.group_by("date", maintain_order=True).sum().with_columns(pl.col("expected").round(3))


def _by_visit_day(fit: Fit, portfolio: Portfolio, background: Background) -> pl.DataFrame:
    """The share of each day's visitors with fraud in the raised period. Outside the window, only the unexposed."""
    tick, card = fit.exposure.tick, background.intervals.card[fit.exposure.interval]
    is_inside = (fit.start <= tick) & (tick <= fit.end)
    is_near = (fit.start - _CHARTED_TICKS <= tick) & (tick <= min(fit.end + _CHARTED_TICKS, portfolio.today))
    rows = np.flatnonzero(is_near & (is_inside | ~np.isin(card, card[fit.exposed])))
    found = outcomes(fit, rows, background)
    days = pl.DataFrame(
        {"date": portfolio.timeline.dates(tick[rows]), "is_victim": found.is_victim, "usual": found.usual_chance}
    )
    return (
        days.filter(found.weight > 0)
        .group_by("date", maintain_order=True)
        .agg(cards=pl.len(), fraud_rate=pl.mean("is_victim").round(4), expected_rate=pl.mean("usual").round(4))
        .filter(pl.col("expected_rate") + pl.col("fraud_rate") > 0)
        .sort("date")
    )
