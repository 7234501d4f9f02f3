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
    shops, terminals = (order[sites.are(kind)[order]] for kind in ("shop", "terminal"))
    by_number = np.sort(shops)
    largest = by_number[np.argsort(-rows[by_number], kind="stable")[: budget.largest_merchants]]
    merchants = order[(sites.are("shop") | sites.are("linked"))[order]][: budget.merchants]
    next_best = np.concatenate([merchants, terminals[: budget.terminals]])
    groups = np.concatenate(
        [
            _groups_of_several(sites, shops[: budget.merchants]),
            *(order[sites.on_level(level)[order]][: budget.groups] for level in sites.group_columns),
        ]
    )
    chosen = []
    for wanted in (largest, next_best, groups[~listed[groups]]):
        room = budget.unpromising_rows
        for site in dict.fromkeys(wanted.tolist()):
            if rows[site] <= room:
                chosen.append(site)
                room -= rows[site]
    return chosen


def with_wider_sites(sites: Sites, shortlist: list[int], listed: Array) -> list[int]:
    """A terminal is weighed beside its shop, and a shop beside all the ids that are linked to it."""
    shops = sites.shop_of_site[shortlist]
    shops = shops[shops != NONE]
    wanted = np.unique([*shortlist, *shops, *sites.whole[shops]])
    return wanted[~listed[wanted]].tolist()


def _best_first(scores: Array, listed: Array) -> Array:
    order = np.argsort(-scores, kind="stable")
    return order[~listed[order]]


def _groups_of_several(sites: Sites, shops: Array) -> Array:
    """The groups that have several of these shops."""
    found = np.concatenate([sites.site_of_shop(level)[shops] for level in sites.group_columns])
    groups, counts = np.unique(found[found != NONE], return_counts=True)
    return groups[counts >= _SEVERAL_SHOPS]
