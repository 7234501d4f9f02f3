"""Figures of honest spending. Each is a mean over many cards, or a quantile with 20 cards on either side."""

from itertools import pairwise

import numpy as np
import polars as pl

from cpc.seeds import stream
from cpc.tables import Array, scalar
from cpc.twin.document import LARGEST_MERCHANTS, LEAST_CARDS, Curves, Figures
from cpc.twin.tallies import Tallies

_ACTIVITY_QUANTILES = np.linspace(0, 1, 21)
QUIET_CARD, BUSY_CARD = 4, 18  # the places of the quantiles 0.2 and 0.9 among those
_PAIRS, _PROBES = 12_000, 6


def spending_figures(tallies: Tallies, least: int) -> tuple[Figures, Curves]:
    cards, sizes = tallies.cards, tallies.merchants["transactions"].to_numpy()
    made, first, last = (cards[name].to_numpy() for name in ("transactions", "first_day", "last_day"))
    days, edge = np.arange(first.min(), last.max() + 1), max(LEAST_CARDS / len(cards), 0.005)
    quantiles = np.clip(_ACTIVITY_QUANTILES, edge, 1 - edge)
    activity, hours = np.quantile(made, quantiles), tallies.rhythm("hour")
    timing = []
    if len(hours) > 1:  # the data has times of day, and not only dates
        timing.append("night_share")
    if len(days) >= 7:
        timing.append("weekend_share")
    times = tallies.time_shares()
    figures = {
        "cards": len(cards),
        "days": len(days),
        "transactions_per_card": made.mean(),
        "transactions_of_a_quiet_card": activity[QUIET_CARD],
        "transactions_of_a_busy_card": activity[BUSY_CARD],
        "share_of_days_open": (last - first + 1).mean() / len(days),
        "merchants": len(sizes),
        "top_10_merchants_share": sizes[:LARGEST_MERCHANTS].sum() / sizes.sum(),
        "top_100_merchants_share": sizes[:100].sum() / sizes.sum(),
        "share_with_a_merchant": tallies.with_merchant / made.sum(),
        **{name: _mean_share(times[name]) for name in timing},
        **habit_figures(tallies.visits),
    }
    weekdays = np.bincount((days + 3) % 7, minlength=7)  # how often each occurs; day 0 was a Thursday
    curves: Curves = {
        "card activity": list(zip(quantiles, activity, strict=True)),
        "merchant size": _size_curve(sizes, tallies.visits, least),
        "hourly rhythm": _shares(hours, np.ones(24), 0),
        "weekly rhythm": _shares(tallies.rhythm("weekday"), weekdays, 1),
    }
    if tallies.has_amounts and len(quartiles := tallies.amount_quartiles(5 * LEAST_CARDS)):
        low, median, high = quartiles
        figures |= {"median_amount": median, "amount_upper_over_lower_quartile": high / low}
    return figures, curves


def habit_figures(visits: pl.DataFrame) -> Figures:
    """Where cards shop, from `Tallies.visits`. These hardly depend on how many cards there are."""
    made = pl.col("transactions")
    by_card = visits.group_by("card", maintain_order=True).agg(
        repeats=1 - pl.len() / made.sum(), at_favourite=made.max() / made.sum()
    )
    return {
        "repeat_share": _mean_share(by_card["repeats"]),
        "favourite_share": _mean_share(by_card["at_favourite"]),
        "overlap_of_any_two_cards": _overlap_of_any_two(visits),
        "overlap_of_fellow_customers": _overlap_of_fellows(visits),
    }


def _mean_share(shares: pl.Series) -> float:
    """Where too few cards differ from 0, or from 1, they don't show."""
    for usual in (0, 1):
        if (shares != usual).sum() < LEAST_CARDS:
            return usual
    return scalar(shares.mean())


def _size_curve(sizes: Array, visits: pl.DataFrame, least: int) -> list[tuple[float, float]]:
    """The middle rank and geometric mean size of each band of merchants, so that no point is one merchant's."""
    edges = [step * 10**power for power in range(1, 8) for step in (1, 2, 4) if step * 10**power < 0.6 * len(sizes)]
    edges += [round(0.8 * len(sizes)), len(sizes)]
    band = np.searchsorted(edges, visits["merchant"].to_numpy(), "right")
    cards = dict(visits.with_columns(band=band).group_by("band").agg(pl.col("card").n_unique()).rows())
    return [
        (round(np.sqrt((first + 1) * last)), np.exp(np.log(sizes[first:last]).mean()))
        for band, (first, last) in enumerate(pairwise(edges), 1)
        if cards.get(band, 0) >= least
    ]


def _shares(rhythm: pl.DataFrame, occurrences: Array, first_slot: int) -> list[tuple[float, float]]:
    """The share of purchases in each hour or weekday, allowing for how often it occurs in the period."""
    shown = rhythm.filter(pl.col("cards") >= LEAST_CARDS)
    rates = np.bincount(shown["slot"].to_numpy() - first_slot, shown["transactions"].to_numpy(), len(occurrences))
    each = rates / np.maximum(occurrences, 1)
    return list(enumerate(each / max(each.sum(), 1e-9), first_slot))


def _overlap_of_any_two(visits: pl.DataFrame) -> float:
    """The share of one card's merchants that another also uses."""
    customers = np.bincount(visits["merchant"].to_numpy())
    return float(customers @ (customers - 1) / max(len(visits) * (visits["card"].n_unique() - 1), 1))


def _overlap_of_fellows(visits: pl.DataFrame) -> float:
    """The same for two cards that met at a merchant, leaving that one out. It is estimated from a sample of pairs."""
    # Two numbers are packed into one key, `first << 32 | second`, so that a binary search finds a pair or a range.
    card, merchant = (visits[name].to_numpy().astype(np.int64) for name in ("card", "merchant"))
    keys, by_merchant, rng = card << 32 | merchant, np.sort(merchant << 32 | card), stream(0, "pairs")
    picked = rng.integers(0, len(card), _PAIRS)
    own, met_at = card[picked, None], merchant[picked, None]
    fellow = by_merchant[rng.integers(*np.searchsorted(by_merchant, [met_at << 32, met_at + 1 << 32]))] & 0xFFFFFFFF
    start, stop = np.searchsorted(card, [own, own + 1])
    probes = merchant[rng.integers(start, stop, (_PAIRS, _PROBES))]
    wanted = fellow << 32 | probes
    shared = keys[np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)] == wanted
    counts = (fellow != own) & (probes != met_at)
    return float((shared & counts).sum() / max(counts.sum(), 1))
