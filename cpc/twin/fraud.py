"""Figures of the fraud that no breach explains."""

import polars as pl

from cpc.tables import scalar
from cpc.twin.document import Figures

_BURST_DAYS, _TEST_DAYS, _CLOSED_AFTER_DAYS = 7, 4, 25
_MOST_PER_CARD = 50  # so that one card can't move a figure


def fraud_figures(rows: pl.DataFrame, cards: pl.DataFrame, least: int) -> Figures:
    """`cards` are the habits of the cards in `rows`. A figure that would rest on fewer than `least` is left out."""
    frauds = rows.filter("fraud").sort("card", "timestamp").filter(pl.int_range(pl.len()).over("card") < _MOST_PER_CARD)
    victims = frauds["card"].unique()
    if len(victims) < least:
        return {}
    honest = rows.filter(~pl.col("fraud"), pl.col("card").is_in(victims.implode()))
    per_thousand = 1_000 / len(cards)
    figures = {
        "frauds_per_1000_transactions": 1_000 * len(frauds) / len(rows),
        "victims_per_1000_cards": len(victims) * per_thousand,
    }

    # A card closed after its fraud has few purchases, so activity is counted per day open.
    busy = cards.select(
        victim=pl.col("card").is_in(victims.implode()),
        is_busy=(rate := pl.col("transactions") / (pl.col("days_open") + 7)) > rate.median(),
    )
    if min(counts := [len(busy.filter("victim", is_busy=side)) for side in (True, False)]) >= least:
        figures["share_of_victims_with_busy_cards"] = counts[0] / len(victims)

    rogues = _rogues(rows, frauds, honest)
    at_rogues = frauds.join(rogues, on="merchant", how="semi")
    if at_rogues["card"].n_unique() >= least and len(rogues) >= 3:
        figures |= {
            "rogue_merchants": len(rogues),
            "rogue_days": scalar(rogues["days"].median()),
            "rogue_fraud_rate": scalar(rogues["rate"].median()),
        }
        figures["rogue_frauds_per_1000_cards"] = len(at_rogues) * per_thousand
        frauds = frauds.join(rogues, on="merchant", how="anti", maintain_order="left")

    episode = (
        ((pl.col("card") != pl.col("card").shift()) | (pl.col("day").diff() > _BURST_DAYS)).fill_null(True).cum_sum()
    )
    episodes = frauds.group_by(episode=episode).agg(pl.col("card", "day").first(), frauds=pl.len())
    lone, bursts = episodes.filter(frauds=1), episodes.filter(pl.col("frauds") > 1)
    if lone["card"].n_unique() >= least:
        figures["lone_frauds_per_1000_cards"] = len(lone) * per_thousand
    if bursts["card"].n_unique() >= least:
        figures |= {
            "bursts_per_1000_cards": len(bursts) * per_thousand,
            "frauds_per_burst": scalar(bursts["frauds"].mean()),
        }
    figures |= _testing(rows, honest, episodes, least)

    last_day = rows["day"].max()
    watched = (
        frauds.group_by("card").agg(pl.col("day").min()).filter(pl.col("day") + _CLOSED_AFTER_DAYS + 10 < last_day)
    )
    if len(watched) >= least:
        later = honest.join(watched, on="card", suffix="_of_fraud").filter(
            pl.col("day") > pl.col("day_of_fraud") + _CLOSED_AFTER_DAYS
        )
        figures["victims_still_shopping_share"] = round(later["card"].n_unique() / len(watched), 1)
    if "reported_at" in rows.columns and (dated := frauds.drop_nulls("reported_at"))["card"].n_unique() >= least:
        figures["median_days_to_report"] = dated.select(
            (pl.col("reported_at") - pl.col("timestamp")).dt.total_seconds().median() / 86_400
        ).item()
    if "amount" in rows.columns and (priced := frauds.filter(pl.col("amount") > 0))["card"].n_unique() >= least:
        figures["median_fraud_amount"] = scalar(priced["amount"].median())
    return figures


def _rogues(rows: pl.DataFrame, frauds: pl.DataFrame, honest: pl.DataFrame) -> pl.DataFrame:
    """Merchants at which, for a time, much of the traffic was fraud on their own customers."""
    own = honest.select("card", "merchant", own=True).unique()
    spans = (
        frauds.drop_nulls("merchant")
        .join(own, on=["card", "merchant"], how="left")
        .group_by("merchant")
        .agg(
            first=pl.col("day").min(),
            last=pl.col("day").max(),
            frauds=pl.len(),
            cards=pl.col("card").n_unique(),
            own=pl.col("own").fill_null(False).mean(),
        )
        .filter(pl.col("cards") >= 4, pl.col("own") >= 0.2)
    )
    traffic = (
        rows.join(spans, on="merchant").filter(pl.col("day").is_between("first", "last")).group_by("merchant").len()
    )
    return (
        spans.join(traffic, on="merchant")
        .select("merchant", days=pl.col("last") - pl.col("first") + 1, rate=pl.col("frauds") / pl.col("len"))
        .filter(pl.col("rate") >= 0.25)
    )


def _testing(rows: pl.DataFrame, honest: pl.DataFrame, episodes: pl.DataFrame, least: int) -> Figures:
    """Undisputed purchases that come just before a fraud, at merchants where that is far beyond chance."""
    before = (
        honest.drop_nulls("merchant")
        .join(episodes, on="card", suffix="_of_fraud")
        .filter((pl.col("day_of_fraud") - pl.col("day")).is_between(0, _TEST_DAYS))
        .unique(["episode", "merchant"])
    )
    usual = rows.group_by("merchant").agg(usual=pl.len() / len(rows) * len(before))
    sites = before.group_by("merchant").len().join(usual, on="merchant")
    sites = sites.filter(pl.col("len") * ((pl.col("len") / (pl.col("usual") + 0.3)).log() - 1) > 12)
    if before.join(sites, on="merchant")["card"].n_unique() < least:
        return {}
    return {
        "testing_merchants": len(sites),
        "tested_share": scalar((sites["len"] - sites["usual"]).sum()) / len(episodes),
    }
