"""A leak at several members of one site in the same days, none of which need stand out alone."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from cpc.detection.entry_modes import CAPTURES, GROUP_CAPTURES
from cpc.detection.scan.causes.leak import Leak, captured
from cpc.detection.scan.causes.members import Members
from cpc.detection.scan.data.sites import NONE, Sites
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.hazards import Cause, Fit, Model, unclaimed
from cpc.detection.scan.model.kinds import averaged
from cpc.detection.scan.model.likelihood import NO_EVIDENCE
from cpc.tables import Array

RULED_OUT = 10 * NO_EVIDENCE  # the log odds of a leak that is better told as one member's
_SHARES = np.array([0.05, 0.15, 0.5])  # where only some members leak, each does with one of these chances
_SHARES_OF_SMALL, _SHARE_OF_LARGE = np.array([0.15, 0.5]), 0.02  # or else, in a group, with these
_ROUNDS = 2
_UNLIKELY = -5.0  # log odds
_HOPELESS = -10.0  # log odds, from which a subset is not worth a fit of its own


@dataclass(eq=False)
class SharedLeak(Leak):
    """The dates and the members that leaked are found in turn, each given the other."""

    least_members: ClassVar[int] = 2  # in a subset
    least_victims_elsewhere: ClassVar[int] = 0  # that the worst-hit member can't explain

    sites: Sites = field(kw_only=True)

    @abstractmethod
    def member_of(self, visits: Visits) -> Array:
        """For each visit, the site of the member that it was at, or NONE."""

    @abstractmethod
    def chances(self, model: Model) -> Array:
        """For each of some equally likely hypotheses, each member's prior chance of leaking."""

    @abstractmethod
    def fit_members(self, members: Array, model: Model) -> Fit:
        """The leak at just these sites."""

    @abstractmethod
    def in_order(self, fit: Fit, members: Array) -> Fit:
        """The fit with these members, listed in this order."""

    @cached_property
    def members(self) -> Array:
        sites = np.unique(self.member_of(self.visits))
        return sites[sites != NONE]

    @cached_property
    def is_small(self) -> Array:
        """Per member: it is one of a group's small shops."""
        group = self.sites.small_of_unit.get(self.sites.table["level"][self.site])
        if group is None:
            return np.zeros(len(self.members), bool)
        return np.isin(self.members, self.member_of(self.visits)[group[self.visits.unit] != NONE])

    def variants(self, fit: Fit) -> list[Cause]:
        return []

    def all_or_some(self, all_leak: float, model: Model) -> Fit:
        """Averaged over whether every member leaked, which has the prior `all_leak`."""
        everyone = np.ones(len(self.members), bool)
        whole = self.fit_at(self.visits.shops, model)
        start, chosen = whole, everyone
        if self.is_small.sum() >= self.least_members:
            at_small = self.fit_members(self.members[self.is_small], model)
            if at_small.log_odds > whole.log_odds:
                start, chosen = at_small, self.is_small
        if start.log_odds < min(self.log_prior(model), _UNLIKELY):
            return replace(whole, log_odds=RULED_OUT)  # the data speaks against it, so no subset is searched for
        fits = {self._ranked(whole, everyone, model): all_leak}
        if some := self.some(start, chosen, model):
            fits[some] = 1 - all_leak
        return averaged(fits)

    def some(self, fit: Fit, chosen: Array, model: Model) -> Fit | None:
        """The likeliest subset, with the odds that any subset leaked. `fit`, at the `chosen` members, is the start."""
        if len(self.members) <= self.least_members:
            return None
        found = []
        for turn in range(_ROUNDS + 1):
            if not has_evidence(fit):
                break
            rows = self._rows(fit, model)
            subsets = rows.subsets(self.chances(model))
            # With the dates and the delay held, this is the step from the chosen members to the average of all subsets.
            log_odds = fit.log_odds + subsets.log_ratio - rows.log_ratio(chosen)
            if self._is_subset(chosen):
                found.append(self._ranked(replace(fit, log_odds=min(log_odds, fit.log_odds)), chosen, model, rows))
            is_settled = turn == _ROUNDS or np.array_equal(subsets.likely, chosen)
            chosen = subsets.likely
            if is_settled or log_odds < _HOPELESS or not self._is_subset(chosen):
                break
            fit = self.fit_members(self.members[chosen], model)
        if not found:
            return None
        # Each turn's odds are a lower estimate of the same sum, and the last turn has the best list of members.
        last = next((one for one in reversed(found) if one.log_odds > RULED_OUT), found[-1])
        return replace(last, log_odds=max(one.log_odds for one in found))

    def _is_subset(self, chosen: Array) -> bool:
        return bool(self.least_members <= chosen.sum() < len(chosen))

    def _rows(self, fit: Fit, model: Model) -> Members:
        visits = self.visits.where((fit.start <= self.visits.tick) & (self.visits.tick <= fit.end))
        visits = captured(unclaimed(visits, model.claims_on(visits)), fit.capture)
        visits = visits.where(self.member_of(visits) != NONE)
        return Members.of(visits, np.searchsorted(self.members, self.member_of(visits)), len(self.members), fit, model)

    def _ranked(self, fit: Fit, chosen: Array, model: Model, rows: Members | None = None) -> Fit:
        """The fit with its worst-hit member first. It is ruled out where that one explains nearly all its victims."""
        if not has_evidence(fit):
            return replace(fit, log_odds=RULED_OUT)
        rows = rows or self._rows(fit, model)
        order = np.argsort(-rows.victims, kind="stable")
        fit = self.in_order(fit, self.members[order[chosen[order]]])
        is_shared = rows.victims_beyond_the_worst(chosen) >= self.least_victims_elsewhere
        return fit if is_shared else replace(fit, log_odds=RULED_OUT)


