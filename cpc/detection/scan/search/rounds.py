"""The search: sites are entered in rounds, and what one round explains no longer counts towards the next shortlist."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.own_customers import Outlets
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import read_visits
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.hazards import Model
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.detection.scan.model.reporting import reported_share
from cpc.detection.scan.model.signature import Places
from cpc.detection.scan.search.candidates import Candidates
from cpc.detection.scan.search.communities import Communities
from cpc.detection.scan.search.known import KnownBreach, accept_known
from cpc.detection.scan.search.merging import merge_nested_leaks
from cpc.detection.scan.search.prefilter import Prefilter
from cpc.detection.scan.search.selection import Selection
from cpc.detection.scan.search.shortlist import (
    promising_sites,
    unaffordable_groups,
    underrated_sites,
    with_wider_sites,
)
from cpc.detection.scan.settings import Budget, Priors
from cpc.tables import Array
from cpc.text import counted

_CROWD = 3  # after a round finds this many leaks, fainter ones may have been crowded off its shortlist
_SPARE = 10  # some of the merchants that are weighed turn out to be findings, or shops of a listed group


@dataclass
class Search:
    portfolio: Portfolio
    outlets: Outlets
    communities: Communities
    selection: Selection
    budget: Budget
    known: list[KnownBreach]
    notes: list[str]
    listed: Array  # per site: it has been entered
    scores: Array  # per site: its rough score

    @classmethod
    def begin(cls, portfolio: Portfolio, settings: Settings, priors: Priors, budget: Budget) -> Search:
        """Fit the background, accept the known breaches, and enter the communities."""
        outlets = Outlets(portfolio)
        frauds = outlets.other_frauds()
        intervals = RiskIntervals.of(portfolio.cards, frauds, portfolio.timeline.length, portfolio.today)
        own_customers = outlets.hazard(intervals)
        reported = reported_share(intervals.episodes, portfolio.timeline, portfolio.today)
        background = Background.of(intervals, reported, own_customers)
        model = Model(priors, background, own_customers, Places.of(intervals.episodes, frauds, portfolio.sites.regions))
        communities = Communities.of(portfolio)
        candidates = Candidates(portfolio, model, communities, settings)
        selection = Selection(model, candidates, budget, portfolio.queries.engine.compute.cores)
        known, notes = accept_known(settings.known, portfolio, selection)
        count = len(portfolio.sites)
        search = cls(
            portfolio, outlets, communities, selection, budget, known, notes, np.zeros(count, bool), np.zeros(count)
        )
        selection.enter(candidates.without_sites())
        return search

    def run(self) -> None:
        sites, selection, budget = self.portfolio.sites, self.selection, self.budget
        prefilter = Prefilter(self.portfolio, selection.model.intervals, budget.prefilter_rows)
        shortlist, left_out = self._first_shortlist(prefilter), np.zeros(len(sites), bool)
        for _ in range(budget.rounds):
            too_large = unaffordable_groups(sites, shortlist, self.scores, self.listed & ~left_out, budget)
            self.listed[too_large] = left_out[too_large] = True
            if not shortlist:
                break
            before = selection.model
            self._enter(with_wider_sites(sites, shortlist, self.listed))
            selection.run()
            is_crowded = selection.model.leaks_found - before.leaks_found >= _CROWD
            behind_waves = self._behind_waves(prefilter, before)
            stale = ~self.listed & (is_crowded | (self.scores > budget.promising_score))
            if stale.any() and selection.model is not before:
                self.scores = np.where(stale, self._rough_odds(prefilter, selection.model, stale), self.scores)
            # Each round is a pass over the rows, so the rounds grow with the leaks that are found.
            larger = replace(budget, promising_sites=max(budget.promising_sites, selection.model.leaks_found))
            shortlist = promising_sites(sites, self.scores, self.listed, larger) + behind_waves
            if is_crowded:
                shortlist += underrated_sites(sites, self.scores, self.listed, budget)
        else:
            if promising_sites(sites, self.scores, self.listed, budget):
                self.notes.append(
                    f"The search stopped at its limit of {budget.rounds} rounds with promising sites left, so leaks "
                    "may be missing. Pass the alerts as --known, or narrow the data with --where."
                )
        merge_nested_leaks(selection)
        if left_out.any():
            self.notes.append(
                f"The search left out {counted(int(left_out.sum()), 'large group')} of merchants, at its limit of "
                f"{budget.group_rows:,} purchases in groups, so a leak across one may be missing. Their merchants "
                "were still searched one by one. Narrow the data with --where to weigh them."
            )
        if selection.is_full:
            self.notes.append(
                f"The search stopped at its limit of {budget.causes:,} leaks and other causes, so leaks may be "
                "missing. Pass the alerts as --known, or narrow the data with --where."
            )

    def fill_list(self, top: int) -> None:
        """Weigh more merchants for a long list. The selection is over, so they change no alert."""
        merchants = len(self.portfolio.sites.shops)
        unlisted = np.flatnonzero(~self.listed[:merchants])
        missing = top + len(self.selection.model.accepted) - (merchants - len(unlisted))
        if missing > 0:
            self._enter(unlisted[np.argsort(-self.scores[unlisted], kind="stable")[: missing + _SPARE]].tolist())

    def _first_shortlist(self, prefilter: Prefilter) -> list[int]:
        """A wave makes every merchant in its town look promising, so sites are chosen as if the waves were accepted.

        A wave may itself be a leak, so the best few sites of each community are chosen without the waves too.
        """
        sites, budget, model = self.portfolio.sites, self.budget, self.selection.model
        scores = self.scores = self._rough_odds(prefilter, model, ~self.listed)
        with_waves, behind_waves = self.selection.with_likely_causes(), []
        if with_waves is not model:
            behind_waves = self._best_in_each_community(scores)
            scores = self._rough_odds(prefilter, with_waves, ~self.listed)
        return [
            *promising_sites(sites, scores, self.listed, budget),
            *underrated_sites(sites, scores, self.listed, budget),
            *behind_waves,
        ]

    def _behind_waves(self, prefilter: Prefilter, before: Model) -> list[int]:
        """Where a new leak was found in a town that still has a wave, the rest of that wave may be more leaks."""
        model, community = self.selection.model, self._community_of_site
        waves = [fit for fit in model.accepted if fit.cause.site is None]
        old_causes = {fit.cause for fit in before.accepted}
        new_leaks = [fit for fit in model.accepted if fit.cause.kind == "leak" and fit.cause not in old_causes]
        wanted = ~self.listed & np.isin(community, [community[fit.cause.site] for fit in new_leaks])
        if not (waves and wanted.any()):
            return []
        scores = self._rough_odds(prefilter, self.selection.without(waves), wanted)
        return self._best_in_each_community(np.where(wanted, scores, -np.inf))

    def _best_in_each_community(self, scores: Array) -> list[int]:
        sites, budget = self.portfolio.sites, self.budget
        table = pl.DataFrame({"score": scores, "community": self._community_of_site, "level": sites.table["level"]})
        rank = pl.col("score").rank("ordinal", descending=True).over("community", "level")
        is_among_best = table.select(rank <= budget.sites_per_community).to_series().to_numpy()
        return promising_sites(sites, scores, self.listed | ~is_among_best, budget)

    @property
    def _community_of_site(self) -> Array:
        """NONE for a group, and for a merchant that draws from everywhere."""
        return np.append(self.communities.of_merchant, NONE)[self.portfolio.sites.shop_of_site]

    def _rough_odds(self, prefilter: Prefilter, model: Model, wanted: Array) -> Array:
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.selection.candidates.leak_priors * model.leak_prior_factor)
        return np.round(prefilter.scores(model, wanted) + log_priors, 6)

    def _enter(self, wanted: list[int]) -> None:
        self.listed[wanted] = True
        all_visits = read_visits(self.portfolio, wanted, self.budget.site_rows)
        self.selection.enter(self.selection.candidates.at_sites(all_visits))
