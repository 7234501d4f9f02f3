"""The user's own transactions, made ready for breaches to be planted in them."""

import hashlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from cpc.detection.unbreached import define_ordinary, define_unexposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import notice
from cpc.simulation.world import MAX_ROWS_IN_MEMORY
from cpc.tables import to_date
from cpc.text import counted

_KEPT = ("amount", "reported_at", "terminal", "chain")


@dataclass(frozen=True)
class Background:
    """The user's rows in a private file, in order of card and time, with numbers in place of ids."""

    path: Path
    rows: int
    cards: int
    start: date
    end: date
    fingerprint: str


def prepare_background(engine: Engine, folder: Path) -> Background:
    rows = engine.count("loaded", "merchant IS NOT NULL")
    require(
        0 < rows <= MAX_ROWS_IN_MEMORY,
        f"--background has {counted(rows, 'row')} with a merchant; it needs 1 to {MAX_ROWS_IN_MEMORY:,}. "
        "Choose cards with --where.",
    )
    period = define_ordinary(engine, "loaded")
    if breaches := define_unexposed(engine).breaches:
        notice(
            f"The background has {counted(breaches, 'breach', 'breaches')} of its own; the exposed cards are left out."
        )
    kept = [name for name in _KEPT if name in engine.columns("loaded")]
    unexposed = engine.local_frame("unexposed").select("card", "merchant", "timestamp", "fraud", *kept)
    frame = (
        unexposed.with_columns((pl.col("^(card|merchant|terminal|chain)$").rank("dense") - 1).cast(pl.Int32))
        .sort("card", "timestamp", pl.exclude("card", "timestamp"))
        .collect()
    )
    frame.write_parquet(path := folder / "background.parquet")
    fingerprint = hashlib.sha256(path.read_bytes()).hexdigest()
    return Background(path, len(frame), frame["card"].n_unique(), to_date(period[0]), to_date(period[1]), fingerprint)
