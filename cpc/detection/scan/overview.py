"""A quicker scan that ranks nothing: just the alerts, and the innocent patterns that it weighed them against."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.standing_risk import RiskyCustomers
from cpc.detection.scan.causes.wave import Wave
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.hazards import Model
from cpc.detection.scan.results.counts import victim_counts
from cpc.detection.scan.results.findings import wave_ticks
from cpc.detection.scan.search.assessment import assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.settings import ALERTS_ONLY, PRIORS
from cpc.engine.base import Engine
from cpc.tables import Array, day_number

_WAVES = pl.Schema(dict.fromkeys(("first_day", "last_day", "excess_victims"), pl.Float64))
_CARDS = pl.Schema({"card": pl.Null, "town": pl.Int64, "victims": pl.Float64, "expected": pl.Float64})


class Customers(NamedTuple):
    """A merchant's share of the traffic, and each card's victims and expected victims since its first visit there."""

    traffic_share: float
    victims: Array
    expected: Array


@dataclass(frozen=True)
class Overview:
    alerts: pl.DataFrame  # alert, merchant, first_day, last_day: a row for each shop
    cards: pl.DataFrame = field(default_factory=_CARDS.to_frame)  # victims that no leak or wave explains; town or null
    waves: pl.DataFrame = field(default_factory=_WAVES.to_frame)
    standing_risks: list[Customers] = field(default_factory=list)

    @property
    def breaches(self) -> int:
        return self.alerts["alert"].n_unique()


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
        for merchant in sites.table["merchant"].gather(fit.shops)
    ]
    # Standing risks are part of ordinary life, so their victims stay in the counts.
    ordinary = search.selection.without(fit for fit in model.accepted if fit.cause.kind == "standing-risk")
    victims, expected = _by_card(ordinary, np.arange(len(model.intervals)), model.intervals.enters)
    town = pl.Series(search.communities.widest_of_card).replace(NONE, None)
    waves, risky = [], []
    for fit in model.accepted:
        if isinstance(fit.cause, Wave):
            counts = victim_counts(fit, model.background)
            waves.append((*days(*wave_ticks(fit)), counts["fraud_cards"] - counts["expected_fraud_cards"]))
        elif isinstance(fit.cause, RiskyCustomers):
            traffic = sites.column("n")[fit.cause.site] / portfolio.cards["n"].sum()
            risky.append(Customers(traffic, *_by_card(ordinary, fit.exposure.interval, fit.exposure.since)))
    return Overview(
        pl.DataFrame(alerts, no_alerts.schema, orient="row"),
        portfolio.cards.select("card", town=town, victims=victims, expected=expected),
        pl.DataFrame(waves, _WAVES, orient="row"),
        risky,
    )


def _by_card(model: Model, interval: Array, since: Array) -> tuple[Array, Array]:
    """Per card, over these risk intervals: the episodes that no cause explains, and the background's expectation."""
    intervals, background = model.intervals, model.background
    unexplained = np.append(background.hazard / model.hazard, 0)  # the last entry answers for NONE
    expected = background.expected(interval, since, intervals.leaves[interval] + 1)
    card, cards = intervals.card[interval], intervals.card.max() + 1
    return np.bincount(card, unexplained[intervals.episode[interval]], cards), np.bincount(card, expected, cards)
