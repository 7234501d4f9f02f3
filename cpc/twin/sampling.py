"""Which cards a profile describes. They are drawn by their purchase times, so the spelling of ids changes nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.engine.base import Engine, literal
from cpc.ingest.columns.groups import group_columns
from cpc.tables import scalar
from cpc.twin.document import LEAST_CARDS, NOTED_COLUMNS

_LEAST_ROWS, MOST_ROWS, _USUAL_SHARE = 1_500_000, 2_500_000, 1 / 6
# A number that looks random and depends only on the times of some rows. Sorting by it shuffles cards or merchants.
DRAW = "abs(bit_xor(moment) + count(*)) % 999983"
_COLUMNS = ("card", "merchant", "timestamp", "fraud", "moment", "day", "terminal", "entry_mode", "declined")


@dataclass(frozen=True)
class Sample:
    share: float  # of the cards
    all_merchants: int | None  # where the sample may not show them all


def define_sample(engine: Engine, name: str) -> Sample:
    """Hold the rows of `loaded`, or of a sample of whole cards where it is large. Extreme cards are left out."""
    cards = engine.query(
        f"SELECT card, count(*) AS n, bool_or(fraud) AS victim, {DRAW} AS draw FROM loaded GROUP BY card",
        "Summarising cards",
    )
    cards = cards.filter(pl.col("n") <= (most_for_one_card(cards["n"]) or np.inf))
    rows = max(scalar(cards["n"].sum()), 1)
    share = min(float(np.clip(_USUAL_SHARE * rows, _LEAST_ROWS, MOST_ROWS)) / rows, 1)
    # Even steps through the sorted cards keep the shares of victims and of busy cards exact.
    steps = np.diff((np.arange(len(cards) + 1) * share + 0.5).astype(int)) > 0
    engine.register("profiled", cards.sort("victim", "n", "draw", "card").filter(steps).select("card"))
    columns = engine.columns("loaded")
    listed = [f't."{column}"' for column in (*_COLUMNS, *NOTED_COLUMNS, *group_columns(engine)) if column in columns]
    engine.define(
        name,
        f"SELECT {', '.join(listed + _amount(engine, columns))} FROM loaded t JOIN profiled p ON t.card = p.card",
        keep=True,
    )
    return Sample(share, engine.query("SELECT count(DISTINCT merchant) AS n FROM loaded").item() if share < 1 else None)


def most_for_one_card(counts: pl.Series) -> float:
    """Three times the 20th highest count."""
    return 3 * scalar(counts.top_k(LEAST_CARDS).min()) if len(counts) >= LEAST_CARDS else 0


def _amount(engine: Engine, columns: list[str]) -> list[str]:
    """Only the commonest currency's amounts count."""
    if "currency" not in columns:
        return ["t.amount"] if "amount" in columns else []
    usual = "SELECT coalesce(currency, '') AS currency FROM loaded GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
    return [
        f"CASE WHEN coalesce(t.currency, '') = {literal(currency)} THEN t.amount END AS amount"
        for currency in engine.query(usual)["currency"]
    ]
