"""The export's own columns for the evidence, from the book's copies, so that no file is read twice."""

from dataclasses import dataclass, replace

import polars as pl

from cpc.book.purchases.inventory import WEEK, Inventory, own_column
from cpc.book.purchases.stored import read_parquet
from cpc.book.storage import Book
from cpc.engine.base import identifier, select_list
from cpc.ingest.columns.vocabulary import sql_name
from cpc.ingest.export_rows import Export


@dataclass(frozen=True)
class StoredExport(Export):
    """A column that plays a role has the value that cpc read, such as an ISO time. The others are as written."""

    book: Book
    inventory: Inventory
    weeks: frozenset[int] | None = None  # the only ones to read

    def beside(self, evidence: pl.DataFrame) -> pl.DataFrame:
        weeks = frozenset(evidence["purchased_at"].drop_nulls().dt.epoch("d") // WEEK)
        return Export.beside(replace(self, weeks=weeks or None), evidence)

    def _rows_of(self, ids: list[pl.Series], own: dict[str, str], keys: list[str]) -> str:
        copies = [
            name
            for file in self.inventory.held
            for week, name in file.copies.items()
            if self.weeks is None or week in self.weeks
        ]
        self.engine.define("copies", f"FROM {read_parquet(self.book, copies)}")
        stored = self.engine.columns("copies")
        by_role = {titles[0]: sql_name(role) for role, titles in self.staged.table.chosen.items() if len(titles) == 1}
        columns = {key: key for key in keys if key in stored}
        for title, name in own.items():
            column = by_role.get(title, own_column(title))
            columns[name] = f"CAST({identifier(column) if column in stored else 'NULL'} AS VARCHAR)"
        wanted = []
        for of_role in ids:
            self.engine.register(f"cited_{of_role.name}", of_role.drop_nulls().unique().to_frame("id"))
            wanted.append(f"CAST({of_role.name} AS VARCHAR) IN (SELECT id FROM cited_{of_role.name})")
        return f"SELECT {select_list(columns)} FROM copies WHERE {' AND '.join(wanted)}"
