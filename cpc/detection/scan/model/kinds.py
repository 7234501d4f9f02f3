"""A gang's fraud is mostly of one kind, counterfeit or online. A cause is averaged over which, or neither."""

import math
from dataclasses import replace

import numpy as np

from cpc.detection.entry_modes import FraudKind
from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.model.likelihood import Likelihood, Posterior
from cpc.tables import Array

_KINDS = (FraudKind.COUNTERFEIT, FraudKind.ONLINE)
WORTH_TRYING = 3.0  # with a lower log Bayes factor than this, finer hypotheses could not make a case
_LEAST_OF_A_KIND = 0.25  # victims
_BEHIND = 1.0  # a kind's log Bayes factor may be this far behind that of any fraud, and its places still be weighed


def fit_kinds(
    cause: Cause,
    likelihood: Likelihood,
    model: Model,
    suits: FraudKind | None = None,
    plausible: Array | float = 1.0,
    so_far: Array | None = None,
    window_factors: Array | None = None,
    worth_trying: float = WORTH_TRYING,
) -> Fit:
    """The fit of the likeliest kind, with the Bayes factor of all as its odds. `plausible` scales each victim's row."""
    shares = model.background.kind_shares
    kind = model.intervals.episodes.kind[likelihood.episode]
    hazard = (model.hazard if so_far is None else so_far)[likelihood.episode]

    def weighed(follows: FraudKind | None, agreement: Array | float = 1.0) -> Posterior:
        return likelihood.weigh(kind_mix(model, follows)[kind] * plausible * agreement, hazard, window_factors)

    def with_places(follows: FraudKind, posterior: Posterior) -> Posterior:
        own, shop = posterior.hazard * (kind == follows), likelihood.exposure.shop[likelihood.exposure.victims]
        agreement = model.places.agreement(follows, likelihood.episode, shop, own, hazard, model.priors.few_places)
        return posterior if (agreement == 1).all() else weighed(follows, agreement)

    posteriors: dict[FraudKind | None, Posterior] = {None: weighed(None)}
    has_both_kinds = shares[FraudKind.COUNTERFEIT] and shares[FraudKind.ONLINE]
    if posteriors[None].log_factor < worth_trying or not has_both_kinds:
        return Fit.of(cause, posteriors[None].log_factor, posteriors[None])
    for follows in _KINDS:
        # Where hardly any victim had this kind of fraud, its hypothesis can only be behind the others.
        if (posteriors[None].hazard / (posteriors[None].hazard + hazard)) @ (kind == follows) < _LEAST_OF_A_KIND:
            continue
        posterior = posteriors[follows] = weighed(follows)
        if len(model.places.place) and posterior.log_factor > max(worth_trying, posteriors[None].log_factor - _BEHIND):
            posteriors[follows] = with_places(follows, posterior)
    usual = model.priors.usual_pairing if suits else 1 / 3
    terms = {
        follows: posterior.log_factor + math.log(usual if follows == suits else (1 - usual) / 2)
        for follows, posterior in posteriors.items()
    }
    likeliest = max(terms, key=terms.__getitem__)
    return Fit.of(cause, float(np.logaddexp.reduce(list(terms.values()))), posteriors[likeliest], likeliest)


def averaged(priors: dict[Fit, float]) -> Fit:
    """The likeliest of some exclusive hypotheses, each with its prior, and the odds that any of them is true."""
    odds = {fit: fit.log_odds + math.log(prior) for fit, prior in priors.items() if prior}
    return replace(max(odds, key=odds.__getitem__), log_odds=float(np.logaddexp.reduce(list(odds.values()))))


def kind_mix(model: Model, follows: FraudKind | None) -> Array:
    """The chance of each kind of fraud. As much of it has no entry mode as in all fraud."""
    shares, purity = model.background.kind_shares, model.priors.kind_purity
    if follows is None:
        return shares
    mix = shares.copy()
    for kind in _KINDS:
        mix[kind] = (1 - shares[FraudKind.UNKNOWN]) * (purity if kind == follows else 1 - purity)
    return mix
