"""Which sites are weighed exactly next. `scores` are rough log odds, and `listed` marks the sites already weighed."""

import numpy as np

from cpc.detection.scan.data.sites import FROM_NAMES, NONE, Sites
from cpc.detection.scan.settings import Budget
from cpc.tables import Array

_FAR_BEHIND = 0.2  # of the best score
_CLEAR_LEAK = 8.0  # a rough score
_NEARLY_PROMISING = -1.0
_SEVERAL_SHOPS, _MORE_THAN_DUE = 3, 3.0  # a group's shops among the best: at least so many, and so many times its due
_BRANDS = 3  # and facilitators, that are weighed although they are not promising
# The rows of one unpromising group, and of all. In a larger group, a leak that faint can't be told by any fit.
_LARGE_GROUP, _GROUP_ROWS = 20_000, 60_000
_OVERRATED = 2.0  # a large group has so many victims that small errors in its expected number add this to its score


def promising_sites(sites: Sites, scores: Array, listed: Array, budget: Budget) -> list[int]:
    """The sites whose rough score is high enough, the best first, as far as a round's budget goes."""
    rows, order = sites.column("n"), _best_first(scores, listed | _waiting_groups(sites, scores, listed))
    least = budget.promising_score + np.where(_is_large_group(sites), _OVERRATED, 0)
    promising = order[(scores > least)[order]][: budget.promising_sites]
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
    of_several = _groups_of_several(sites, shops[: budget.merchants])
    of_suspects = np.union1d(of_several, _groups_of_clear_leaks(sites, scores, listed))

    is_left = (scores <= budget.promising_score) & ~_is_large_group(sites)
    groups = order[(sites.are("group") & is_left)[order]]
    is_named = np.isin(sites.column("level")[groups], FROM_NAMES)
    best_groups = np.concatenate([groups[is_named][:_BRANDS], groups[~is_named][: budget.groups]])
    # A large group that is not promising is still weighed if it leads all groups, with about even odds.
    leader = order[(sites.are("group") & (scores > _NEARLY_PROMISING))[order]][:1]
    leader = leader[~_waiting_groups(sites, scores, listed)[leader]]
    return [
        *_within(leader, rows, _GROUP_ROWS),
        *_within(largest, rows, budget.unpromising_rows),
        *_within(next_best, rows, budget.unpromising_rows),
        *_within(of_suspects[~listed[of_suspects]], rows, budget.unpromising_rows),
        *_within(groups[np.isin(groups, best_groups)], rows, _GROUP_ROWS),
    ]


def unaffordable_groups(sites: Sites, shortlist: list[int], scores: Array, weighed: Array, budget: Budget) -> list[int]:
    """The shortlist's large groups for which those already weighed leave no room. The best scores go first."""
    rows, is_large = sites.column("n"), _is_large_group(sites)
    wanted = [site for site in set(shortlist) if is_large[site]]
    wanted.sort(key=lambda site: (-scores[site], site))
    affordable = _within(np.array(wanted, int), rows, budget.group_rows - rows[weighed & is_large].sum())
    return [site for site in wanted if site not in affordable]


def with_wider_sites(sites: Sites, shortlist: list[int], listed: Array) -> list[int]:
    """A terminal is weighed beside its shop, and a shop beside all the ids that are linked to it."""
    shops = sites.shop_of_site[shortlist]
    shops = shops[shops != NONE]
    wanted = np.unique([*shortlist, *shops, *sites.whole[shops]])
    return wanted[~listed[wanted]].tolist()


def _best_first(scores: Array, left_out: Array) -> Array:
    order = np.argsort(-scores, kind="stable")
    return order[~left_out[order]]


def _within(wanted: Array, rows: Array, room: int) -> list[int]:
    """Each of these sites in turn, if there is still room for its rows."""
    chosen = []
    for site in wanted.tolist():
        if rows[site] <= room:
            chosen.append(site)
            room -= rows[site]
    return chosen


def _waiting_groups(sites: Sites, scores: Array, listed: Array) -> Array:
    """Per site: it is a large group whose modest score may all come from a clear leak elsewhere.

    Large groups are slow to weigh, and once that leak has explained its victims, a group's score shows what is left.
    A group with a clear leak at one of its own shops does not wait, since that leak may be the group's.
    """
    is_clear = ~listed & (scores > _CLEAR_LEAK)
    if not is_clear.any():
        return is_clear
    is_waiting = _is_large_group(sites) & ~is_clear
    is_waiting[_groups_of_clear_leaks(sites, scores, listed)] = False
    return is_waiting


def _groups_of_clear_leaks(sites: Sites, scores: Array, listed: Array) -> Array:
    shops = sites.shop_of_site[~listed & (scores > _CLEAR_LEAK)]
    groups = np.unique([sites.site_of_shop(level)[shops[shops != NONE]] for level in sites.group_columns])
    return groups[groups != NONE]


def _is_large_group(sites: Sites) -> Array:
    return sites.are("group") & (sites.column("n") > _LARGE_GROUP)


def _groups_of_several(sites: Sites, shops: Array) -> Array:
    """The groups that have far more of these shops than their size would give them."""
    share, found = sites.shops["share"].to_numpy(), []
    for level in sites.group_columns:
        group = sites.site_of_shop(level) + 1  # so that NONE can be counted
        counts = np.bincount(group[shops], minlength=len(sites) + 1)[1:]
        due = len(shops) * np.bincount(group, share, minlength=len(sites) + 1)[1:]
        found.append(np.flatnonzero((counts >= _SEVERAL_SHOPS) & (counts >= _MORE_THAN_DUE * due)))
    return np.concatenate(found)
