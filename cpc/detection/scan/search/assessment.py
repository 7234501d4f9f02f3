"""Each cause's odds of being true, once its rivals have had their share."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.search.selection import WORTH_WEIGHING, Selection, is_same_leak

_JUST_UNDER_EVEN = -1e-3


class Displaced(NamedTuple):
    """A site that looked guilty until a leak explained its victims, with its log odds before and after."""

    site: int
    before: float
    after: float


@dataclass(frozen=True)
class Assessment:
    fit: Fit
    beside: Model  # the other causes, beside which it was fitted
    log_odds: float
    is_accepted: bool
    displaced: list[Displaced] = field(default_factory=list)

    @property
    def probability(self) -> float:
        return round(math.exp(-np.logaddexp(0, -self.log_odds)), 6)


def assess(selection: Selection) -> list[Assessment]:
    """The accepted causes, then the leaks that were not accepted."""
    model, accepted, instead = selection.model, [], dict[Cause, Assessment]()
    for fit in model.accepted:
        if fit.cause.kind == "known":
            continue
        if not fit.cause.adds_hazard:
            accepted.append(Assessment(fit, model, fit.log_odds, True))
            continue
        assessment, others = _shared_out(fit, selection)
        accepted.append(assessment)
        for other in others:
            if other.fit.cause not in instead or other.log_odds > instead[other.fit.cause].log_odds:
                instead[other.fit.cause] = other

    remaining = []
    for cause, fit in selection.latest.items():
        if cause.kind == "leak":
            assessment = Assessment(fit, model, _beside_testing(fit, selection), False)
            if cause in instead:
                either = float(np.logaddexp(assessment.log_odds, instead[cause].log_odds))
                likelier = max(assessment, instead[cause], key=lambda one: one.log_odds)
                assessment = Assessment(likelier.fit, likelier.beside, either, False)
            remaining.append(
                Assessment(assessment.fit, assessment.beside, min(assessment.log_odds, _JUST_UNDER_EVEN), False)
            )
    return accepted + remaining


def _shared_out(fit: Fit, selection: Selection) -> tuple[Assessment, list[Assessment]]:
    """An accepted cause's assessment, and for each rival leak the odds that it is true in that cause's place.

    What a rival loses when the cause is accepted is the weight of the worlds in which it, and not the cause, is true.
    """
    model, base = selection.model, selection.without([fit])
    accepted = {other.cause for other in model.accepted}
    rivals = [other for other in selection.rivals_of(fit.cause) if other not in accepted]
    alone = base.fit(fit.cause).log_odds
    ours, lost = alone, {}  # `ours` grows by the same leak as told at its terminal, merchant or group
    for rival in selection.closest(rivals, min(alone, 0) if fit.cause.kind == "leak" else alone):
        before = base.fit(rival)
        weight = _log_odds_lost(before.log_odds, model.fit(rival).log_odds)
        if is_same_leak(fit, before):
            ours = float(np.logaddexp(ours, weight))
        else:
            lost[before] = weight
    tests = selection.testing_instead_of(fit, base)
    against = float(np.logaddexp.reduce([0, *lost.values(), tests.log_odds if tests else -math.inf]))
    # Several rivals together may come closer than any one does.
    log_odds = min(ours - against, selection.margins.get(fit.cause, math.inf) + ours - alone)

    total, others, displaced = float(np.logaddexp(ours, against)), [], []
    for before, weight in lost.items():
        if before.cause.kind == "leak" and before.cause.site is not None:
            share = min(weight - total, math.log(0.5))
            others.append(Assessment(before, base, share - math.log1p(-math.exp(share)), False))
            if before.log_odds > 0:
                displaced.append(Displaced(before.cause.site, before.log_odds, model.fit(before.cause).log_odds))
    return Assessment(fit, base, log_odds, True, displaced), others


def _beside_testing(fit: Fit, selection: Selection) -> float:
    tests = selection.testing_instead_of(fit, selection.model) if fit.log_odds > WORTH_WEIGHING else None
    return fit.log_odds - float(np.logaddexp(0, tests.log_odds if tests else -math.inf))


def _log_odds_lost(before: float, after: float) -> float:
    """log((1 + odds before) / (1 + odds after) - 1)."""
    drop = float(np.logaddexp(0, before) - np.logaddexp(0, after))
    return drop + math.log(-math.expm1(-drop)) if drop > 1e-12 else -math.inf
