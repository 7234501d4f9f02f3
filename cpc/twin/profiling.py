"""From transactions to a profile."""

from contextlib import closing

import numpy as np
import polars as pl

from cpc.detection.unbreached import mark_exposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.transactions import engine_on
from cpc.progress import advance
from cpc.seeds import stream
from cpc.tables import scalar
from cpc.text import counted
from cpc.twin.document import LEAST_CARDS, Curves, Figures, Profile, rounded
from cpc.twin.fraud import fraud_figures
from cpc.twin.signature import failure_signature
from cpc.twin.sketch import Sketch, nearest
from cpc.twin.spending import HIDDEN_MERCHANTS, card_habits, spending_figures

SAMPLE_ROWS = 2_500_000
_LEAST_PORTFOLIO = 5 * LEAST_CARDS
_EXTREME = 3  # times the activity of the 20th busiest card
_SEGMENTS, _BATCH = 6, 10_000
_PRIME = 999_983


def make_profile(engine: Engine) -> Profile:
    """Profile the relation `loaded`: all of it, or a sample of whole cards where it is large."""
    advance("Profiling", 0, 3)
    rows, share = _sample(engine)
    _require_enough(rows)
    with closing(engine_on(rows, engine.compute.threads)) as local:
        period = mark_exposed(local, "marked")
        rows = local.query("SELECT * EXCLUDE (moment) FROM marked ORDER BY card, moment")
    _require_enough(rows)
    advance("Profiling", 1, 3)
    figures, curves, cards = measure(rows)
    advance("Profiling", 2, 3)
    signature = failure_signature(rows.filter(~pl.col("exposed"))) if "victims_per_1000_cards" in figures else {}
    content = {
        "portfolio_cards": len(cards) / share,
        "figures": figures,
        "curves": curves,
        "segments": _segments(cards),
        "signature": signature,
    }
    return Profile(breaches_set_aside=period.breaches, **rounded(content))


def measure(rows: pl.DataFrame, least: int = LEAST_CARDS) -> tuple[Figures, Curves, pl.DataFrame]:
    """The figures and curves of real or simulated rows, and each card's habits."""
    cards, visits = card_habits(rows)
    figures, curves = spending_figures(rows, cards, visits)
    rows = rows.filter(~pl.col("exposed")) if "exposed" in rows.columns else rows
    unexposed = cards.filter(pl.col("card").is_in(rows["card"].unique().implode()))
    return figures | fraud_figures(rows, unexposed, least), curves, cards


def _sample(engine: Engine) -> tuple[pl.DataFrame, float]:
    """Cards are drawn, and ids replaced, by their purchase times. Extreme cards are left out, so none can show."""
    share = min(SAMPLE_ROWS / max(engine.count("loaded"), 1), 1)
    mark = f"abs(bit_xor(moment) + count(*)) % {_PRIME}"
    cards = engine.query(
        f"SELECT card, count(*) AS n, {mark} AS mark FROM loaded GROUP BY card HAVING {mark} < {share * _PRIME:.0f}"
    )
    usual = scalar(cards["n"].top_k(LEAST_CARDS).min() or 0)
    engine.register(
        "profiled",
        cards.filter(pl.col("n") <= _EXTREME * usual)
        .sort("mark", "n", "card")
        .select("card", number=pl.int_range(pl.len(), dtype=pl.Int32)),
    )
    columns = engine.columns("loaded")
    optional = "".join(f", t.{name}" for name in ("amount", "reported_at", "currency") if name in columns)
    rows = engine.query(
        f'SELECT p.number AS card, t.merchant, t."timestamp", t.fraud{optional} FROM loaded t JOIN profiled p '
        "ON t.card = p.card"
    )
    if "currency" in columns:  # only the commonest currency's amounts count
        usual_currency = pl.col("currency").fill_null("")
        rows = rows.with_columns(
            pl.when(usual_currency == usual_currency.mode().min()).then("amount").alias("amount")
        ).drop("currency")
    merchants = (
        rows.drop_nulls("merchant")
        .group_by("merchant")
        .agg(n=pl.len(), first=pl.col("timestamp").min(), by=pl.col("card").min())
    )
    numbers = merchants.sort("n", "first", "by", "merchant").select(
        "merchant", number=pl.int_range(pl.len(), dtype=pl.Int32)
    )
    return rows.join(numbers, on="merchant", how="left").with_columns(merchant="number").drop("number"), share


def _require_enough(rows: pl.DataFrame) -> None:
    cards, merchants = rows.drop_nulls("merchant")["card"].n_unique(), rows["merchant"].drop_nulls().n_unique()
    require(
        cards >= _LEAST_PORTFOLIO and merchants >= 2 * HIDDEN_MERCHANTS,
        f"The data has {counted(cards, 'card')} and {counted(merchants, 'merchant')}: "
        "too few for a profile, in which every "
        f"figure rests on at least {LEAST_CARDS} cards. "
        f"Give at least {_LEAST_PORTFOLIO} cards and {2 * HIDDEN_MERCHANTS} merchants.",
    )


def _segments(cards: pl.DataFrame) -> list[Figures]:
    """Kinds of consumer, each described by its members' medians. Those too small to show are dropped."""
    habits = cards.drop("card", "days_open").select(pl.all().cast(pl.Float64).fill_null(pl.all().median()))
    habits = habits.select(column for column in habits if column.count())
    points = habits.with_columns(pl.col("^(transactions|median_amount)$").log1p()).to_numpy()
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    points = np.clip((points - centre) / np.maximum((high - low) / 2, 0.05), -3, 3)
    sketch = Sketch(_SEGMENTS, points.shape[1], stream(0, "sketch"))
    batches = np.array_split(points, len(points) // _BATCH + 1)
    for batch in batches:
        sketch.add(batch)
    centres = sketch.clusters()
    segments = habits.with_columns(segment=np.concatenate([nearest(batch, centres)[0] for batch in batches]))
    summary = (
        segments.group_by("segment")
        .agg(pl.len().alias("cards"), pl.all().median())
        .sort("cards", "segment", descending=True)
    )
    return summary.filter(pl.col("cards") >= 2 * LEAST_CARDS).drop("segment").to_dicts()
