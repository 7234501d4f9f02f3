"""A background's cards, merchants and purchases, in the arrays on which the simulator lays fraud."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from cpc.detection.entry_modes import Mode, read_modes
from cpc.screening.background import Background
from cpc.simulation.consumers import Consumers
from cpc.simulation.entry_modes import MODES, ONLINE, STORED
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.spending import Purchases
from cpc.tables import DAY_MICROSECONDS, Array, day_number

_TRUE = ("true", "t", "yes", "y", "1")


@dataclass(frozen=True)
class Market:
    """Rows with no merchant are given one more, the last, which has no share and is never breached."""

    rows: pl.DataFrame  # all of the background's
    second: Array  # of each row, since the first midnight
    purchase_rows: Array  # the rows that `purchases` holds: those neither declined nor fraud
    purchases: Purchases
    merchants: Merchants
    consumers: Consumers
    mode_spellings: dict[int, object]  # for each of the simulator's entry modes, how the data most often writes it
    card_columns: list[str]  # the other columns that describe the card, such as an account number

    @property
    def groups(self) -> list[str]:
        return _group_columns(self.rows)


@lru_cache(1)
def read_market(background: Background) -> Market:
    rows = pl.read_parquet(background.path)
    start = day_number(background.start) * DAY_MICROSECONDS
    second = ((rows["timestamp"].dt.epoch("us").to_numpy() - start) // 1_000_000).astype(np.int32)
    is_purchase = ~rows["fraud"]
    if "declined" in rows.columns:
        is_purchase &= ~rows["declined"].fill_null(False)
    count = rows["merchant"].drop_nulls().n_unique() + 1
    honest = rows.filter(is_purchase).with_columns(pl.col("merchant").fill_null(count - 1))

    terminal = None
    if "terminal" in rows.columns:
        within_merchant = (pl.col("terminal").rank("dense").over("merchant") - 1).fill_null(0)
        terminal = honest.select(within_merchant).to_series().to_numpy()
    mode, spellings = _entry_modes(honest)
    purchase_rows = np.flatnonzero(is_purchase.to_numpy())
    offsets = np.searchsorted(honest["card"].to_numpy(), np.arange(background.cards + 1))
    purchases = Purchases(offsets, second[purchase_rows], honest["merchant"].to_numpy(writable=True), terminal, mode)
    merchants = _merchants(honest, purchases, count)
    consumers = _consumers(purchases, merchants, days=(background.end - background.start).days + 1)
    return Market(rows, second, purchase_rows, purchases, merchants, consumers, spellings, _card_columns(rows))


def _entry_modes(honest: pl.DataFrame) -> tuple[Array | None, dict[int, object]]:
    """Each purchase's mode by the simulator's code, and each mode's spelling. None where no mode can be read."""
    if "entry_mode" not in honest.columns:
        return None, {}
    counts = honest["entry_mode"].drop_nulls().value_counts().sort("count", "entry_mode")
    texts = counts["entry_mode"].cast(pl.String).to_list()
    codes = {text: MODES.index(mode.name.lower()) for text, mode in read_modes(texts).items() if mode != Mode.UNKNOWN}
    if not codes:
        return None, {}
    # The commonest spelling comes last, and so stays.
    spellings = {codes[text]: value for text, value in zip(texts, counts["entry_mode"], strict=True) if text in codes}
    code = pl.col("entry_mode").cast(pl.String).replace_strict(codes, default=None, return_dtype=pl.UInt8)
    known = honest.select("merchant", code=code)
    # A purchase of unknown mode takes that of another one at the merchant, or else of the row before it.
    nearby = pl.col("code").forward_fill().backward_fill()
    filled = known.select(pl.coalesce(nearby.over("merchant"), nearby))
    return filled.to_series().to_numpy(writable=True), spellings


def _merchants(honest: pl.DataFrame, purchases: Purchases, count: int) -> Merchants:
    merchant = purchases.merchant
    visits = np.bincount(merchant, minlength=count)
    share = np.append(visits[:-1], 0) / visits[:-1].sum()
    terminals, weights, online_share = np.ones(count, np.int32), None, np.zeros(count)
    if purchases.terminal is not None:
        np.maximum.at(terminals, merchant, purchases.terminal + 1)
    if purchases.mode is not None:
        by_mode = np.bincount(merchant.astype(int) * len(MODES) + purchases.mode, minlength=count * len(MODES))
        weights = by_mode.reshape(count, len(MODES)) / np.maximum(visits, 1)[:, None]
        online_share = weights[:, ONLINE] + weights[:, STORED]
    elif "online" in honest.columns:
        flagged = honest["online"].cast(pl.String).str.to_lowercase().is_in(_TRUE).fill_null(False).to_numpy()
        online_share = np.bincount(merchant, flagged, count) / np.maximum(visits, 1)
    online = online_share > 0.5
    if not share[~online].any():  # the simulator needs some merchants to have a place
        online[:] = False

    def per_merchant(numbers: pl.Series) -> Array:
        highest = np.full(count, NONE, np.int32)
        np.maximum.at(highest, merchant, numbers.cast(pl.Int32).fill_null(NONE).to_numpy())
        return highest

    place = np.zeros(count, np.int32)
    if "region" in honest.columns:
        place = per_merchant(honest["region"].rank("dense")).clip(0)
    trade = np.bincount(place, share * ~online)
    # Regions are numbered from the largest. One with no purchases in shops joins the smallest that has some.
    by_size = np.minimum(np.argsort(np.argsort(-trade, kind="stable")), np.count_nonzero(trade) - 1)
    region = np.where(online, NONE, by_size[place]).astype(np.int32)
    # The first group column stands for a chain, and the last for a processor.
    groups = [per_merchant(honest[name]) for name in _group_columns(honest)] or [np.full(count, NONE, np.int32)]
    category, ids = np.zeros(count, np.int32), np.ones(count, np.int32)
    return Merchants(share, region, groups[0], terminals, category, groups[-1], ids, weights)


def _consumers(purchases: Purchases, merchants: Merchants, days: int) -> Consumers:
    """A card's home is the region where it buys most often."""
    visits, count = np.diff(purchases.offsets), purchases.consumers
    card, region = np.repeat(np.arange(count), visits), merchants.region[purchases.merchant]
    in_shops = pl.DataFrame({"card": card, "region": region}).filter(pl.col("region") != NONE)
    homes = in_shops.group_by("card").agg(pl.col("region").mode().min())
    home = np.zeros(count, np.int32)
    home[homes["card"].to_numpy()] = homes["region"].to_numpy()
    online = np.bincount(card, region == NONE, count) / np.maximum(visits, 1)
    return Consumers(visits / days, home, online, opens=np.zeros(count), closes=np.ones(count))


def _group_columns(rows: pl.DataFrame) -> list[str]:
    return rows.head(0).select(pl.col(r"^chain(_\d+)?$")).columns


def _card_columns(rows: pl.DataFrame) -> list[str]:
    """The columns that never change within a card. The rows are in order of card."""
    same_card = pl.col("card") == pl.col("card").shift()
    others = pl.exclude("card", "merchant", "timestamp", "fraud", "reported_at", "declined")
    changes = rows.select((others.ne_missing(others.shift()) & same_card).any())
    return [column.name for column in changes if not column.item()]
