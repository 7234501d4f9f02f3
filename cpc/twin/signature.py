"""The failure signature: how high the simple methods score innocent merchants, by merchant size."""

from contextlib import closing

import numpy as np
import polars as pl

from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Settings
from cpc.detection.scores import SCORES
from cpc.ingest.transactions import engine_on
from cpc.twin.document import LEAST_CARDS, Figures

_SIZES = {"20 to 99 cards": (LEAST_CARDS, 99), "100 to 999 cards": (100, 999), "1000 cards or more": (1_000, np.inf)}
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_MERCHANTS_ABOVE = 5  # a quantile has at least this many merchants beyond it, so it is never a maximum


def failure_signature(rows: pl.DataFrame) -> dict[str, dict[str, Figures]]:
    signature = {}
    with closing(engine_on(rows.select("card", "merchant", "timestamp", "fraud"), None)) as engine:
        for view, sql in exposure_views(Settings()).items():
            engine.define(view, sql, keep=view != "history")
        sizes = engine.query("SELECT merchant, cards FROM cooccurrence")
        for method, score in SCORES.items():
            scores = engine.query(score.sql).join(sizes, on="merchant")
            bands = {
                name: scores.filter(pl.col("cards").is_between(*band))["score"].to_numpy()
                for name, band in _SIZES.items()
            }
            signature[method] = {
                band: {
                    name: np.quantile(values, q)
                    for name, q in _QUANTILES.items()
                    if round(len(values) * (1 - q), 6) >= _MERCHANTS_ABOVE
                }
                for band, values in bands.items()
                if len(values) >= 2 * _MERCHANTS_ABOVE
            }
    return signature
