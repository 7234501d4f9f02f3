"""The signature: how the simple methods score innocent merchants. The twin is not fitted to it."""

import numpy as np
import polars as pl

from cpc.detection.scores import SCORES
from cpc.twin.counts import Counts
from cpc.twin.document import LEAST_CARDS, Figures, Signature

_SIZES = {"20 to 99 cards": (LEAST_CARDS, 99), "100 to 999 cards": (100, 999), "1000 cards or more": (1_000, np.inf)}
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_MERCHANTS_ABOVE = 5  # a quantile has at least this many merchants beyond it, so it is never a maximum


def failure_signature(counts: Counts) -> Signature:
    """Quantiles of each method's scores, by the merchants' size."""
    signature: Signature = {method: {} for method in SCORES}
    scores = counts.scores()
    for name, band in _SIZES.items():
        for column in scores.filter(counts.whole["cards"].is_between(*band)):
            if quantiles := _quantiles(column):
                signature[column.name][name] = quantiles
    return signature


def _quantiles(scores: pl.Series) -> Figures:
    return {
        name: np.quantile(scores, quantile)
        for name, quantile in _QUANTILES.items()
        if round(len(scores) * (1 - quantile), 6) >= _MERCHANTS_ABOVE
    }
