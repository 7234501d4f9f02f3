"""The book's Parquet files, in the forms that the engine and the steps of loading take."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cpc.book.purchases.inventory import IDS, Inventory
from cpc.book.storage import Book, not_changed
from cpc.engine.base import Engine, QueryError, literal
from cpc.engine.duck import DuckEngine, file_list
from cpc.ingest.columns.staging import Recipe, Staged
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import sql_name
from cpc.ingest.long_numbers import long_numbers
from cpc.ingest.options import Reading
from cpc.ingest.sources.raw import Raw
from cpc.ingest.transactions import transactions_form
from cpc.masking import LongNumbers

PARQUET = "FORMAT parquet, COMPRESSION lz4, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false"


@dataclass(frozen=True)
class _StoredTable(Table):
    paths: list[str]  # by the files' numbers

    @property
    def files(self) -> list[str]:
        return self.paths


def stored_table(inventory: Inventory, reading: Reading, rows: str = "") -> Staged:
    """The user's files as if they had just been staged in the relation `rows`, with one part for each layout."""
    layouts = {file.layout.model_dump_json(): (file.path, file.layout) for file in inventory.held if file.layout}
    raws = [
        Raw(path, rows, pl.Schema(dict.fromkeys(layout.header, pl.String())).to_frame())
        for path, layout in layouts.values()
    ]
    choices = [layout.chosen for _, layout in layouts.values()]
    by_number = {file.number: file.path for file in inventory.held}
    paths = [by_number.get(number, "") for number in range(max(by_number) + 1)]
    table = _StoredTable(transactions_form(reading), reading.columns, raws, choices, paths)
    return Staged(table, rows, {}, {}, inventory.date_order, inventory.zone, Recipe({}, {}, {}, "", {}))


def read_parquet(book: Book, names: Iterable[str]) -> str:
    """SQL for these files of the book, whose columns may differ."""
    paths = file_list([book.path(name) for name in names])
    return f"read_parquet({paths}, union_by_name = true, hive_partitioning = false)"


def write_parquet(book: Book, engine: Engine, sql: str, path: Path, options: str = PARQUET) -> None:
    assert isinstance(engine, DuckEngine)
    try:
        engine.execute(f"COPY ({sql}) TO {literal(str(path.absolute()))} ({options})", "Storing the purchases")
    except QueryError as error:
        raise not_changed(book.folder, error.cause.rstrip(".")) from None


def define_cards(book: Book, engine: Engine) -> None:
    """Define `loaded` with just the cards of the book's purchases, against which a list of cards is read."""
    weeks = read_parquet(book, (week.name for week in Inventory.of(book).weeks.values()))
    engine.define("loaded", f"SELECT DISTINCT card FROM {weeks}", keep=True)


def stored_numbers(book: Book, columns: dict[str, str]) -> LongNumbers:
    """Which long numbers in the book's purchases are cards. `columns` has the input's titles by role."""
    ids = book.table("ids", IDS)
    return long_numbers(ids_by_role(ids), defaultdict(str, {sql_name(role): title for role, title in columns.items()}))


def ids_by_role(ids: pl.DataFrame) -> dict[str, pl.Series]:
    return {role: ids.filter(role=role)["id"] for role in {"card", "merchant", *ids["role"]}}
