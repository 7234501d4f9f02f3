"""Sets the scene, and enters sites in the contest round by round."""

import numpy as np
import polars as pl

from cpc.detection.scan.contest import Contest
from cpc.detection.scan.entrants import explanations_at
from cpc.detection.scan.known import Handled
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.screen import Screen
from cpc.detection.scan.shortlist import PROMISING, Reach, next_shortlist
from cpc.detection.scan.sites import Sites
from cpc.detection.scan.survey import Survey
from cpc.detection.scan.usage import fraud_outlets
from cpc.detection.scan.visits import MAX_CARDS, MAX_SITES
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.tables import Array

_ROUNDS, _CROWD = 30, 3
_SPARE = 10  # some of those weighed turn out to be findings, or shops of a listed chain


def open_scene(engine: Engine) -> tuple[Scene, pl.DataFrame] | None:
    """The scene, and the merchants where fraud gathers. None where there is no merchant."""
    if engine.query("SELECT 1 AS found FROM transactions LIMIT 1").is_empty():
        return None
    survey = Survey.of(engine)
    if survey.units.is_empty():
        return None
    sites = Sites.of(survey.units)
    for count, most, what in (
        (len(sites), MAX_SITES, "merchants and terminals"),
        (len(survey.cards), MAX_CARDS, "cards"),
    ):
        require(count <= most, f"scan is limited to {most:,} {what}. Narrow the data with --where.")
    frauds = survey.frauds.join(
        sites.merchants.select("merchant", "site"), on="merchant", how="left", maintain_order="left"
    )
    outlets = fraud_outlets(survey, sites, frauds)
    rogues = outlets.filter(kind="own-customers")["site"].to_list()
    return Scene.of(survey, sites, frauds.filter(~pl.col("site").is_in(rogues).fill_null(False))), outlets


def weigh_sites(contest: Contest, handled: Handled, reach: Reach) -> tuple[Array, Array]:
    """In rounds: what one round's leaks explain no longer counts towards the next round's shortlist.

    Returns which sites were weighed, and every site's rough score.
    """
    scene, sites = contest.scene, contest.scene.sites
    screen, listed = Screen(scene.survey, sites, scene.spells), np.zeros(len(sites), bool)
    listed[[site for site, windows in handled.items() if (0, scene.spells.length - 1) in windows]] = True
    scores, is_crowded = screen.scores(~listed), True
    for _ in range(_ROUNDS):
        if not (shortlist := next_shortlist(sites, scores, listed, reach if is_crowded else Reach.PROMISING)):
            break
        listed[shortlist], accepted, found = True, len(contest.accepted), contest.leaks_found
        contest.enter(
            [one for visitors in scene.visitors(shortlist) for one in explanations_at(visitors, contest, handled)]
        )
        contest.run()
        is_crowded = contest.leaks_found - found >= _CROWD  # their neighbours took the places of fainter leaks
        if len(contest.accepted) > accepted and (again := ~listed & (is_crowded | (scores > PROMISING))).any():
            scores = np.where(again, screen.scores(again), scores)
    return listed, scores


def fill_list(contest: Contest, handled: Handled, listed: Array, scores: Array, top: int) -> None:
    """Weigh more merchants for a long list. The contest is over, so they change no alert."""
    scene, merchants = contest.scene, len(contest.scene.sites.merchants)
    unlisted = np.flatnonzero(~listed[:merchants])
    if (missing := top + len(handled) - (merchants - len(unlisted))) > 0:
        fillers = unlisted[np.argsort(-scores[unlisted], kind="stable")[: missing + _SPARE]].tolist()
        contest.enter([explanations_at(visitors, contest, handled)[0] for visitors in scene.visitors(fillers)])
