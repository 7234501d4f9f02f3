"""A leak: cards used at one site in one window were copied, and some of them see fraud later."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from cpc.detection.entry_modes import AT_THE_TILL, CAPTURES, EVERYTHING, NARROW, Capture, Mode
from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause, Fit, Model, SiteCause, unclaimed
from cpc.detection.scan.model.kinds import WORTH_TRYING, averaged, fit_kinds
from cpc.detection.scan.model.likelihood import NO_EVIDENCE, Likelihood
from cpc.detection.scan.settings import Priors
from cpc.tables import Array

MEDIAN_DELAYS, DELAY_SPREADS = 0.9 * 1.7 ** np.arange(9), [0.45, 0.9]
_LEAST_INTENSITY = 0.01
_LEAST_TICKS_OF_FRAUD = 20  # a leak adds at least what the background gives in this time; less is a rough edge in it
_CHEATING = 0.01  # the chance that a customer's fraud at the merchant itself is the merchant's own doing
_WORTH_TRYING_REPEATS = -1.0  # a log Bayes factor
_PAUSE = 7  # the ticks between two leaks at one site


def leak_grid(background: Background, timeline: Timeline, priors: Priors) -> grids.Grid:
    least = float(np.clip(_LEAST_TICKS_OF_FRAUD * background.usual_hazard, _LEAST_INTENSITY, 0.2))
    periods = grids.calendar_periods(timeline.length, timeline.origin, priors)
    return grids.Grid(
        *grids.leak_windows(timeline.length, timeline.origin, priors),
        (
            grids.visit_delays(MEDIAN_DELAYS, DELAY_SPREADS, background.reported, priors),
            grids.dumps(periods, background.reported, priors),
        ),
        *grids.intensities(least, priors.intensity, priors.intensity_spread),
    )


@dataclass(eq=False)
class Leak(SiteCause):
    kind = "leak"
    captures: ClassVar[tuple[Capture, ...]] = CAPTURES

    grid: grids.Grid
    prior: float
    traffic: Array  # each merchant's share of all purchases
    cleared_until: int | None = None  # a check at this tick found nothing
    _likelihoods: dict[object, dict[Capture, tuple[float, Likelihood]]] = field(default_factory=dict, init=False)

    def fit(self, model: Model) -> Fit:
        return self.fit_at(self.visits.shops, model)

    def fit_at(self, shops: Array, model: Model, terminals: Array | None = None) -> Fit:
        """Averaged over what was captured."""
        by_capture = self._by_capture(shops, terminals, model).items()
        best = averaged({self._fit(capture, likelihood, model): chance for capture, (chance, likelihood) in by_capture})
        return replace(best, log_odds=best.log_odds + self.log_prior(model), shops=shops, terminals=terminals)

    def log_prior(self, model: Model) -> float:
        return math.log(self.prior * model.leak_prior_factor)

    def variants(self, fit: Fit) -> list[Cause]:
        """A long window may span two leaks."""
        if fit.end - fit.start < 4 * _PAUSE:
            return []
        middle = (fit.start + fit.end) // 2
        sides = (self.visits.tick < middle - _PAUSE / 2, self.visits.tick > middle + _PAUSE / 2)
        return [replace(self, visits=self.visits.where(side)) for side in sides]

    def _fit(self, capture: Capture, likelihood: Likelihood, model: Model) -> Fit:
        """Averaged over the kind of fraud, and over whether busy cards see more of it."""
        # Thieves spend at the shop that they stole from no more than anyone does.
        shop = likelihood.exposure.shop[likelihood.exposure.victims]
        is_there = model.intervals.episodes.shop[likelihood.episode] == shop
        plausible = np.where(is_there, self.traffic[shop] / (self.traffic[shop] + _CHEATING), 1)
        factors = self._window_factors(model.priors)
        # In a narrow capture, the kind and place of the fraud can be most of the evidence.
        least = -1.0 if capture in NARROW else WORTH_TRYING
        if capture is AT_THE_TILL:  # and a group has so many cards that other kinds of fraud can drown its own
            least = NO_EVIDENCE
        fit = fit_kinds(self, likelihood, model, capture.suits, plausible, window_factors=factors, worth_trying=least)
        has_repeats = np.count_nonzero(likelihood.exposure.is_later[likelihood.exposure.victims]) > 1
        # Fraud among a card's own purchases is of every kind, and its repeats count only in that hypothesis.
        if fit.follows is None and fit.log_odds > (_WORTH_TRYING_REPEATS if has_repeats else WORTH_TRYING):
            busy = fit_kinds(self, likelihood.by_activity, model, capture.suits, plausible, window_factors=factors)
            fit = averaged({fit: 1 - model.priors.by_activity, busy: model.priors.by_activity})
        return replace(fit, capture=capture)

    def _window_factors(self, priors: Priors) -> Array | None:
        if self.cleared_until is None:
            return None
        return np.where(self.grid.windows[:, 0] <= self.cleared_until, priors.cleared, 1)

    def _by_capture(
        self, shops: Array, terminals: Array | None, model: Model
    ) -> dict[Capture, tuple[float, Likelihood]]:
        claims = model.claims_on(self.visits)
        key = (claims, shops.tobytes(), None if terminals is None else terminals.tobytes())
        if key not in self._likelihoods:
            visits = unclaimed(self.visits.at(shops, terminals), claims)
            self._likelihoods[key] = {
                capture: (chance, Likelihood(Exposure.of(captured(visits, capture), model.intervals), self.grid))
                for capture, chance in possible_captures(visits.mode, self.captures).items()
            }
        return self._likelihoods[key]


def captured(visits: Visits, capture: Capture) -> Visits:
    return visits.where(np.array([capture.takes(mode) for mode in Mode])[visits.mode])


def possible_captures(modes: Array, captures: tuple[Capture, ...] = CAPTURES) -> dict[Capture, float]:
    """Those that would take some of these purchases, with their priors. Of two that take the same, the narrower."""
    present = frozenset(np.flatnonzero(np.bincount(modes)).tolist()) - {Mode.UNKNOWN}
    alike: dict[frozenset[Mode], list[Capture]] = {}
    for capture in captures:
        if capture.modes & present:
            alike.setdefault(capture.modes & present, []).append(capture)
    weights = {min(same, key=lambda one: len(one.modes)): sum(one.weight for one in same) for same in alike.values()}
    return {capture: weight / sum(weights.values()) for capture, weight in weights.items()} or {EVERYTHING: 1.0}
