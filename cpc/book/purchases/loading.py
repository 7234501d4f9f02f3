"""Brings the book's purchases up to date with the input, and defines `loaded` on them as `detect` would."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from cpc.book.purchases.arrivals import take_stock
from cpc.book.purchases.copies import Copier
from cpc.book.purchases.inventory import IDS, WEEK, Inventory, SourceFile, own_column
from cpc.book.purchases.own_columns import StoredExport
from cpc.book.purchases.stored import ids_by_role, read_parquet, stored_table
from cpc.book.purchases.weeks import WeekMaker
from cpc.book.storage import DATABASE, Book
from cpc.detection.wording import series
from cpc.engine.base import Engine, is_spark_frame
from cpc.errors import CpcError, require
from cpc.ingest.claims.matching import POSTING_DAYS
from cpc.ingest.claims.reading import Claims
from cpc.ingest.columns.staging import Staged, mentioned
from cpc.ingest.columns.table import check_parts_agree
from cpc.ingest.columns.vocabulary import sql_name
from cpc.ingest.export_rows import Export
from cpc.ingest.intake import Intake
from cpc.ingest.long_numbers import long_numbers
from cpc.ingest.options import Reading
from cpc.ingest.period import STRAY_GAP_DAYS, period_in, without_strays
from cpc.ingest.sources.finding import find_files
from cpc.ingest.transactions import Loading, announce_columns, files_set_apart, with_worlds_claims
from cpc.ingest.values.ids import check_masks, check_zeros
from cpc.masking import LongNumbers
from cpc.tables import day_number, to_date
from cpc.text import counted

_RECENT_DAYS, _BUSY_DAY = 28, 20  # a day with this many rows is never empty by chance
_FEW_FRAUDS = 10  # of which half may be withdrawn in a day


@dataclass
class Purchases:
    """`load` takes the place of `load_transactions`."""

    book: Book
    horizon: int  # days
    as_of: date | None
    reread: bool  # forget the purchases in the book, and read all of the input
    forget: list[Path]  # files that the input no longer has
    files_read: int = 0
    first_day: int = 0  # within the horizon
    inventory: Inventory = field(default_factory=Inventory)

    def load(self, engine: Engine, source: Any, reading: Reading) -> tuple[Intake, LongNumbers, Export]:
        worker, reading, notes = engine.reader, with_worlds_claims(source, reading), list[str]()
        ids = self._read_new_files(worker, source, reading, notes)
        require(self.inventory.held, f"{source} holds no transactions. Check the path.")
        staged = stored_table(self.inventory, reading, "stored")
        table = staged.table
        for role in table.chosen:
            check_parts_agree(table, role, notes)
        others = {title: own_column(title) for title in mentioned(table, reading.where or "")}
        by_role = {role: of_role for role, of_role in ids_by_role(ids).items() if role in table.chosen}
        staged = replace(staged, others=others, ids=by_role)
        check_masks(by_role["card"], table.title("card"), table.locate, notes)
        check_zeros(by_role["card"], table.locate)
        engine.titles = {sql_name(role): table.title(role) for role in table.chosen}
        numbers = long_numbers(by_role, engine.titles)

        WeekMaker(self.book, self.inventory, worker, staged).update()
        intake = self._define_loaded(worker, staged, reading, notes)
        self._check_frauds_remain(worker)
        self.inventory.save(self.book)
        self.book.put_table("ids", ids)
        if worker is not engine:
            engine.adopt("loaded")
            engine.adopt("loaded_days")
        return intake, numbers, StoredExport(worker, staged, self.book, self.inventory)

    def _read_new_files(self, engine: Engine, source: Any, reading: Reading, notes: list[str]) -> pl.DataFrame:
        """Store what is new, and drop what has passed the horizon. The result is the ids that remain."""
        self.inventory = inventory = Inventory() if self.reread else Inventory.of(self.book)
        known_until = self._last_day()
        had_rows = {file.path for file in inventory.held}
        take_stock(inventory, self._paths(engine, source, reading, notes), self.forget, notes)
        self._forget_what_must_be_read_again(reading)
        ids = self.book.table("ids", IDS) if inventory.held else IDS.to_frame()
        copier = Copier(self.book, inventory, engine, reading, notes, ids)
        unread = [file for file in inventory.files if not file.is_read]
        is_first = not inventory.held
        copier.copy(unread)
        if is_first and inventory.held:
            announce_columns(stored_table(inventory, reading).table)
        self._check_none_emptied(had_rows)
        self._check_no_leap(known_until)
        notes += self._missing_days()

        last_day = self._last_day() or 0
        self.first_day = min(day_number(self.as_of or date.max), last_day) - self.horizon + 1
        first_week = self.first_day // WEEK
        self._check_horizon(first_week)
        # The horizon was lengthened, or the last day has moved back.
        lacking = [
            file
            for file in inventory.files
            if file.is_present and {day // WEEK for day in file.rows_by_day if day >= self.first_day} - set(file.copies)
        ]
        copier.copy(lacking)
        self.files_read = len(unread) + len(lacking)
        for file in inventory.files:
            file.copies = {week: name for week, name in file.copies.items() if week >= first_week}
        inventory.files = [file for file in inventory.files if file.is_present or file.copies]
        return copier.ids.filter(pl.col("last_week") >= first_week).sort("role", "id")

    def _paths(self, engine: Engine, source: Any, reading: Reading, notes: list[str]) -> list[Path]:
        if isinstance(source, str | Path):
            return find_files(source, notes, [*files_set_apart(reading), self.book.folder / DATABASE])
        require(not is_spark_frame(source), "monitor can't read a Spark DataFrame. Write it as Parquet files first.")
        engine.register("given_frame", source.collect() if isinstance(source, pl.LazyFrame) else source)
        path = engine.scratch() / "the data frame"
        engine.query("FROM given_frame").write_parquet(path)
        return [path]

    def _forget_what_must_be_read_again(self, reading: Reading) -> None:
        """That is every file if the options have changed, and otherwise any whose copy has been deleted."""
        inventory = self.inventory
        options = {f"--{name.replace('_', '-')}": value for name, value in reading.columns.given().items()}
        options |= {"--where": reading.where or "", "--fraud-reports": "" if reading.fraud_reports is None else "given"}
        changed = [name for name in options | inventory.options if options.get(name) != inventory.options.get(name)]
        if changed:
            stale = inventory.held
            cause = f"{series(changed)} {'is' if len(changed) == 1 else 'are'} not as in the last run"
            remedy = "Give the same options as then, or put those files back"
            require(
                not (stale and "--fraud-reports" in changed and reading.fraud_reports is None) or _has_labels(stale),
                "The last run had --fraud-reports, and the purchases have no fraud column. Give --fraud-reports again.",
            )
            inventory.options, inventory.date_order, inventory.zone = options, None, None
        else:
            stale = [f for f in inventory.held if not all(self.book.path(name).exists() for name in f.copies.values())]
            cause = f"Some purchases are missing from {self.book.folder}"
            remedy = "Restore the book from a backup, or put those files back"
        gone = [file for file in stale if not file.is_present]
        require(
            not gone,
            f"{cause}, and {counted(len(gone), 'file')} can't be read again, since the input no longer has them. "
            f"{remedy}. --reread would drop their purchases for good.",
        )
        for file in stale:
            file.is_read, file.copies = False, {}
        inventory.weeks = {week: made for week, made in inventory.weeks.items() if self.book.path(made.name).exists()}

    def _last_day(self) -> int | None:
        period = period_in(without_strays(self.inventory.days()))
        return period.last_day if period else None

    def _check_none_emptied(self, had_rows: set[str]) -> None:
        """A failed transfer would otherwise take a day out of the book."""
        emptied = {file.path for file in self.inventory.files} & had_rows - {file.path for file in self.inventory.held}
        for path in sorted(emptied):
            raise CpcError(
                f"{path} has no purchases now, but it had some at the last run. Fetch it again, or remove it to keep "
                "the purchases that the book has from it."
            )

    def _check_horizon(self, first_week: int) -> None:
        """A mistyped horizon must not delete the only copy of some purchases."""
        inventory = self.inventory
        lost = [file for file in inventory.held if not file.is_present and min(file.copies) < first_week]
        require(
            not lost or self.horizon >= inventory.horizon,
            f"--horizon {self.horizon} would delete the purchases of {counted(len(lost), 'file')} that the input no "
            "longer has, and that can't be undone. If you mean it, add --reread, which keeps only the input's files.",
        )
        inventory.horizon = self.horizon

    def _missing_days(self) -> list[str]:
        """A note on a gap in the last weeks, unless the data has gaps as a rule, such as at weekends."""
        days, last_day = self.inventory.days(), min(self._last_day() or 0, day_number(self.as_of or date.max))
        recent = days.filter(pl.col("day").is_between(last_day - _RECENT_DAYS + 1, last_day))
        if recent.is_empty() or recent["n"].sum() < _BUSY_DAY * len(recent):
            return []
        missing = sorted(set(range(recent["day"][0], last_day + 1)) - set(recent["day"]))
        weekdays = {day % WEEK for day in missing}
        if not missing or len(missing) > 2 * len(weekdays):
            return []
        dates = ", ".join(str(to_date(day)) for day in missing)
        return [f"The book has no purchases on {dates}. Check whether a daily file is missing."]

    def _check_no_leap(self, known_until: int | None) -> None:
        """One file with the wrong year would otherwise push all the rest past the horizon."""
        days = without_strays(self.inventory.days())["day"]
        if known_until is None or (later := days.filter(days > known_until)).is_empty():
            return
        gaps = later.diff().fill_null(later[0] - known_until)
        for day in later.filter(gaps > STRAY_GAP_DAYS).head(1):
            path = next(file.path for file in self.inventory.files if day in file.rows_by_day)
            raise CpcError(
                f"{path} has purchases on {to_date(day)}, months after the book's last day, {to_date(known_until)}. "
                "Check its dates. If they are right, pass --reread.",
            )

    def _define_loaded(self, engine: Engine, staged: Staged, reading: Reading, notes: list[str]) -> Intake:
        weeks = self.inventory.weeks.values()
        engine.define(
            "stored",
            f"""SELECT *, false AS is_header
                FROM {read_parquet(self.book, (week.name for week in weeks))}
                WHERE happened >= DATE '{to_date(self.first_day)}'""",
        )
        repeats = sum(week.repeats for week in weeks)
        rows = engine.count("stored") + repeats
        intake = Intake(staged.table.titles(), len(self.inventory.held), rows, rows, assumptions=notes)
        intake.leave_out("repeated_transaction", repeats)
        last_day = self._last_day() or 0
        loading = _LoadingFromBook(engine, staged, reading, intake, "stored")
        loading.days, loading.as_of = (to_date(self.first_day), to_date(last_day)), self.as_of
        loading.read_labels()
        loading.add_claims()
        loading.apply_where()
        loading.standardise()
        loading.decide_period()
        return intake

    def _check_frauds_remain(self, engine: Engine) -> None:
        """A file with only today's claims would make every case fade."""
        counts = engine.query("SELECT day, count(*) FROM loaded WHERE fraud GROUP BY day ORDER BY day")
        before = sum(count for day, count in self.inventory.frauds_by_day.items() if day >= self.first_day)
        self.inventory.frauds_by_day = dict(counts.rows())
        now = sum(self.inventory.frauds_by_day.values())
        require(
            before < _FEW_FRAUDS or now >= before / 2,
            f"The last run had {counted(before, 'fraud')}, and this one would have only {now:,}. Give --fraud-reports "
            "all the claims so far, as one file or a folder. If the others were withdrawn, pass --reread.",
        )


def _has_labels(files: list[SourceFile]) -> bool:
    return any(file.layout and "fraud" in file.layout.chosen for file in files)


class _LoadingFromBook(Loading):
    days: tuple[date, date]  # the first and last of the purchases in the book
    as_of: date | None

    def read_claims(self) -> Claims:
        """Claims on purchases past the horizon, or on those yet to arrive, are not claims that fail to match."""
        claims, (first, last) = super().read_claims(), self.days
        happened, reported = pl.col("happened").dt.date(), pl.col("reported_at").dt.date()
        has_passed = (happened < first) | (reported < first)
        has_arrived = (happened <= last).fill_null(False)
        is_to_come = (happened > last + timedelta(POSTING_DAYS)) | (
            ~has_arrived & (reported > (self.as_of or date.max))
        )
        return replace(claims, rows=claims.rows.filter(~has_passed.fill_null(False), ~is_to_come.fill_null(False)))
