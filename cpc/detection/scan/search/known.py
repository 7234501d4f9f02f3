"""Breaches that are already known. They explain their victims first, raise no alert, and are still reported."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from cpc.detection.scan.causes.known import KnownGroupLeak, KnownLeak, KnownLinkedLeak, KnownTerminalsLeak
from cpc.detection.scan.causes.leak import Leak
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE, Sites
from cpc.detection.scan.data.visits import Visits, read_visits
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.search.assessment import Assessment
from cpc.detection.scan.search.candidates import Candidates
from cpc.detection.scan.search.refinement import refined
from cpc.detection.scan.search.selection import Selection

_MOST_NOTES = 10
_SECOND_LEAK = 0.05  # the prior that a site with a known breach has another in the same data
_PAUSE = 7  # ticks without a leak, after which more leaking is a second leak and not the first one's growth
_SPREAD = 0.05  # the prior that a known leak at one terminal has reached the merchant's others


@dataclass(frozen=True)
class StatedLeak:
    """What the analyst says of a leak."""

    site: int
    start: int  # ticks; a date that was not given is the data's own edge
    end: int
    is_start_firm: bool  # the analyst gave it, so the reported window covers it whatever the data says
    is_end_firm: bool
    rows: tuple[int, ...] = ()  # of the list of known breaches

    def covering(self, fit: Fit) -> Fit:
        start = min(fit.start, self.start) if self.is_start_firm else fit.start
        end = max(fit.end, self.end) if self.is_end_firm else fit.end
        return replace(fit, start=start, end=end)


@dataclass(frozen=True)
class KnownBreach:
    stated: StatedLeak
    accepted: Fit


class Certain(Assessment):
    """Its log odds say how far the data bears it out, but it is true whatever they are."""

    @property
    def probability(self) -> float:
        return 1.0


def accept_known(
    known: pl.DataFrame | None, portfolio: Portfolio, selection: Selection
) -> tuple[list[KnownBreach], list[str]]:
    """Accept each breach that is in this data, and give a note on each that is not."""
    if known is None:
        return [], []
    sites = portfolio.sites
    stated, notes = _stated_leaks(known, portfolio)
    wanted = sorted({site for leak in stated for site in (leak.site, _wider_site(sites, leak.site))})
    visits = dict(zip(wanted, read_visits(portfolio, wanted, selection.budget.site_rows), strict=True))
    breaches = []
    for leak in stated:
        fit = fit_stated(leak, visits[leak.site], selection.candidates, selection.model)
        if _wider_site(sites, leak.site) != leak.site:
            fit = _beyond_its_terminal(leak, fit, visits[_wider_site(sites, leak.site)], selection)
        # It claims all the stated ticks, so that they raise no alert.
        claim = replace(fit, start=min(fit.start, leak.start), end=max(fit.end, leak.end))
        selection.accept(claim)
        breaches.append(KnownBreach(leak, claim))
    return breaches, notes


def assess_known(breach: KnownBreach, selection: Selection) -> Assessment:
    """The breach as it looks beside all the other causes that the search has accepted."""
    cause, others = breach.accepted.cause, selection.without([breach.accepted])
    assert isinstance(cause, KnownLeak)
    fit = breach.stated.covering(_best_fit(cause, others))
    return Certain(fit, others, fit.log_odds, True)


def fit_stated(stated: StatedLeak, visits: Visits, candidates: Candidates, model: Model) -> Fit:
    """The leak around the stated ticks, with a prior of one. It may grow past them, but not over a separate leak."""
    grid, traffic = candidates.leak_grid, candidates.traffic
    cause = _known_leak(stated, visits, candidates)
    during = visits.during(stated.start, stated.end)
    if len(during) == len(visits):
        return _best_fit(cause, model)
    narrow = _best_fit(replace(cause, visits=during), model)
    beside_narrow = replace(model, accepted=(*model.accepted, replace(narrow, start=stated.start, end=stated.end)))
    while True:
        other = beside_narrow.fit(Leak(cause.visits, grid, _SECOND_LEAK, traffic))
        if other.log_odds <= 0 or max(narrow.log_odds, 0) + other.log_odds <= model.fit(cause).log_odds:
            return _best_fit(cause, model)
        other, tick = refined(other, beside_narrow), cause.visits.tick
        if other.start > stated.end + _PAUSE:
            nearer = cause.visits.where(tick < (stated.end + other.start) / 2)
        elif other.end < stated.start - _PAUSE:
            nearer = cause.visits.where(tick > (other.end + stated.start) / 2)
        else:
            return _best_fit(cause, model)
        cause = replace(cause, visits=nearer)


def _known_leak(stated: StatedLeak, visits: Visits, candidates: Candidates) -> KnownLeak:
    sites, ticks = candidates.portfolio.sites, (stated.start, stated.end)
    arguments = (visits, candidates.leak_grid, 1.0, candidates.traffic)
    match sites.kind(visits.site):
        case "group":
            return KnownGroupLeak(*arguments, sites=sites, stated=ticks)
        case "linked":
            return KnownLinkedLeak(*arguments, sites=sites, stated=ticks)
        case _:
            return KnownLeak(*arguments, stated=ticks)


def _beyond_its_terminal(stated: StatedLeak, fit: Fit, at_merchant: Visits, selection: Selection) -> Fit:
    """The fit at the stated terminal, unless the leak has clearly reached some or all of the merchant's others."""
    candidates, model = selection.candidates, selection.model
    assert isinstance(fit.cause, KnownLeak)
    everywhere = fit_stated(stated, at_merchant, candidates, model)
    assert isinstance(everywhere.cause, KnownLeak)
    several = KnownTerminalsLeak(
        everywhere.cause.visits,  # without the days of any separate leak
        candidates.leak_grid,
        1.0,
        candidates.traffic,
        sites=candidates.portfolio.sites,
        starts=[fit.cause],
        stated=fit.cause.stated,
    )
    at_several = _best_fit(several, model)
    odds = {
        fit: max(fit.log_odds, 0),
        at_several: at_several.log_odds,
        everywhere: everywhere.log_odds + np.log(_SPREAD),
    }
    return max(odds, key=odds.__getitem__)


