"""What the book holds of the user's files. Days and weeks are numbered from 1970-01-01."""

from collections import Counter

import polars as pl
from pydantic import BaseModel

from cpc.book.storage import Book
from cpc.ingest.columns.roles import Chosen

WEEK = 7
IDS = pl.Schema({"role": pl.String(), "id": pl.String(), "last_week": pl.Int64()})


class Layout(BaseModel):
    header: list[str]
    chosen: Chosen


class SourceFile(BaseModel):
    """One version of one of the user's files."""

    number: int  # a later version has a higher one
    path: str
    stamp: tuple[int, int, int]  # its size, and the times of its last changes
    digest: str
    is_present: bool = True  # it was part of the latest input
    is_read: bool = False
    layout: Layout | None = None  # None if it has no rows
    rows_by_day: dict[int, int] = {}
    copies: dict[int, str] = {}  # by week, the book's file with its rows


class Week(BaseModel):
    """One week's rows from all files, each row once."""

    name: str  # of the book's file
    made_from: str  # a description of its sources, which changes when it must be made again
    rows: int
    repeats: int  # the rows that were left out


class Inventory(BaseModel):
    options: dict[str, str] = {}  # those that decide how a file is read
    horizon: int = 0
    date_order: str | None = None
    zone: str | None = None
    files: list[SourceFile] = []
    weeks: dict[int, Week] = {}
    frauds_by_day: dict[int, int] = {}  # at the last run

    @classmethod
    def of(cls, book: Book) -> Inventory:
        return cls.model_validate_json(book.document("inventory") or "{}")

    def save(self, book: Book) -> None:
        copies = [name for file in self.files for name in file.copies.values()]
        book.keep_only([*copies, *(week.name for week in self.weeks.values())])
        book.put_document("inventory", self.model_dump_json().encode())

    @property
    def held(self) -> list[SourceFile]:
        """The files of which the book has rows."""
        return [file for file in self.files if file.copies]

    def days(self) -> pl.DataFrame:
        return days_frame(sum((Counter(file.rows_by_day) for file in self.files), Counter()))


def days_frame(rows_by_day: dict[int, int]) -> pl.DataFrame:
    return pl.DataFrame(sorted(rows_by_day.items()), {"day": pl.Int64, "n": pl.Int64}, orient="row")


def own_column(title: str) -> str:
    """The name under which a column that plays no role is stored. It is safe in SQL, and keeps its case."""
    return f"own_{title.encode().hex()}"


def own_title(column: str) -> str | None:
    return bytes.fromhex(column.removeprefix("own_")).decode() if column.startswith("own_") else None
