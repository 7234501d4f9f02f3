"""A gang's fraud is mostly of one kind, counterfeit or online. A cause is averaged over which, or neither."""

import math
from dataclasses import replace

import numpy as np

from cpc.detection.entry_modes import FraudKind
from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.tables import Array

_KINDS = (FraudKind.COUNTERFEIT, FraudKind.ONLINE)


def fit_kinds(
    cause: Cause,
    likelihood: Likelihood,
    model: Model,
    suits: FraudKind | None = None,
    plausible: Array | float = 1.0,
    so_far: Array | None = None,
    window_factors: Array | None = None,
) -> Fit:
    """The fit of the likeliest kind, with the Bayes factor of all as its odds. `plausible` scales each victim's row."""
    shares = model.background.kind_shares
    kind = model.intervals.episodes.kind[likelihood.episode]
    hazard = (model.hazard if so_far is None else so_far)[likelihood.episode]

    def fitted(follows: FraudKind | None, prior: float) -> Fit:
        posterior = likelihood.weigh(kind_mix(model, follows)[kind] * plausible, hazard, window_factors)
        return replace(Fit.of(cause, posterior.log_factor + math.log(prior), posterior), follows=follows)

    like_all_fraud = fitted(None, 1)
    # With no evidence for the cause at all, its kind could not make a case.
    if like_all_fraud.log_odds < 0 or not shares[list(_KINDS)].all():
        return like_all_fraud
    usual = model.priors.usual_pairing if suits else 1 / 3
    other = (1 - usual) / 2
    fits = [fitted(follows, usual if follows == suits else other) for follows in _KINDS]
    return averaged([*fits, replace(like_all_fraud, log_odds=like_all_fraud.log_odds + math.log(other))])


def averaged(fits: list[Fit]) -> Fit:
    """The best of some exclusive hypotheses, with the odds that any of them is true."""
    best = max(fits, key=lambda fit: fit.log_odds)
    return replace(best, log_odds=float(np.logaddexp.reduce([fit.log_odds for fit in fits])))


def kind_mix(model: Model, follows: FraudKind | None) -> Array:
    """The chance of each kind of fraud. As much of it has no entry mode as in all fraud."""
    shares, purity = model.background.kind_shares, model.priors.kind_purity
    if follows is None:
        return shares
    mix = shares.copy()
    for kind in _KINDS:
        mix[kind] = (1 - shares[FraudKind.UNKNOWN]) * (purity if kind == follows else 1 - purity)
    return mix
