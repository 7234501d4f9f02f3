"""The explanations that enter the contest for each site and community, with their priors."""

import math
from functools import partial

import numpy as np
import polars as pl

from cpc.detection.scan.chains import leak_at
from cpc.detection.scan.communities import Communities
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.explanations import Explanation, StandingRisk, Wave
from cpc.detection.scan.hypotheses import NO_PERIODS, Periods
from cpc.detection.scan.known import Handled
from cpc.detection.scan.scene import Visitors
from cpc.detection.scan.sites import NONE
from cpc.detection.scan.visits import Visits
from cpc.tables import Array

# How many of each rival a portfolio is expected to have.
_WAVES, _RISKY_COMMUNITIES, _RISKY_SITES = 0.5, 0.5, 0.5


def explanations_at(visitors: Visitors, contest: Contest, handled: Handled) -> list[Explanation]:
    """A leak there, and for a merchant a standing risk."""
    scene = contest.scene
    leak = leak_at(visitors, scene)
    leak.taken += handled.get(visitors.site, [])
    leak.taken += [
        (found.fit.start, found.fit.end) for found in contest.accepted if np.isin(found.fit.shops, leak.shops).any()
    ]
    if scene.sites.kind(visitors.site) == "merchant":
        length = scene.spells.length
        # Its customers meet fraud within days of their first visit, or at any time after it.
        edges = [1, *(days for days in (4, 8) if 3 * days < length), length]
        periods = Periods.even(edges)
        periods.log_prior[1:] = -np.inf
        prior = leak.prior + math.log(_RISKY_SITES * len(edges) / 2)
        return [
            leak,
            StandingRisk(lambda: visitors.visits, visitors.scale, (NO_PERIODS, periods), prior, visitors.site),
        ]
    return [leak]


def enter_communities(contest: Contest, communities: Communities) -> dict[object, int]:
    """Enter each community's wave and standing risk. Return, for each wave, the largest merchant in its community."""
    scene, rivals, around = contest.scene, list[Explanation](), dict[object, int]()
    length, home = scene.spells.length, communities.of_card
    order = np.argsort(home, kind="stable").astype(np.int32)
    bounds = np.searchsorted(home[order], np.arange(communities.members.shape[1] + 1))
    weights = np.sqrt(communities.members @ np.diff(bounds))
    waves = Periods.even(np.unique(np.linspace(1, length, min(length, 46 + length // 15)).round().astype(int)))
    shops = scene.sites.merchants.select("site", "n", part=communities.of_merchant).filter(pl.col("part") != NONE)
    largest = (
        shops.group_by("part").agg(pl.all().get(pl.col("n").arg_max())).sort("n", "site", descending=[True, False])
    )
    largest_sites, their_parts = largest["site"].to_numpy(), largest["part"].to_numpy()

    def visits(parts: Array) -> Visits:
        return Visits.from_start(
            np.concatenate([order[bounds[part] : bounds[part + 1]] for part in parts]), scene.spells
        )

    for members, weight in zip(communities.members, weights, strict=True):
        if weight:
            parts, prior = np.flatnonzero(members), math.log(weight / weights.sum())
            wave = Wave(partial(visits, parts), 1, (waves, NO_PERIODS), prior + math.log(_WAVES), None)
            always = (Periods.even([1, length]), NO_PERIODS)
            rivals += [
                wave,
                StandingRisk(partial(visits, parts), 1, always, prior + math.log(_RISKY_COMMUNITIES), None),
            ]
            around[wave] = int(next(iter(largest_sites[members[their_parts]]), 0))
    contest.enter(rivals)
    return around
