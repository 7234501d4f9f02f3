"""A leak at several shops of one group in the same days, none of which need stand out alone."""

import math
from dataclasses import replace

import numpy as np

from cpc.detection.scan.causes.leak import Leak, captured
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause, Fit, Model, unclaimed
from cpc.detection.scan.model.kinds import kind_mix
from cpc.detection.scan.model.likelihood import NO_EVIDENCE
from cpc.tables import Array

_ALL_SHOPS = 1 / 3  # the prior that every shop leaked
_SHARES_OF_SHOPS = np.array([0.05, 0.15, 0.5])  # otherwise each leaked with one of these chances
_LEAST_SHOPS = 3  # with a victim; fewer are told apart, as merchants
_ROUNDS = 2


class GroupLeak(Leak):
    """The dates and the shops are found in turn, each given the other."""

    def fit(self, model: Model) -> Fit:
        shops = self.visits.shops
        fit = self.fit_at(shops, model)
        if fit.posterior is None or fit.posterior.log_factor <= NO_EVIDENCE:
            return fit
        gains, victims = self._by_shop(fit, model)
        best = _ranked(fit, math.log(_ALL_SHOPS), victims)
        for _ in range(_ROUNDS):
            chosen = _likely_shops(gains, self.grid.intensity_prior)
            if not _LEAST_SHOPS <= chosen.sum() < len(shops) or np.array_equal(shops[chosen], fit.shops):
                break
            fit = self.fit_at(shops[chosen], model)
            gains, victims = self._by_shop(fit, model)
            price = _price_of_choosing(chosen, gains, self.grid.intensity_prior)
            best = max(best, _ranked(fit, price, victims[chosen]), key=lambda one: one.log_odds)
        return best

    def variants(self, fit: Fit) -> list[Cause]:
        return []

    def _by_shop(self, fit: Fit, model: Model) -> tuple[Array, Array]:
        """Under this fit's window and delay: each shop's gain at each intensity, and the victims that it explains."""
        assert fit.posterior is not None
        visits = captured(unclaimed(self.visits, model.claims_on(self.visits)), fit.capture)
        visits = visits.where((fit.start <= visits.tick) & (visits.tick <= fit.end))
        is_first = np.zeros(len(visits), bool)
        is_first[np.unique(visits.card.astype(np.int64) << 32 | visits.shop, return_index=True)[1]] = True
        rows = Exposure.of(visits.where(is_first), model.intervals)
        rows = replace(rows, by_activity=fit.exposure.by_activity)
        shop, count = np.searchsorted(self.visits.shops, rows.shop), len(self.visits.shops)
        family, delay = self.grid.delay(fit.posterior.delay)
        family = family.only(delay)
        known = family.known(rows.tick, rows.since, rows.until)[:, 0]
        exposed = np.bincount(shop, known * rows.weight * rows.susceptibility, count)

        episode, shop = rows.episode[rows.victims], shop[rows.victims]
        episodes = model.intervals.episodes
        density = (
            family.density(rows.tick[rows.victims], episodes.tick[episode])[:, 0] * rows.susceptibility[rows.victims]
        )
        mix = kind_mix(model, fit.follows)
        ratio = density * mix[episodes.kind[episode]] / model.hazard[episode]
        gains = [np.bincount(shop, np.log1p(level * ratio), count) - level * exposed for level in self.grid.intensities]
        ratio *= fit.posterior.uses.sum(axis=0) @ self.grid.intensities
        return np.array(gains), np.bincount(shop, ratio / (1 + ratio), count)


def _mixture(gains: Array) -> Array:
    """Per share of shops and intensity: the log likelihood ratio where each shop leaks with that chance."""
    share = _SHARES_OF_SHOPS[:, None, None]
    return np.logaddexp(np.log(share) + gains, np.log1p(-share)).sum(axis=2)


def _likely_shops(gains: Array, intensity_prior: Array) -> Array:
    """Those that more likely leaked than not."""
    totals = _mixture(gains) + np.log(intensity_prior)
    share, level = np.unravel_index(totals.argmax(), totals.shape)
    return gains[level] > np.log(1 / _SHARES_OF_SHOPS[share] - 1)


def _price_of_choosing(chosen: Array, gains: Array, intensity_prior: Array) -> float:
    """What turns the log odds of the chosen shops into those of any subset: both averaged over the intensity."""
    log_prior = np.log(intensity_prior)
    any_subset = np.logaddexp.reduce(_mixture(gains) + log_prior, axis=None) - math.log(len(_SHARES_OF_SHOPS))
    these = np.logaddexp.reduce(gains[:, chosen].sum(axis=1) + log_prior)
    return min(float(any_subset - these), 0) + math.log(1 - _ALL_SHOPS)


def _ranked(fit: Fit, log_prior: float, victims: Array) -> Fit:
    """The fit with the prior of its choice of shops, and with the worst hit first."""
    log_odds = fit.log_odds + log_prior if np.count_nonzero(victims >= 0.5) >= _LEAST_SHOPS else NO_EVIDENCE
    return replace(fit, log_odds=log_odds, shops=fit.shops[np.argsort(-victims, kind="stable")])
