"""A tip that names a merchant.

The search gives each merchant a tiny prior, since it tries them all. A tip replaces that prior, for this merchant and
these dates. All else is as in the search: the tip must win its victims from other leaks, waves and card testing.
"""

import copy
import math
from dataclasses import replace

import numpy as np

from cpc.detection import tip_wording
from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.group_leak import GroupLeak
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits, read_visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.grids import Grid
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.unsearched import EveryHypothesis
from cpc.detection.scan.results.listing import Listed, list_known, report_leaks
from cpc.detection.scan.results.suspects import describe, ranked_leaks
from cpc.detection.scan.search.assessment import Assessment, assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.tips.missed import largest_missed
from cpc.detection.scan.tips.stated import AsStated, log_odds, stated_grid, stated_ticks
from cpc.detection.tips import Answer, Tip
from cpc.errors import require
from cpc.tables import Array

_MOST_TERMINALS = 24  # the busiest, at a merchant with more
_LIKELY_ENOUGH = 0.5


def check_merchant(tip: Tip, site: int, search: Search, settings: Settings) -> Answer:
    portfolio, selection = search.portfolio, search.selection
    ticks = stated_ticks(tip, portfolio)
    all_visits = [_during(visits, *ticks) for visits in read_visits(portfolio, _sites_within(site, search))]
    visits = all_visits[0]
    require(
        len(visits) > 0,
        f"The data has no legitimate purchase at '{tip.merchant}'{' on those dates' if tip.is_dated else ''}, so "
        f"there is nothing to check.{_trading_days(site, search) if tip.is_dated else ''}",
    )
    grid = stated_grid(tip, ticks, selection.candidates.leak_grid)
    causes = _tip_causes(tip, [one for one in all_visits if len(one)], grid, search)
    selection.enter(causes)
    search.run()
    judged = [_at_stated_prior(one, causes) for one in assess(selection) if one.fit.cause.kind == "leak"]

    # What is accepted at this merchant is the tip's own leak, or one at other dates. Neither is a rival.
    here = [one for one in judged if one.is_accepted and _is_at(one.fit, visits)]
    beside = selection.without(one.fit for one in here if _share_within(one.fit, ticks) > _LIKELY_ENOUGH)
    every = EveryHypothesis(Likelihood(Exposure.of(visits, beside.intervals), grid), beside)
    as_stated = Assessment(AsStated.over(ticks, causes[0], every.posterior), beside, 0, False)

    answers = [(_alone(tip, causes, judged, every, as_stated), "")]
    answers += [_as_part_of(one, tip, ticks, as_stated, search) for one in here if one.fit.cause not in causes]
    best, remark = max(answers, key=lambda answer: answer[0].log_odds)
    listed = Listed(best if best.log_odds > 0 else replace(as_stated, log_odds=best.log_odds), was_asked_about=True)
    for known in list_known(search)[0]:
        if _is_at(known.assessment.fit, visits) and _overlaps(known.assessment.fit, ticks) and not listed.is_alert:
            listed, remark = known, ""
    if listed.is_alert and listed.assessment.is_accepted:
        listed = replace(listed, assessment=_dated(listed.assessment, tip, ticks, search))

    is_believed = listed.is_alert or bool(listed.known_rows)
    remarks = [remark] if remark and is_believed else []
    remarks += [_on_other_dates(one, search) for one in here if one.log_odds > 0 and _runs_beyond(one.fit, ticks)]
    elsewhere = sum(one.log_odds > 0 for one in judged if one.is_accepted and not _is_at(one.fit, visits))
    ranking = report_leaks([listed], portfolio, selection.model.background, settings)
    ranking = replace(ranking, notes=[tip_wording.leaks_elsewhere(elsewhere)] if elsewhere else [])
    if is_believed:
        return Answer(ranking, remarks=remarks)
    windows = np.array([ticks]) if tip.is_dated else _usual_windows(ticks, round(beside.priors.leak_length))
    return Answer(ranking, largest_missed(every.likelihood.exposure, windows, grid, beside, portfolio), remarks=remarks)


def _sites_within(site: int, search: Search) -> list[int]:
    """The site, and then each of a merchant's ids and terminals, which may have leaked alone."""
    sites = search.portfolio.sites
    shop = sites.shop_of_site
    parts = np.flatnonzero((shop != NONE) & (sites.whole[shop] == site))
    parts = parts[np.argsort(-sites.column("n")[parts], kind="stable")][:_MOST_TERMINALS]
    return list(dict.fromkeys([site, *parts.tolist()]))


def _during(visits: Visits, start: int, end: int) -> Visits:
    return visits.where((start <= visits.tick) & (visits.tick <= end))


def _trading_days(site: int, search: Search) -> str:
    first, last = (
        search.portfolio.timeline.date(search.portfolio.sites.table[edge][site]) for edge in ("first", "last")
    )
    return f" Its transactions run from {first} to {last}."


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
) -> Assessment:
    """The tip as a leak of its own. An accepted cause's odds already hold those of its other readings."""
    ours = [one for one in judged if one.fit.cause in causes]
    accepted = [one for one in ours if one.is_accepted]
    best = max(accepted, key=lambda one: one.log_odds, default=as_stated)
    parts = [best.log_odds] if accepted else [one.log_odds for one in ours]
    return replace(best, log_odds=float(np.logaddexp.reduce([*parts, log_odds(tip.prior) + every.log_factor_left_out])))


def _as_part_of(
    leak: Assessment, tip: Tip, ticks: tuple[int, int], as_stated: Assessment, search: Search
) -> tuple[Assessment, str]:
    """The tip as a leak that the search found without it: over more days, or at a group that the merchant is in."""
    fit, shops, share = leak.fit, as_stated.fit.shops, _share_within(leak.fit, ticks)
    if np.isin(fit.shops, shops).all():
        return leak if share > 1 - 1e-6 else replace(leak, log_odds=log_odds(leak.probability * share)), ""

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
    return replace(own, log_odds=log_odds(leak.probability * share * is_member)), tip_wording.part_of_wider_leak(group)


def _is_at(fit: Fit, visits: Visits) -> bool:
    """Whether the leak is at this site, or at a group that it is in."""
    shops = fit.cause.visits.shops if isinstance(fit.cause, GroupLeak) and fit.cause.kind == "leak" else fit.shops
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
