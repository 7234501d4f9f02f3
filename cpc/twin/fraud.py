"""Figures of the fraud that no breach explains."""

import math

import polars as pl

from cpc.engine.base import Engine
from cpc.tables import DAY_MICROSECONDS, DAY_SECONDS, scalar
from cpc.twin.document import LEAST_MERCHANTS, Figures, Patterns, merchant_count
from cpc.twin.tallies import DOMINANT
lazy from cpc.detection.scan.causes.own_customers import Outlets
lazy from cpc.detection.scan.data.portfolio import Portfolio
lazy from cpc.detection.scan.model.intervals import RiskIntervals

_TEST_DAYS, _CLOSED_AFTER_DAYS = 4, 25
_CLEAR_EXCESS = 10  # log likelihood ratio
_MOST_PER_CARD = 50  # so that one card can't move a figure


def fraud_figures(engine: Engine, cards: pl.DataFrame, merchants: pl.DataFrame, least: int) -> tuple[Figures, Patterns]:
    """`cards` and `merchants` are tallies of the `transactions`. What rests on under `least` victims is left out."""
    extras = "".join(f", {name}" for name in ("amount", "reported_at") if name in engine.columns("transactions"))
    frauds = engine.query(f'SELECT card, merchant, day, "timestamp"{extras} FROM transactions WHERE fraud')
    frauds = frauds.sort("card", "timestamp", pl.exclude("card", "timestamp"))
    frauds = frauds.filter(pl.int_range(pl.len()).over("card") < _MOST_PER_CARD)
    victims = frauds["card"].unique()
    if len(victims) < least:
        return {}, {}
    engine.register("victims", victims.to_frame())
    honest = engine.query(
        "SELECT t.card, t.merchant, t.day FROM transactions t JOIN victims v ON t.card = v.card WHERE NOT t.fraud"
    )
    rogues, episode_gap = _as_scan_sees_them(engine)
    at_rogues, others = (frauds.join(rogues, on="merchant", how=how, maintain_order="left") for how in ("semi", "anti"))
    if at_rogues["card"].n_unique() < least:  # too few to describe apart
        at_rogues, others = frauds.clear(), frauds
    starts = (pl.col("card") != pl.col("card").shift()) | (pl.col("day").diff() > episode_gap)
    episodes = others.group_by(episode=starts.fill_null(True).cum_sum()).agg(
        pl.col("card", "day").first(), frauds=pl.len()
    )
    figures = {
        "frauds_per_1000_transactions": 1_000 * len(frauds) / scalar(cards["transactions"].sum()),
        "victims_per_1000_cards": 1_000 * len(victims) / len(cards),
        **_busy_share(cards, victims, least),
        **_rogue_figures(rogues, 1_000 * len(at_rogues) / len(cards)),
        **_episode_figures(episodes, len(cards), least),
        **_medians(frauds, least),
    }
    patterns = {
        "card testing": _testing(merchants, honest, episodes, least),
        "closing": _closing(frauds, honest, scalar(cards["last_day"].max()), least),
    }
    return figures, patterns


def _busy_share(cards: pl.DataFrame, victims: pl.Series, least: int) -> Figures:
    # A card closed after its fraud has few purchases, so activity is counted per day open.
    rate = pl.col("transactions") / (pl.col("last_day") - pl.col("first_day") + 8)
    busy = len(cards.filter(rate > rate.median(), pl.col("card").is_in(victims.implode())))
    return {"share_of_victims_with_busy_cards": busy / len(victims)} if least <= busy <= len(victims) - least else {}


def _rogue_figures(rogues: pl.DataFrame, frauds_per_thousand: float) -> Figures:
    figures = {"rogue_frauds_per_1000_cards": frauds_per_thousand} if frauds_per_thousand else {}
    if figures and len(rogues) >= LEAST_MERCHANTS:
        days, rate = rogues.select("days", "rate").median().row(0)
        figures |= {"rogue_merchants": len(rogues), "rogue_days": days, "rogue_fraud_rate": rate}
    return figures


