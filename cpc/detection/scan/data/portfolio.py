"""The issuer's cards, sites and frauds, each summarised in one frame."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from cpc.detection.entry_modes import REMOTE, Mode, read_modes
from cpc.detection.scan.data.common_period import CommonPeriod
from cpc.detection.scan.data.queries import Queries
from cpc.detection.scan.data.sites import Sites
from cpc.detection.scan.data.timeline import Timeline
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.period import period_of
from cpc.linking.links import find_links, shared_id_notes
from cpc.tables import DAY_MICROSECONDS, to_date

MAX_SITES, MAX_CARDS = 2**24, 2**26  # so that a site, a tick and a card's risk interval fit in one 64-bit sort key
_DELIVERY_TICKS = 14  # for which an old card may stay in use while its replacement is in the post
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Portfolio:
    """Cards and units are numbered in the order of their `draw`. `n` counts rows; `first` and `last` are ticks."""

    queries: Queries
    timeline: Timeline
    today: int  # the last tick with ordinary traffic; a few late rows may follow it
    cards: pl.DataFrame  # card, number, n, remote, first, last, draw
    guessed: pl.DataFrame  # card: numbers that were never approved, and so may be no cards at all
    units: pl.DataFrame  # merchant, terminal, entry_mode, mode, name, region, number, n, first, last, the groups
    sites: Sites
    frauds: pl.DataFrame  # card (its number), shop, tick, moment, mode, amount, currency, report_days
    notes: list[str]

    @classmethod
    def read(cls, engine: Engine, within: CommonPeriod | None = None) -> Portfolio | None:
        """None where no row names a merchant. Where victims have a longer history, it is read again without that."""
        queries = Queries(engine, within or CommonPeriod())
        units = queries.units()
        period = period_of(engine)
        if period is None or not units["merchant"].count():
            return None
        timeline = Timeline.spanning(*units.select(pl.min("first_moment"), pl.max("last_moment")).row(0))
        absent = [name for name in ("terminal", "entry_mode", "name", "region") if name not in units.columns]
        units = units.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        modes = read_modes(units["entry_mode"].drop_nulls().unique().cast(pl.String).sort().to_list())
        units = _numbered(units.drop_nulls("merchant"), timeline, [*queries.unit_keys, *queries.groups])
        units = units.with_columns(mode=_mode(modes))
        links = find_links(engine)
        sites = Sites.of(units, links, queries.groups)

        cards = queries.cards([value for value, mode in modes.items() if mode in REMOTE])
        # An export of declined rows alone has no approved card to tell guesses from.
        is_guessed = (pl.col("approved") == 0) & (pl.col("approved").max() > 0)
        guessed, cards, frauds = cards.filter(is_guessed), cards.filter(~is_guessed), queries.frauds(timeline)
        if within is None:
            within = CommonPeriod.of(cards, frauds)
            if within.is_shorter:
                return cls.read(engine, within)
        last_purchase = cards.select(pl.max("last_honest_moment") // DAY_MICROSECONDS).item()
        last_day = period.last_day if last_purchase is None else min(period.last_day, last_purchase)
        cards = _numbered(cards.drop("last_honest_moment"), timeline, ["card"])
        for count, most, what in ((len(sites), MAX_SITES, "merchants and terminals"), (len(cards), MAX_CARDS, "cards")):
            require(count <= most, f"scan is limited to {most:,} {what}. Narrow the data with --where.")

        frauds = (
            frauds.join(cards.select("card", "number"), on="card")
            .join(sites.merchants.select("merchant", "shop"), on="merchant", how="left")
            .select(
                "shop", "moment", "amount", "currency", "report_days", card="number", tick="tick", mode=_mode(modes)
            )
            .cast({"tick": pl.Int32})
            .sort("card", "moment", "amount", "shop", "mode", "currency", "report_days")
        )
        today = timeline.ticks_of(None, to_date(last_day))[1]
        notes = [within.note] if within.is_shorter else []
        return cls(queries, timeline, today, cards, guessed, units, sites, frauds, [*notes, *shared_id_notes(links)])

    def with_reissued(self, reissued: dict[str, date]) -> Portfolio:
        """`cards` gains `replaced`, the tick after which a card can see no fraud, so that it is no sign against a leak.

        An id that stays in use, as an account's would, has none.
        """
        if not reissued:
            return self
        ticks = {card: self.timeline.ticks_of(None, day)[1] for card, day in reissued.items()}
        tick = pl.col("card").cast(pl.String).replace_strict(ticks, default=None, return_dtype=pl.Int32)
        replaced = pl.when(pl.col("last") <= tick + _DELIVERY_TICKS).then(pl.max_horizontal(tick, "last"))
        return replace(self, cards=self.cards.with_columns(replaced=replaced))

    @cached_property
    def unit_keys(self) -> pl.DataFrame:
        """The columns that tell units apart, and `number`. Groups are needed only if a merchant is in several."""
        keys = self.queries.unit_keys
        needs_groups = self.queries.groups and self.units.select(keys).is_duplicated().any()
        return self.units.select(*keys, *(self.queries.groups if needs_groups else ()), "number")


def _mode(modes: dict[str, Mode]) -> pl.Expr:
    numbers = {value: int(mode) for value, mode in modes.items()}
    text = pl.col("entry_mode").cast(pl.String)
    return text.replace_strict(numbers, default=int(Mode.UNKNOWN), return_dtype=pl.Int8)


def _numbered(summary: pl.DataFrame, timeline: Timeline, keys: list[str]) -> pl.DataFrame:
    """`draw` is uniform on 0 to 1 and comes from the times alone, so no sample depends on how ids are spelled."""
    mixed = np.zeros(len(summary), np.uint64)
    for column in ("mark", "n", "first_moment", "last_moment"):
        mixed = (mixed ^ summary[column].to_numpy().astype(np.uint64)) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return (
        summary.with_columns(
            first=timeline.tick(summary["first_moment"].to_numpy()),
            last=timeline.tick(summary["last_moment"].to_numpy()),
            draw=(mixed >> np.uint64(11)) / 2.0**53,
        )
        .drop("mark", "first_moment", "last_moment")
        .sort("draw", *keys)
        .with_columns(number=pl.int_range(pl.len(), dtype=pl.Int32))
    )
