"""What misleads detectors: towns, waves, risky merchants and card testing, as `scan` finds them."""

import numpy as np
import polars as pl

from cpc.engine.base import Engine
from cpc.tables import scalar
from cpc.twin.document import LEAST_CARDS, Figures, Patterns, merchant_count
from cpc.twin.fraud import Fraud
from cpc.twin.tallies import Tallies
lazy from cpc.detection.scan.overview import Customers, Overview

_LEAST_RISE, _LEAST_MERCHANTS_EACH = 2, 8
_LOCAL = 0.3  # how far a merchant's main town is on the way from chance to all of its trade


def find_patterns(engine: Engine, rows: str, found: Overview, tallies: Tallies, fraud: Fraud) -> Patterns:
    risky, homes = _risky_merchants(found.cards, found.standing_risks)
    # Cards with only a few merchants each fall into groups by chance.
    can_tell = len(tallies.visits) >= _LEAST_MERCHANTS_EACH * tallies.visits["card"].n_unique()
    towns = _towns(engine, rows, homes.drop_nulls("town")) if can_tell else {}
    return {
        "towns": towns,
        "waves": _waves(found.waves, tallies.cards),
        "risky merchants": risky,
        "card testing": _testing(found, fraud),
        "BIN attacks": _bin_attacks(found, len(tallies.cards)),
    }


def _bin_attacks(found: Overview, cards: int) -> Figures:
    victims = scalar(found.test_sites.filter(kind="bin-attack")["excess_victims"].sum())
    return {"victims_per_1000_cards": 1_000 * victims / cards} if victims >= LEAST_CARDS else {}


def _testing(found: Overview, fraud: Fraud) -> Figures:
    """Tests that go undisputed show in victims' histories, and the others as small frauds."""
    undisputed, disputed = found.test_sites.filter(kind="testing"), fraud.sites.filter(kind="testing")
    counts = scalar(undisputed["excess_victims"].sum()), fraud.at(disputed)["card"].n_unique()
    hidden, claimed = (victims if victims >= LEAST_CARDS else 0 for victims in counts)
    if not hidden + claimed:
        return {}
    sites = undisputed if hidden else disputed
    return merchant_count(len(sites)) | {
        "traffic_share": scalar(sites["traffic_share"].sum()),
        "tested_share": min((hidden + claimed) / max(found.episodes, 1), 1),
        "disputed_share": claimed / (hidden + claimed),
    }


def _towns(engine: Engine, rows: str, homes: pl.DataFrame) -> Figures:
    if len(homes) < 2 * LEAST_CARDS:
        return {}
    towns = homes.group_by("town").agg(pl.col("victims", "expected").sum(), share=pl.len() / len(homes)).sort("town")
    engine.register("homes", homes.select("card", "town"))
    merchants = engine.query(f"""
        SELECT CAST(sum(n) AS BIGINT) AS made, max(n) AS by_main_town FROM (
            SELECT t.merchant, count(*) AS n FROM {rows} t JOIN homes h ON t.card = h.card
            WHERE t.merchant IS NOT NULL GROUP BY t.merchant, h.town
        ) v GROUP BY merchant""")
    chance = scalar(towns["share"].max())
    local = merchants.filter(pl.col("by_main_town") > pl.col("made") * (chance + _LOCAL * (1 - chance)))
    if local.is_empty():
        return {}
    figures = {
        "count": 1 / scalar((towns["share"] ** 2).sum()),
        "share_at_merchants_of_no_town": 1 - scalar(local["made"].sum()) / scalar(merchants["made"].sum()),
        "share_away_from_home": 1 - scalar(local["by_main_town"].sum()) / scalar(local["made"].sum()),
    }
    return figures | ({"spread_of_fraud": _spread(towns)} if towns["victims"].sum() >= LEAST_CARDS else {})


def _spread(towns: pl.DataFrame) -> float:
    """The standard deviation of log risk between towns, from the part of chi-square that is clearly beyond chance."""
    victims, expected = towns["victims"].to_numpy(), towns["expected"].to_numpy() + 1e-9
    expected, freedom = expected * victims.sum() / expected.sum(), len(towns) - 1
    excess = ((victims - expected) ** 2 / expected).sum() - freedom - np.sqrt(2 * freedom)
    return float(np.sqrt(np.log1p(max(excess, 0) / (expected.sum() - expected @ expected / expected.sum() + 1e-9))))


def _waves(waves: pl.DataFrame, cards: pl.DataFrame) -> Figures:
    waves = waves.filter(pl.col("excess_victims") > 0)
    first, last, excess = (column.to_numpy() for column in waves)
    if excess.sum() < LEAST_CARDS:
        return {}
    start, end = scalar(cards["first_day"].min()), scalar(cards["last_day"].max())
    return {
        # The effective number: that of equal waves in which two victims would share a wave as often.
        "count": round(excess.sum() ** 2 / (excess @ excess)),
        "victims_per_1000_cards": 1_000 * excess.sum() / len(cards),
        "days": np.average(last - first + 1, weights=excess),
        "share_of_the_period_before": (np.average(first, weights=excess) - start) / (end - start + 1),
    }


def _risky_merchants(cards: pl.DataFrame, candidates: list[Customers]) -> tuple[Figures, pl.DataFrame]:
    """Those whose customers see more fraud than their own neighbours do; and `cards`, expecting that rise."""
    risky = []
    for traffic, victims, expected in candidates:
        others = cards.with_columns(pl.col("victims") - victims, pl.col("expected") - expected)
        neighbours = others.select(
            (pl.col("victims").sum().over("town") + 1) / (pl.col("expected").sum().over("town") + 1)
        )
        own, usual = victims.sum(), expected @ neighbours.to_series().to_numpy()
        if own > _LEAST_RISE * usual:
            risky.append((traffic, own, usual))
            cards = cards.with_columns(pl.col("expected") + expected * (own / usual - 1))
    traffic, own, usual = np.reshape(risky, (-1, 3)).sum(axis=0)
    if own < LEAST_CARDS:
        return {}, cards
    return merchant_count(len(risky)) | {"traffic_share": traffic, "rise": own / usual}, cards
