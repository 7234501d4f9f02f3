"""What stands out in the data and is no leak."""

from typing import Any

import numpy as np
import polars as pl

from cpc.detection.protocol import FINDINGS
from cpc.detection.scan.causes.own_customers import Outlets
from cpc.detection.scan.causes.wave import Wave
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.background import running_total
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.results.counts import victim_counts
from cpc.detection.scan.search.assessment import Assessment
from cpc.tables import conform

_MOST_OF_A_KIND = 20
_WAVE_RISE, _WAVE_EVIDENCE = 2, 15  # the latter is a log likelihood ratio
_LONGEST_WAVE, _LEAST_TICKS = 42, 28


def list_findings(assessments: list[Assessment], model: Model, outlets: Outlets, portfolio: Portfolio) -> pl.DataFrame:
    timeline, rows = portfolio.timeline, []
    for assessment in assessments:
        fit, cause = assessment.fit, assessment.fit.cause
        if cause.kind == "leak" or not cause.is_finding:
            continue
        site = cause.landmark if isinstance(cause, Wave) else cause.site
        label = {} if site is None else portfolio.sites.labels([site]).row(0, named=True)
        start, end = wave_ticks(fit) if isinstance(cause, Wave) else (fit.start, fit.end)
        rows.append(
            {
                **label,
                **victim_counts(fit, model.background),
                "kind": cause.kind,
                "window_start": timeline.date(start),
                "window_end": timeline.date(min(end, portfolio.today)),
                "probability": assessment.probability,
            }
        )
    used = outlets.findings.with_columns(
        pl.col("expected_fraud_cards").round(2),
        window_start=timeline.dates(outlets.findings["start"].to_numpy()),
        window_end=timeline.dates(outlets.findings["end"].to_numpy()),
    )
    findings = pl.concat([pl.DataFrame(rows + _general_wave(model, portfolio), FINDINGS), conform(used, FINDINGS)])
    # A merchant may be found both by its visitors and by its frauds, but a community can have several waves.
    repeats = ~pl.struct("kind", "merchant").is_first_distinct() & (pl.col("kind") != "wave")
    return (
        findings.filter(~repeats)
        .sort("fraud_cards", descending=True, maintain_order=True)
        .filter(pl.int_range(pl.len()).over("kind") < _MOST_OF_A_KIND)
    )


def wave_ticks(fit: Fit) -> tuple[int, int]:
    opens, closes = fit.span(fit.exposed[:1])
    return int(opens[0]), int(closes[0]) - 1


def _general_wave(model: Model, portfolio: Portfolio) -> list[dict[str, Any]]:
    """The period, if any, in which unexplained fraud on all cards was at least twice that of a usual week."""
    background, episodes = model.background, model.intervals.episodes
    # Episodes that were already running when the data begins seem to start in its first ticks.
    first, stop = episodes.gap, portfolio.today + 1
    if stop - first < _LEAST_TICKS:
        return []
    observed = running_total(np.bincount(episodes.tick, background.hazard / model.hazard, model.intervals.length))
    at_risk = running_total(background.kind_shares @ background.at_risk * background.reported)
    weeks = np.arange(first, stop - 6)
    usual = np.median((observed[weeks + 7] - observed[weeks] + 1) / (at_risk[weeks + 7] - at_risk[weeks] + 1e-9))
    opens = np.arange(first, stop)[:, None]
    closes = np.minimum(opens + 1 + np.arange(_LONGEST_WAVE), stop)
    seen, due = observed[closes] - observed[opens], usual * (at_risk[closes] - at_risk[opens]) + 1e-9
    evidence = np.where(seen > _WAVE_RISE * due, seen * np.log(np.maximum(seen, due) / due) - seen + due, 0)
    best = np.unravel_index(evidence.argmax(), evidence.shape)
    if evidence[best] < _WAVE_EVIDENCE:
        return []
    return [
        {
            "kind": "wave",
            "window_start": portfolio.timeline.date(first + int(best[0])),
            "window_end": portfolio.timeline.date(closes[best] - 1),
            "fraud_cards": round(seen[best]),
            "expected_fraud_cards": round(due[best], 2),
        }
    ]
