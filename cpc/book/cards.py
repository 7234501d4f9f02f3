"""The cards that are never listed again: those that were reissued, and those that the card file says are closed."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from cpc.book.storage import Book
from cpc.engine.base import Engine
from cpc.ingest.card_lists import CARD_STATUS, CardList, read_cards
from cpc.output import starts_with

_LIST_WITH_ACTIONS = ("card,merchant,exposed_on,", '"card","merchant","exposed_on",')  # cpc's cards-at-risk.csv


def card_status(book: Book) -> pl.DataFrame:
    """The card file that was given last, as CARD_STATUS."""
    return book.table("card status", CARD_STATUS)


def save_card_status(book: Book, status: pl.DataFrame) -> None:
    book.put_table("card status", status)


def reissued_cards(book: Book) -> dict[str, date]:
    return {card: date.fromisoformat(day) for card, day in book.database.execute("SELECT card, date FROM reissued")}


def add_reissued(book: Book, cards: Iterable[str], day: date) -> None:
    book.database.executemany("INSERT OR IGNORE INTO reissued VALUES (?, ?)", ((card, str(day)) for card in cards))


def read_reissued(engine: Engine, source: Any, notes: list[str]) -> CardList:
    """Any list of cards. Of cpc's own list of cards at risk, those that were only to be watched don't count."""
    if isinstance(source, str | Path) and Path(source).is_file() and starts_with(Path(source), _LIST_WITH_ACTIONS):
        source = pl.read_csv(source, infer_schema=False, glob=False, encoding="utf8-lossy")
    if isinstance(source, pl.DataFrame) and "action" in source.columns:
        watched = pl.col("action").eq_missing("watch")
        if source.select(watched.any()).item():
            notes.append("The cards whose action is 'watch' were not recorded as reissued.")
        source = source.filter(~watched)
    return read_cards(engine, source, None, notes)


def in_use(book: Book, cards: pl.DataFrame) -> pl.DataFrame:
    gone = [*reissued_cards(book), *card_status(book).filter("closed")["card"]]
    return cards.filter(~pl.col("card").is_in(pl.Series(gone, dtype=pl.String).implode()))
