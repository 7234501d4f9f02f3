"""A gang spends its cards in a few places: counterfeit cards in one region, and card numbers at a few web shops.

So victims who share a place, more than other fraud does in the same weeks, are likelier to have one cause.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.compiled import kernel
from cpc.detection.entry_modes import FraudKind
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.intervals import KIND_OF_MODE, Episodes
from cpc.tables import Array

_SAME_DAYS = 14  # on either side of a fraud
_STEADINESS = 10  # episodes' worth of belief that those days are like the whole period
# How scattered a gang is: the victims' worth of belief that its next card is spent like any other fraud.
_SCATTER = np.array([0.4, 1.5, 6])


@dataclass(frozen=True)
class Places:
    """A row for each episode and each place where it had fraud of its own kind, in order of episode."""

    offsets: Array  # episode i has the rows from offsets[i] up to offsets[i + 1]
    place: Array
    part: Array  # an episode's rows sum to 1
    usual_share: Array  # the place's share of the other fraud of that kind in the same days
    of_shop: Array  # per kind of fraud and shop: its place, or NONE; a last column answers for no shop

    @classmethod
    def of(cls, episodes: Episodes, frauds: pl.DataFrame, regions: Array) -> Places:
        """`frauds` are those that the episodes were made from, and `regions` has a number for each shop."""
        of_shop = np.full((len(FraudKind), len(regions) + 1), NONE)
        of_shop[FraudKind.ONLINE, :-1] = np.arange(len(regions))
        of_shop[FraudKind.COUNTERFEIT, :-1] = np.where(regions != NONE, len(regions) + regions, NONE)
        kind = KIND_OF_MODE[frauds["mode"].to_numpy()]
        place = of_shop[kind, frauds["shop"].fill_null(NONE).to_numpy()]
        kept = (place != NONE) & (kind == episodes.kind[episodes.of_fraud])
        pairs = np.unique(episodes.of_fraud[kept].astype(np.int64) << 32 | place[kept])
        episode, place = pairs >> 32, pairs & 0xFFFFFFFF
        part, usual_share = 1 / np.bincount(episode)[episode], np.ones(len(pairs))
        for one_kind in (FraudKind.COUNTERFEIT, FraudKind.ONLINE):
            rows = episodes.kind[episode] == one_kind
            if rows.any():
                usual_share[rows] = _usual_shares(place[rows], episodes.tick[episode[rows]], part[rows])
        return cls(np.searchsorted(episode, np.arange(len(episodes) + 1)), place, part, usual_share, of_shop)

    def agreement(
        self, kind: FraudKind, episode: Array, visited: Array, hazard: Array, so_far: Array, few_places: float
    ) -> Array:
        """For each victim's row: how much likelier its places are from one gang than from all fraud.

        The rows have their episode, the shop `visited`, the cause's `hazard` of this kind of fraud, and the hazard
        `so_far`. `few_places` is the prior that the gang keeps to any places.
        """
        victims, first, of_row = np.unique(episode, return_index=True, return_inverse=True)
        odds = np.bincount(of_row, hazard) / so_far[first]
        # The likeliest victims come first, since they teach the most. That order does not depend on the places.
        order = np.argsort(-odds.astype(np.float32), kind="stable")
        prior = np.append(np.full(len(_SCATTER), few_places / len(_SCATTER)), 1 - few_places)
        own_place = self.of_shop[kind, visited[first]]
        places = (self.offsets, self.place, self.part, self.usual_share)
        factors = np.empty(len(victims))
        factors[order] = _predicted(victims[order], odds[order], own_place[order], places, _SCATTER, prior)
        return factors[of_row]


def _usual_shares(place: Array, tick: Array, part: Array) -> Array:
    """Each row's own episode is left out."""
    place_number = np.unique(place, return_inverse=True)[1]
    elsewhere = np.bincount(place_number, part)[place_number] - part
    overall = (elsewhere + _STEADINESS / (place_number.max() + 2)) / (part.sum() - 1 + _STEADINESS)
    here, anywhere = _sums_nearby(place << 16 | tick, part) - part, _sums_nearby(tick, part) - 1
    return (here + _STEADINESS * overall) / (anywhere + _STEADINESS)


def _sums_nearby(keys: Array, values: Array) -> Array:
    """For each key, the sum of the values whose keys lie within the same days."""
    order = np.argsort(keys, kind="stable")
    ordered, totals = keys[order], np.append(0, np.cumsum(values[order]))
    first, stop = np.searchsorted(ordered, keys - _SAME_DAYS), np.searchsorted(ordered, keys + _SAME_DAYS, "right")
    return totals[stop] - totals[first]


@kernel
def _predicted(victims: Array, odds: Array, own_place: Array, places: tuple, scatter: Array, prior: Array) -> Array:
    """Each victim's places are predicted from the victims before it, as in a Chinese restaurant process.

    With n victims so far, of which m were spent in a place, the gang's next card is spent there with a chance of
    (m + scatter * usual share) / (n + scatter). A victim counts for the chance that the cause is to blame for it.
    Fraud in the place of the visit says nothing, since the site's customers live there.
    """
    offsets, place, part, usual_share = places
    spent, total = {-1: 0.0}, 0.0
    belief, ratios, factors = prior.copy(), np.ones(len(prior)), np.ones(len(victims))  # the last has no places
    for number, victim in enumerate(victims):
        rows = slice(offsets[victim], offsets[victim + 1])
        if rows.start == rows.stop or odds[number] == 0 or own_place[number] in place[rows]:
            continue
        alike = 0.0
        for row in range(rows.start, rows.stop):
            alike += part[row] * spent.get(place[row], 0.0) / usual_share[row]
        factor = belief[-1]
        for level, unlike in enumerate(scatter):
            ratios[level] = (alike + unlike) / (total + unlike)
            factor += belief[level] * ratios[level]
        for level, ratio in enumerate(ratios):
            belief[level] *= (1 + odds[number] * ratio) / (1 + odds[number] * factor)
        blame = odds[number] * factor / (1 + odds[number] * factor)
        for row in range(rows.start, rows.stop):
            spent[place[row]] = spent.get(place[row], 0.0) + blame * part[row]
        factors[number], total = factor, total + blame
    return factors
