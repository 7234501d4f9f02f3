"""The steps of `scan`, in order."""

from dataclasses import replace

import polars as pl

from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scan.communities import Communities
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.entrants import enter_communities
from cpc.detection.scan.findings import list_findings
from cpc.detection.scan.known import explain_known
from cpc.detection.scan.rounds import fill_list, open_scene, weigh_sites
from cpc.detection.scan.shortlist import Reach
from cpc.detection.scan.sites import NONE
from cpc.detection.scan.suspects import conclude
from cpc.engine.base import Engine
from cpc.progress import advance


def scan(engine: Engine, settings: Settings, reach: Reach = Reach.NEAR_MISSES) -> Ranking:
    advance("Scanning", 0, 4)
    if not (opened := open_scene(engine)):
        return Ranking.empty()
    scene, outlets = opened
    advance("Scanning", 1, 4)
    contest, communities = Contest(scene), Communities.of(scene.survey, scene.sites)
    handled, notes = explain_known(contest, settings.known)
    around = enter_communities(contest, communities)
    advance("Scanning", 2, 4)
    listed, scores = weigh_sites(contest, handled, reach)
    fill_list(contest, handled, listed, scores, settings.top)
    advance("Scanning", 3, 4)
    ranking = conclude(contest, settings, list_findings(contest, outlets, around), notes)
    places = scene.sites.merchants.select(
        pl.col("merchant", "chain").cast(pl.String), community=pl.Series(communities.of_merchant).replace(NONE, None)
    )
    advance("Scanning", 4, 4)
    return replace(ranking, places=places)
