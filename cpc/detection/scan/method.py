"""The steps of `scan`, in order."""

from dataclasses import replace

import numpy as np
import polars as pl

from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scan.communities import Communities
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.entrants import enter_communities, explanations_at
from cpc.detection.scan.findings import list_findings
from cpc.detection.scan.known import explain_known
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.screen import Screen
from cpc.detection.scan.shortlist import PROMISING, next_shortlist
from cpc.detection.scan.sites import NONE, Sites
from cpc.detection.scan.survey import Survey
from cpc.detection.scan.suspects import conclude
from cpc.detection.scan.usage import fraud_outlets
from cpc.detection.scan.visits import MAX_SITES, MAX_SPELLS
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import advance

_ROUNDS, _CROWD = 30, 3
_SPARE = 10  # some of those weighed turn out to be findings, or shops of a listed chain


def scan(engine: Engine, settings: Settings, shortlist_all: bool = False) -> Ranking:
    """With `shortlist_all`, every site is weighed exactly; that is slow, and shows what the shortlist loses."""
    if engine.query("SELECT 1 AS found FROM transactions LIMIT 1").is_empty():
        return Ranking.empty()
    advance("Scanning", 0, 4)
    survey = Survey.of(engine)
    if survey.units.is_empty():
        return Ranking.empty()
    sites = Sites.of(survey.units)
    require(
        len(sites) <= MAX_SITES,
        f"scan is limited to {MAX_SITES:,} merchants and terminals. Narrow the data with --where.",
    )
    require(
        len(survey.cards) <= MAX_SPELLS // 2,
        f"scan is limited to {MAX_SPELLS // 2:,} cards. Narrow the data with --where.",
    )
    frauds = survey.frauds.join(
        sites.merchants.select("merchant", "site"), on="merchant", how="left", maintain_order="left"
    )
    outlets = fraud_outlets(survey, sites, frauds)
    rogues = outlets.filter(kind="own-customers")["site"].to_list()
    scene = Scene.of(survey, sites, frauds.filter(~pl.col("site").is_in(rogues).fill_null(False)))

    advance("Scanning", 1, 4)
    contest, communities = Contest(scene), Communities.of(survey, sites)
    handled, notes = explain_known(contest, settings.known)
    around = enter_communities(contest, communities)
    advance("Scanning", 2, 4)
    _weigh_sites(contest, handled, settings.top, shortlist_all)
    advance("Scanning", 3, 4)
    ranking = conclude(contest, settings, list_findings(contest, outlets, around), notes)
    places = sites.merchants.select(pl.col("merchant", "chain").cast(pl.String), community=communities.of_merchant)
    advance("Scanning", 4, 4)
    return replace(ranking, places=places.with_columns(pl.col("community").replace(NONE, None)))


def _weigh_sites(contest: Contest, handled: dict[int, list[tuple[int, int]]], top: int, everything: bool) -> None:
    """In rounds: what one round's leaks explain no longer counts towards the next round's shortlist."""
    scene, sites = contest.scene, contest.scene.sites
    screen, listed = Screen(scene.survey, sites, scene.spells), np.zeros(len(sites), bool)
    listed[[site for site, windows in handled.items() if (0, scene.spells.length - 1) in windows]] = True
    scores, is_crowded = screen.scores(~listed), True
    for _ in range(_ROUNDS):
        shortlist = (
            np.flatnonzero(~listed).tolist() if everything else next_shortlist(sites, scores, listed, is_crowded)
        )
        if not shortlist:
            break
        listed[shortlist], accepted, found = True, len(contest.accepted), contest.leaks_found
        contest.enter(
            [one for visitors in scene.visitors(shortlist) for one in explanations_at(visitors, contest, handled)]
        )
        contest.run()
        is_crowded = contest.leaks_found - found >= _CROWD  # their neighbours took the places of fainter leaks
        if len(contest.accepted) > accepted and (again := ~listed & (is_crowded | (scores > PROMISING))).any():
            scores = np.where(again, screen.scores(again), scores)

    merchants = len(sites.merchants)
    unlisted = np.flatnonzero(~listed[:merchants])
    if (missing := top + len(handled) - (merchants - len(unlisted))) > 0:
        fillers = unlisted[np.argsort(-scores[unlisted], kind="stable")[: missing + _SPARE]].tolist()
        # These only fill a long list: the contest is over, so they change no alert.
        contest.enter([explanations_at(visitors, contest, handled)[0] for visitors in scene.visitors(fillers)])
