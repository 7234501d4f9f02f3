"""The ranked list of leaks."""

from dataclasses import replace
from typing import Any

import numpy as np

from cpc.detection.entry_modes import EVERYTHING, FraudKind, Mode
from cpc.detection.scan.causes.leak import Leak, captured
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import Sites
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.results.counts import explained_elsewhere, victim_counts
from cpc.detection.scan.results.dates import is_still_open, leak_dates
from cpc.detection.scan.search.assessment import Assessment
from cpc.detection.scan.search.refinement import refined
from cpc.tables import Array

_WORTH_REFINING = -3.0  # log odds; below the first suspect, less likely ones keep the coarse grid's dates


def ranked_leaks(assessments: list[Assessment], top: int, portfolio: Portfolio) -> list[Assessment]:
    """Accepted leaks and the best remaining one at each other merchant, in order of their odds."""
    leaks = [one for one in assessments if one.fit.cause.kind == "leak" and len(one.fit.exposure.tick)]
    chosen = [one for one in leaks if one.is_accepted]
    whole = portfolio.sites.whole
    taken = {site for one in chosen for site in whole[one.fit.shops]}
    for one in sorted(leaks, key=lambda one: -round(one.log_odds, 6)):
        if whole[one.fit.shops[0]] not in taken:
            chosen.append(one)
            taken.add(whole[one.fit.shops[0]])
    chosen.sort(key=lambda one: -round(one.log_odds, 6))
    alerts = sum(one.log_odds > 0 for one in chosen)
    listed: list[Assessment] = []
    for one in chosen[: max(top, alerts)]:
        fit = one.fit
        if not one.is_accepted and (not listed or one.log_odds > _WORTH_REFINING):
            fit = refined(fit, one.beside)
        if is_still_open(fit, portfolio):
            fit = replace(fit, end=portfolio.timeline.length - 1)
        listed.append(replace(one, fit=fit))
    return listed


def describe(assessment: Assessment, portfolio: Portfolio, background: Background) -> dict[str, Any]:
    """A row of the suspects."""
    fit, sites = assessment.fit, portfolio.sites
    assert isinstance(fit.cause, Leak)
    modes = [Mode(mode) for mode in np.unique(fit.covered(fit.cause.visits).mode) if fit.capture.takes(mode)]
    follows = fit.follows
    if follows is None and background.kind_shares.max() >= assessment.beside.priors.kind_purity:
        follows = FraudKind(int(background.kind_shares.argmax()))  # it is like all fraud, and that is of one kind
    return {
        **location(fit, sites),
        **victim_counts(fit, background, float(explained_elsewhere(assessment)[1].sum())),
        **leak_dates(fit, portfolio),
        "score": round(assessment.log_odds, 6),
        "probability": assessment.probability,
        "alert": assessment.log_odds > 0,
        "entry_modes": None if fit.capture is EVERYTHING else ", ".join(mode.name.lower() for mode in modes),
        "followed_by": follows.name.lower() if follows else None,
    }


def location(fit: Fit, sites: Sites) -> dict[str, Any]:
    """The fields of a suspect that say where the leak was. `merchant` and `terminal` are the worst hit."""
    assert isinstance(fit.cause, Leak)
    site, worst = sites.table.row(fit.cause.site, named=True), int(fit.shops[0])
    is_one_shop = np.count_nonzero(sites.whole[fit.shops] == sites.whole[worst]) == 1
    named = sites.table.row(worst if is_one_shop else int(sites.whole[worst]), named=True)
    shops = _exposing_shops(fit) if site["kind"] == "group" else fit.shops
    found = {
        "kind": "merchant",
        "merchant": str(sites.table["merchant"][worst]),
        "name": named["name"],
        "region": named["region"],
        "merchants": sites.ids_of(shops),
        "shops": len(np.unique(sites.whole[shops])),
    }
    if site["kind"] == "group":
        return found | {
            "kind": "group",
            "region": None,
            "group": site["group"],
            "group_name": site["group_name"],
            "group_column": sites.group_columns[site["level"]],
            "group_shops": len(np.unique(sites.whole[fit.cause.visits.shops])),
        }
    if site["kind"] == "terminal":
        terminals = [site["terminal"]]
    elif fit.terminals is not None:
        # A terminal may keep its number when its shop changes id.
        terminals = sites.table["terminal"].gather(fit.terminals).unique(maintain_order=True).to_list()
    else:
        return found
    return found | {"kind": "terminal", "terminal": terminals[0], "terminals": terminals}


def _exposing_shops(fit: Fit) -> Array:
    """The shops that take cards in the way that leaked. So a leak at a group's tills doesn't name its web shops."""
    assert isinstance(fit.cause, Leak)
    visits = fit.cause.visits
    if visits.is_sample:  # it may have missed a small shop
        return fit.shops
    is_exposing = np.isin(fit.shops, captured(visits, fit.capture).shop)
    is_exposing[0] = True  # the worst hit, which the suspect is named after
    return fit.shops[is_exposing]
