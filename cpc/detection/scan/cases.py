"""What an analyst needs to act on an alert: its history, its cost so far, and the cards still at risk."""

from dataclasses import replace

import numpy as np
import polars as pl

from cpc.detection.protocol import CARDS_AT_RISK, Case, Settings
from cpc.detection.scan.contest import Conclusion
from cpc.detection.scan.explanations import Fit, Leak
from cpc.detection.scan.hypotheses import DELAY_EDGES
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.sites import NONE
from cpc.detection.scan.visits import Visits
from cpc.tables import Array, conform, scalar

HORIZON = 90  # ticks ahead that a card's chance of fraud covers
_HALF_LIFE = 20  # of the raised risk, at delays longer than any yet seen
_HELD_BACK = 0.1  # thieves are assumed to keep this share of a leak's harm for later
_LOSS_TICKS = 30  # fraud this soon after a victim's first counts as lost to the leak
_SHOWN = 8


def fully_counted(scene: Scene, leak: Leak, fit: Fit) -> Fit:
    """The same fit on all the site's visitors, where it was made on a sample."""
    if fit.scale == 1:
        return fit
    everyone = scene.visitors([leak.site], sampled=False)[0]
    if everyone.rows is None:
        return replace(fit, visits=everyone.visits, scale=1)
    shop, tick, spell = everyone.rows
    spell = np.where(np.isin(shop, fit.shops), spell, NONE)
    return replace(fit, visits=Visits.at_one_site(tick, spell, scene.spells), scale=1)


def build_case(
    scene: Scene, found: Conclusion, rank: int, probability: float, settings: Settings
) -> tuple[Case, pl.DataFrame]:
    fit, spells, sites = found.fit, scene.spells, scene.sites
    members, visited = (values[fit.first_spells] for values in fit.exposed)
    victims = members[spells.victim[members]]
    episodes = pl.DataFrame({"card": spells.card[victims], "struck": spells.leaves[victims]})
    frauds = scene.frauds.join(episodes, on="card", maintain_order="left").filter(
        (pl.col("tick") - pl.col("struck")).is_between(0, _LOSS_TICKS)
    )
    lost = frauds.drop_nulls("amount").group_by("currency", maintain_order=True).agg(pl.col("amount").sum().round(2))
    outlets = (
        frauds.drop_nulls("site")
        .group_by("site")
        .len("frauds")
        .sort("frauds", "site", descending=[True, False])
        .head(_SHOWN)
    )
    displaced = sorted(
        (entry for entry in found.displaced if sites.kind(entry[0]) == "merchant"), key=lambda entry: -entry[1]
    )[:_SHOWN]
    scores = pl.DataFrame(
        [entry[1:] for entry in displaced], {"score_before": float, "score_after": float}, orient="row"
    )
    shops = sites.labels(fit.shops)["merchant"].to_list()
    cards = _cards_at_risk(scene, fit, frauds, probability, settings).with_columns(merchant=pl.lit(shops[0]))
    timeline = pl.DataFrame(
        {
            "date": scene.survey.timeline.dates(np.arange(spells.length)),
            "exposed": np.bincount(visited, minlength=spells.length),
            "victims": np.bincount(spells.leaves[victims], minlength=spells.length),
            "expected": spells.risk_by_tick(members, visited + 1) * scene.baseline.hazard,
        }
    ).head(scene.survey.today + 1 + scene.survey.timeline.fraud_shift)
    case = Case(
        rank,
        shops,
        dict(lost.sort("currency").rows()),
        timeline.group_by("date", maintain_order=True).sum().with_columns(pl.col("expected").round(3)),
        _by_visit_day(scene, fit),
        sites.labels(outlets["site"].to_numpy()).hstack(outlets.select("frauds")),
        sites.labels([entry[0] for entry in displaced]).hstack(scores.select(pl.all().round(2))),
        len(cards),
        round(float(cards["expected_loss"].sum()), 2),
        cards["currency"][0] if len(cards) else None,
    )
    return case, conform(cards, CARDS_AT_RISK)


