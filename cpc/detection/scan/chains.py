"""A leak at several shops of one chain in the same days, none of which need stand out alone."""

import math
from dataclasses import replace

import numpy as np

from cpc.detection.scan.evidence import NO_EVIDENCE
from cpc.detection.scan.explanations import Fit, Leak
from cpc.detection.scan.scene import Scene, Visitors
from cpc.detection.scan.sites import NONE
from cpc.detection.scan.visits import Visits
from cpc.tables import Array

_LEAST_SHOPS = 3  # fewer are told apart, as merchants
_TRIED_RISES = (3, 10, 30, 100)


class ChainLeak(Leak):
    """The evidence of the best subset of shops, less the cost of having chosen it."""

    def __init__(self, visitors: Visitors, scene: Scene) -> None:
        super().__init__(visitors, scene)
        assert visitors.rows is not None
        self.shop, self.tick, self.spell = np.searchsorted(self.shops, visitors.rows[0]), *visitors.rows[1:]
        self.by_shop = Visits.ordered(self.shop, self.tick, self.spell, len(self.shops), scene.spells)
        # Any number of shops is as likely as any other, and so is any choice of that many.
        count = len(self.shops)
        chosen = np.arange(1, count + 1)
        self.cost = np.cumsum(np.log((count + 1 - chosen) / chosen)) + math.log(count)
        self.cost[-1] = math.log(3)

    def fit(self, scene: Scene) -> Fit:
        best = self.fit_visits(scene, self.visitors.visits)
        order, _ = self._worst_hit(scene, best)
        best = replace(best, log_odds=best.log_odds - self.cost[-1], shops=self.shops[order])
        if np.count_nonzero(self._tally(scene, best)[0] >= 0.5) < _LEAST_SHOPS:
            best = replace(best, log_odds=NO_EVIDENCE)
        fit, tried = best, None
        for _ in range(3):
            order, count = self._worst_hit(scene, fit)
            if count < 2 or count == len(order) or tried == set(order[:count]):
                break
            tried = set(order[:count])
            spell = np.where(np.isin(self.shop, order[:count]), self.spell, NONE)
            fit = self.fit_visits(scene, Visits.at_one_site(self.tick, spell, scene.spells))
            fit = replace(fit, log_odds=fit.log_odds - self.cost[count - 1], shops=self.shops[order[:count]])
            if count >= _LEAST_SHOPS and fit.log_odds > best.log_odds:
                best = fit
        return best

    def _tally(self, scene: Scene, fit: Fit) -> tuple[Array, Array]:
        """Observed and expected victims by shop. A card that used several shops is shared among them."""
        visits = self.by_shop
        rows = np.flatnonzero((visits.tick >= fit.start) & (visits.tick <= fit.end) & (visits.previous < fit.start))
        members, visit = visits.spell[rows], visits.tick[rows].astype(np.int32)
        start, stop = (np.maximum(visit * fit.outcome.since_visit + edge, visit + 1) for edge in fit.outcome[1:])
        struck, expected = scene.exposure(members, start, stop, fit.scale)
        shop, share = np.searchsorted(visits.offsets, rows, "right") - 1, np.bincount(members)[members] ** -0.5
        observed = struck * scene.spells.weight[members]
        observed, expected = (np.bincount(shop, values * share, len(self.shops)) for values in (observed, expected))
        return observed, expected

    def _worst_hit(self, scene: Scene, fit: Fit) -> tuple[Array, int]:
        """The shops in order of their evidence under this fit's dates, and how many are worth including."""
        observed, expected = self._tally(scene, fit)
        gains = np.array([observed * math.log(rise) - expected * (rise - 1) for rise in _TRIED_RISES])
        orders = np.argsort(-gains, kind="stable")
        totals = np.cumsum(np.take_along_axis(gains, orders, 1), axis=1) - self.cost
        rise, last = np.unravel_index(totals.argmax(), totals.shape)
        return orders[rise], int(last) + 1


def leak_at(visitors: Visitors, scene: Scene) -> Leak:
    return (Leak if visitors.rows is None else ChainLeak)(visitors, scene)
