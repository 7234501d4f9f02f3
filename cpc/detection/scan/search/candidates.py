"""The causes that are weighed for each site and each community, with their priors. A new cause is entered here."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.bin_attack import BinAttack, attacks
from cpc.detection.scan.causes.group_leak import GroupLeak, LinkedLeak, TerminalsLeak
from cpc.detection.scan.causes.leak import Leak, leak_grid
from cpc.detection.scan.causes.standing_risk import RiskyCommunity, RiskyCustomers
from cpc.detection.scan.causes.testing import Testing, affinity, testing_grid
from cpc.detection.scan.causes.wave import Wave, wave_grids
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import FROM_NAMES, NONE, Sites
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause, Fit, Model, SiteCause, unclaimed
from cpc.detection.scan.search.communities import Communities
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

_LEAST_CARDS = 20  # in a community


class Candidates:
    def __init__(self, portfolio: Portfolio, model: Model, communities: Communities, settings: Settings) -> None:
        self.portfolio, self.communities = portfolio, communities
        self.priors, self.intervals, self.reported = model.priors, model.intervals, model.background.reported
        self.leak_grid = leak_grid(model.background, portfolio.timeline, self.priors)
        self.testing_grid = testing_grid(self.leak_grid, self.reported)
        self.attacks = attacks(portfolio)
        self.traffic = portfolio.sites.shops["n"].to_numpy() / portfolio.cards["n"].sum()
        self.leak_priors = _leak_priors(portfolio.sites, self.priors)
        self.cleared_until = _cleared_until(portfolio, settings)
        self._testing: dict[object, Testing] = {}

    def at_sites(self, all_visits: list[Visits]) -> list[Cause]:
        """The causes at each of these sites, and at several terminals of each shop among them."""
        sites = self.portfolio.sites
        causes = [cause for visits in all_visits for cause in self._at_site(visits)]
        leaks_within = defaultdict[int, list[Leak]](list)  # per shop and linked site
        for cause in causes:
            if type(cause) in (Leak, LinkedLeak) and isinstance(cause, Leak):
                shop = sites.shop_of_site[cause.site]
                for site in {cause.site} if shop == NONE else {shop, sites.whole[shop]}:
                    leaks_within[site].append(cause)
        for visits in all_visits:
            if leak := self.at_terminals(visits, leaks_within[visits.site]):
                causes.append(leak)
        return causes

    def leak(self, visits: Visits) -> Leak:
        sites, site = self.portfolio.sites, visits.site
        arguments = (visits, self.leak_grid, self.leak_priors[site], self.traffic, self.cleared_until.get(site))
        match sites.kind(site):
            case "group":
                return GroupLeak(*arguments, sites=sites)
            case "linked":
                return LinkedLeak(*arguments, sites=sites)
            case _:
                return Leak(*arguments)

    def at_terminals(self, visits: Visits, starts: list[Leak]) -> TerminalsLeak | None:
        """A leak at several of a shop's terminals, if it has enough of them for that to differ from the whole shop."""
        if not starts:
            return None
        sites, cleared = self.portfolio.sites, self.cleared_until.get(visits.site)
        terminals = np.unique(visits.terminal[visits.terminal != NONE])
        prior = self.priors.several_terminals * self.leak_priors[terminals].sum()
        if sites.kind(visits.site) == "linked":
            prior *= sites.link_chance[visits.shops].min()
        if len(terminals) <= TerminalsLeak.least_members or not prior:
            return None
        return TerminalsLeak(visits, self.leak_grid, prior, self.traffic, cleared, sites=sites, starts=starts)

    def testing(self, fit: Fit, others: Model) -> Testing | None:
        """Testing at the merchant that this fit blames most, under any of its ids. It is a rival of that fit alone."""
        cause, sites = fit.cause, self.portfolio.sites
        if not (self.priors.test_sites and isinstance(cause, SiteCause)):
            return None
        shops = fit.shops if len(fit.shops) else cause.visits.shops
        whole = int(sites.whole[shops[0]])
        shops = np.sort(shops[sites.whole[shops] == whole])
        claims = others.claims_on(cause.visits)
        key = (cause.site, shops.tobytes(), claims)
        if key not in self._testing:
            site = whole if len(shops) > 1 else int(shops[0])
            visits = replace(unclaimed(cause.visits.at(shops), claims), site=site, shops=shops)
            prior = self.priors.test_sites * sites.column("share")[site]
            local = affinity(visits, self.communities.of_card + 1, self.intervals)  # NONE is a community too
            self._testing[key] = Testing(visits, self.testing_grid, prior, local, self.intervals)
        return self._testing[key]

    def without_sites(self) -> list[Cause]:
        """The causes that concern no one site, which are entered once.

        A community's share of the prior grows with the root of its cards, as a site's does.
        """
        communities, priors, causes = self.communities, self.priors, list[Cause]()
        grids = wave_grids(self.reported, self.portfolio.timeline, priors)
        members = [np.append(parts, False) for parts in communities.members]  # the last entry answers for NONE
        sizes = np.bincount(communities.of_card[communities.of_card != NONE], minlength=communities.members.shape[1])
        cards = communities.members @ sizes
        weights = np.where(cards >= _LEAST_CARDS, np.sqrt(cards), 0)
        for holds, weight in zip(members, weights, strict=True):
            if not weight:
                continue
            exposure = Exposure.of_cards(holds[communities.of_card], self.intervals)
            share, landmark = weight / weights.sum(), int((self.traffic * holds[communities.of_merchant]).argmax())
            if priors.waves:
                causes.append(Wave(exposure, *grids, priors.waves * share, landmark))
            if priors.standing_risks:
                causes.append(RiskyCommunity(exposure, priors.standing_risks * share))
        return causes

    def _at_site(self, visits: Visits) -> list[Cause]:
        sites, causes = self.portfolio.sites, list[Cause]()
        if self.leak_priors[visits.site]:
            causes.append(self.leak(visits))
        if self.priors.standing_risks and sites.table["level"][visits.site] in ("shop", "linked", *FROM_NAMES):
            causes.append(RiskyCustomers(visits, self.priors.standing_risks * sites.column("share")[visits.site]))
        if visits.site in self.attacks:
            during = visits.where(np.isin(visits.tick, self.attacks[visits.site]))
            causes.append(BinAttack(during, self.leak_grid, 1.0, self.traffic))
        return causes


