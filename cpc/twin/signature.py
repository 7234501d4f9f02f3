"""The failure signature: how high the simple methods score innocent merchants, by merchant size."""

import numpy as np
import polars as pl

from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Settings
from cpc.detection.scores import SCORES
from cpc.engine.base import Engine
from cpc.twin.document import LEAST_CARDS, Figures, Signature

_SIZES = {"20 to 99 cards": (LEAST_CARDS, 99), "100 to 999 cards": (100, 999), "1000 cards or more": (1_000, np.inf)}
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_MERCHANTS_ABOVE = 5  # a quantile has at least this many merchants beyond it, so it is never a maximum


def failure_signature(engine: Engine) -> Signature:
    """Of the engine's `transactions`."""
    for view, sql in exposure_views(Settings()).items():
        engine.define(view, sql, keep=view != "history")
    sizes, signature = engine.query("SELECT merchant, cards FROM cooccurrence"), {}
    for method, score in SCORES.items():
        scores = engine.query(score.sql).join(sizes, on="merchant")
        bands = {name: scores.filter(pl.col("cards").is_between(*band))["score"] for name, band in _SIZES.items()}
        signature[method] = {name: found for name, values in bands.items() if (found := _quantiles(values))}
    return signature


def _quantiles(scores: pl.Series) -> Figures:
    return {
        name: np.quantile(scores, quantile)
        for name, quantile in _QUANTILES.items()
        if round(len(scores) * (1 - quantile), 6) >= _MERCHANTS_ABOVE
    }
