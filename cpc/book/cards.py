"""The cards that are never listed again: those that were reissued, and those that the card file says are closed."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from cpc.book.storage import Book
from cpc.ingest.card_lists import CARD_STATUS


def card_status(book: Book) -> pl.DataFrame:
    """The card file that was given last, as CARD_STATUS."""
    return book.table("card status", CARD_STATUS)


def save_card_status(book: Book, status: pl.DataFrame) -> None:
    book.put_table("card status", status)


def reissued_cards(book: Book) -> dict[str, date]:
    return {card: date.fromisoformat(day) for card, day in book.database.execute("SELECT card, date FROM reissued")}


def add_reissued(book: Book, cards: Iterable[str], day: date) -> None:
    book.database.executemany("INSERT OR IGNORE INTO reissued VALUES (?, ?)", ((card, str(day)) for card in cards))


def remove_reissued(book: Book, cards: Iterable[str]) -> None:
    book.database.executemany("DELETE FROM reissued WHERE card = ?", zip(cards))


def ever_listed(book: Book) -> pl.Series:
    """The cards that have been at risk in some case. A list that is a few days old may hold any of them."""
    return book.table("listed cards", pl.Schema({"card": pl.String()}))["card"]


def add_listed(book: Book, cards: pl.Series) -> None:
    book.put_table("listed cards", pl.concat([ever_listed(book), cards]).unique().sort().to_frame())


def in_use(book: Book, cards: pl.DataFrame) -> pl.DataFrame:
    gone = [*reissued_cards(book), *card_status(book).filter("closed")["card"]]
    return cards.filter(~pl.col("card").is_in(pl.Series(gone, dtype=pl.String).implode()))
