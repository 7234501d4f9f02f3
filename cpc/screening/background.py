"""The user's own transactions, made ready for breaches to be planted in them."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl

from cpc.detection.unbreached import define_ordinary, define_unexposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.own_columns import CARRIED
from cpc.linking.links import ID_COLUMNS
from cpc.progress import notice
from cpc.screening.provenance import file_digest, links_digest
from cpc.simulation.world import MAX_ROWS_IN_MEMORY
from cpc.tables import to_date
from cpc.text import counted

_IDS = r"^(card|merchant|terminal|chain(_\d+)?)$"
# Day numbers are worked out anew for each world. A card's status would be wrong on every planted victim.
_LEFT_OUT = ("day", "moment", "closed")


@dataclass(frozen=True)
class Background:
    """The user's rows in a private file, in order of card and time, with numbers in place of ids."""

    path: Path
    rows: int
    cards: int  # these are numbered first. Higher numbers were never approved, as are a BIN attack's guesses.
    start: date
    end: date
    has_fraud: bool
    titles: tuple[tuple[str, str], ...]  # each standard column, with what the input calls it
    fingerprint: str | None
    links: pl.DataFrame | None = field(default=None, compare=False)  # from --links or --no-links, by those numbers


def prepare_background(engine: Engine, folder: Path) -> Background:
    rows = engine.count("loaded", "merchant IS NOT NULL")
    require(
        0 < rows <= MAX_ROWS_IN_MEMORY,
        f"--background has {counted(rows, 'row')} with a merchant; it needs 1 to {MAX_ROWS_IN_MEMORY:,}. "
        "Choose cards with --where.",
    )
    first_day, last_day = define_ordinary(engine, "loaded")
    if breaches := define_unexposed(engine).breaches:
        notice(
            f"The background has {counted(breaches, 'breach', 'breaches')} of its own; the exposed cards are left out."
        )
    frame = engine.local_frame("unexposed").drop(*_LEFT_OUT, *_as_written(engine), strict=False).collect()
    if not frame["fraud"].any():
        notice("The background has no fraud, so the scenario's ordinary fraud is planted in it as well.")
    links = None if engine.links is None else _numbered_links(engine.links, frame["merchant"])
    frame = _with_names(frame).with_columns((pl.col(_IDS).rank("dense") - 1).cast(pl.Int32))
    frame, cards = _guessed_numbers_last(frame)
    frame = frame.sort("card", "timestamp", pl.exclude("card", "timestamp"))
    path = folder / "background.parquet"
    frame.write_parquet(path)
    period, titles = (to_date(first_day), to_date(last_day)), tuple(engine.titles.items())
    digest = file_digest(path)
    fingerprint = digest and digest + links_digest(links)
    return Background(path, len(frame), cards, *period, frame["fraud"].any(), titles, fingerprint, links)


def _as_written(engine: Engine) -> list[str]:
    """The carried columns that hold a row's time or a card's status. They would be wrong on planted rows."""
    titles = {title for role in ("happened", "status") for title in engine.titles.get(role, "").split(",")}
    return [name for name, title in engine.titles.items() if name.startswith(CARRIED) and title in titles]


def _numbered_links(links: pl.DataFrame, merchants: pl.Series) -> pl.DataFrame:
    """The links among the merchants that are left, with each id's rank in place of it."""
    ids = merchants.drop_nulls().unique().sort()
    links = links.filter(pl.col("merchant").is_in(ids.implode()))
    links = links.with_columns(pl.first("merchant").over(key).alias(key) for key in ("same_as", "shop"))
    return links.with_columns(ids.search_sorted(links[key]).cast(pl.Int32).alias(key) for key in ID_COLUMNS)


def _guessed_numbers_last(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The rows renumbered, and how many cards were ever approved. No fraud is planted on the other numbers."""
    if "declined" not in frame.columns:
        return frame, frame["card"].n_unique()
    guessed = frame.select(pl.col("declined").fill_null(False).all().over("card")).to_series()
    require(not guessed.all(), "Every row of --background was declined. A breach needs approved purchases.")
    renumbered = (pl.struct(guessed.alias("guessed"), "card").rank("dense") - 1).cast(pl.Int32)
    return frame.with_columns(card=renumbered), frame["card"].filter(~guessed).n_unique()


def _with_names(frame: pl.DataFrame) -> pl.DataFrame:
    """Where merchants go by their names, the names are kept beside the numbers that replace them."""
    if "name" in frame.columns or frame["merchant"].dtype != pl.String:
        return frame
    return frame.with_columns(name="merchant")
