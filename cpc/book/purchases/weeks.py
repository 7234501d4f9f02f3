"""One table per week, in which each purchase stands once. Only the weeks whose files have changed are made again."""

from dataclasses import dataclass, replace

from cpc.book.purchases.inventory import WEEK, Inventory, SourceFile, Week, days_frame, own_column, own_title
from cpc.book.purchases.stored import read_parquet, write_parquet
from cpc.book.storage import Book
from cpc.engine.base import Engine, select_list
from cpc.ingest.columns.staging import Staged
from cpc.ingest.period import full_days
from cpc.ingest.rows.agreement import check_spellings
from cpc.ingest.rows.repeats import without_repeats
from cpc.progress import tracked

_NUMBERED = ("card", "merchant", "terminal")


@dataclass
class WeekMaker:
    book: Book
    inventory: Inventory
    engine: Engine
    staged: Staged

    def update(self) -> None:
        inventory = self.inventory
        wanted = {week: self._sources(week) for week in sorted({w for file in inventory.files for w in file.copies})}
        inventory.weeks = {week: made for week, made in inventory.weeks.items() if made.made_from == wanted.get(week)}
        stale = [week for week in wanted if week not in inventory.weeks]
        if stale:
            self._check_spellings({*stale, *(week - 1 for week in stale)})
        for week in tracked(stale, "Adding to the book", len(stale)):
            inventory.weeks[week] = self._make(week, wanted[week])
        inventory.weeks = dict(sorted(inventory.weeks.items()))

    def _files(self, week: int) -> list[SourceFile]:
        return [file for file in self.inventory.files if week in file.copies]

    def _sources(self, week: int) -> str:
        files = self._files(week)
        return str(
            [(file.copies[week], self._rewritten_days(file, week), self._shared_days(file, week)) for file in files]
        )

    def _later(self, file: SourceFile, week: int) -> list[SourceFile]:
        """The files that could have taken the place of one that is gone."""
        return [] if file.is_present else [other for other in self._files(week) if other.number > file.number]

    def _rewritten_days(self, file: SourceFile, week: int) -> list[int]:
        """Its days that a later version of the same file covers. A few late rows do not cover a day."""
        versions = [other for other in self._later(file, week) if other.path == file.path]
        spans = [full_days(days_frame(version.rows_by_day))["day"] for version in versions]
        return [day for day in _days(file, week) if any(span[0] <= day <= span[-1] for span in spans)]

    def _shared_days(self, file: SourceFile, week: int) -> list[int]:
        """Its days of which a later file has enough rows to be a corrected copy under another name."""
        later = self._later(file, week)
        return [
            day
            for day in _days(file, week)
            if any(other.rows_by_day.get(day, 0) > file.rows_by_day[day] / 2 for other in later)
        ]

    def _replaced_days(self, file: SourceFile, week: int) -> list[int]:
        """A shared day is replaced if later files hold most of its purchases. Otherwise they are other purchases."""
        days = self._rewritten_days(file, week)
        if shared := [day for day in self._shared_days(file, week) if day not in days]:
            days += self.engine.query(f"""
                SELECT day FROM (FROM week_copies WHERE source = {file.number} AND day IN {shared}) gone
                LEFT JOIN (SELECT DISTINCT card, merchant, day, true AS is_held FROM week_copies
                           WHERE source > {file.number}) later USING (card, merchant, day)
                GROUP BY day HAVING count(is_held) > count(*) / 2""")["day"].to_list()
        return days

    def _make(self, week: int, sources: str) -> Week:
        engine, files, table = self.engine, self._files(week), self.staged.table
        engine.define("week_copies", f"FROM {read_parquet(self.book, (file.copies[week] for file in files))}")
        conditions = [
            f"NOT (source = {file.number} AND day IN {days})"
            for file in files
            if (days := self._replaced_days(file, week))
        ]
        needed = set(map(own_column, self.staged.others))
        names = [name for name in engine.columns("week_copies") if own_title(name) is None or name in needed]
        columns = {name: name for name in names if name not in ("source", "day")} | {"file": "source"}
        for role, kind in (("transaction_id", "VARCHAR"), ("reported_at", "TIMESTAMP")):
            if role in table.chosen:  # repeats are told by it, and this week's files may lack it
                columns.setdefault(role, f"CAST(NULL AS {kind})")
        engine.define(
            "week_rows", f"SELECT {select_list(columns)} FROM week_copies WHERE {' AND '.join(conditions) or 'true'}"
        )
        unique = without_repeats(engine, "week_rows", table, "section")
        rows, path = engine.count(unique), self.book.new_path()
        stored = {name: name for name in columns if name != "section"} | self._as_numbers(unique, list(columns))
        write_parquet(self.book, engine, f"SELECT {select_list(stored)} FROM {unique}", path)
        return Week(name=path.name, made_from=sources, rows=rows, repeats=engine.count("week_rows") - rows)

    def _as_numbers(self, rows: str, columns: list[str]) -> dict[str, str]:
        """Ids that are all plain whole numbers are stored as such, which makes every later pass quicker."""
        names = [name for name in _NUMBERED if name in columns]
        tests = {
            name: f"bool_and(CAST(TRY_CAST({name} AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM CAST({name} AS VARCHAR))"
            for name in names
        }
        are_numbers = self.engine.query(f"SELECT {select_list(tests)} FROM {rows}").row(0, named=True)
        return {name: f"CAST({name} AS BIGINT)" for name in names if are_numbers[name]}

    def _check_spellings(self, weeks: set[int]) -> None:
        copies = [(file, week) for file in self.inventory.files for week in file.copies if week in weeks]
        source = read_parquet(self.book, (file.copies[week] for file, week in copies))
        self.engine.define(
            "recent", f"SELECT card, merchant, happened, source AS file, false AS is_header FROM {source}"
        )
        check_spellings(self.engine, replace(self.staged, rows="recent"), self.engine.count("recent"))


def _days(file: SourceFile, week: int) -> list[int]:
    return [day for day in file.rows_by_day if day // WEEK == week]