def _episode_figures(episodes: pl.DataFrame, cards: int, least: int) -> Figures:
    figures, lone, bursts = {}, episodes.filter(frauds=1), episodes.filter(pl.col("frauds") > 1)
    if lone["card"].n_unique() >= least:
        figures["lone_frauds_per_1000_cards"] = 1_000 * len(lone) / cards
    if bursts["card"].n_unique() >= least:
        figures["bursts_per_1000_cards"] = 1_000 * len(bursts) / cards
        figures["frauds_per_burst"] = scalar(bursts["frauds"].mean())
    if (repeated := episodes.filter(pl.col("card").is_duplicated())["card"].n_unique()) >= least:
        figures["repeat_victims_per_1000_cards"] = 1_000 * repeated / cards
    return figures


def _medians(frauds: pl.DataFrame, least: int) -> Figures:
    """Each victim counts once, and a merchant with much of the fraud not at all."""
    is_dominant = pl.col("card").n_unique().over("merchant") > DOMINANT * pl.col("card").n_unique()
    frauds, values = frauds.filter(pl.col("merchant").is_null() | ~is_dominant), {}
    if "reported_at" in frauds.columns:
        values["median_days_to_report"] = (pl.col("reported_at") - pl.col("timestamp")).dt.total_seconds() / DAY_SECONDS
    if "amount" in frauds.columns:
        values["median_fraud_amount"] = pl.when(pl.col("amount") > 0).then("amount")
    by_victim = frauds.group_by("card").agg(**{name: value.median() for name, value in values.items()}).drop("card")
    return {column.name: scalar(column.median()) for column in by_victim if column.count() >= least}


def _closing(frauds: pl.DataFrame, honest: pl.DataFrame, last_day: float, least: int) -> Figures:
    watched = frauds.group_by("card").agg(closed=pl.col("day").min() + _CLOSED_AFTER_DAYS)
    watched = watched.filter(pl.col("closed") + 10 < last_day)
    if len(watched) < least:
        return {}
    later = honest.join(watched, on="card").filter(pl.col("day") > pl.col("closed"))
    return {"victims_still_shopping_share": round(later["card"].n_unique() / len(watched), 1)}


def _as_scan_sees_them(engine: Engine) -> tuple[pl.DataFrame, int]:
    """The merchants that cheat their own customers, and the longest gap in days within one episode of fraud."""
    portfolio = Portfolio.read(engine)
    assert portfolio is not None, "a profile needs merchants"
    outlets = Outlets(portfolio)
    gap = RiskIntervals.of(portfolio.cards, outlets.other_frauds(), portfolio.timeline.length).episodes.gap
    days = portfolio.timeline.step / DAY_MICROSECONDS
    rate = (pl.col("frauds") / pl.col("traffic")).clip(upper_bound=1)
    return outlets.cheats.select("merchant", days=pl.col("days") * days, rate=rate), math.ceil(gap * days)


def _testing(merchants: pl.DataFrame, honest: pl.DataFrame, episodes: pl.DataFrame, least: int) -> Figures:
    """Undisputed purchases that come just before a fraud, at merchants where that is far beyond chance."""
    visits = honest.drop_nulls("merchant").join(episodes, on="card", suffix="_of_fraud")
    visits = visits.with_columns(stretch=(pl.col("day_of_fraud") - pl.col("day")) // (_TEST_DAYS + 1))
    visits, is_last = visits.unique(["episode", "merchant", "stretch"]), pl.col("stretch") == 0
    before = visits.filter(is_last)
    sites = visits.group_by("merchant").agg(
        seen=is_last.sum(), habit=(~is_last).sum() / (len(visits) - len(before) + 1)
    )
    sites = sites.join(merchants, on="merchant")
    # Victims may be of one town, so their own habits at other times count too.
    share, seen = pl.col("transactions") / scalar(merchants["transactions"].sum()), pl.col("seen")
    usual = pl.max_horizontal(share, "habit") * len(before) + 0.3
    sites = sites.filter(seen > 1.5 * usual, seen * (seen / usual).log() - seen + usual > _CLEAR_EXCESS)
    traffic, tests = sites.select(traffic=share.sum(), tests=(seen - usual).sum()).row(0)
    if tests < least or before.join(sites, on="merchant")["card"].n_unique() < least:
        return {}
    return merchant_count(len(sites)) | {"traffic_share": traffic, "tested_share": tests / len(episodes)}