def _by_visit_day(scene: Scene, fit: Fit) -> pl.DataFrame:
    """The share of each day's visitors with fraud in the raised period. Outside the window, only the unexposed."""
    visits, tick = fit.visits, fit.visits.tick.astype(np.int32)
    inside = (tick >= fit.start) & (tick <= fit.end)
    shown = (
        (inside | ~np.isin(scene.spells.card[visits.spell], scene.spells.card[fit.exposed[0]]))
        & (tick >= fit.start - 45)
        & (tick <= min(fit.end + 45, scene.survey.today))
    )
    members, tick = visits.spell[shown], tick[shown]
    start, stop = (np.maximum(tick * fit.outcome.since_visit + edge, tick + 1) for edge in fit.outcome[1:])
    struck, expected = scene.exposure(members, start, stop, 1)
    days = pl.DataFrame({"date": scene.survey.timeline.dates(tick), "struck": struck, "expected": expected})
    return (
        days.group_by("date", maintain_order=True)
        .agg(
            cards=pl.len(),
            fraud_rate=pl.col("struck").mean().round(4),
            expected_rate=pl.col("expected").mean().round(4),
        )
        .filter(pl.col("expected_rate") + pl.col("fraud_rate") > 0)
    )


def _cards_at_risk(
    scene: Scene, fit: Fit, frauds: pl.DataFrame, probability: float, settings: Settings
) -> pl.DataFrame:
    spells, survey = scene.spells, scene.survey
    members, visited = fit.exposed
    clean = fit.first_spells[~spells.victim[members[fit.first_spells]]]
    chance = probability * -np.expm1(-spells.risk[members] * _hazard_ahead(scene, fit))[clean]
    currency, loss = None, settings.typical_loss
    if len(priced := frauds.filter(pl.col("amount") > 0)):  # in the victims' commonest currency, never in a mix
        currency = priced["currency"].mode().sort()[0]
        priced = priced.filter(currency=currency)
        loss = scalar(priced["amount"].sum()) / priced["card"].n_unique()
    cards = survey.cards[spells.card[members[clean]]].select(
        "card",
        exposed_on=survey.timeline.dates(visited[clean]),
        fraud_chance=chance.round(4),
        expected_loss=(chance * loss).round(2),
    )
    if "closed" in survey.columns:
        survey.engine.register("scan_exposed", cards.select("card"))
        states = survey.engine.query("""
            SELECT t.card, t.closed, max(t.moment) AS moment
            FROM scanned t JOIN scan_exposed c ON t.card = c.card WHERE t.closed IS NOT NULL GROUP BY 1, 2""")
        latest = states.filter(pl.col("moment") == pl.col("moment").max().over("card"))
        cards = cards.join(latest.filter("closed"), on="card", how="anti", maintain_order="left")
    action = pl.when(pl.col("expected_loss") > settings.reissue_cost).then(pl.lit("reissue")).otherwise(pl.lit("watch"))
    return cards.with_columns(currency=pl.lit(currency or None, pl.String), action=action)


def _hazard_ahead(scene: Scene, fit: Fit) -> Array:
    """For each exposed card, the leak's hazard per unit of risk over the horizon: what cards exposed before it met
    at the same delays, and beyond those a fading of the last rate seen."""
    members, visited = fit.exposed
    today, baseline = scene.survey.today, scene.baseline
    usual = baseline.cumulative[today + 1] / (today + 1)
    clock = visited if fit.outcome.since_visit else np.full(len(visited), min(fit.end, fit.outcome.start - 1))
    age = np.maximum(today - clock, 0)
    edges = np.append(DELAY_EDGES[age.max() - 3 > DELAY_EDGES], age.max() + 1)
    excess, rate = np.zeros(age.max() + HORIZON + 2), 0.0
    for first, stop in zip(edges[:-1], edges[1:], strict=True):  # noqa: RUF007
        struck, expected = scene.exposure(
            members, np.maximum(clock + first, visited + 1), np.minimum(clock + stop, today + 1), 1
        )
        rise = (struck.sum() - 1) / (expected.sum() + 1e-9)  # one may be chance
        excess[first:stop] = rate = usual * max(rise - 1, 0)
    unseen = np.arange(len(excess) - edges[-1])
    excess[edges[-1] :] = rate * 0.5 ** (unseen / _HALF_LIFE)
    total = np.cumsum(excess)
    return total[age + HORIZON] - total[age] + _HELD_BACK * total[age]