def _best_fit(cause: KnownLeak, model: Model) -> Fit:
    fit = model.fit(cause)
    return refined(fit, model) if fit.log_odds > 0 else replace(cause.taken_as_stated(model), log_odds=fit.log_odds)


def _stated_leaks(known: pl.DataFrame, portfolio: Portfolio) -> tuple[list[StatedLeak], list[str]]:
    leaks, notes = [], []
    for number, row in enumerate(known.iter_rows(named=True)):
        site = site_of(portfolio.sites, row)
        start, end = portfolio.timeline.ticks_of(row["window_start"], row["window_end"])
        name = row["chain"] if row["kind"] == "group" else row["merchant"]
        if site is None:
            notes.append(f"The known breach at {name} is not in this data.")
        elif start > end:
            notes.append(f"The known breach at {name} is dated outside this data, so its cards are not listed.")
        else:
            firm = [row[edge] is not None and not row["estimated"] for edge in ("window_start", "window_end")]
            leaks.append(StatedLeak(site, start, end, firm[0], firm[1], (number,)))
    return _merged(leaks, portfolio.sites), notes[:_MOST_NOTES]


def _merged(leaks: list[StatedLeak], sites: Sites) -> list[StatedLeak]:
    """Those at one merchant or group whose ticks overlap are one breach, since a visit has only one cause."""
    merged: list[StatedLeak] = []
    for leak in sorted(leaks, key=lambda one: (_wider_site(sites, one.site), one.start, one.end)):
        site = _wider_site(sites, leak.site)
        if not merged or _wider_site(sites, merged[-1].site) != site or merged[-1].end < leak.start:
            merged.append(leak)
            continue
        earlier = merged.pop()
        last = max(earlier, leak, key=lambda one: one.end)
        site = leak.site if leak.site == earlier.site else site
        merged.append(
            replace(earlier, site=site, end=last.end, is_end_firm=last.is_end_firm, rows=earlier.rows + leak.rows)
        )
    return merged


def _wider_site(sites: Sites, site: int) -> int:
    """A terminal's merchant with all its ids, and any other site itself."""
    shop = sites.shop_of_site[site]
    return site if shop == NONE else int(sites.whole[shop])


def site_of(sites: Sites, row: dict[str, Any]) -> int | None:
    """The site that a row of known breaches names. A terminal that is no site of its own stands for its merchant."""
    if row["kind"] == "group":
        return sites.find_group(row["chain"], row.get("group_column"), row["merchant"])
    terminal = sites.find_terminal(row["merchant"], row["terminal"]) if row["terminal"] is not None else None
    return sites.find(row["merchant"]) if terminal is None else terminal
