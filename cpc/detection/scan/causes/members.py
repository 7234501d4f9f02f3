"""Which members of a site leaked, given the leak's window and delay. Members are shops, or a shop's terminals.

Each member leaks with some prior chance, and a card is exposed by its first visit to one that does. The sum over all
subsets is bounded from below by a mean-field approximation, which is exact where no card visits two members.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpc.compiled import kernel
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.model.kinds import kind_mix
from cpc.tables import Array

_SWEEPS = 3
_SURE = 1 - 1e-6
_BLAMED = 0.5  # the blame from which a fraud counts as the leak's


class Subsets(NamedTuple):
    log_ratio: float  # the log likelihood ratio, averaged over all subsets and intensities
    likely: Array  # per member: it more likely leaked than not


@dataclass(frozen=True, eq=False)
class Members:
    """A row for each member and each risk interval that it would expose, in order of member."""

    count: int
    member: Array
    interval: Array
    tick: Array
    gains: Array  # per intensity and row: what it adds to the log likelihood, if it is the interval's first exposure
    blame: Array  # the chance that the leak would then have caused the row's fraud
    intensity_prior: Array

    @classmethod
    def of(cls, visits: Visits, member: Array, count: int, fit: Fit, model: Model) -> Members:
        """`visits` are those that the fit's capture and window would take, and `member` numbers each one's."""
        assert fit.posterior is not None
        first = np.unique(member.astype(np.int64) << 32 | visits.card, return_index=True)[1]
        rows = Exposure.of(replace(visits, shop=member).take(first), model.intervals, each_counts=True)
        rows = replace(rows, by_activity=fit.exposure.by_activity)
        grid, episodes, victims = fit.posterior.likelihood.grid, model.intervals.episodes, rows.victims
        family, delay = grid.delay(fit.posterior.delay)
        family, episode = family.only(delay), rows.episode[victims]
        exposed = family.known(rows.tick, rows.since, rows.until)[:, 0] * rows.weight * rows.susceptibility
        density = family.density(rows.tick[victims], episodes.tick[episode])[:, 0] * rows.susceptibility[victims]
        ratio = density * kind_mix(model, fit.follows)[episodes.kind[episode]] / model.hazard[episode]

        gains, blame = -np.outer(grid.intensities, exposed), np.zeros(len(exposed))
        gains[:, victims] += np.log1p(np.outer(grid.intensities, ratio))
        ratio = ratio * (fit.posterior.uses.sum(axis=0) @ grid.intensities)
        blame[victims] = ratio / (1 + ratio)
        interval = np.unique(rows.interval, return_inverse=True)[1]
        return cls(count, rows.shop, interval, rows.tick, gains, blame, grid.intensity_prior)

    @cached_property
    def victims(self) -> Array:
        """Per member. A card that visited several counts for each."""
        return np.bincount(self.member, self.blame, self.count)

    def victims_beyond_the_worst(self, chosen: Array) -> int:
        """The victims of these members that never visited the worst hit of them."""
        worst = np.argmax(self.victims * chosen)
        blamed = self.interval[chosen[self.member] & (self.blame >= _BLAMED)]
        return len(np.setdiff1d(blamed, self.interval[self.member == worst]))

    def log_ratio(self, chosen: Array) -> float:
        """The log likelihood ratio if just these leaked, averaged over the intensities."""
        gains = [self._mean_gain(gain, chosen.astype(float)) for gain in self.gains]
        return float(np.logaddexp.reduce(gains + np.log(self.intensity_prior)))

    def subsets(self, priors: Array) -> Subsets:
        """`priors` has a row for each of some equally likely hypotheses, with each member's chance of leaking."""
        offsets = np.searchsorted(self.member, np.arange(self.count + 1))
        order = np.argsort(-self.victims, kind="stable")
        bounds, posteriors = [], []
        for prior in priors:
            for gain, weight in zip(self.gains, self.intensity_prior, strict=True):
                chance = _chances(offsets, self.interval, gain, prior, order)
                price = chance @ np.log(chance / prior) + (1 - chance) @ np.log((1 - chance) / (1 - prior))
                bounds.append(self._mean_gain(gain, chance) - price + math.log(weight / len(priors)))
                posteriors.append(chance)
        total = float(np.logaddexp.reduce(bounds))
        return Subsets(total, np.exp(np.array(bounds) - total) @ posteriors > 0.5)

    def _mean_gain(self, gain: Array, chance: Array) -> float:
        return _mean_gain(self._by_tick, self.interval, self.member, gain, chance)

    @cached_property
    def _by_tick(self) -> Array:
        return np.argsort(self.tick, kind="stable")


@kernel
def _chances(offsets: Array, interval: Array, gain: Array, prior: Array, order: Array) -> Array:
    """Each member's chance of having leaked. Its evidence is the gain of the cards that no other member exposed."""
    chance, unexposed = prior.copy(), np.ones(len(interval))
    for member in order:
        for row in range(offsets[member], offsets[member + 1]):
            unexposed[interval[row]] *= 1 - chance[member]
    for _ in range(_SWEEPS):
        for member in order:
            clean, log_odds = 1 - chance[member], math.log(prior[member] / (1 - prior[member]))
            for row in range(offsets[member], offsets[member + 1]):
                log_odds += gain[row] * unexposed[interval[row]] / clean
            chance[member] = min(max(0.5 + 0.5 * math.tanh(log_odds / 2), 1 - _SURE), _SURE)
            for row in range(offsets[member], offsets[member + 1]):
                unexposed[interval[row]] *= (1 - chance[member]) / clean
    return chance


@kernel
def _mean_gain(by_tick: Array, interval: Array, member: Array, gain: Array, chance: Array) -> float:
    """The sum of the rows' gains, each times the chance that its member is the first to expose its interval."""
    unexposed, total = np.ones(len(interval)), 0.0
    for row in by_tick:
        total += gain[row] * chance[member[row]] * unexposed[interval[row]]
        unexposed[interval[row]] *= 1 - chance[member[row]]
    return total
