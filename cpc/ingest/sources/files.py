"""Turns each of an input's files into one that DuckDB can read: Parquet, or plain UTF-8 text."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
lazy import zipfile

import polars as pl
lazy import fastexcel

from cpc.decoding import encoding_of
from cpc.errors import CpcError, require
from cpc.ingest.sources.finding import is_hidden, without_other_kinds

MAX_EXPANSION = 300  # exports shrink about tenfold
_CHUNK = 1 << 20
# The bytes with which each kind of file begins.
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_GZIP, _XZ, _ZSTD = b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
_BZIP2 = tuple(b"BZh%d1AY" % level for level in range(1, 10))
_OTHER_ARCHIVES = (b"7z\xbc\xaf", b"Rar!\x1a")
_TAR, _TAR_OFFSET = b"ustar", 257
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # a workbook is a zip archive too


@dataclass(frozen=True)
class File:
    label: str  # as the user knows it
    path: Path
    kind: str  # parquet, json, csv or sheet
    original: Path  # the user's file, of which `path` may be a copy or a part
    folders: tuple[str, ...]  # the names of those that it lies in

    @property
    def text_size(self) -> int:
        """About how many bytes it would take as CSV, of which Parquet takes a quarter."""
        return self.path.stat().st_size * (4 if self.kind == "parquet" else 1)


def prepare(original: Path, scratch: Path, notes: list[str]) -> Iterator[File]:
    """The readable forms of a file: none if it is empty, and one per sheet of a workbook or file of a zip archive."""
    file = File(str(original), original, "", original, original.parent.parts)
    for member in _members(file, scratch, notes) if _is_zip_archive(original) else [file]:
        yield from _readable(member, scratch, notes)


def _readable(file: File, scratch: Path, notes: list[str]) -> Iterator[File]:
    path = _decompressed(file, scratch)
    start = _start(path)
    is_archive = start.startswith(_OTHER_ARCHIVES) or start.startswith(_TAR, _TAR_OFFSET) or _is_zip_archive(path)
    require(not is_archive, f"{file.label} is an archive that cpc doesn't open. Unpack it, and pass its files.")
    if start.startswith(_PARQUET):
        yield replace(file, path=path, kind="parquet")
    elif start.startswith((_ZIP, _OLD_EXCEL)):
        for name, copy in _sheets(file.label, path, scratch, notes):
            yield replace(file, label=f"{file.label} (sheet {name})", path=copy, kind="sheet")
    elif start:
        path = _as_utf8(file.label, path, scratch)
        with path.open(encoding="utf-8", errors="replace") as content:
            text = content.read(4096).lstrip()
        if text:
            is_json = text[0] == "{" or text[1:].lstrip().startswith("{")
            yield replace(file, path=path, kind="json" if is_json else "csv")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_TAR_OFFSET + len(_TAR))


def _temporary(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / "copy"


def _most_unpacked(path: Path) -> int:
    return MAX_EXPANSION * max(path.stat().st_size, _CHUNK)


def _is_zip_archive(path: Path) -> bool:
    if not _start(path).startswith(_ZIP):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return not _WORKBOOK_PARTS.intersection(archive.namelist())
    except zipfile.BadZipFile:  # it is refused when it is read as a workbook
        return False


def _members(file: File, scratch: Path, notes: list[str]) -> Iterator[File]:
    """A copy of each data file in a zip archive. Their names are never used as paths."""
    with zipfile.ZipFile(file.path) as archive:
        entries = {PurePosixPath(entry.filename): entry for entry in archive.infolist() if not entry.is_dir()}
        names = without_other_kinds(sorted(name for name in entries if not is_hidden(name)), notes)
        require(bool(names), f"{file.label} holds no CSV, Parquet, JSON or Excel file.")
        room = _most_unpacked(file.path)
        for name in names:
            try:
                with archive.open(entries[name]) as packed:
                    copy = _unpacked(packed, file.label, room, scratch)
            except RuntimeError, zipfile.BadZipFile:
                raise CpcError(f"{file.label} has a password, or can't be unpacked here. Unpack it first.") from None
            room -= copy.stat().st_size
            yield replace(file, label=f"{file.label} ({name})", path=copy, folders=file.folders + name.parent.parts)


def _decompressed(file: File, scratch: Path) -> Path:
    start = _start(file.path)
    formats: dict[Any, Any] = {_GZIP: gzip, _BZIP2: bz2, _XZ: lzma, _ZSTD: zstd}
    for signature, library in formats.items():
        if start.startswith(signature):
            with library.open(file.path) as packed:
                return _unpacked(packed, file.label, _most_unpacked(file.original), scratch)
    return file.path


def _unpacked(packed: Any, label: str, room: int, scratch: Path) -> Path:
    """A copy of what an open archive holds, if that is at most `room` bytes."""
    copy = _temporary(scratch)
    with copy.open("wb") as unpacked:
        while chunk := _next_chunk(packed, label):
            unpacked.write(chunk)
            require(unpacked.tell() <= room, f"{label} expands over {MAX_EXPANSION} times, the limit. Unpack it first.")
    return copy


def _next_chunk(packed: Any, label: str) -> bytes:
    try:
        return packed.read(_CHUNK)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        raise CpcError(f"{label} is a truncated or damaged archive ({error}). Fetch or export it again.") from None


def _as_utf8(label: str, path: Path, scratch: Path) -> Path:
    with path.open("rb") as file:
        # Plain ASCII says nothing of the encoding, so the library is shown the first lines that hold more.
        head = telling = file.read(_CHUNK) + file.readline(_CHUNK)
        while telling and telling.isascii() and b"\0" not in telling:
            telling = file.read(_CHUNK)
        telling += file.readline(_CHUNK)
    encoding = encoding_of(telling[: len(telling) // 2 * 2] if b"\0" in telling else telling or b"ascii", label)
    has_lone_line_ends = head.count(b"\r") and not head.count(b"\r") == head.count(b"\r\n") == head.count(b"\n")
    if encoding == "utf_8" and not head.startswith(b"\xef\xbb\xbf") and not has_lone_line_ends:
        return path
    copy = _temporary(scratch)
    try:
        with path.open(encoding=encoding.replace("utf_8", "utf_8_sig")) as old, copy.open("w", encoding="utf-8") as new:
            shutil.copyfileobj(old, new, _CHUNK)
    except UnicodeError:
        raise CpcError(f"{label} is cut short or mixes encodings. Export it again as UTF-8.") from None
    return copy


def _sheets(label: str, path: Path, scratch: Path, notes: list[str]) -> Iterator[tuple[str, Path]]:
    """The name of each visible sheet, and a copy as CSV."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
            require(
                unpacked <= _most_unpacked(path),
                f"{label} expands over {MAX_EXPANSION} times, the limit. Save it as CSV.",
            )
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible != "visible":
                notes.append(f"{label}: the sheet {name} is hidden, so it was not read.")
            elif not (cells := sheet.to_polars()).is_empty():
                # Text may be wrapped within a cell, and a time without a date comes with the workbook's day zero.
                cells = cells.select(pl.all().str.replace_all(r"[\r\n]+", " ").str.replace(r"^1899-12-3[01] ", ""))
                cells.write_csv(copy := _temporary(scratch), include_header=False)
                yield name, copy
    except fastexcel.FastExcelError, zipfile.BadZipFile:
        raise CpcError(
            f"{label} is a truncated, damaged or locked workbook or archive. Save it again, as xlsx or CSV."
        ) from None
