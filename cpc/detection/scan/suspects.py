"""From the contest's conclusions to the ranked list."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from cpc.detection.protocol import CARDS_AT_RISK, Ranking, Settings
from cpc.detection.scan.cases import build_case, fully_counted
from cpc.detection.scan.contest import Conclusion, Contest
from cpc.detection.scan.explanations import Explanation, Fit, Leak, StandingRisk
from cpc.detection.scan.scene import Scene
from cpc.tables import SUSPECTS

_REFINED = 30  # further down the list, windows stay on the grid


def conclude(contest: Contest, settings: Settings, findings: pl.DataFrame, notes: list[str]) -> Ranking:
    scene, rows, cases, at_risk = contest.scene, [], [], [CARDS_AT_RISK.to_frame()]
    ordered = _one_per_place(contest)
    alerts = sum(found.log_odds > 0 for found in ordered)
    for rank, found in enumerate(ordered[: max(settings.top, alerts)], 1):
        leak, fit = found.explanation, found.fit
        assert isinstance(leak, Leak)
        if rank <= _REFINED:
            fit = leak.refined(scene, fit)
        if found.log_odds > 0 and settings.cases:
            fit = fully_counted(scene, leak, fit)
            case, cards = build_case(scene, replace(found, fit=fit), rank, probability(found.log_odds), settings)
            cases.append(case)
            at_risk.append(cards)
        rows.append({"rank": rank} | _describe(scene, leak, fit, found.log_odds))
    # A card that several leaks exposed is listed once, under the one that threatens it most.
    cards = pl.concat(at_risk).sort("expected_loss", "card", descending=[True, False], maintain_order=True)
    if scene.spells.victim[: len(scene.survey.cards)].mean() > 0.95:
        notes = [
            *notes,
            "Nearly every card here has fraud, as in an export of only victims. "
            "Without cards that stayed clean to compare with, only the timing of "
            "the fraud can point to a merchant, so a leak may be missed and the expected victims are too high.",
        ]
    return Ranking(
        pl.DataFrame(rows, SUSPECTS),
        findings,
        cards.unique("card", keep="first", maintain_order=True),
        cases,
        notes,
    )


def probability(log_odds: float) -> float:
    return round(math.exp(-np.logaddexp(0, -log_odds)), 6)


def victim_counts(scene: Scene, fit: Fit, explanation: Explanation) -> dict[str, Any]:
    """Counted over the raised risk, and over the time before or after it where fraud is still twice the usual."""
    spells, members = scene.spells, fit.exposed[0]
    # Accepting a standing risk raised these cards' usual risk.
    risk = (spells.activity_risk if isinstance(explanation, StandingRisk) else spells.risk)[members]
    victims, hazard = np.zeros(len(members), bool), np.zeros(len(members))
    for zone, (start, stop) in enumerate(fit.zones(spells.length)):
        struck, expected = scene.exposure(members, start, stop, fit.scale)
        if zone == 1 or struck.sum() >= max(2 * expected.sum(), 2):
            victims |= struck
            # A victim would have stayed at risk, had the fraud not come.
            until = np.minimum(stop, np.where(spells.victim[members], spells.length, spells.leaves[members] + 1))
            hazard += risk * (scene.baseline.cumulative[until] - scene.baseline.cumulative[np.minimum(start, until)])
    first = fit.first_spells
    stands_for = np.where(spells.card_has_fraud[members[first]], 1, fit.scale)
    return {
        "exposed_cards": round(stands_for.sum()),
        "fraud_cards": len(np.unique(spells.card[members[victims]])),
        "expected_fraud_cards": round(float(-np.expm1(-hazard[first]) @ stands_for), 2),
    }


def _one_per_place(contest: Contest) -> list[Conclusion]:
    """Accepted leaks, then the best remaining one at each other merchant, in order of their odds."""
    chosen = contest.leaks
    taken = {shop for found in chosen for shop in found.fit.shops}
    for found in sorted(contest.remaining_leaks(), key=lambda found: -found.log_odds):
        if found.fit.shops[0] not in taken:
            chosen.append(found)
            taken.add(found.fit.shops[0])
    return sorted(chosen, key=lambda found: -round(found.log_odds, 6))


def _describe(scene: Scene, leak: Leak, fit: Fit, log_odds: float) -> dict[str, Any]:
    site, timeline = scene.sites.table.row(leak.site, named=True), scene.survey.timeline
    return {
        **scene.sites.labels(fit.shops[:1]).row(0, named=True),
        **victim_counts(scene, fit, leak),
        "kind": site["kind"],
        "score": round(log_odds, 6),
        "probability": probability(log_odds),
        "alert": log_odds > 0,
        "window_start": timeline.date(fit.start),
        "window_end": timeline.date(fit.end),
        "still_open": fit.still_open,
        "terminal": str(site["terminal"]) if site["kind"] == "terminal" else None,
        "group": str(site["chain"]) if site["kind"] == "group" else None,
    }
