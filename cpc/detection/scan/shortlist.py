"""Which sites are weighed exactly next."""

from enum import Enum, auto

import numpy as np

from cpc.detection.scan.scene import SAMPLED_ABOVE
from cpc.detection.scan.sites import NONE, Sites
from cpc.tables import Array

PROMISING = 2.0
_BEST_OF_KIND = {"merchant": 40, "terminal": 8, "group": 4}
_FEW = 4
_LARGEST = 3  # where most cards shop, the rough score can't see a rise
_MOST_PROMISING, _PROMISING_ROWS, _OTHER_ROWS = 120, 3_000_000, 500_000  # per round
_SHADOW = 0.2


class Reach(Enum):
    PROMISING = auto()  # the sites with a promising rough score
    ALERTS = auto()  # also those that it can underrate: the next few, the largest, and the likeliest chains
    NEAR_MISSES = auto()  # also dozens of merchants and terminals more
    EVERYTHING = auto()  # slow; it shows what a shortlist loses


def next_shortlist(sites: Sites, scores: Array, listed: Array, reach: Reach) -> list[int]:
    if reach is Reach.EVERYTHING:
        return np.flatnonzero(~listed).tolist()
    rows, order = sites.column("n"), np.argsort(-scores, kind="stable")
    order = order[~listed[order]]
    promising = order[scores[order] > PROMISING][:_MOST_PROMISING]
    if rows[promising].sum() > _PROMISING_ROWS:
        # Those far behind the best may only share its victims. They wait for the next round, and mostly drop out.
        promising = promising[scores[promising] > _SHADOW * scores[promising[0]]]
        promising = promising[np.cumsum(np.minimum(rows[promising], SAMPLED_ABOVE)) <= _PROMISING_ROWS]
    if reach is Reach.PROMISING:
        return np.sort(promising).tolist()
    is_kind = {kind: (sites.table["kind"] == kind).to_numpy() for kind in _BEST_OF_KIND}
    merchants = np.sort(order[is_kind["merchant"][order]])
    largest = merchants[np.argsort(-rows[merchants], kind="stable")[:_LARGEST]]
    best = {kind: order[is_kind[kind][order]][:count] for kind, count in _BEST_OF_KIND.items()}
    chains = _with_several_shops(sites, best["merchant"])
    chosen = set(promising.tolist())
    # In large data the rough score of a large site is sure enough, so these are taken only while they are cheap.
    for others in (
        largest,
        np.concatenate([best["merchant"], best["terminal"]])[: None if reach is Reach.NEAR_MISSES else _FEW],
        np.concatenate([chains[~listed[chains]], best["group"]]),
    ):
        room = _OTHER_ROWS
        for site in others.tolist():
            if site not in chosen and rows[site] <= room:
                chosen.add(site)
                room -= rows[site]
    return sorted(chosen)


def _with_several_shops(sites: Sites, merchants: Array) -> Array:
    if "group" not in sites.of_unit:
        return np.empty(0, int)
    units = np.isin(sites.of_unit["merchant"], merchants) & (sites.of_unit["group"] != NONE)
    pairs = np.unique([sites.of_unit[kind][units] for kind in ("group", "merchant")], axis=1)
    chains, shops = np.unique(pairs[0], return_counts=True)
    return chains[shops >= 3]
