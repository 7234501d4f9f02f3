"""The model: a background and the causes accepted so far. Their hazards add up."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from cpc.detection.entry_modes import EVERYTHING, Capture, FraudKind
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.detection.scan.model.likelihood import Posterior
from cpc.detection.scan.model.signature import Places
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

NO_SHOPS = np.empty(0, int)
_HOPELESS = -9.0  # log odds
_WORTH_A_REFIT = 0.05
_WIDE = 0.15  # of all cards
_MOST_TURNS, _PROGRESS = 8, 0.1  # the latter in log odds


class Cause(ABC):
    """Something that may account for some of the fraud. A new kind implements `fit`."""

    kind: ClassVar[str]  # "leak", or the kind of finding that it is reported as
    is_finding: ClassVar[bool] = True  # unless it is a leak, it is listed among the findings once it is accepted
    adds_hazard: ClassVar[bool] = True  # or else it only marks the cards that are about to see fraud

    @property
    def site(self) -> int | None:
        return None

    @abstractmethod
    def fit(self, model: Model) -> Fit:
        """Its odds and its hazard, beside the causes that the model has."""

    def is_wide(self, intervals: RiskIntervals) -> bool:
        """It is a leak that may have exposed a large share of all cards."""
        return False

    def variants(self, fit: Fit) -> list[Cause]:
        """Other readings of the same fit, which are tried in its place once it is accepted."""
        return []


@dataclass(eq=False)
class SiteCause(Cause):
    """A cause that exposes the visitors of one site."""

    visits: Visits

    @property
    def site(self) -> int:
        return self.visits.site

    def is_wide(self, intervals: RiskIntervals) -> bool:
        return self.kind == "leak" and self._cards > _WIDE * len(intervals)

    @cached_property
    def _cards(self) -> float:
        return float(self.visits.weight[np.diff(self.visits.card, prepend=-1) != 0].sum())


@dataclass(frozen=True, eq=False)
class Fit:
    cause: Cause
    log_odds: float
    exposure: Exposure
    start: int  # the visits from `start` to `end` exposed its cards
    end: int
    posterior: Posterior | None = None
    given_hazard: Array | None = None  # at each victim's row, for a cause that has no posterior
    shops: Array = field(default_factory=NO_SHOPS.copy)  # whose visits in those ticks it claims, the worst hit first
    capture: Capture = EVERYTHING
    follows: FraudKind | None = None
    terminals: Array | None = None  # the sites of those that leaked, the worst hit first, where not all did

    @classmethod
    def of(cls, cause: Cause, log_odds: float, posterior: Posterior, follows: FraudKind | None = None) -> Fit:
        exposure = posterior.likelihood.exposure
        return cls(cause, log_odds, exposure, *exposure.trimmed(*posterior.window), posterior, follows=follows)

    @cached_property
    def hazard(self) -> tuple[Array, Array]:
        """The episodes that it adds to, and its hazard at each."""
        by_row = self.given_hazard
        if by_row is None:
            assert self.posterior is not None
            by_row = self.posterior.hazard
        episodes, of_row = np.unique(self.exposure.episode[self.exposure.victims], return_inverse=True)
        hazard = np.bincount(of_row, by_row, len(episodes))
        return episodes[hazard > 0], hazard[hazard > 0]

    @cached_property
    def exposed(self) -> Array:
        """The rows of `exposure` that its window exposed."""
        return self.exposure.within(self.start, self.end)

    @cached_property
    def claims(self) -> list[tuple[int, int, int]]:
        """The shop, start and end of the visits that it accounts for."""
        return [(shop, self.start, self.end) for shop in self.shops.tolist()]

    def covered(self, visits: Visits) -> Visits:
        """Those of these visits that were at its shops or terminals."""
        return visits.at(self.shops, self.terminals)

    def span(self, rows: Array) -> tuple[Array, Array]:
        """For these rows of `exposure`: from when, and up to when, the risk is raised."""
        visit = self.exposure.tick[rows]
        if self.posterior is None:
            return visit, np.full(len(rows), self.exposure.intervals.length)
        family, number = self.posterior.likelihood.grid.delay(self.posterior.delay)
        return family.span(number, visit)


@dataclass(frozen=True, eq=False)
class Model:
    priors: Priors
    first_background: Background  # as fitted before any cause was accepted
    own_customers: Array  # per episode, the hazard from merchants that cheat their own customers
    places: Places
    accepted: tuple[Fit, ...] = ()
    held_background: Background | None = None  # in place of the one that fits best
    _fits: dict[Cause, Fit] = field(default_factory=dict, init=False)

    @property
    def intervals(self) -> RiskIntervals:
        return self.first_background.intervals

    @cached_property
    def explained(self) -> Array:
        """Per episode, the hazard from all causes."""
        hazards = [fit.hazard for fit in self.accepted if fit.cause.adds_hazard]
        if not hazards:
            return self.own_customers
        episodes, hazard = (np.concatenate(column) for column in zip(*hazards, strict=True))
        return self.own_customers + np.bincount(episodes, hazard, len(self.own_customers))

    @cached_property
    def background(self) -> Background:
        if self.held_background:
            return self.held_background
        return self.first_background.refitted(self.explained) if self.accepted else self.first_background

    @cached_property
    def hazard(self) -> Array:
        """Per episode, the hazard so far."""
        return self.background.hazard + self.explained

    @cached_property
    def leaks_found(self) -> int:
        return sum(fit.cause.kind == "leak" for fit in self.accepted)

    @property
    def leak_prior_factor(self) -> float:
        """One leak says nothing of others. Where over ten were found, as many again are expected."""
        expected_more = self.leaks_found * min((self.leaks_found - 1) / 10, 1)
        return 1 + expected_more / (self.priors.leaks + self.priors.terminal_leaks + self.priors.group_leaks)

    def fit(self, cause: Cause) -> Fit:
        if cause not in self._fits:
            fits = [self._fit_with_background(cause, self)]
            # The background follows a surge in fraud, and so can hide a leak that exposed much of the portfolio.
            if cause.is_wide(self.intervals) and not self.held_background and self.background.without_surges:
                start = replace(self, held_background=self.background.without_surges)
                fits.append(self._fit_with_background(cause, start))
            self._fits[cause] = max(fits, key=lambda fit: fit.log_odds)
        return self._fits[cause]

    def blame(self, fit: Fit) -> tuple[Array, Array]:
        """The episodes that a new cause adds to, and the chance that it caused each."""
        episodes, hazard = fit.hazard
        return episodes, hazard / (hazard + self.hazard[episodes])

    def claims_on(self, visits: Visits) -> tuple[tuple[int, int, int], ...]:
        """The shop, start and end of each accepted cause's claim on these visits. A visit has at most one cause."""
        shops = set(visits.shops.tolist())
        return tuple(sorted(claim for shop in shops & self._claims.keys() for claim in self._claims[shop]))

    @cached_property
    def _claims(self) -> dict[int, list[tuple[int, int, int]]]:
        claims = defaultdict(list)
        for fit in self.accepted:
            for claim in fit.claims:
                claims[claim[0]].append(claim)
        return claims

    def _fit_with_background(self, cause: Cause, start: Model) -> Fit:
        """The background was fitted to this cause's victims too. Without them it is lower, and fits the rest better.

        Where the cause has much of all fraud, a lower background makes it larger again, so the two are fitted in turn.
        The first turn has the background of `start`.
        """
        model, best = start, None
        for _ in range(_MOST_TURNS):
            fit = cause.fit(model)
            if model is self and not self._is_worth_a_refit(fit):
                return fit
            episodes, hazard = fit.hazard
            explained = self.explained.copy()
            explained[episodes] += hazard
            lower = model.background.refitted(explained)
            # Both are changes in the log likelihood: on the way to this turn's background, and on to the lower one.
            moved = model.background.log_likelihood(self.explained) - self.background.log_likelihood(self.explained)
            gained = lower.log_likelihood(explained) - model.background.log_likelihood(explained)
            fit = replace(fit, log_odds=fit.log_odds + moved + max(gained, 0))
            if best and fit.log_odds < best.log_odds + _PROGRESS:
                break
            best = fit
            if fit.log_odds < _HOPELESS or not lower.is_far_below(self.background):
                break
            model = replace(self, held_background=lower)
        assert best is not None
        return best

    def _is_worth_a_refit(self, fit: Fit) -> bool:
        """A refit gains about victims^2 / (2 * the background's episodes in the same weeks and of the same kind)."""
        if fit.log_odds < _HOPELESS or self.held_background:
            return False
        victims = float(self.blame(fit)[1].sum())
        return victims**2 > _WORTH_A_REFIT * self.background.all_expected


def unclaimed(visits: Visits, claims: tuple[tuple[int, int, int], ...]) -> Visits:
    kept = np.ones(len(visits), bool)
    for shop, start, end in claims:
        kept &= (visits.shop != shop) | (visits.tick < start) | (visits.tick > end)
    return visits.where(kept)
