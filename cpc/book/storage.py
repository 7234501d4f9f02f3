"""The book's folder: an SQLite database, and the Parquet files of purchases that it lists.

A command changes the book in one SQLite transaction. A Parquet file is never changed: it is written under a new name
before the commit, and counts only once the database lists it. So a run that fails or is killed changes nothing.
"""

import io
import os
import sqlite3
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from cpc.errors import CpcError, check_version, require
from cpc.progress import notice

FORMAT_VERSION = 1  # it covers the records, and the fields of LeakDetails and Intake, which are stored too
DATABASE = "book.sqlite"
_PURCHASES, _LOCK = ".purchases", ".lock"  # hidden, so that a book among the daily files is not read as input
_APPLICATION_ID = int.from_bytes(b"cpcb")
_WAIT_SECONDS = 3_600
_SCHEMA = (
    "CREATE TABLE cases (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE verdicts (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE reissued (card TEXT PRIMARY KEY, date TEXT NOT NULL)",
    "CREATE TABLE documents (name TEXT PRIMARY KEY, content BLOB NOT NULL)",
    "CREATE TABLE purchase_files (name TEXT PRIMARY KEY)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Book:
    """An open book, within a transaction."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.database = folder, database

    def document(self, name: str) -> bytes | None:
        row = self.database.execute("SELECT content FROM documents WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def put_document(self, name: str, content: bytes) -> None:
        if content != self.document(name):
            self.database.execute("REPLACE INTO documents VALUES (?, ?)", (name, content))

    def table(self, name: str, schema: pl.Schema) -> pl.DataFrame:
        """A document that is a table. If there is none, it is an empty one with this schema."""
        content = self.document(name)
        return schema.to_frame() if content is None else pl.read_parquet(content)

    def put_table(self, name: str, table: pl.DataFrame) -> None:
        if not table.equals(self.table(name, table.schema)):
            table.write_parquet(content := io.BytesIO())
            self.put_document(name, content.getvalue())

    def path(self, name: str) -> Path:
        return self.folder / _PURCHASES / name

    def new_path(self) -> Path:
        """A place to write purchases. It is removed after this command, unless it is passed to `keep_only`."""
        return self.path(uuid.uuid4().hex)

    def keep_only(self, names: Collection[str]) -> None:
        """List these files of purchases, once they are safely on the disk."""
        before, after = self._listed(), set(names)
        for name in after - before:
            self.path(name).chmod(0o600)
            _flush(self.path(name), os.O_RDWR)
        with suppress(OSError):  # Windows can't open a folder, and needs no flush of it
            _flush(self.folder / _PURCHASES, os.O_RDONLY)
        self.database.executemany("DELETE FROM purchase_files WHERE name = ?", zip(before - after))
        self.database.executemany("INSERT INTO purchase_files VALUES (?)", zip(after - before))

    def remove_unlisted(self) -> None:
        listed, folder = self._listed(), self.folder / _PURCHASES
        for path in sorted(folder.rglob("*"), reverse=True):  # a folder comes after its files
            if path.name not in listed:
                with suppress(OSError):  # the next command tries again
                    path.rmdir() if path.is_dir() else path.unlink()

    def _listed(self) -> set[str]:
        return {name for (name,) in self.database.execute("SELECT name FROM purchase_files")}


@contextmanager
def reading(folder: Path) -> Iterator[Book]:
    """The book as the last finished command left it. This does not wait for one that is running."""
    _check_exists(folder)
    with _connected(folder) as database:
        database.execute("BEGIN")
        _check_format(folder, database)
        yield Book(folder, database)


@contextmanager
def writing(folder: Path, may_create: bool = False) -> Iterator[Book]:
    """The book, for one command at a time. Its changes take effect together, and only if the block succeeds."""
    if may_create and not (folder / DATABASE).exists():
        _create(folder)
    _check_exists(folder)
    with _locked(folder), _connected(folder) as database:
        if may_create and _is_blank(database):
            database.executescript(f"BEGIN; {'; '.join(_SCHEMA)}; COMMIT")
        _check_format(folder, database)
        (folder / _PURCHASES).mkdir(0o700, exist_ok=True)
        _make_private(folder)
        book = Book(folder, database)
        book.remove_unlisted()
        try:
            database.execute("BEGIN IMMEDIATE")
            yield book
            database.execute("COMMIT")
        finally:
            if database.in_transaction:
                database.execute("ROLLBACK")
            book.remove_unlisted()


def check_apart(folder: Path, out: str | Path | None) -> None:
    """Reports are passed around, and the book must not be."""
    is_inside = out is not None and Path(out).resolve().is_relative_to(folder.resolve())
    require(not is_inside, f"--out {out} is in the book's own folder. Name another.")


def _create(folder: Path) -> None:
    require(not folder.is_file(), f"--book {folder} is a file. Name a folder.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    others = [path.name for path in folder.iterdir() if not path.name.startswith((".", DATABASE))]
    require(not others, f"--book {folder} holds other files, and no book. Name a new or empty folder.")
    (folder / DATABASE).touch(0o600)


def _make_private(folder: Path) -> None:
    """Also after the book was restored from a copy that lost its permissions."""
    for path in (folder, folder / _PURCHASES):
        path.chmod(0o700)
    (folder / DATABASE).chmod(0o600)


def no_book(folder: Path) -> CpcError:
    return CpcError(f"There is no book in {folder}. Check the path, or start one: cpc monitor INPUT --book {folder}")


def _check_exists(folder: Path) -> None:
    if not (folder / DATABASE).is_file():
        raise no_book(folder)


def _is_blank(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT 1 FROM sqlite_master").fetchone()


def _check_format(folder: Path, database: sqlite3.Connection) -> None:
    if _is_blank(database):
        raise no_book(folder)
    (application,), (version,) = (
        database.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
    )
    require(application == _APPLICATION_ID, f"{folder / DATABASE} is not a book that cpc wrote. Name another folder.")
    check_version(version, FORMAT_VERSION, folder / DATABASE)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    lock = FileLock(folder / _LOCK, mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        notice(f"Another cpc command is changing the book in {folder}. Waiting for it to finish.")
        try:
            lock.acquire(timeout=_WAIT_SECONDS)
        except Timeout:
            raise CpcError(f"Another cpc command has held {folder} for an hour. Stop it, and try again.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _connected(folder: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(folder / DATABASE, timeout=60, autocommit=True)) as database:
            # Deleted card numbers are overwritten, and readers are shut out only during a commit.
            database.executescript("PRAGMA secure_delete = ON; PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA")
            yield database
    except sqlite3.OperationalError as error:
        raise not_changed(folder, error) from None
    except sqlite3.DatabaseError as error:
        raise CpcError(f"{folder / DATABASE} is damaged ({error}). Restore the book from a backup.") from None


def not_changed(folder: Path, cause: object) -> CpcError:
    return CpcError(f"The book in {folder} was left as it was: {cause}. Check the free space and the permissions.")


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
