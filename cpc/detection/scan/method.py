"""The steps of `scan`, in order."""

import math
from functools import partial

import numpy as np
import polars as pl

from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scan.chains import ChainLeak
from cpc.detection.scan.communities import Communities
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.explanations import Leak, StandingRisk, Wave
from cpc.detection.scan.findings import list_findings
from cpc.detection.scan.hypotheses import NO_PERIODS, Periods
from cpc.detection.scan.scene import Scene, Visitors
from cpc.detection.scan.shortlist import Screen, next_shortlist
from cpc.detection.scan.sites import Sites
from cpc.detection.scan.survey import Survey
from cpc.detection.scan.suspects import conclude
from cpc.detection.scan.usage import fraud_outlets
from cpc.detection.scan.visits import MAX_SITES, MAX_SPELLS, Visits
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import advance
from cpc.tables import SUSPECTS, Array

_ROUNDS = 12
# How many of each rival a portfolio is expected to have.
_WAVES, _RISKY_COMMUNITIES, _RISKY_SITES = 0.5, 0.5, 0.5


def scan(engine: Engine, settings: Settings, shortlist_all: bool = False) -> Ranking:
    """With `shortlist_all`, every site is weighed exactly; that is slow, and shows what the shortlist loses."""
    advance("Scanning", 0, 4)
    survey = Survey.of(engine)
    sites = Sites.of(survey.units)
    require(len(sites) <= MAX_SITES, f"scan is limited to {MAX_SITES:,} merchants and terminals. Narrow the data with --where.")
    require(len(survey.cards) <= MAX_SPELLS // 2, f"scan is limited to {MAX_SPELLS // 2:,} cards. Narrow the data with --where.")
    frauds = survey.frauds.join(sites.merchants.select("merchant", "site"), on="merchant", how="left", maintain_order="left")
    outlets = fraud_outlets(survey, sites, frauds)
    rogues = outlets.filter(kind="own-customers")["site"].to_list()
    scene = Scene.of(survey, sites, frauds.filter(~pl.col("site").is_in(rogues).fill_null(False)))
    if not len(sites):
        return Ranking(SUSPECTS.to_frame(), notes=["No row names a merchant."])

    advance("Scanning", 1, 4)
    contest, communities = Contest(scene), Communities.of(survey, sites)
    handled, notes = _apply_known(contest, settings.known)
    around = _enter_communities(contest, communities)
    advance("Scanning", 2, 4)
    screen, listed = Screen(survey, sites, scene.spells), np.zeros(len(sites), bool)
    listed[[site for site, windows in handled.items() if not windows]] = True
    for round_number in range(_ROUNDS):
        scores = screen.scores()
        shortlist = np.flatnonzero(~listed).tolist() if shortlist_all else next_shortlist(sites, scores, listed, round_number == 0)
        listed[shortlist] = True
        for visitors in scene.visitors(shortlist) if shortlist else []:
            _enter_site(contest, visitors, handled.get(visitors.site, []))
        contest.run()
        if not shortlist or not next_shortlist(sites, scores, listed, first=False):
            break

    advance("Scanning", 3, 4)
    if (missing := settings.top - sum(isinstance(e.explanation, Leak) and e.explanation.site < len(sites.merchants) for e in contest.entries)) > 0:
        rest = np.flatnonzero(~listed[: len(sites.merchants)])  # only to fill a long list; they change no alert
        extra = rest[np.argsort(-scores[rest], kind="stable")[:missing]].tolist()
        for visitors in scene.visitors(extra) if extra else []:
            contest.enter(Leak(visitors, scene))
    findings = list_findings(contest, outlets, around)
    ranking = conclude(contest, settings, findings, notes)
    advance("Scanning", 4, 4)
    return ranking


def _leak(visitors: Visitors, scene: Scene) -> Leak:
    return (Leak if visitors.rows is None else ChainLeak)(visitors, scene)


def _enter_site(contest: Contest, visitors: Visitors, taken: list[tuple[int, int]]) -> None:
    scene = contest.scene
    leak = _leak(visitors, scene)
    leak.taken += taken
    leak.taken += [
        (found.fit.start, found.fit.end) for found in contest.accepted if np.isin(found.fit.shops, leak.shops).any()
    ]
    contest.enter(leak)
    if scene.sites.kind(visitors.site) == "merchant":
        length = scene.spells.length
        # Its customers meet fraud within days of their first visit, or at any time after it.
        edges = [1, *(days for days in (4, 8) if 3 * days < length), length]
        periods = Periods.even(edges)
        periods.log_prior[1:] = -np.inf
        prior = leak.prior + math.log(_RISKY_SITES * len(edges) / 2)
        contest.enter(StandingRisk(lambda: visitors.visits, visitors.scale, (NO_PERIODS, periods), prior, visitors.site))


def _enter_communities(contest: Contest, communities: Communities) -> dict[object, int]:
    """Enter each community's wave and standing risk. Return, for each wave, the largest merchant in its community."""
    scene, around = contest.scene, {}
    length, home = scene.spells.length, communities.of_card[scene.spells.card]
    order = np.argsort(home, kind="stable").astype(np.int32)
    bounds = np.searchsorted(home[order], np.arange(communities.members.shape[1] + 1))
    weights = np.sqrt(communities.members @ np.diff(bounds))
    waves = Periods.even(np.unique(np.linspace(1, length, min(length, 46 + length // 15)).round().astype(int)))
    traffic = scene.sites.merchants["n"].to_numpy()

    def visits(parts: Array) -> Visits:
        return Visits.from_start(np.concatenate([order[bounds[part] : bounds[part + 1]] for part in parts]))

    for members, weight in zip(communities.members, weights, strict=True):
        if weight:
            parts, prior = np.flatnonzero(members), math.log(weight / weights.sum())
            wave = Wave(partial(visits, parts), 1, (waves, NO_PERIODS), prior + math.log(_WAVES), None)
            always = (Periods.even([1, length]), NO_PERIODS)
            contest.enter(wave)
            contest.enter(StandingRisk(partial(visits, parts), 1, always, prior + math.log(_RISKY_COMMUNITIES), None))
            around[wave] = int(np.argmax(traffic * np.append(members, False)[communities.of_merchant]))
    return around


def _apply_known(contest: Contest, known: pl.DataFrame | None) -> tuple[dict[int, list[tuple[int, int]]], list[str]]:
    """Let handled breaches explain their victims. Return their sites' handled windows (none: all time), and notes."""
    scene, handled, notes, places = contest.scene, {}, [], []
    table = scene.sites.table.with_row_index("site").cast({"merchant": pl.String, "chain": pl.String})
    for row in [] if known is None else known.iter_rows(named=True):
        is_chain = row["kind"] == "group"
        matches = table.filter(kind="group", chain=row["chain"]) if is_chain else table.filter(kind="merchant", merchant=row["merchant"])
        if matches.is_empty():
            notes.append(f"The known breach at {row['chain' if is_chain else 'merchant']} is not in this data.")
        else:
            places.append((matches["site"][0], row["window_start"], row["window_end"]))
    wanted = [site for site, _, _ in places]
    for visitors, (_, first, last) in zip(scene.visitors(wanted) if wanted else [], places, strict=True):
        leak, timeline = _leak(visitors, scene), scene.survey.timeline
        window = timeline.ticks_of(first, last or timeline.date(timeline.length)) if first else None
        if window and window[0] > window[1]:
            continue
        fit = leak.fit_visits(scene, visitors.visits, window) if window else leak.refined(scene, leak.fit(scene))
        contest.apply(leak.effect(scene, fit))
        within = np.isin(scene.sites.of_unit["merchant"], leak.shops)
        inside = [scene.sites.of_unit[kind][within] for kind in ("merchant", "terminal") if kind in scene.sites.of_unit]
        for site in {visitors.site, *np.concatenate(inside).tolist()} - {-1}:
            handled[site] = [*handled.get(site, []), window] if window and handled.get(site) != [] else []
    return handled, notes
