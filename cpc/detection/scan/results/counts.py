"""Observed and expected victims among the cards that a cause exposed."""

from typing import Any, NamedTuple

import numpy as np

from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.hazards import Fit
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


def victim_counts(fit: Fit, background: Background) -> dict[str, Any]:
    found = outcomes(fit, fit.exposed, background)
    return {
        "exposed_cards": round(found.weight.sum()),
        "fraud_cards": len(np.unique(found.card[found.is_victim])),
        "expected_fraud_cards": round(float(found.usual_chance @ found.weight), 2),
    }
