"""A gang spends its counterfeit cards in one place. Victims who share a place, more than other fraud does, add up."""

from dataclasses import dataclass

import numpy as np

from cpc.detection.entry_modes import FraudKind
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.intervals import Episodes
from cpc.tables import Array

_SAME_DAYS = 14  # on either side of a fraud
_STEADINESS = 10  # episodes' worth of belief that those days are like the whole period
_ELSEWHERE = 0.7  # victims' worth of belief that the next one is used in a new place


@dataclass(frozen=True)
class Places:
    of_shop: Array  # a number for each merchant's region, or NONE; a last entry answers for NONE
    of_episode: Array  # NONE unless it is counterfeit fraud
    usual_share: Array  # per episode: its place's share of the other counterfeit fraud in the same days

    @classmethod
    def of(cls, episodes: Episodes, regions: Array) -> Places:
        of_shop = np.append(regions, NONE)
        place = np.where(episodes.kind == FraudKind.COUNTERFEIT, of_shop[episodes.last_shop], NONE)
        placed, share = np.flatnonzero(place != NONE), np.ones(len(episodes))
        if len(placed):
            own, tick = place[placed].astype(np.int64), episodes.tick[placed]
            overall = (np.bincount(own)[own] - 1 + _STEADINESS / (regions.max() + 1)) / (len(own) - 1 + _STEADINESS)
            share[placed] = (_nearby(own << 16 | tick) + _STEADINESS * overall) / (_nearby(tick) + _STEADINESS)
        return cls(of_shop, place, share)

    def agreement(self, episode: Array, visited: Array, blame: Array) -> Array:
        """For each victim's row: how much likelier its place is from one gang than from all fraud.

        Each victim's place is predicted from those before it, as in a Chinese restaurant process, weighted by the
        `blame` that the cause has for them. Fraud in the place of the visit says nothing: its cards live there.
        """
        place = np.where(self.of_episode[episode] == self.of_shop[visited], NONE, self.of_episode[episode])
        rows = np.flatnonzero(place != NONE)
        factors = np.ones(len(episode))
        if len(rows):
            victims, first, of_row = np.unique(episode[rows], return_index=True, return_inverse=True)
            weight, own = np.minimum(np.bincount(of_row, blame[rows]), 1), place[rows][first]
            before, order = np.cumsum(weight) - weight, np.argsort(own, kind="stable")
            running, alike = np.cumsum(weight[order]) - weight[order], np.empty(len(victims))
            alike[order] = running - running[np.searchsorted(own[order], own[order])]
            factors[rows] = ((_ELSEWHERE + alike / self.usual_share[victims]) / (_ELSEWHERE + before))[of_row]
        return factors


def _nearby(keys: Array) -> Array:
    """For each key, how many others lie within the same days."""
    ordered = np.sort(keys)
    return np.searchsorted(ordered, keys + _SAME_DAYS, "right") - np.searchsorted(ordered, keys - _SAME_DAYS) - 1
