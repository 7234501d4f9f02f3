"""A quicker scan that ranks nothing: just the alerts, and the innocent patterns that it weighed them against."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.own_customers import Outlets
from cpc.detection.scan.causes.standing_risk import RiskyCustomers
from cpc.detection.scan.causes.wave import Wave
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.hazards import Fit, Model
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.detection.scan.results.counts import victim_counts
from cpc.detection.scan.results.findings import wave_ticks
from cpc.detection.scan.search.assessment import assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.settings import ALERTS_ONLY, PRIORS
from cpc.engine.base import Engine
from cpc.tables import DAY_MICROSECONDS, Array, day_number

_WAVES = pl.Schema(dict.fromkeys(("first_day", "last_day", "excess_victims"), pl.Float64))
_VISITED = pl.Schema({"kind": pl.String, "traffic_share": pl.Float64, "excess_victims": pl.Float64})
_CARDS = pl.Schema({"card": pl.Null, "town": pl.Int64, "victims": pl.Float64, "expected": pl.Float64})


class Customers(NamedTuple):
    """A merchant's share of the traffic, and each card's victims and expected victims since its first visit there."""

    traffic_share: float
    victims: Array
    expected: Array


@dataclass(frozen=True)
class Overview:
    alerts: pl.DataFrame  # alert, merchant, first_day, last_day: a row for each id
    cards: pl.DataFrame = field(default_factory=_CARDS.to_frame)  # victims that no leak or wave explains; town or null
    waves: pl.DataFrame = field(default_factory=_WAVES.to_frame)
    standing_risks: list[Customers] = field(default_factory=list)
    # Merchants where thieves try cards before a fraud, undisputed. The `kind` is "testing" or "bin-attack".
    test_sites: pl.DataFrame = field(default_factory=_VISITED.to_frame)
    episodes: int = 0  # of fraud, whatever their cause, but for those at merchants that cheat

    @property
    def breaches(self) -> int:
        return self.alerts["alert"].n_unique()


class FraudSites(NamedTuple):
    """Where fraud takes place, which needs no search."""

    # Merchants with far more fraud than their traffic explains: merchant, kind ("own-customers", "testing" or
    # "cash-out"), fraud_cards, days (for which it went on), rate (of its purchases then) and traffic_share.
    merchants: pl.DataFrame
    episode_gap: int  # frauds on one card at most this many days apart are one episode


def fraud_sites(engine: Engine) -> FraudSites:
    """Of the engine's `transactions`, in which some row must name a merchant."""
    portfolio = Portfolio.read(engine)
    assert portfolio is not None
    outlets = Outlets(portfolio)
    gap = RiskIntervals.of(portfolio.cards, outlets.other_frauds(), portfolio.timeline.length).episodes.gap
    tick_days = portfolio.timeline.step / DAY_MICROSECONDS
    merchants = outlets.findings.select(
        "merchant",
        "kind",
        "fraud_cards",
        days=pl.col("days") * tick_days,
        rate=(pl.col("frauds") / pl.col("traffic")).clip(upper_bound=1),
        traffic_share=pl.col("n") / portfolio.cards["n"].sum(),
    )
    return FraudSites(merchants, math.ceil(gap * tick_days))


def overview(engine: Engine) -> Overview:
    no_alerts = engine.query("SELECT 0 AS alert, merchant, day AS first_day, day AS last_day FROM transactions LIMIT 0")
    portfolio = Portfolio.read(engine)
    if portfolio is None:
        return Overview(no_alerts)
    search = Search.begin(portfolio, Settings(), PRIORS, ALERTS_ONLY)
    search.run()
    model, sites = search.selection.model, portfolio.sites

    def days(*ticks: int) -> list[int]:
        return [day_number(portfolio.timeline.date(tick)) for tick in ticks]

    leaks = [one.fit for one in assess(search.selection) if one.fit.cause.kind == "leak" and one.log_odds > 0]
    alerts = [
        (number, merchant, *days(fit.start, fit.end))
        for number, fit in enumerate(leaks)
        for merchant in sites.merchants.filter(pl.col("shop").is_in(fit.shops.tolist()))["merchant"]
    ]
    # Standing risks are part of ordinary life, so their victims stay in the counts.
    ordinary = search.selection.without(fit for fit in model.accepted if fit.cause.kind == "standing-risk")
    victims, expected = _by_card(ordinary, np.arange(len(model.intervals)), model.intervals.enters)
    town = pl.Series(search.communities.widest_of_card).replace(NONE, None)
    traffic_shares = sites.column("n") / portfolio.cards["n"].sum()
    waves, risky, test_sites = [], [], []
    for fit in model.accepted:
        if isinstance(fit.cause, Wave):
            waves.append((*days(*wave_ticks(fit)), _excess_victims(fit, model)))
        elif isinstance(fit.cause, RiskyCustomers):
            by_card = _by_card(ordinary, fit.exposure.interval, fit.exposure.since)
            risky.append(Customers(traffic_shares[fit.cause.site], *by_card))
        elif fit.cause.kind in ("testing", "bin-attack"):
            test_sites.append((fit.cause.kind, traffic_shares[fit.cause.site], _excess_victims(fit, model)))
    return Overview(
        pl.DataFrame(alerts, no_alerts.schema, orient="row"),
        portfolio.cards.select("card", town=town, victims=victims, expected=expected),
        pl.DataFrame(waves, _WAVES, orient="row"),
        risky,
        pl.DataFrame(test_sites, _VISITED, orient="row"),
        len(model.intervals.episodes),
    )


def _excess_victims(fit: Fit, model: Model) -> float:
    counts = victim_counts(fit, model.background)
    return float(counts["fraud_cards"] - counts["expected_fraud_cards"])


def _by_card(model: Model, interval: Array, since: Array) -> tuple[Array, Array]:
    """Per card, over these risk intervals: the episodes that no cause explains, and the background's expectation."""
    intervals, background = model.intervals, model.background
    unexplained = np.append(background.hazard / model.hazard, 0)  # the last entry answers for NONE
    expected = background.expected(interval, since, intervals.leaves[interval] + 1)
    card, cards = intervals.card[interval], intervals.card.max() + 1
    return np.bincount(card, unexplained[intervals.episode[interval]], cards), np.bincount(card, expected, cards)
