"""A tip that names a merchant.

The search gives each merchant a tiny prior, since it tries them all. A tip replaces that prior, for this merchant and
these dates. All else is as in the search: the tip must win its victims from other leaks, waves and card testing.
"""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection import tip_wording
from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scan.causes.group_leak import GroupLeak
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits, read_visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.grids import Grid
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.unsearched import EveryHypothesis
from cpc.detection.scan.results.counts import explained_elsewhere
from cpc.detection.scan.results.findings import list_findings
from cpc.detection.scan.results.listing import Listed, list_known, report_leaks
from cpc.detection.scan.results.suspects import describe, ranked_leaks
from cpc.detection.scan.search.assessment import Assessment, assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.tips.missed import largest_missed
from cpc.detection.scan.tips.stated import (
    AsStated,
    log_odds,
    stated_grid,
    stated_ticks,
    without_estimates,
)
from cpc.detection.tips import Answer, Tip
from cpc.tables import SUSPECTS, Array

_MOST_TERMINALS = 24  # the busiest, at a merchant with more
_LIKELY_ENOUGH = 0.5
_FAR = 3  # ticks between a stated date and the likeliest, from which the latter is mentioned


class _Reading(NamedTuple):
    """One way in which the tip may be true."""

    assessment: Assessment
    remarks: tuple[str, ...] = ()


def check_merchant(tip: Tip, site: int, search: Search, settings: Settings) -> Answer:
    portfolio, selection = search.portfolio, search.selection
    ticks = stated_ticks(tip, portfolio)
    all_visits = [visits.during(*ticks) for visits in read_visits(portfolio, _sites_within(site, search))]
    all_visits = [visits for visits in all_visits if len(visits)]
    if not all_visits:
        return _without_purchases(tip, site, ticks, search)
    visits, grid = all_visits[0], stated_grid(tip, ticks, selection.candidates.leak_grid)
    causes = _tip_causes(tip, all_visits, grid, search)
    selection.enter(causes)
    search.run()
    judged = assess(selection)
    leaks = [_at_stated_prior(one, causes) for one in judged if one.fit.cause.kind == "leak"]
    here = [one for one in leaks if one.is_accepted and _is_at(one.fit, visits)]
    elsewhere = sum(one.log_odds > 0 for one in leaks if one.is_accepted and not _is_at(one.fit, visits))

    # A leak that was accepted here on these dates is the tip's own, so it is no rival.
    beside = selection.without(one.fit for one in here if _share_within(one.fit, ticks) > _LIKELY_ENOUGH)
    every = EveryHypothesis(Likelihood(Exposure.of(visits, beside.intervals), grid), beside)
    as_stated = Assessment(AsStated.over(ticks, causes[0], every.posterior), beside, 0, False)
    readings = [_alone(tip, causes, leaks, every, as_stated)]
    readings += [_as_part_of(one, tip, ticks, as_stated, search) for one in here if one.fit.cause not in causes]
    best = max(readings, key=lambda reading: reading.assessment.log_odds)
    listed = _to_list(best.assessment, as_stated, tip, ticks, search)

    ranking = report_leaks([listed], portfolio, selection.model.background, settings)
    ranking = replace(ranking, notes=[tip_wording.leaks_elsewhere(elsewhere)] if elsewhere else [])
    remarks = [_on_other_dates(one, search) for one in here if one.log_odds > 0 and _runs_beyond(one.fit, ticks)]
    explained = round(explained_elsewhere(listed.assessment)[1].sum())
    if listed.known_rows:
        return Answer(ranking)
    if listed.is_alert:
        if tip.last_day and ticks[1] < portfolio.today:  # the dates checked are over, even if the leak is not
            ranking = replace(ranking, suspects=ranking.suspects.with_columns(still_open=False))
        found, shown = best.assessment.fit, listed.assessment.fit
        if not remarks and (shown.start < found.start - _FAR or shown.end > found.end + _FAR):
            remarks = [
                tip_wording.likeliest_dates(*(portfolio.timeline.date(tick) for tick in (found.start, found.end)))
            ]
        return Answer(ranking, explained=explained, remarks=[*best.remarks, *remarks])

    findings = list_findings(judged, selection.model, search.outlets, portfolio)
    findings = findings.filter(pl.col("merchant").is_in(portfolio.sites.ids_of(visits.shops)), pl.col("kind") != "wave")
    ranking = replace(
        without_estimates(ranking), findings=findings, cards_at_risk=ranking.cards_at_risk.filter(action="reissue")
    )
    windows = np.array([ticks]) if tip.is_dated else _usual_windows(ticks, round(beside.priors.leak_length))
    missed = largest_missed(every.likelihood.exposure, windows, grid, beside, portfolio)
    return Answer(ranking, missed, explained=explained, remarks=remarks)


