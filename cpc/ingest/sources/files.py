"""Turns each of an input's files into one that DuckDB can read: Parquet, or plain UTF-8 text."""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
lazy import zipfile

import polars as pl
lazy import fastexcel

from cpc.decoding import encoding_of
from cpc.errors import CpcError, require

MAX_EXPANSION = 300  # exports shrink about tenfold
_CHUNK = 1 << 20


@dataclass(frozen=True)
class File:
    label: str  # as the user knows it
    path: Path
    kind: str  # parquet, json, csv or sheet
    folders: tuple[str, ...]  # the names of those that the original lies in

    @property
    def text_size(self) -> int:
        """About how many bytes it would take as CSV, of which Parquet takes a quarter."""
        return self.path.stat().st_size * (4 if self.kind == "parquet" else 1)


def prepare(original: Path, scratch: Path, notes: list[str]) -> Iterator[File]:
    """The readable form of a file: none if it is empty, and one per sheet of a workbook."""
    label, path, folders = str(original), original, original.parent.parts
    if _start(path).startswith(b"\x1f\x8b"):
        path = _unzipped(path, scratch)
    start = _start(path)
    if start.startswith(b"PAR1"):
        yield File(label, path, "parquet", folders)
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        for name, copy in _sheets(label, path, scratch, notes):
            yield File(f"{label} (sheet {name})", copy, "sheet", folders)
    elif start:
        path = _as_utf8(label, path, scratch)
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(4096).lstrip()
        if text:
            yield File(label, path, "json" if text[0] == "{" or text[1:].lstrip().startswith("{") else "csv", folders)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _temporary(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / "copy"


def _unzipped(path: Path, scratch: Path) -> Path:
    copy, limit = _temporary(scratch), MAX_EXPANSION * max(path.stat().st_size, _CHUNK)
    try:
        with gzip.open(path) as packed, copy.open("wb") as unpacked:
            while chunk := packed.read(_CHUNK):
                unpacked.write(chunk)
                require(
                    unpacked.tell() <= limit, f"{path} expands over {MAX_EXPANSION} times, the limit. Unpack it first."
                )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CpcError(f"{path} is a truncated or damaged archive ({error}). Fetch or export it again.") from None
    return copy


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
            limit = MAX_EXPANSION * max(path.stat().st_size, _CHUNK)
            require(unpacked <= limit, f"{label} expands over {MAX_EXPANSION} times, the limit. Save it as CSV.")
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
            f"{label} is a truncated, damaged or locked workbook, or another archive. Save it as xlsx or CSV."
        ) from None
