"""Cardholders' claims, with Visa's reason codes: those from 10.1 to 10.5 are fraud, and the others are not."""

import numpy as np
import polars as pl

from cpc.scenario.settings import ONLINE_MODES, Scenario
from cpc.simulation.issuer import report_delays
from cpc.tables import DAY_SECONDS

_COUNTERFEIT, _CARD_PRESENT, _CARD_ABSENT = FRAUD_REASONS = ("10.1", "10.3", "10.4")
# Charged twice, not received, a cancelled subscription, not as described, and a credit that never came.
_OTHER_REASONS = ("12.6", "13.1", "13.2", "13.3", "13.6")


def claims_on(rows: pl.DataFrame, scenario: Scenario, rng: np.random.Generator) -> pl.DataFrame:
    """A claim for each row that is reported as fraud, and disputes of other purchases, made by the last day."""
    if "reported_at" not in rows.columns:
        rows = rows.with_columns(reported_at="timestamp")
    frauds = rows.filter("fraud").with_columns(reason=_fraud_reason(rows.columns))
    settled: dict[str, bool | str] = {"fraud": False, "response_code": "00", "transaction_type": "purchase"}
    disputed = rows.filter(pl.Series(rng.random(len(rows), np.float32) < scenario.issuer.disputes))
    disputed = disputed.filter(pl.col(name).eq(value) for name, value in settled.items() if name in rows.columns)
    seconds = (report_delays(scenario.issuer, len(disputed), rng) * DAY_SECONDS).astype(np.int64)
    disputed = disputed.with_columns(
        reported_at=pl.col("timestamp") + pl.duration(seconds=pl.lit(seconds)),
        reason=pl.Series(_OTHER_REASONS).gather(rng.integers(0, len(_OTHER_REASONS), len(disputed))),
    )
    claims = pl.concat([frauds, disputed.filter(pl.col("reported_at").dt.date() <= scenario.end)])
    return claims.select(
        "transaction_id",
        "card",
        pl.col("timestamp").dt.date().alias("transaction_date"),
        pl.col("^(amount|merchant_name)$"),
        "reported_at",
        "reason",
    )


def _fraud_reason(columns: list[str]) -> pl.Expr:
    """From the row alone, so that a false claim has the same code as a true one."""
    absent, swiped = pl.lit(False), pl.lit(False)
    if "entry_mode" in columns:
        absent, swiped = pl.col("entry_mode").is_in(ONLINE_MODES), pl.col("entry_mode") == "swipe"
    elif "online" in columns:
        absent = pl.col("online")
    in_a_shop = pl.when(swiped).then(pl.lit(_COUNTERFEIT)).otherwise(pl.lit(_CARD_PRESENT))
    return pl.when(absent).then(pl.lit(_CARD_ABSENT)).otherwise(in_a_shop)