def _without_purchases(tip: Tip, site: int, ticks: tuple[int, int], search: Search) -> Answer:
    """No card can have leaked where none was used. Thieves may be spending there, which the answer then says."""
    portfolio, sites = search.portfolio, search.portfolio.sites
    where, shops = sites.table.row(site, named=True), np.unique(sites.of_unit["shop"][sites.units_of(site)])
    row = {"rank": 1, "kind": "merchant", "merchant": str(where["merchant"]), "merchants": sites.ids_of(shops)}
    row |= {"name": where["name"], "region": where["region"]}
    if where["kind"] == "group":
        row |= {key: where[key] for key in ("kind", "group", "group_name")}
        row["group_column"] = sites.group_columns[where["level"]]
    row |= {"window_start": portfolio.timeline.date(ticks[0]), "window_end": portfolio.timeline.date(ticks[1])}
    row |= dict.fromkeys(("probability", "exposed_cards", "fraud_cards", "expected_fraud_cards"), 0)
    row |= dict.fromkeys(("alert", "known", "still_open"), False)
    defrauded = portfolio.frauds.filter(pl.col("shop").is_in(shops))["card"].n_unique()
    remarks = [tip_wording.fraud_there(defrauded)] if defrauded else []
    if tip.is_dated:
        remarks.append(tip_wording.trading_days(*(portfolio.timeline.date(where[edge]) for edge in ("first", "last"))))
    return Answer(Ranking(pl.DataFrame([row], SUSPECTS)), remarks=remarks)


def _to_list(best: Assessment, as_stated: Assessment, tip: Tip, ticks: tuple[int, int], search: Search) -> Listed:
    """A new leak if one is believed, or else a known breach on these dates, or else the tip as it was stated."""
    if best.log_odds > 0:
        return Listed(_dated(best, tip, ticks, search) if best.is_accepted else best)
    for known in list_known(search)[0]:
        fit = known.assessment.fit
        if np.isin(fit.shops, as_stated.fit.shops).any() and _overlaps(fit, ticks):
            return known
    return Listed(replace(as_stated, log_odds=best.log_odds), was_asked_about=True)


def _sites_within(site: int, search: Search) -> list[int]:
    """The site, and then each of a merchant's ids and terminals, which may have leaked alone."""
    sites = search.portfolio.sites
    shop = sites.shop_of_site
    parts = np.flatnonzero((shop != NONE) & (sites.whole[shop] == site))
    parts = parts[np.argsort(-sites.column("n")[parts], kind="stable")][:_MOST_TERMINALS]
    return list(dict.fromkeys([site, *parts.tolist()]))


def _tip_causes(tip: Tip, all_visits: list[Visits], grid: Grid, search: Search) -> list[Leak]:
    """The search's own leaks at these sites. They share the tip's prior odds in proportion to their usual priors."""
    candidates = copy.copy(search.selection.candidates)
    candidates.leak_grid = grid
    causes = [cause for cause in candidates.at_sites(all_visits) if isinstance(cause, Leak) and cause.kind == "leak"]
    scale = math.exp(log_odds(tip.prior)) / sum(cause.prior for cause in causes)
    for cause in causes:
        cause.prior *= scale
    return causes


def _at_stated_prior(one: Assessment, causes: list[Leak]) -> Assessment:
    """Leaks found elsewhere raise the search's prior for one more. They don't raise a tip's."""
    cause = one.fit.cause
    if not (isinstance(cause, Leak) and cause in causes):
        return one
    return replace(one, log_odds=one.log_odds - cause.log_prior(one.beside) + math.log(cause.prior))


