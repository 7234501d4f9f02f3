"""What an export shows besides who bought where: entry modes, declines, terminals, groups and split ids."""

import numpy as np
import polars as pl

from cpc.detection.entry_modes import Mode, read_modes
from cpc.ingest.columns.groups import group_columns
from cpc.linking.links import find_links
from cpc.tables import scalar
from cpc.twin.document import LARGEST_MERCHANTS, LEAST_CARDS, LEAST_MERCHANTS, Figures, Patterns
from cpc.twin.tallies import Tallies

_NEARLY_ALL = 0.9  # of merchants have a processor; far fewer belong to a chain
_LIKELY = 0.5  # the least probability of a link between ids that counts


def payment_patterns(tallies: Tallies, rows: str) -> Patterns:
    """`rows` are the tallied ones together with the declined, and are the engine's `transactions` too."""
    engine = tallies.engine
    columns, links, patterns = engine.columns(rows), find_links(engine), {}
    if "entry_mode" in columns:
        patterns["entry modes"] = _entry_modes(tallies)
    if "declined" in columns:
        patterns["declines"] = _declines(tallies, rows)
    if "terminal" in columns:
        patterns["terminals"] = _terminals(tallies, rows)
    if len(links):
        patterns["split ids"] = _split_ids(tallies, links, rows)
        patterns["brands"] = _groups(tallies, links.select("merchant", group="brand"))
        patterns["facilitators"] = _facilitated(tallies, links)
    for column in reversed(group_columns(engine)):  # the first of each kind counts
        members = engine.query(f'SELECT merchant, max({column}) AS "group" FROM {rows} GROUP BY merchant')
        if groups := _groups(tallies, members):
            patterns["processors" if groups["share_of_merchants"] >= _NEARLY_ALL else "chains"] = groups
    return patterns


def with_modes(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows whose `entry_mode` is understood, with it as `mode`."""
    text = rows["entry_mode"].cast(pl.String)
    modes = {value: int(mode) for value, mode in read_modes(text.drop_nulls().unique().sort().to_list()).items()}
    mode = text.replace_strict(modes, default=int(Mode.UNKNOWN), return_dtype=pl.Int8)
    return rows.with_columns(mode=mode).filter(pl.col("mode") != Mode.UNKNOWN)


def _entry_modes(tallies: Tallies) -> Figures:
    """The shares are among the modes that are shown."""
    visits = tallies.engine.query("""
        SELECT card, merchant, entry_mode, count(*) AS n FROM panel
        WHERE entry_mode IS NOT NULL AND merchant IS NOT NULL GROUP BY card, merchant, entry_mode""")
    is_common = (pl.n_unique("card") >= LEAST_CARDS) & (pl.n_unique("merchant") >= LEAST_MERCHANTS)
    visits = with_modes(visits).filter(is_common.over("mode"))
    purchases = dict(visits.group_by("mode").agg(pl.sum("n")).sort("mode").rows())
    figures = {Mode(mode).name.lower(): count / sum(purchases.values()) for mode, count in purchases.items()}
    if "swipe" in figures:
        figures["swipe_concentration"] = _swipe_concentration(visits.filter(pl.col("mode") < Mode.ONLINE))
    return figures


def _swipe_concentration(visits: pl.DataFrame) -> float:
    """Given one customer's swipe at a shop, how many times as likely as usual another's is. Fuel pumps raise it."""
    shops = visits.group_by("merchant").agg(visits=pl.len(), swipes=(pl.col("mode") == Mode.SWIPE).sum())
    made, swipes = shops.filter(pl.col("visits") > 1).sort("merchant").drop("merchant").to_numpy().astype(float).T
    if not swipes.sum():
        return 1
    return max((swipes * (swipes - 1) / (made - 1)).sum() * made.sum() / swipes.sum() ** 2, 1)


def _declines(tallies: Tallies, rows: str) -> Figures:
    """A number that is never approved was guessed or mistyped, and is no card."""
    declined = tallies.engine.query(f"SELECT card, count(*) AS n FROM {rows} WHERE declined GROUP BY card")
    on_cards, guessed = (declined.join(tallies.cards, on="card", how=how) for how in ("semi", "anti"))
    figures = {}
    if len(on_cards) >= LEAST_CARDS:
        counts = on_cards["n"].clip(upper_bound=scalar(on_cards["n"].top_k(LEAST_CARDS).min()))
        figures["per_approved_purchase"] = scalar(counts.sum()) / scalar(tallies.cards["transactions"].sum())
    if len(guessed) >= LEAST_CARDS:
        figures["guessed_numbers_per_1000_cards"] = 1_000 * len(guessed) / len(tallies.cards)
    return figures


def _terminals(tallies: Tallies, rows: str) -> Figures:
    """Three quarters of the purchases at shops with several terminals are at those with at most so many."""
    terminals = tallies.engine.query(f"SELECT merchant, count(DISTINCT terminal) AS n FROM {rows} GROUP BY merchant")
    shops = tallies.merchants[LARGEST_MERCHANTS:].join(terminals.filter(pl.col("n") > 1), on="merchant")
    if not _can_show(tallies, shops):
        return {}
    weights = shops["transactions"].to_numpy()
    return {"at_a_large_shop": np.quantile(shops["n"], 0.75, weights=weights, method="inverted_cdf")}


def _groups(tallies: Tallies, members: pl.DataFrame) -> Figures:
    grouped = tallies.merchants.join(members.drop_nulls(), on="merchant")
    shared = grouped.filter(pl.col("group").is_duplicated())
    count = shared["group"].n_unique()
    if count < LEAST_MERCHANTS or not _can_show(tallies, shared):
        return {}
    return {"count": count, "share_of_merchants": len(shared) / len(tallies.merchants)}


def _facilitated(tallies: Tallies, links: pl.DataFrame) -> Figures:
    sellers = tallies.merchants.join(links.drop_nulls("facilitator"), on="merchant", how="semi")
    return {"share_of_merchants": len(sellers) / len(tallies.merchants)} if _can_show(tallies, sellers) else {}


def _split_ids(tallies: Tallies, links: pl.DataFrame, rows: str) -> Figures:
    """The shares of purchases at shops whose ids are in use together, and at those where one follows another."""
    spans = tallies.engine.query(
        f"SELECT merchant, min(day) AS opens, max(day) AS closes FROM {rows} GROUP BY merchant"
    )
    merchants = tallies.merchants[LARGEST_MERCHANTS:]
    ids = merchants.join(links.filter(pl.col("probability") >= _LIKELY).select("merchant", "shop"), on="merchant")
    ids = ids.join(spans, on="merchant").filter(pl.col("shop").is_duplicated())
    in_turn = (pl.col("opens").max() >= pl.col("closes").min()).over("shop")
    figures = {}
    for name, split in (("several_at_once", ids.filter(~in_turn)), ("replaced", ids.filter(in_turn))):
        if split["shop"].n_unique() >= LEAST_MERCHANTS and _can_show(tallies, split):
            figures[name] = scalar(split["transactions"].sum()) / scalar(merchants["transactions"].sum())
    return figures


def _can_show(tallies: Tallies, merchants: pl.DataFrame) -> bool:
    """Whether a figure of these merchants rests on enough of them, and on enough cards."""
    customers = tallies.visits.filter(pl.col("merchant").is_in(merchants["number"].implode()))["card"]
    return len(merchants) >= LEAST_MERCHANTS and customers.n_unique() >= LEAST_CARDS
