"""What stands out in the data and is no leak."""

import numpy as np
import polars as pl

from cpc.detection.protocol import FINDINGS
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.explanations import Leak, StandingRisk
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.suspects import probability, victim_counts
from cpc.tables import conform

_MOST_OF_A_KIND = 20
_LEAST_LOG_ODDS = -1
_WAVE_RISE, _WAVE_EVIDENCE = 2, 15


def list_findings(contest: Contest, outlets: pl.DataFrame, around: dict[object, int]) -> pl.DataFrame:
    scene, rows = contest.scene, []
    timeline = scene.survey.timeline
    for found in contest.accepted:
        explanation, fit = found.explanation, found.fit
        is_wave, site = explanation in around, around.get(explanation, explanation.site)
        if site is None or (isinstance(explanation, Leak) and not found.misread_as) or found.log_odds < _LEAST_LOG_ODDS:
            continue
        kind = found.misread_as or ("standing-risk" if isinstance(explanation, StandingRisk) else "wave")
        start, end = (fit.outcome.start, fit.outcome.stop - 1) if is_wave else (fit.start, fit.end)
        rows.append(
            scene.sites.labels([site]).row(0, named=True)
            | victim_counts(scene, fit, explanation)
            | {
                "kind": kind,
                "window_start": timeline.date(start),
                "window_end": timeline.date(min(end, scene.survey.today)),
            }
            | {"probability": probability(found.log_odds)}
        )
    used = outlets.with_columns(
        pl.col("expected_fraud_cards").round(2),
        window_start=timeline.dates(outlets["start"].to_numpy()),
        window_end=timeline.dates(outlets["end"].to_numpy()),
    )
    findings = pl.concat([pl.DataFrame(rows + _general_wave(scene), FINDINGS), conform(used, FINDINGS)])
    # A place may be found both by its visitors and by its frauds, but a community can have several waves.
    repeats = ~pl.struct("kind", "merchant").is_first_distinct() & (pl.col("kind") != "wave")
    return (
        findings.filter(~repeats)
        .sort("fraud_cards", descending=True, maintain_order=True)
        .filter(pl.int_range(pl.len()).over("kind") < _MOST_OF_A_KIND)
    )


def _general_wave(scene: Scene) -> list[dict]:
    """The period, if any, in which unexplained fraud on all cards was at least twice that of a usual week."""
    spells, timeline = scene.spells, scene.survey.timeline
    today = scene.survey.today + 1
    if today < 28:
        return []
    observed, at_risk = (
        np.concatenate([[0], np.cumsum(values[:today])])
        for values in (spells.observed_by_tick(), spells.risk_by_tick())
    )
    usual = np.median((observed[7:] - observed[:-7] + 1) / (at_risk[7:] - at_risk[:-7] + 1e-9))
    start = np.arange(today)[:, None]
    stop = np.minimum(start + np.arange(1, 43), today)
    seen, due = observed[stop] - observed[start], usual * (at_risk[stop] - at_risk[start]) + 1e-9
    evidence = np.where(seen > _WAVE_RISE * due, seen * np.log(np.maximum(seen, due) / due) - seen + due, 0)
    best = np.unravel_index(evidence.argmax(), evidence.shape)
    if evidence[best] < _WAVE_EVIDENCE:
        return []
    dates = {"window_start": timeline.date(int(best[0])), "window_end": timeline.date(stop[best] - 1)}
    return [{"kind": "wave", "fraud_cards": round(seen[best]), "expected_fraud_cards": round(due[best], 2), **dates}]
