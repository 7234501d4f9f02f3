"""Observed and expected victims among the cards that a cause exposed."""

from typing import Any, NamedTuple

import numpy as np

from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.search.assessment import Assessment
from cpc.tables import Array


class Outcomes(NamedTuple):
    """For some rows of an exposure, over the time for which the cause raised their risk."""

    card: Array
    is_victim: Array
    usual_chance: Array  # of a fraud in that time, from the background alone
    weight: Array  # the cards that the row stands for: 0 for a card's later risk intervals


def outcomes(fit: Fit, rows: Array, background: Background) -> Outcomes:
    exposure, card = fit.exposure, background.intervals.card[fit.exposure.interval[rows]]
    opens, closes = fit.span(rows)
    has_fraud, until = exposure.episode[rows] != NONE, exposure.until[rows]
    # A victim would have stayed at risk, had the fraud not come.
    at_risk_until = np.where(has_fraud, closes, np.minimum(until, closes))
    expected = background.expected(exposure.interval[rows], np.maximum(opens, 0), np.maximum(at_risk_until, 0))
    is_victim = has_fraud & (opens < until) & (until <= closes)
    return Outcomes(
        card,
        is_victim,
        -np.expm1(-expected),
        np.where(exposure.is_later[rows], 0.0, exposure.weight[rows].astype(float)),
    )


def explained_elsewhere(assessment: Assessment) -> tuple[Array, Array]:
    """The tick of each victim's fraud, and the probability that another cause, and not the background, led to it."""
    fit, beside, probability = assessment.fit, assessment.beside, assessment.probability
    found = outcomes(fit, fit.exposed, beside.background)
    first = np.unique(found.card[found.is_victim], return_index=True)[1]
    episodes = fit.exposure.episode[fit.exposed[found.is_victim][first]]
    own = np.zeros(len(beside.hazard))
    own[fit.hazard[0]] = fit.hazard[1]
    if_true, if_false = (beside.explained[episodes] / (beside.hazard + added)[episodes] for added in (own, 0))
    return beside.intervals.episodes.tick[episodes], probability * if_true + (1 - probability) * if_false


def victim_counts(fit: Fit, background: Background, explained: float = 0) -> dict[str, Any]:
    """Those expected are the background's victims, and the `explained` victims of other causes."""
    found = outcomes(fit, fit.exposed, background)
    return {
        "exposed_cards": round(found.weight.sum()),
        "fraud_cards": len(np.unique(found.card[found.is_victim])),
        "expected_fraud_cards": round(float(found.usual_chance @ found.weight) + explained, 2),
    }
