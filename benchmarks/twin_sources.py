"""Portfolios for a twin to stand in for: scenarios with every setting drawn at random, and outside data."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from benchmarks.writing import SHARED
from cpc.scenario.settings import Scenario
from cpc.seeds import stream

Table = dict[str, Any]

_START = date(2026, 1, 1)
_BIRMINGHAM_VICTIMS = 0.04  # of its cards


class _Draws:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def evenly(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def by_ratio(self, low: float, high: float) -> float:
        return float(np.exp(self.evenly(np.log(low), np.log(high))))

    def count(self, low: int, high: int) -> int:
        return int(self.by_ratio(low, high + 1))

    def happens(self, chance: float) -> bool:
        return bool(self.rng.random() < chance)

    def sometimes(self, chance: float, value: Any, otherwise: Any = 0) -> Any:
        return value if self.happens(chance) else otherwise


def random_scenario(seed: int, number: int) -> Scenario:
    """2,000 to 6,000 cards over 60 to 150 days. Each feature is on in some, and its settings range widely."""
    draw = _Draws(stream(seed, "source", number))
    days, cards, online = draw.count(60, 150), draw.count(2_000, 6_000), draw.sometimes(0.8, draw.evenly(0.03, 0.45))
    terminals, names = draw.sometimes(0.5, draw.count(2, 10)), draw.happens(0.3)
    merchants = {
        "count": draw.count(400, 6_000),
        "concentration": draw.by_ratio(40, 800),
        "discount": draw.evenly(0.1, 0.6),
        "giants": draw.sometimes(0.25, [draw.by_ratio(0.02, 0.15)], []),
        "regions": draw.sometimes(0.8, draw.count(2, 30), 1),
        "online": draw.by_ratio(0.02, 0.2),
        "online_bias": draw.evenly(0, 1),
        "chains": draw.sometimes(0.5, draw.count(5, 40)),
        "chained": draw.evenly(0.1, 0.5),
        "processors": draw.sometimes(0.3, draw.count(5, 50)),
        "terminals": terminals,
        "categories": draw.sometimes(0.8, [_category(draw, name) for name in "abcd"], []),
    }
    identity = {
        "names": names,
        "several_ids": draw.evenly(0, 0.15) if names and terminals else 0,
        "new_ids": draw.evenly(0, 0.1) if names else 0,
    }
    consumers = {
        "count": cards,
        "daily_rate": draw.by_ratio(20, 90) / days,
        "activity_shape": draw.by_ratio(0.8, 6),
        "favourites": draw.count(2, 20),
        "loyalty": draw.evenly(0, 0.85),
        "favouritism": draw.evenly(0, 1),
        "travel": draw.by_ratio(0.01, 0.3),
        "online_share": online,
        "opening": draw.evenly(0, 0.15),
        "closing": draw.evenly(0, 0.15),
    }
    thieves = {
        "tested": draw.sometimes(0.4, draw.evenly(0.1, 0.6)),
        "test_merchants": draw.count(1, 8),
        "test_claimed": draw.evenly(0, 1),
        "outlets": draw.count(20, 500),
        "purchases": draw.evenly(1, 4),
        "amount_factor": draw.by_ratio(1, 6),
    }
    issuer = {
        "detected": draw.evenly(0.7, 1),
        "missed_purchases": draw.evenly(0, 0.2),
        "false_claims": draw.sometimes(0.5, draw.by_ratio(1e-5, 2e-4)),
        "report_delay_days": draw.by_ratio(2, 20),
        "reissue": draw.happens(0.6),
        "missing_merchant": draw.sometimes(0.5, draw.evenly(0, 0.06)),
        "hidden_columns": [name for name in ("region", "online", "reported_at") if draw.happens(0.4)],
    }
    breach = {"victims": draw.count(15, 50), "leak_start": _day(10), "leak_end": _day(28), "used": 0.3}
    return Scenario.model_validate(
        {
            "start": _START,
            "end": _day(days - 1),
            "warm_up_days": draw.sometimes(0.5, 20),
            "consumers": consumers,
            "merchants": merchants,
            "identity": identity,
            "payments": _payments(draw) if online and draw.happens(0.5) else {},
            "breaches": draw.sometimes(0.2, [breach], []),
            "thieves": thieves,
            "background": _background(draw, days, bool(online)),
            "issuer": issuer,
        }
    )


def _day(number: float) -> date:
    return _START + timedelta(int(number))


def _category(draw: _Draws, name: str) -> Table:
    return {"name": name, "median_amount": draw.by_ratio(10, 150), "amount_spread": draw.evenly(0.4, 1.1)}


def _payments(draw: _Draws) -> Table:
    modes = ("chip", "contactless", "wallet", "swipe", "keyed", "online", "stored")
    return {
        "entry_modes": {mode: draw.by_ratio(2, 50) for mode in modes},
        "merchant_spread": draw.evenly(0.2, 1.2),
        "subscriptions": draw.sometimes(0.5, draw.evenly(0, 2)),
        "declines": draw.evenly(0, 0.06),
        "refunds": draw.evenly(0, 0.02),
    }


def _background(draw: _Draws, days: int, has_online: bool) -> Table:
    yearly_rate = draw.by_ratio(0.008, 0.08) * 365 / days  # 0.8% to 8% of cards in the period
    opens = draw.evenly(0.1, 0.8) * days
    wave = {
        "start": _day(opens),
        "end": _day(opens + draw.count(4, 20)),
        "share": draw.by_ratio(0.01, 0.1),
        "region_rank": 1,
    }
    gangs = {
        "count": draw.count(1, 5),
        "yearly_rate": yearly_rate * draw.by_ratio(0.2, 1),
        "days": draw.count(14, 45),
        "fraud": "online" if has_online and draw.happens(0.5) else "counterfeit",
        "outlets": draw.count(4, 30),
        "one_town": draw.happens(0.3),
    }
    rogue = {"count": draw.count(1, 6), "days": draw.count(10, 40), "rate": draw.evenly(0.2, 1)}
    attack = {"guesses": draw.count(500, 5_000), "approved": draw.evenly(0.05, 0.3)}
    return {
        "yearly_rate": yearly_rate,
        "purchase_rate": draw.sometimes(0.3, draw.by_ratio(5e-5, 1e-3)),
        "activity_power": draw.evenly(0, 1.2),
        "online_risk": draw.evenly(0, 2),
        "region_spread": draw.evenly(0, 0.6),
        "card_spread": draw.evenly(0, 0.8),
        "waves": draw.sometimes(0.25, [wave], []),
        "niches": draw.sometimes(0.25, [{"share": draw.by_ratio(5e-4, 5e-3), "risk": draw.by_ratio(2, 8)}], []),
        "rogues": draw.sometimes(0.35, [rogue], []),
        "gangs": draw.sometimes(0.4, [gangs], []),
        "bin_attacks": [attack] if has_online and draw.happens(0.2) else [],
    }


def outside_sources(seed: int) -> Iterator[tuple[str, Any, Table]]:
    """Each one's name, input and reading options, if the data is at hand."""
    if not SHARED.exists():
        return
    yield "handbook", SHARED / "handbook/days-0-89.parquet", {}
    yield "log-synth", SHARED / "log-synth/history-5000.json.gz", {}
    export = SHARED / "credit-union/clean"
    yield "credit-union", export / "authorizations.parquet", {"fraud_reports": export / "disputes.csv"}
    yield "birmingham", _birmingham(stream(seed, "birmingham")), {}


def _birmingham(rng: np.random.Generator) -> pl.DataFrame:
    """It has no labels, so one purchase of some cards is marked as fraud."""
    rows = pl.read_parquet(SHARED / "birmingham/2014-2015.parquet")
    card = next(name for name in rows.columns if "card" in name.lower())
    shuffled = rows.with_row_index().sample(fraction=1, shuffle=True, seed=int(rng.integers(2**31)))
    one_each = shuffled.unique(card, keep="first", maintain_order=True)["index"].to_numpy()
    marked = rng.choice(one_each, round(_BIRMINGHAM_VICTIMS * len(one_each)), replace=False)
    return rows.with_columns(fraud=np.isin(np.arange(len(rows)), marked))
