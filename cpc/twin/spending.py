"""Figures of honest spending. Each is a mean over many cards, or a quantile with 20 cards on either side."""

import numpy as np
import polars as pl

from cpc.seeds import stream
from cpc.tables import Array, scalar
from cpc.twin.document import LEAST_CARDS, Curves, Figures

ACTIVITY_QUANTILES = np.linspace(0, 1, 21)
HIDDEN_MERCHANTS = 10  # the largest appear only as their sum
_PAIRS = 6_000


def card_habits(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Per card, and per card and merchant. Cards and merchants are numbered."""
    visits = rows.drop_nulls("merchant").group_by("card", "merchant").len().sort("card", "merchant")
    shops = visits.group_by("card").agg(
        repeat_share=1 - pl.len() / pl.col("len").sum(), favourite_share=pl.col("len").max() / pl.col("len").sum()
    )
    amount = {"median_amount": pl.col("amount").abs().median()} if "amount" in rows.columns else {}
    cards = rows.group_by("card").agg(
        transactions=pl.len(),
        days_open=pl.col("day").max() - pl.col("day").min() + 1,
        night_share=(pl.col("timestamp").dt.hour() < 6).mean(),
        weekend_share=(pl.col("timestamp").dt.weekday() > 5).mean(),
        **amount,
    )
    return cards.join(shops, on="card", how="left").sort("card"), visits


def spending_figures(rows: pl.DataFrame, cards: pl.DataFrame, visits: pl.DataFrame) -> tuple[Figures, Curves]:
    days = rows.select(pl.col("day").max() - pl.col("day").min() + 1).item()
    edge = LEAST_CARDS / len(cards)
    activity = np.quantile(
        cards["transactions"].to_numpy(), np.clip(ACTIVITY_QUANTILES, max(edge, 0.005), 1 - max(edge, 0.005))
    )
    sizes = np.sort(visits.group_by("merchant").agg(pl.col("len").sum())["len"].to_numpy())[::-1].astype(float)
    ranks = [rank * 10**power for power in range(1, 8) for rank in (1, 2, 4) if rank * 10**power < 0.75 * len(sizes)]
    ranks += [round(0.9 * len(sizes))] * (0.9 * len(sizes) > HIDDEN_MERCHANTS)
    figures = {
        "cards": len(cards),
        "days": days,
        "transactions_per_card": len(rows) / len(cards),
        "transactions_of_a_quiet_card": activity[4],
        "transactions_of_a_busy_card": activity[-3],
        "share_of_days_open": scalar(cards["days_open"].mean()) / days,
        "merchants": len(sizes),
        "top_10_merchants_share": sizes[:HIDDEN_MERCHANTS].sum() / sizes.sum(),
        "top_100_merchants_share": sizes[:100].sum() / sizes.sum(),
        "share_with_a_merchant": rows["merchant"].count() / len(rows),
        **{name: scalar(cards[name].mean()) for name in ("night_share", "weekend_share")},
        **habit_figures(cards, visits),
    }
    curves = {
        "card activity": list(zip(ACTIVITY_QUANTILES, activity, strict=True)),
        "merchant size": [(rank, sizes[rank - 1]) for rank in ranks],
        "hourly rhythm": _rhythm(rows, pl.col("timestamp").dt.hour(), range(24), per_day=False),
        "weekly rhythm": _rhythm(rows, pl.col("timestamp").dt.weekday(), range(1, 8), per_day=True),
    }
    if "amount" in rows.columns and (priced := rows.filter(pl.col("amount") > 0))["card"].n_unique() >= 5 * LEAST_CARDS:
        low, median, high = np.quantile(priced["amount"].to_numpy(), [0.25, 0.5, 0.75])
        figures |= {"median_amount": median, "amount_upper_over_lower_quartile": high / low}
    return figures, curves


def habit_figures(cards: pl.DataFrame, visits: pl.DataFrame) -> Figures:
    """Where cards shop. These hardly depend on how many cards there are."""
    means = cards.select(pl.col("repeat_share", "favourite_share").mean()).row(0, named=True)
    return means | dict(
        zip(("overlap_of_any_two_cards", "overlap_of_fellow_customers"), _overlaps(visits), strict=True)
    )


def _rhythm(rows: pl.DataFrame, when: pl.Expr, slots: range, per_day: bool) -> list[tuple[float, float]]:
    counts = rows.group_by(slot=when).agg(
        cards=pl.col("card").n_unique(), rows=pl.len() / (pl.col("day").n_unique() if per_day else 1)
    )
    shown = dict(
        counts.filter(pl.col("cards") >= LEAST_CARDS).select("slot", pl.col("rows") / pl.col("rows").sum()).rows()
    )
    return [(slot, shown.get(slot, 0)) for slot in slots]


def _overlaps(visits: pl.DataFrame) -> tuple[float, float]:
    """The share of one card's merchants that another also uses: any other, and one met at a merchant of its own."""
    card, merchant = (visits[name].to_numpy().astype(np.int64) for name in ("card", "merchant"))
    keys, rng = card << 32 | merchant, stream(0, "pairs")
    by_merchant = np.sort(merchant << 32 | card)
    picked = rng.integers(0, len(card), _PAIRS)
    first, last = (np.searchsorted(by_merchant, (merchant[picked] + step) << 32) for step in (0, 1))
    fellow = by_merchant[rng.integers(first, last)] & 0xFFFFFFFF

    def overlap(other: Array) -> float:
        own = card[picked]
        start, stop = np.searchsorted(card, own), np.searchsorted(card, own + 1)
        probes = merchant[rng.integers(start[:, None], stop[:, None], (len(own), 12))]
        wanted = other[:, None] << 32 | probes
        shared = keys[np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)] == wanted
        counts = (other != own)[:, None] & (probes != merchant[picked, None])
        return float((shared & counts).sum() / max(counts.sum(), 1))

    return overlap(card[rng.integers(0, len(card), _PAIRS)]), overlap(fellow)
