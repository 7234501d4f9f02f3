"""Reads the user's files as `detect` does, and stores their typed rows: one Parquet file per file and week."""

import math
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cpc.book.purchases.inventory import WEEK, Inventory, Layout, SourceFile, own_column
from cpc.book.purchases.stored import PARQUET, stored_table, write_parquet
from cpc.book.storage import Book
from cpc.engine.base import Engine, select_list
from cpc.errors import require
from cpc.ingest.columns.roles import Chosen
from cpc.ingest.columns.staging import Staged, stage
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import GROUPS, ROW_IDS, sql_name
from cpc.ingest.intake import Intake
from cpc.ingest.options import Reading
from cpc.ingest.sources.finding import FoundFiles
from cpc.ingest.transactions import Loading, open_transactions
from cpc.progress import tracked
from cpc.tables import DAY_MICROSECONDS

_BATCH_BYTES = 100_000_000  # of files that are read together, which bounds the memory
_BESIDE_ROLES = ("amount_sign", "fraud_label")
_DAY = f"CAST(floor(epoch_us(happened) / {DAY_MICROSECONDS}) AS INTEGER)"


@dataclass
class Copier:
    book: Book
    inventory: Inventory
    engine: Engine
    reading: Reading
    notes: list[str]
    ids: pl.DataFrame  # as IDS

    def copy(self, files: list[SourceFile]) -> None:
        """Each batch has files from the whole period, so that some of its dates show whether the day comes first."""
        for file in files:
            file.is_read = True
        files = [file for file in files if file.stamp[0]]
        count = min(math.ceil(sum(file.stamp[0] for file in files) / _BATCH_BYTES), len(files))
        for start in tracked(range(count), "Reading new files", count):
            self._copy_batch(files[start::count])

    def _copy_batch(self, files: list[SourceFile]) -> None:
        earlier = stored_table(self.inventory, self.reading) if self.inventory.held else None
        paths = FoundFiles([Path(file.path) for file in files])
        preferred = _as_named(earlier.table) if earlier else None
        table = open_transactions(self.engine, paths, self.reading, self.notes, preferred)
        if table.raws[0].sample.is_empty():
            return
        self.engine.expect_input(sum(file.text_size for raw in table.raws for file in raw.files))
        staged = stage(self.engine, table, self.notes, self.reading.where or "", earlier, _kept_as_written(table))
        self._check_dates_agree(staged)

        rows = self.engine.count(staged.rows)
        loading = Loading(self.engine, staged, self.reading, Intake({}, len(files), rows, rows), staged.rows)
        loading.read_labels()
        loading.drop_incomplete_rows()
        if loading.intake.set_aside:
            self.notes += [
                f"In the new files: {loading.intake.set_aside_note(why)}" for why in loading.intake.set_aside
            ]
        self._store(loading, files)
        self._add_ids(staged, max((week for file in files for week in file.copies), default=0))

    def _check_dates_agree(self, staged: Staged) -> None:
        inventory, order = self.inventory, staged.date_order
        require(
            order is None or inventory.date_order in (None, order),
            f"{staged.table.label} writes dates {order}, and the earlier files write them {inventory.date_order}. "
            "Export all dates as YYYY-MM-DD.",
        )
        inventory.date_order, inventory.zone = inventory.date_order or order, inventory.zone or staged.zone

    def _store(self, loading: Loading, files: list[SourceFile]) -> None:
        """`section` numbers the parts that may overlap: files, sheets, and exports that were joined in one file."""
        engine, staged, table = self.engine, loading.staged, loading.table
        by_path = {file.path: file for file in files}
        numbers = []
        for raw, chosen in zip(table.raws, table.choices, strict=True):
            for part in raw.files:
                source = by_path[str(part.original)]
                source.layout = Layout(header=raw.sample.columns, chosen=chosen)
                numbers.append(source.number)

        kept = [*map(sql_name, table.chosen), *(name for name in _BESIDE_ROLES if name in engine.columns(loading.rows))]
        columns = {name: name for name in kept} | {own_column(title): name for title, name in staged.others.items()}
        number = f"{numbers}[file + 1]"
        headers = " + headers" if loading.has_joined_exports else ""
        columns |= {"source": number, "section": f"(CAST({number} AS BIGINT) << 32) + file{headers}"}
        engine.define("to_store", f"SELECT {select_list(columns)}, {_DAY} AS day FROM {loading.rows}")

        by_number = {file.number: file for file in files}
        for file in files:
            file.rows_by_day, file.copies = {}, {}
        for source, day, rows in engine.query(
            "SELECT source, day, count(*) FROM to_store GROUP BY ALL ORDER BY ALL"
        ).rows():
            by_number[source].rows_by_day[day] = rows
        folder = self.book.new_path()
        weekly = f"SELECT *, source AS of_file, CAST(floor(day / {WEEK}) AS INTEGER) AS of_week FROM to_store"
        write_parquet(self.book, engine, weekly, folder, f"{PARQUET}, PARTITION_BY (of_file, of_week)")
        for partition in sorted(folder.glob("*/*")):
            of_file, of_week = (int(name.partition("=")[2]) for name in partition.parts[-2:])
            by_number[of_file].copies[of_week] = self._as_one_file(partition).name

    def _as_one_file(self, folder: Path) -> Path:
        """DuckDB splits a partition when it has too many files open."""
        pieces, path = sorted(folder.iterdir()), self.book.new_path()
        if len(pieces) == 1:
            return pieces[0].rename(path)
        self.engine.register_parquet("pieces", pieces)
        write_parquet(self.book, self.engine, "SELECT * EXCLUDE (file_index) FROM pieces", path)
        return path

    def _add_ids(self, staged: Staged, week: int) -> None:
        """Masking must know every card number, and this spares a pass over all purchases."""
        new = [
            ids.to_frame("id").select(role=pl.lit(role), id="id", last_week=pl.lit(week, pl.Int64))
            for role, ids in staged.ids.items()
            if role not in ROW_IDS
        ]
        ids = pl.concat([self.ids, *new])
        self.ids = ids.group_by("role", "id").agg(pl.max("last_week"))


def _kept_as_written(table: Table) -> list[str]:
    """The columns that the evidence needs as they were written: those with no role, or with only part of one."""
    used = {names[0] for chosen in table.choices for names in chosen.values() if len(names) == 1}
    return [
        name
        for name in table.raws[0].sample.columns
        if name not in used and all(name in raw.sample.columns for raw in table.raws)
    ]


def _as_named(table: Table) -> Chosen:
    """The earlier choice of columns, as a user would state it. One day's file may be too small to show it."""
    named = {role: names for role, names in table.chosen.items() if role not in GROUPS}
    groups = [name for role in GROUPS for name in table.chosen.get(role, ())]
    return named | ({"group": groups} if groups else {})
