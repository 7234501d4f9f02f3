"""Delimited text: finds its header and separator, and reads every cell as text."""

import csv
import io
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cpc.engine.base import literal, literals
from cpc.engine.duck import file_list
from cpc.errors import CpcError, require
from cpc.ingest.files import File

MAX_COLUMNS = 2_000
MAX_LINE_BYTES = 1_000_000
MAX_TITLE_ROWS = 100
MISSING = ("", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NA", "NaN", "nan", "None")
SAMPLE_ROWS = 2_000
SEPARATORS = ",;\t|"

HeaderScore = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Layout:
    separator: str
    title_rows: int
    header: tuple[str, ...]


def sniff(file: File, score: HeaderScore) -> tuple[Layout, list[list[str]]]:
    """The header is the row, under the separator, that names the most roles."""
    with file.path.open(encoding="utf-8", errors="replace") as text:
        lines = text.read(MAX_LINE_BYTES).split("\n")
        cut_short = bool(text.read(1))
    require(
        len(lines) > 1 or not cut_short,
        f"{file.label}, row 1: it is longer than the limit of {MAX_LINE_BYTES:,} bytes.",
    )
    lines = lines[: min(SAMPLE_ROWS, len(lines) - cut_short)]
    try:
        candidates = [
            Layout(separator, number, tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
            for number, line in enumerate(lines[:MAX_TITLE_ROWS])
            for separator in SEPARATORS
            if line.strip() and (separator in line or separator == ",")
        ]
        require(bool(candidates), f"{file.label} has no header in its first {MAX_TITLE_ROWS} rows.")
        widest = max(len(layout.header) for layout in candidates)
        require(widest <= MAX_COLUMNS, f"{file.label} has {widest:,} columns; the limit is {MAX_COLUMNS:,}.")
        layout = max(candidates, key=lambda layout: (score(layout.header), len(layout.header)))
        pieces = [*_probes(file.path), "\n".join(lines[layout.title_rows + 1 :])]
        rows = [
            row
            for piece in pieces
            for row in csv.reader(io.StringIO(piece), delimiter=layout.separator, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise CpcError(f"{file.label} can't be read as a table ({error}). Export it again as CSV.") from None
    return layout, rows


def _probes(path: Path) -> list[str]:
    """Lines from all over a large file, since the start of a sorted one shows a single date."""
    size = path.stat().st_size
    with path.open("rb") as file:
        lines = []
        for offset in range(MAX_LINE_BYTES, size, max(size // 16, MAX_LINE_BYTES)):
            file.seek(offset)
            file.readline(MAX_LINE_BYTES)
            lines.append(file.readline(MAX_LINE_BYTES).decode(errors="replace"))
    return lines


def read_as(layout: Layout, members: list[tuple[File, list[list[str]]]], rejects: str) -> tuple[str, pl.DataFrame]:
    """SQL that reads these files as text, listing broken rows in the table `rejects`; and a sample of their rows."""
    names: list[str] = []
    for number, cell in enumerate(layout.header):
        name = cell.strip() or f"column {number + 1}"
        while name.lower() in map(str.lower, names):  # a repeated name stays a rival for its role
            name += "_"
        names.append(name)
    rows = itertools.chain.from_iterable(rows[: max(50, SAMPLE_ROWS // len(members))] for _, rows in members)
    whole = [
        [None if cell.strip() in MISSING else cell for cell in row[: len(names)]]
        for row in rows
        if len(row) >= len(names) and tuple(row) != layout.header
    ]
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
    relation = f"""read_csv(
        {file_list([file.path for file, _ in members])}, auto_detect = false, compression = 'none',
        header = true, skip = {layout.title_rows}, delim = {literal(layout.separator)}, quote = '"', escape = '"',
        columns = {{{columns}}}, max_line_size = {MAX_LINE_BYTES}, nullstr = [{literals(MISSING)}],
        store_rejects = true, rejects_table = '{rejects}', rejects_scan = '{rejects}_scans', rejects_limit = 10000)"""
    return relation, pl.DataFrame(whole, dict.fromkeys(names, pl.String), orient="row")