class GroupLeak(SharedLeak):
    """At all or some of the shops of a brand, a facilitator or a group column. Linked shops leak together."""

    captures = GROUP_CAPTURES
    least_members = 3
    least_victims_elsewhere = 2

    def fit(self, model: Model) -> Fit:
        return self.all_or_some(model.priors.all_shops, model)

    def member_of(self, visits: Visits) -> Array:
        return self.member_of_shops(visits.shop)

    def member_of_shops(self, shops: Array) -> Array:
        return self.sites.whole[shops]

    def chances(self, model: Model) -> Array:
        any_shop = np.outer(_SHARES, np.ones(len(self.members)))
        if not self.is_small.any():
            return any_shop
        # Large merchants run their own tills, and small ones buy theirs from a vendor who can be hacked.
        return np.vstack([any_shop, np.where(self.is_small, _SHARES_OF_SMALL[:, None], _SHARE_OF_LARGE)])

    def fit_members(self, members: Array, model: Model) -> Fit:
        return self.fit_at(self.visits.shops[np.isin(self.member_of_shops(self.visits.shops), members)], model)

    def in_order(self, fit: Fit, members: Array) -> Fit:
        place = np.full(len(self.sites), len(members))  # a shop with no honest purchase comes last
        place[members] = np.arange(len(members))
        return replace(fit, shops=fit.shops[np.argsort(place[self.member_of_shops(fit.shops)], kind="stable")])


class LinkedLeak(GroupLeak):
    """At a shop under several ids. Every link holds, or else each holds with its own probability."""

    captures = CAPTURES
    least_members = 2
    least_victims_elsewhere = 0

    def fit(self, model: Model) -> Fit:
        return self.all_or_some(float(self.sites.link_chance[self.visits.shops].min()), model)

    def member_of_shops(self, shops: Array) -> Array:
        return shops

    def chances(self, model: Model) -> Array:
        return self.sites.link_chance[None, self.members] * model.priors.whole_shop

    def variants(self, fit: Fit) -> list[Cause]:
        return Leak.variants(self, fit)


@dataclass(eq=False)
class TerminalsLeak(SharedLeak):
    """At two or more of a shop's terminals, but not at all of them. They may be under different linked ids."""

    least_victims_elsewhere = 1

    starts: list[Leak] = field(kw_only=True)  # at the shop and at single terminals; they give the first dates

    def fit(self, model: Model) -> Fit:
        """The search starts from the likeliest leak, and from the whole shop's, whose dates span all its terminals."""
        fits = [model.fit(leak) for leak in self.starts]
        best = max(fits, key=lambda one: one.log_odds)
        starts = dict.fromkeys([best, *(fit for fit in fits if fit.cause.site == self.site)])
        found = [fit for start in starts if (fit := self._from(start, model))]
        return max(found, key=lambda one: one.log_odds, default=replace(best, cause=self, log_odds=RULED_OUT))

    def _from(self, start: Fit, model: Model) -> Fit | None:
        assert isinstance(start.cause, Leak)
        if start.log_odds < _HOPELESS:
            return None
        chosen = np.isin(self.members, start.covered(start.cause.visits).terminal)
        log_odds = start.log_odds + math.log(self.prior / start.cause.prior)
        return self.some(replace(start, cause=self, log_odds=log_odds), chosen, model)

    def member_of(self, visits: Visits) -> Array:
        return visits.terminal

    def chances(self, model: Model) -> Array:
        return np.outer(_SHARES, np.ones(len(self.members)))

    def fit_members(self, members: Array, model: Model) -> Fit:
        return self.fit_at(self.visits.shops, model, members)

    def in_order(self, fit: Fit, members: Array) -> Fit:
        shops = list(dict.fromkeys(self.sites.shop_of_site[members].tolist()))
        return replace(fit, terminals=members, shops=np.array(shops))


def has_evidence(fit: Fit) -> bool:
    return fit.posterior is not None and fit.posterior.log_factor > NO_EVIDENCE
