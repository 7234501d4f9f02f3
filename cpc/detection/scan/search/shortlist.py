"""Which sites are weighed exactly next."""

import numpy as np

from cpc.detection.scan.data.sites import NONE, Sites
from cpc.detection.scan.settings import Budget
from cpc.tables import Array

_FAR_BEHIND = 0.2  # of the best score
_SEVERAL_SHOPS = 3


def promising_sites(sites: Sites, scores: Array, listed: Array, budget: Budget) -> list[int]:
    rows, order = sites.column("n"), _best_first(scores, listed)
    promising = order[scores[order] > budget.promising_score][: budget.promising_sites]
    if rows[promising].sum() > budget.promising_rows:
        # Those far behind the best may only share its victims. They wait for the next round, and mostly drop out.
        promising = promising[scores[promising] > _FAR_BEHIND * scores[promising[0]]]
        promising = promising[np.cumsum(np.minimum(rows[promising], budget.site_rows)) <= budget.promising_rows]
    return promising.tolist()


def underrated_sites(sites: Sites, scores: Array, listed: Array, budget: Budget) -> list[int]:
    """Those that the rough score may underrate: the largest, the next best, and the likeliest groups."""
    rows, order = sites.column("n"), _best_first(scores, listed)
    merchants, terminals, groups = (
        order[(sites.table["kind"] == kind).to_numpy()[order]] for kind in ("merchant", "terminal", "group")
    )
    by_number = np.sort(merchants)
    largest = by_number[np.argsort(-rows[by_number], kind="stable")[: budget.largest_merchants]]
    next_best = np.concatenate([merchants[: budget.merchants], terminals[: budget.terminals]])
    common = _groups_of_several(sites, merchants[: budget.merchants])
    chosen = []
    for wanted in (largest, next_best, np.concatenate([common[~listed[common]], groups[: budget.groups]])):
        room = budget.unpromising_rows
        for site in wanted.tolist():
            if rows[site] <= room:
                chosen.append(site)
                room -= rows[site]
    return chosen


def _best_first(scores: Array, listed: Array) -> Array:
    order = np.argsort(-scores, kind="stable")
    return order[~listed[order]]


def _groups_of_several(sites: Sites, merchants: Array) -> Array:
    if "group" not in sites.of_unit:
        return np.empty(0, int)
    units = np.isin(sites.of_unit["merchant"], merchants) & (sites.of_unit["group"] != NONE)
    pairs = np.unique([sites.of_unit[kind][units] for kind in ("group", "merchant")], axis=1)
    groups, shops = np.unique(pairs[0], return_counts=True)
    return groups[shops >= _SEVERAL_SHOPS]
