"""A quicker scan that ranks nothing: just the alerts, and the innocent patterns that it weighed them against."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.scan.communities import Communities
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.entrants import enter_communities
from cpc.detection.scan.explanations import StandingRisk, Wave
from cpc.detection.scan.rounds import open_scene, weigh_sites
from cpc.detection.scan.shortlist import Reach
from cpc.detection.scan.sites import NONE
from cpc.detection.scan.suspects import victim_counts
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
    if not (opened := open_scene(engine)):
        return Overview(no_alerts)
    scene = opened[0]
    spells, survey = scene.spells, scene.survey
    contest, communities = Contest(scene), Communities.of(survey, scene.sites)
    enter_communities(contest, communities)
    weigh_sites(contest, {}, Reach.ALERTS)

    def days(*ticks: int) -> list[int]:
        return [day_number(survey.timeline.date(tick)) for tick in ticks]

    def by_card(members: Array, since: Array | int) -> tuple[Array, Array]:
        struck, expected = scene.exposure(members, since, spells.length, 1)
        usual = expected * spells.activity_risk[members] / spells.risk[members]
        victims, card = struck * spells.weight[members], spells.card[members]
        return np.bincount(card, victims, len(survey.cards)), np.bincount(card, usual, len(survey.cards))

    alerts = [
        (number, shop, *days(found.fit.start, found.fit.end))
        for number, found in enumerate(contest.leaks)
        for shop in scene.sites.table["merchant"].gather(found.fit.shops)
        if found.log_odds > 0
    ]
    victims, expected = by_card(np.arange(len(spells.card)), 0)
    town = pl.Series(communities.widest_of_card).replace(NONE, None)
    cards = survey.cards.select("card", town=town, victims=victims, expected=expected)
    waves, risky = [], []
    for found in contest.accepted:
        explanation, fit = found.explanation, found.fit
        if isinstance(explanation, Wave):
            counts = victim_counts(scene, fit, explanation)
            excess = counts["fraud_cards"] - counts["expected_fraud_cards"]
            waves.append((*days(fit.outcome.start, fit.outcome.stop - 1), excess))
        elif isinstance(explanation, StandingRisk) and explanation.site is not None and not found.misread_as:
            traffic = scene.sites.column("n")[explanation.site] / survey.cards["n"].sum()
            risky.append(Customers(traffic, *by_card(fit.exposed[0], fit.exposed[1] + 1)))
    return Overview(
        pl.DataFrame(alerts, no_alerts.schema, orient="row"), cards, pl.DataFrame(waves, _WAVES, orient="row"), risky
    )
