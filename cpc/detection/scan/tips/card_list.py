"""A tip that lists cards: they are taken as exposed, at the place that they have in common if there is one."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from cpc.detection import tip_wording
from cpc.detection.protocol import CARDS_AT_RISK, EVIDENCE, Ranking, Settings
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.unsearched import EveryHypothesis
from cpc.detection.scan.results.counts import explained_elsewhere
from cpc.detection.scan.results.listing import Listed, report_leaks
from cpc.detection.scan.search.assessment import Assessment
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.tips.common_point import CommonPoints, Point
from cpc.detection.scan.tips.missed import largest_missed
from cpc.detection.scan.tips.stated import AsStated, log_odds, stated_ticks, without_estimates
from cpc.detection.tips import Answer, CommonPoint, Tip
from cpc.errors import require
from cpc.tables import SUSPECTS, Array, conform

_MOST_DATES = 20  # that are tried as the day of exposure, where the cards have no common point
_ABOUT_THE_CARDS = (
    *("rank", "kind", "score", "probability", "alert", "known"),
    *("exposed_cards", "fraud_cards", "expected_fraud_cards"),
)


def check_cards(tip: Tip, search: Search, settings: Settings) -> Answer:
    assert tip.cards is not None
    portfolio, candidates = search.portfolio, search.selection.candidates
    ticks = stated_ticks(tip, portfolio)
    is_listed = portfolio.cards["card"].cast(pl.String).is_in(tip.cards.implode()).to_numpy()
    require(is_listed.any(), "None of the listed cards has an approved transaction in the data. Check the list.")
    search.run()
    accepted = search.selection.model.accepted
    same = [fit for fit in accepted if _is_same_breach(fit, is_listed, search.selection.model)]
    # A background that was fitted without them would take in their victims, the more so the longer the list.
    beside = replace(search.selection.without(same), held_background=search.selection.model.background)

    point = CommonPoints(is_listed, ticks, search).best()
    if point:
        ticks, windows = (point.start, point.end), np.array([[point.start, point.end]])
        visits = _at_point(point, is_listed)
    else:
        days = np.unique(np.linspace(*ticks, _MOST_DATES).round().astype(int))
        windows = np.column_stack([days, days])
        visits = _supposed_visits(np.flatnonzero(is_listed), days, search)
    grid = replace(candidates.leak_grid, windows=windows, window_prior=np.full(len(windows), 1 / len(windows)))
    exposure = Exposure.of(visits if not point else _with_the_rest(visits, is_listed, point, search), beside.intervals)
    every = EveryHypothesis(Likelihood(exposure, grid), beside)
    fit = AsStated.over(ticks, Leak(visits, grid, tip.prior, candidates.traffic), every.posterior)
    if point:
        fit = replace(fit, shops=_by_listed_cards(visits), capture=point.capture, terminals=point.terminals)

    listed = Listed(Assessment(fit, beside, log_odds(tip.prior) + every.log_factor, True), was_asked_about=True)
    ranking = report_leaks([listed], portfolio, search.selection.model.background, settings)
    elsewhere = sum(one.cause.kind == "leak" for one in accepted if one not in same)
    ranking = replace(
        without_estimates(ranking),
        # Only listed cards' visits were read, so one day's customers can't be set against another's.
        details=[replace(one, by_visit_day=one.by_visit_day.clear()) for one in ranking.details],
        notes=[tip_wording.leaks_elsewhere(elsewhere)] if elsewhere else [],
    )
    missed = None if listed.is_alert else largest_missed(exposure, windows, grid, beside, portfolio)
    explained = round(explained_elsewhere(listed.assessment)[1].sum())
    if not point:
        return Answer(_without_a_place(ranking), missed, explained=explained)
    inside = point.visits.during(point.start, point.end).card
    common_point = CommonPoint(point.listed, round(point.expected, 2), len(np.unique(inside)))
    return Answer(ranking, missed, common_point, explained)


def _is_same_breach(fit: Fit, is_listed: Array, model: Model) -> bool:
    """Most of the cause's victims are listed, or it is a leak that exposed most of the list. It is then no rival."""
    episodes, hazard = fit.hazard
    blame = hazard / model.hazard[episodes]
    if blame @ is_listed[model.intervals.victims[episodes]] > blame.sum() / 2:
        return True
    exposed = np.unique(model.intervals.card[fit.exposure.interval[fit.exposed]])
    return fit.cause.kind in ("leak", "known") and is_listed[exposed].sum() > is_listed.sum() / 2


def _at_point(point: Point, is_listed: Array) -> Visits:
    visits = point.visits.during(point.start, point.end)
    return visits.where(is_listed[visits.card])


def _with_the_rest(visits: Visits, is_listed: Array, point: Point, search: Search) -> Visits:
    """A listed card with no purchase at the common point is taken as exposed on its first day."""
    rest = _supposed_visits(np.setdiff1d(np.flatnonzero(is_listed), visits.card), np.array([point.start]), search)
    columns = [name for name, value in vars(visits).items() if isinstance(value, np.ndarray) and name != "shops"]
    joined: dict[str, Any] = {name: np.append(getattr(visits, name), getattr(rest, name)) for name in columns}
    return replace(visits, **joined)


def _supposed_visits(cards: Array, ticks: Array, search: Search) -> Visits:
    """A visit by each card at the start of each tick. The first site stands in for the place, which is not known."""
    timeline, count = search.portfolio.timeline, len(cards) * len(ticks)
    tick, zeros = np.tile(ticks, len(cards)).astype(np.int32), np.zeros(count, np.int32)
    return Visits(
        site=0,
        shops=np.zeros(1, np.int32),
        is_sample=False,
        card=np.repeat(cards, len(ticks)).astype(np.int32),
        tick=tick,
        moment=(tick.astype(np.int64) + timeline.origin) * timeline.step,
        unit=zeros,
        shop=zeros,
        terminal=np.full(count, NONE, np.int32),
        mode=zeros.astype(np.int8),
        amount=np.full(count, np.nan, np.float32),
        weight=np.ones(count, np.float32),
    )


def _by_listed_cards(visits: Visits) -> Array:
    shops, counts = np.unique(visits.shop, return_counts=True)
    return shops[np.argsort(-counts, kind="stable")]


def _without_a_place(ranking: Ranking) -> Ranking:
    """Without all that was said of the site that stood in, and of the supposed visits."""
    purchase = ("merchant", "name", "terminal", "entry_mode", "purchased_at", "purchase_amount")
    return replace(
        ranking,
        suspects=conform(ranking.suspects.select(_ABOUT_THE_CARDS), SUSPECTS),
        evidence=conform(ranking.evidence.drop(purchase), EVIDENCE).sort("first_fraud_at", "card"),
        cards_at_risk=conform(ranking.cards_at_risk.drop("merchant", "name", "exposed_on"), CARDS_AT_RISK),
        details=[replace(one, shops=[]) for one in ranking.details],
    )
