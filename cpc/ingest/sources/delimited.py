"""Delimited text: finds its header and separator, and reads every cell as text."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cpc.engine.base import Engine, literal, literals
from cpc.engine.duck import file_list
from cpc.errors import CpcError, require
from cpc.ingest.sources.files import File

MAX_COLUMNS = 2_000
MAX_LINE_BYTES = 1_000_000
MAX_TITLE_ROWS = 100
MISSING = (
    "",
    "NULL",
    "null",
    "\\N",
    "N/A",
    "n/a",
    "#N/A",
    "NA",
    "NaN",
    "nan",
    "None",
    "0000-00-00",
    "0000-00-00 00:00:00",
)
SAMPLE_ROWS = 2_000
_MOST_REJECTS = 100_000
_HEADER_LINES = 30  # cells of a header may be wrapped
SEPARATORS = ",;\t|"

HeaderScore = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Layout:
    separator: str
    title_rows: int
    header: tuple[str, ...]

    @property
    def first_data_line(self) -> int:
        return self.title_rows + 1 + "".join(self.header).count("\n")


def sniff(file: File, score: HeaderScore, seen: Collection[Layout], sample_rows: int) -> tuple[Layout, list[list[str]]]:
    """A file's layout, and a sample of its rows. The layouts `seen` in other files are tried first, to save time."""
    with file.path.open(encoding="utf-8", errors="replace") as text:
        lines = text.read(MAX_LINE_BYTES).split("\n", SAMPLE_ROWS)
        cut_short = bool(text.read(1))
    require(
        len(lines) > 1 or not cut_short,
        f"{file.label}, row 1: it is longer than the limit of {MAX_LINE_BYTES:,} bytes.",
    )
    lines = lines[: min(SAMPLE_ROWS, len(lines) - cut_short)]
    try:
        fitting = (layout for layout in seen if layout == _layout_at(lines, layout.title_rows, layout.separator))
        layout = next(fitting, None) or _best_layout(file.label, lines, score)
        pieces = [*_probes(file.path), "\n".join(lines[layout.first_data_line :])]
        readers = (csv.reader(io.StringIO(text), delimiter=layout.separator, skipinitialspace=True) for text in pieces)
        return layout, list(itertools.islice(itertools.chain.from_iterable(readers), sample_rows))
    except csv.Error as error:
        raise CpcError(f"{file.label} can't be read as a table ({error}). Export it again as CSV.") from None


def _best_layout(label: str, lines: list[str], score: HeaderScore) -> Layout:
    """The header is the row, under the separator, that names the most roles."""
    candidates = [
        _layout_at(lines, number, separator)
        for number, line in enumerate(lines[:MAX_TITLE_ROWS])
        for separator in SEPARATORS
        if line.strip() and (separator in line or separator == "," or line.count('"') % 2)
    ]
    require(bool(candidates), f"{label} has no header in its first {MAX_TITLE_ROWS} rows.")
    widest = max(len(layout.header) for layout in candidates)
    require(widest <= MAX_COLUMNS, f"{label} has {widest:,} columns; the limit is {MAX_COLUMNS:,}.")
    return max(candidates, key=lambda layout: (score(layout.header), len(layout.header)))


def _layout_at(lines: list[str], number: int, separator: str) -> Layout:
    """The layout if the header begins on the line with this number."""
    header_lines = (line + "\n" for line in lines[number : number + _HEADER_LINES])
    return Layout(
        separator, number, tuple(next(csv.reader(header_lines, delimiter=separator, skipinitialspace=True), ()))
    )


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
        name = " ".join(cell.split()) or f"column {number + 1}"
        while name.lower() in ("file_index", *map(str.lower, names)):  # a repeated name stays a rival for its role
            name += "_"
        names.append(name)
    rows = itertools.chain.from_iterable(rows for _, rows in members)
    whole = [
        [None if cell.strip() in MISSING else cell for cell in row[: len(names)]]
        for row in rows
        if len(row) >= len(names) and tuple(row) != layout.header
    ]
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
    relation = f"""SELECT *, file_index FROM read_csv(
        {file_list([file.path for file, _ in members])}, auto_detect = false, compression = 'none',
        hive_partitioning = false, header = true, skip = {layout.title_rows}, delim = {literal(layout.separator)},
        quote = '"', escape = '"',
        columns = {{{columns}}}, max_line_size = {MAX_LINE_BYTES}, nullstr = [{literals(MISSING)}],
        store_rejects = true, rejects_table = '{rejects}', rejects_scan = '{rejects}_scans',
        rejects_limit = {_MOST_REJECTS})"""
    return relation, pl.DataFrame(whole, dict.fromkeys(names, pl.String), orient="row")


def check_rows_whole(engine: Engine, rejects: str, files: Sequence[File]) -> None:
    """After the files were read, refuse them if a row had the wrong shape. Rows with nothing in them don't count."""
    broken = engine.query(f"""
        SELECT file_path, line, error_type::VARCHAR AS cause
        FROM {rejects} JOIN {rejects}_scans USING (scan_id, file_id)
        WHERE NOT regexp_matches(csv_line, '^[\\s,;|"\\x1a]*$') ORDER BY ALL LIMIT 1""")
    for path, line, cause in broken.rows():
        label = next((file.label for file in files if file.path.absolute() == Path(path)), files[0].label)
        raise CpcError(
            f"{label}, row {line}: the row is broken ({cause.lower()}). Mend or delete it, or export the file again."
        )
    require(  # past the limit, DuckDB drops broken rows without listing them
        engine.count(rejects) < _MOST_REJECTS,
        f"{files[0].label} has too many rows of only spaces or separators to check the others. Delete them.",
    )