def _leak_priors(sites: Sites, priors: Priors) -> Array:
    """Per site, the prior odds of a leak there. The group columns share their prior equally."""
    columns = [level for level in sites.group_columns if level not in FROM_NAMES and level in sites.of_unit]
    expected = dict.fromkeys(("shop", "linked", *FROM_NAMES), priors.leaks) | {"terminal": priors.terminal_leaks}
    expected |= {column: priors.group_leaks / len(columns) for column in columns}
    by_level = {level: float(leaks) for level, leaks in expected.items()}
    return sites.column("share") * sites.table["level"].replace_strict(by_level, return_dtype=pl.Float64).to_numpy()


def _cleared_until(portfolio: Portfolio, settings: Settings) -> dict[int, int]:
    """Per site that was checked in vain, the tick of the check.

    A merchant's check covers its terminals and its linked ids. It does not cover its groups, since a leak at a
    processor leaves no trace in the shop.
    """
    sites, found = portfolio.sites, dict[int, int]()
    whole_of_site = np.where(sites.shop_of_site != NONE, sites.whole[sites.shop_of_site], np.arange(len(sites)))
    checked = [(sites.find(merchant), day) for merchant, day in settings.cleared.items()]
    checked += [(sites.find_group(group, column), day) for (column, group), day in settings.cleared_groups.items()]
    for site, day in sorted(checked, key=lambda check: check[1]):
        if site is not None:
            covered = np.flatnonzero(whole_of_site == site).tolist()
            found |= dict.fromkeys(covered, portfolio.timeline.ticks_of(None, day)[1])
    return found
