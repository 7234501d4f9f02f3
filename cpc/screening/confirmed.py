"""The user's own transactions with the breaches that they have confirmed there, as one more world to score on."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.ingest.lists import with_input_ids
from cpc.ingest.standard import engine_on_standard
from cpc.linking.links import find_links
from cpc.screening.metrics import credited, judge
from cpc.screening.provenance import file_digest, links_digest
from cpc.screening.worlds import LoadedWorld, Trial
from cpc.simulation.world import MAX_ROWS_IN_MEMORY

_MOST_COMPARED = 20_000  # names, in looking for the one that was meant


@dataclass(frozen=True, eq=False)
class OwnData:
    """On the leaderboard it stands as a scenario does, and each confirmed breach counts as one of its worlds."""

    name: ClassVar[str] = "your data"
    label: ClassVar[str] = name
    swept: ClassVar[dict[str, Any]] = {}
    breach_count: ClassVar[int] = 1  # in each of those worlds
    victims_asked: ClassVar[None] = None

    path: Path  # of the loaded rows, in a private folder
    rows: int
    cards: int
    titles: dict[str, str]
    breaches: pl.DataFrame = field(repr=False)  # breach, merchants, leak_start, leak_end
    shops: dict[str, str] = field(repr=False)
    merchants: int
    key: str
    left_out: int  # confirmed breaches whose dates lie outside the data
    links: pl.DataFrame | None = field(repr=False)  # as the engine had them from --links or --no-links

    def load(self) -> LoadedWorld:
        engine = engine_on_standard(pl.read_parquet(self.path, glob=False), self.titles)
        engine.links = self.links
        return _LoadedData(engine, self.breaches, self.shops, self.merchants)

    def by_breach(self, trial: Trial) -> list[Trial]:
        """The one trial of a method, as a trial for each breach."""
        if "error" in trial:
            return [trial] * len(self.breaches)
        shared = {name: trial[name] for name in ("seconds", "raises_alerts", "scored_nothing", "unconfirmed_alerts")}
        return [measures | shared for measures in trial["breaches"]]


class _LoadedData(LoadedWorld):
    def _measures(self, suspects: pl.DataFrame, top_k: int) -> Trial:
        """Each breach is ranked among the merchants that are in no other, so that finding one doesn't hide the next."""
        guilty = self.breaches["merchants"].explode()
        suspects, by_breach = credited(suspects, guilty), []
        is_unconfirmed = ~pl.col("merchant").is_in(guilty.implode())
        for breach in self.breaches.iter_slices(1):
            rivals = suspects.filter(is_unconfirmed | pl.col("merchant").is_in(breach["merchants"][0].implode()))
            measures = judge(rivals, breach, self.merchants, top_k)
            del measures["innocent_alert"]  # a merchant that is not on the list may have leaked all the same
            if breach["leak_start"].has_nulls() or breach["leak_end"].has_nulls():
                measures["window_overlap"] = None
            by_breach.append(measures)
        return {"breaches": by_breach, "unconfirmed_alerts": len(suspects.filter("alert", is_unconfirmed))}


def prepare_own_data(engine: Engine, confirmed: pl.DataFrame, folder: Path) -> OwnData:
    """From the engine's `transactions`, and the rows that `read_confirmed` gives."""
    rows = engine.count("transactions")
    require(
        rows <= MAX_ROWS_IN_MEMORY,
        f"--data has {rows:,} rows, and the limit is {MAX_ROWS_IN_MEMORY:,}. Choose cards or months with --where.",
    )
    require(engine.count("transactions", "fraud"), "--data has no fraud, so no method can find a breach in it.")
    frame = engine.local_frame("transactions").collect()
    frame = frame.sort("card", "timestamp", pl.exclude("card", "timestamp"))  # so that its digest is steady
    frame.write_parquet(path := folder / "data.parquet")

    listed, confirmed = confirmed["breach"].n_unique(), _within_period(confirmed, frame["timestamp"].dt.date())
    ids = frame["merchant"].drop_nulls().unique().cast(pl.String)
    shops = dict(find_links(engine).select("merchant", "shop").cast(pl.String).rows())
    shop_of_id = pl.DataFrame({"merchant": ids, "shop": ids.replace(shops) if shops else ids})
    breaches = _breaches(_with_ids(with_input_ids(engine, confirmed), frame), shop_of_id)
    key = repr(
        (file_digest(path), breaches.rows(), sorted(shops.items()), dict(engine.titles), links_digest(engine.links))
    )
    left_out = listed - confirmed["breach"].n_unique()
    cards, merchants = frame["card"].n_unique(), shop_of_id["shop"].n_unique()
    return OwnData(path, rows, cards, dict(engine.titles), breaches, shops, merchants, key, left_out, engine.links)


def _within_period(confirmed: pl.DataFrame, days: pl.Series) -> pl.DataFrame:
    """No method can find a leak that ended before the data begins, or began after it ends."""
    is_outside = (pl.col("window_end") < days.min()) | (pl.col("window_start") > days.max())
    within = confirmed.filter(~is_outside.fill_null(False))
    require(
        len(within),
        f"Every breach in --confirmed lies outside --data, which runs from {days.min()!s} to {days.max()!s}. Check "
        "the dates, or export the months of the leaks.",
    )
    return within


def _with_ids(confirmed: pl.DataFrame, transactions: pl.DataFrame) -> pl.DataFrame:
    """A row for each id that the list means. It may give a merchant by its id or by its name."""
    labels = [name for name in ("merchant", "name") if name in transactions.columns]
    merchants = transactions.select(labels).unique().drop_nulls("merchant").cast(pl.String)
    meant = []
    for row in confirmed.iter_rows(named=True):
        found = merchants.filter(pl.col("merchant") == row["merchant"])
        if found.is_empty():
            found = merchants.filter(pl.any_horizontal(_tidied(pl.all()) == _tidied(pl.lit(row["merchant"]))))
        if found.is_empty():
            known = merchants[labels[-1]].drop_nulls().unique().sort().head(_MOST_COMPARED)
            nearest = difflib.get_close_matches(row["merchant"], known, n=1)
            way_out = f"Did you mean '{nearest[0]}'?" if nearest else "Spell it as there, or take it off the list."
            raise CpcError(f"{row['place']}: no merchant in --data has the id or name '{row['merchant']}'. {way_out}")
        meant.append(found["merchant"].unique().to_list())
    return confirmed.with_columns(merchant=pl.Series(meant, dtype=pl.List(pl.String))).explode("merchant")


def _tidied(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()


def _breaches(confirmed: pl.DataFrame, shop_of_id: pl.DataFrame) -> pl.DataFrame:
    """A breach covers every id of its shops."""
    listed = confirmed.join(shop_of_id, on="merchant", maintain_order="left").drop("merchant")
    breaches = (
        listed.join(shop_of_id, on="shop", maintain_order="left")
        .group_by("breach", maintain_order=True)
        .agg(
            merchants=pl.col("merchant").unique().sort(),
            leak_start=pl.col("window_start").min(),
            leak_end=pl.col("window_end").max(),
        )
    )
    # A shop that is listed under two of its ids is one breach.
    return breaches.drop("breach").unique(maintain_order=True).with_row_index("breach")