def _alone(
    tip: Tip, causes: list[Leak], judged: list[Assessment], every: EveryHypothesis, as_stated: Assessment
) -> _Reading:
    """The tip as a leak of its own. An accepted cause's odds already hold those of its other readings."""
    ours = [one for one in judged if one.fit.cause in causes]
    accepted = [one for one in ours if one.is_accepted]
    best = max(accepted, key=lambda one: one.log_odds, default=as_stated)
    parts = [best.log_odds] if accepted else [one.log_odds for one in ours]
    parts.append(log_odds(tip.prior) + every.log_factor_left_out)
    return _Reading(replace(best, log_odds=float(np.logaddexp.reduce(parts))))


def _as_part_of(leak: Assessment, tip: Tip, ticks: tuple[int, int], as_stated: Assessment, search: Search) -> _Reading:
    """The tip as a leak that the search found without it: over more days, or at a group that the merchant is in."""
    fit, shops, share = leak.fit, as_stated.fit.shops, _share_within(leak.fit, ticks)
    if np.isin(fit.shops, shops).all():
        return _Reading(leak if share > 1 - 1e-6 else replace(leak, log_odds=log_odds(leak.probability * share)))

    assert isinstance(fit.cause, Leak) and isinstance(as_stated.fit.cause, Leak)
    others = np.setdiff1d(fit.shops, shops)
    with_it = fit.cause.fit_at(np.union1d(others, np.intersect1d(shops, fit.cause.visits.shops)), leak.beside)
    log_factor = with_it.log_odds - fit.cause.fit_at(others, leak.beside).log_odds
    usual = (len(others) + 1) / (len(fit.cause.visits.shops) + 1)  # the share of the group's merchants that leaked
    is_member = replace(leak, log_odds=log_factor + log_odds(1 - (1 - usual) * (1 - tip.prior))).probability

    window = ticks if tip.is_dated else (fit.start, fit.end)
    cause = as_stated.fit.cause
    grid = replace(cause.grid, windows=np.array([window]), window_prior=np.ones(1))
    posterior = EveryHypothesis(Likelihood(as_stated.fit.exposure, grid), leak.beside).posterior
    own = Assessment(AsStated.over(window, cause, posterior), leak.beside, 0, False)
    group = describe(leak, search.portfolio, leak.beside.background)
    own = replace(own, log_odds=log_odds(leak.probability * share * is_member))
    return _Reading(own, (tip_wording.part_of_wider_leak(group),))


def _is_at(fit: Fit, visits: Visits) -> bool:
    """Whether the leak is at this site, or at a group that it is in."""
    shops = fit.cause.visits.shops if isinstance(fit.cause, GroupLeak) else fit.shops
    return bool(np.isin(shops, visits.shops).any())


def _overlaps(fit: Fit, ticks: tuple[int, int]) -> bool:
    return fit.start <= ticks[1] and fit.end >= ticks[0]


def _runs_beyond(fit: Fit, ticks: tuple[int, int]) -> bool:
    return fit.start < ticks[0] or fit.end > ticks[1]


def _share_within(fit: Fit, ticks: tuple[int, int]) -> float:
    """The probability that the leak's window has any of these ticks."""
    assert fit.posterior is not None
    windows = fit.posterior.likelihood.grid.windows
    return float(fit.posterior.windows[(windows[:, 0] <= ticks[1]) & (windows[:, 1] >= ticks[0])].sum())


def _dated(one: Assessment, tip: Tip, ticks: tuple[int, int], search: Search) -> Assessment:
    """The leak's window, with each date that the tip gave in place of the one that fits best."""
    (one,) = ranked_leaks([one], 1, search.portfolio)
    start = ticks[0] if tip.first_day else min(one.fit.start, ticks[1])
    end = ticks[1] if tip.last_day else max(one.fit.end, ticks[0])
    return replace(one, fit=replace(one.fit, start=start, end=end))


def _on_other_dates(one: Assessment, search: Search) -> str:
    return tip_wording.leak_on_other_dates(describe(one, search.portfolio, one.beside.background))


def _usual_windows(ticks: tuple[int, int], length: int) -> Array:
    """Windows of a usual leak's length, each overlapping the next by half."""
    starts = np.arange(ticks[0], max(ticks[1] - length + 1, ticks[0]) + 1, max(length // 2, 1))
    return np.column_stack([starts, np.minimum(starts + length - 1, ticks[1])])
