"""The causes that are weighed for each site and each community, with their priors. A new cause is entered here."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from cpc.detection.scan.causes.bin_attack import BinAttack, attacks
from cpc.detection.scan.causes.group_leak import GroupLeak
from cpc.detection.scan.causes.leak import Leak, leak_grid
from cpc.detection.scan.causes.standing_risk import RiskyCommunity, RiskyCustomers
from cpc.detection.scan.causes.testing import Testing, affinity, testing_grid
from cpc.detection.scan.causes.wave import Wave, wave_grids
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause, Fit, Model, SiteCause, unclaimed
from cpc.detection.scan.search.communities import Communities

_LEAST_CARDS = 20  # in a community


class Candidates:
    def __init__(self, portfolio: Portfolio, model: Model, communities: Communities, cleared: dict[str, date]) -> None:
        self.portfolio, self.communities = portfolio, communities
        self.priors, self.intervals, self.reported = model.priors, model.intervals, model.background.reported
        self.leak_grid = leak_grid(model.background, portfolio.timeline, self.priors)
        self.testing_grid = testing_grid(self.leak_grid, self.reported)
        self.attacks = attacks(portfolio)
        sites, priors = portfolio.sites, self.priors
        self.traffic = sites.merchants["n"].to_numpy() / portfolio.cards["n"].sum()
        expected = {"merchant": priors.leaks, "terminal": priors.terminal_leaks, "group": priors.group_leaks}
        self.leak_priors = sites.column("share").copy()
        for kind, count in expected.items():
            self.leak_priors[(sites.table["kind"] == kind).to_numpy()] *= count
        checked = sites.merchants.select("site", pl.col("merchant").cast(pl.String))
        self.cleared_until = {
            site: portfolio.timeline.ticks_of(None, cleared[merchant])[1]
            for site, merchant in checked.filter(pl.col("merchant").is_in(list(cleared))).rows()
        }
        self._testing: dict[object, Testing] = {}

    def at_site(self, visits: Visits) -> list[Cause]:
        sites, causes = self.portfolio.sites, list[Cause]()
        if self.leak_priors[visits.site]:
            causes.append(self.leak(visits))
        if self.priors.standing_risks and sites.kind(visits.site) == "merchant":
            causes.append(RiskyCustomers(visits, self.priors.standing_risks * sites.column("share")[visits.site]))
        if visits.site in self.attacks:
            during = visits.where(np.isin(visits.tick, self.attacks[visits.site]))
            causes.append(BinAttack(during, self.leak_grid, 1.0, self.traffic))
        return causes

    def leak(self, visits: Visits) -> Leak:
        prior = self.leak_priors[visits.site]
        if self.portfolio.sites.kind(visits.site) == "group":
            return GroupLeak(visits, self.leak_grid, prior, self.traffic)
        return Leak(visits, self.leak_grid, prior, self.traffic, self.cleared_until.get(visits.shops[0]))

    def testing(self, fit: Fit, others: Model) -> Testing | None:
        """Testing at the merchant that this fit blames most. It is a rival of that fit alone."""
        cause = fit.cause
        if not (self.priors.test_sites and isinstance(cause, SiteCause)):
            return None
        shop = int(fit.shops[0]) if len(fit.shops) else cause.site
        claims = others.claims_on(cause.visits)
        if (cause.site, shop, claims) not in self._testing:
            visits = unclaimed(cause.visits.where(cause.visits.shop == shop), claims)
            visits = replace(visits, site=shop, shops=np.array([shop]))
            prior = self.priors.test_sites * self.portfolio.sites.column("share")[shop]
            local = affinity(visits, self.communities.of_card + 1, self.intervals)  # NONE is a community too
            self._testing[cause.site, shop, claims] = Testing(visits, self.testing_grid, prior, local, self.intervals)
        return self._testing[cause.site, shop, claims]

    def in_communities(self) -> list[Cause]:
        """A community's share of the prior grows with the root of its cards, as a site's does."""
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
