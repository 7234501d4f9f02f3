"""Where cards are used rather than stolen: cashing out, testing, and merchants that charge their own customers."""

import numpy as np
import polars as pl

from cpc.detection.scan.explanations import Fit
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.sites import Sites
from cpc.detection.scan.survey import Survey
from cpc.tables import Array

_LEAST_CARDS = 4
_CLEAR_EXCESS = 10  # log likelihood ratio
_SMALL_AMOUNT = 0.2  # of the usual amount
_WITHIN_DAYS, _AT_ONCE, _WEEK_AFTER_WEEK = 7, 4, 10


def fraud_outlets(survey: Survey, sites: Sites, frauds: pl.DataFrame) -> pl.DataFrame:
    """Merchants with far more fraud than their traffic explains, each with the `kind` of finding that it is."""
    tick, usual_rate = pl.col("tick"), len(frauds) / survey.cards["n"].sum()
    outlets = (
        frauds.drop_nulls("site")
        .group_by("site")
        .agg(
            frauds=pl.len(),
            fraud_cards=pl.col("card").n_unique(),
            start=tick.min(),
            end=tick.max(),
            early=tick.quantile(0.1, "lower"),
            late=tick.quantile(0.9, "higher"),
            amount=pl.col("amount").median(),
        )
        .filter(pl.col("fraud_cards") >= _LEAST_CARDS)
        .join(sites.merchants.drop("kind"), on="site")
        .with_columns(days=(pl.col("late") - pl.col("early") + 1) / 0.8)
        .with_columns(
            traffic=pl.col("n") * (pl.col("days").clip(7) / (pl.col("last") - pl.col("first") + 1)).clip(0, 1)
        )
        .with_columns(expected_fraud_cards=pl.col("traffic") * usual_rate * pl.col("fraud_cards") / pl.col("frauds"))
        .with_columns(rise=pl.col("fraud_cards") / pl.col("expected_fraud_cards"))
        .with_columns(
            is_clear=pl.col("fraud_cards") * (pl.col("rise").log() - 1) > _CLEAR_EXCESS,
            is_much=pl.col("frauds") >= 0.25 * pl.col("traffic"),
        )
        .filter(pl.col("rise") >= 4, pl.col("is_clear") | pl.col("is_much"))
        .sort("site")
    )
    if outlets.is_empty():
        return outlets.with_columns(kind=pl.lit("cash-out"))
    survey.engine.register("scan_outlets", outlets.select("merchant", "site"))
    customers = survey.engine.query(
        """SELECT site, count(CASE WHEN honest > 0 AND disputed > 0 THEN 1 END) AS own,
                  count(CASE WHEN honest > 0 THEN 1 END) AS customers
           FROM (SELECT o.site, count(CASE WHEN NOT t.fraud THEN 1 END) AS honest,
                        count(CASE WHEN t.fraud THEN 1 END) AS disputed
                 FROM scanned t JOIN scan_outlets o ON t.merchant = o.merchant GROUP BY o.site, t.card) v
           GROUP BY site""",
        "Checking where fraud took place",
    )
    own, by_chance = pl.col("own") / pl.col("fraud_cards"), pl.col("customers") / len(survey.cards)
    beyond_chance = (own > by_chance) & (pl.col("own") * ((own / by_chance).log() - 1 + by_chance / own) > 2)
    is_clear, most_traffic = pl.col("is_clear"), pl.col("is_much") & (own >= 0.2)
    is_rogue = beyond_chance & (most_traffic | (is_clear & (pl.col("rise") >= 10) & (own >= 0.5)))
    is_test = pl.col("amount") < _SMALL_AMOUNT * pl.lit(frauds["amount"].median(), pl.Float64)
    kind = (
        pl.when(is_rogue)
        .then(pl.lit("own-customers"))
        .when(is_test)
        .then(pl.lit("testing"))
        .otherwise(pl.lit("cash-out"))
    )
    return outlets.join(customers, on="site", maintain_order="left").with_columns(kind=kind).filter(is_rogue | is_clear)


def charges_own_customers(scene: Scene, fit: Fit) -> bool:
    """Most of the victims' fraud was at the suspect itself, far beyond its share of purchases and of other fraud."""
    victims = fit.exposed[0][fit.victims(scene)]
    struck = pl.DataFrame({"card": scene.spells.card[victims], "tick": scene.spells.leaves[victims]})
    frauds = scene.frauds.cast({"tick": pl.Int32}).join(struck, on=["card", "tick"], how="semi")
    there = frauds.filter(pl.col("site").is_in(fit.shops.tolist()))["card"].n_unique()
    traffic = scene.sites.column("n")[fit.shops].sum() / scene.survey.cards["n"].sum()
    others = scene.frauds.filter(~pl.col("card").is_in(struck["card"].implode()))
    others_there = others.filter(pl.col("site").is_in(fit.shops.tolist()))["card"].n_unique() / (
        others["card"].n_unique() + 1
    )
    return there >= 2 and there > len(victims) * max(0.6, 2 * traffic, 2 * others_there)


def is_card_testing(scene: Scene, fit: Fit, other_leaks: list[Fit]) -> bool:
    """Fraud follows the visit within days, and that goes on for weeks, or the sums are tiny, or the cards were
    stolen somewhere else first. A quick fraud alone could be a fast breach."""
    struck = fit.victims(scene)
    victims, visited = fit.exposed[0][struck], fit.exposed[1][struck]
    if not len(victims) or scene.survey.timeline.in_hours:
        return False
    delay = np.quantile(scene.spells.leaves[victims] - visited, 0.75)
    lasts = np.ptp(np.quantile(visited, [0.1, 0.9])) >= _WEEK_AFTER_WEEK
    if delay > _WITHIN_DAYS:
        return False
    stolen_before = any(_exposed_earlier(fit, struck, other) for other in other_leaks)
    return stolen_before or (lasts and delay <= _AT_ONCE) or _tiny_amounts(scene, fit, victims)


def _exposed_earlier(fit: Fit, struck: Array, other: Fit) -> bool:
    """The other leak had exposed most of these victims some days before they came here."""
    members, visited = fit.exposed
    _, here, there = np.intersect1d(members[struck], other.exposed[0], return_indices=True)
    earlier = np.count_nonzero(other.exposed[1][there] + 2 < visited[struck][here])
    # A neighbour of a fast breach has its victims too, but along with most of its other customers.
    bystanders = np.isin(members[~struck], other.exposed[0]).sum() / max((~struck).sum(), 1)
    return bool(bystanders < 0.25 and earlier > 0.7 * struck.sum())


def _tiny_amounts(scene: Scene, fit: Fit, victims: Array) -> bool:
    survey = scene.survey
    if "amount" not in survey.columns:
        return False
    survey.engine.register("scan_tested", survey.cards[np.unique(scene.spells.card[victims])[:1_000]].select("card"))
    survey.engine.register("scan_shops", scene.sites.table[fit.shops].select("merchant"))
    amounts = survey.engine.query(f"""
        SELECT median(CASE WHEN s.merchant IS NOT NULL AND {survey.timeline.sql} BETWEEN {fit.start} AND {fit.end}
                      THEN abs(t.amount) END) AS there, median(abs(t.amount)) AS anywhere
        FROM scanned t JOIN scan_tested c ON t.card = c.card LEFT JOIN scan_shops s ON t.merchant = s.merchant
        WHERE NOT t.fraud""")
    return bool(amounts.select(pl.col("there") < _SMALL_AMOUNT * pl.col("anywhere")).item())
