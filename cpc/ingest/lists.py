"""The short lists that an analyst keeps: known breaches and verdicts."""

from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from cpc.engine.base import Compute, Engine
from cpc.engine.duck import DuckEngine
from cpc.errors import CpcError, check_version, require
from cpc.ingest.columns.roles import Form
from cpc.ingest.columns.staging import stage
from cpc.ingest.columns.table import open_table
from cpc.ingest.columns.vocabulary import TRANSACTIONS
from cpc.ingest.options import Columns
from cpc.ingest.values.dates import order_of
from cpc.masking import masked
from cpc.output import CONTROLS
from cpc.tables import conform

MAX_ROWS = 1_000_000
FORMAT_VERSION = 1
VERSION_COLUMN = {"format_version": ("formatversion",)}
KNOWN = pl.Schema(
    {
        "merchant": pl.String(),
        "kind": pl.String(),
        "terminal": pl.String(),
        "chain": pl.String(),
        "group_column": pl.String(),
        "window_start": pl.Date(),
        "window_end": pl.Date(),
        "estimated": pl.Boolean(),  # the dates are cpc's own earlier estimates, which later data may narrow
        "place": pl.String(),
    }
)
CONFIRMED = pl.Schema(
    {"breach": pl.String(), **{name: KNOWN[name] for name in ("merchant", "window_start", "window_end", "place")}}
)
VERDICTS = pl.Schema({"merchant": pl.String(), "date": pl.Date(), "confirmed": pl.Boolean(), "place": pl.String()})
_MERCHANT = (*TRANSACTIONS["merchant"][:4], "name|id")
_WINDOW = {
    "window_start": ("(window|leak)?(start|from|begin)(date)?",),
    "window_end": ("(window|leak)?(end|to|until)(date)?",),
}
_KNOWN = Form(
    "known",
    {
        "merchant": _MERCHANT,
        "group": TRANSACTIONS["group"],
        "terminal": TRANSACTIONS["terminal"],
        "alert": ("alert",),
        "known": ("known",),
        "kind": ("kind",),
        "group_column": ("groupcolumn",),
        **_WINDOW,
        **VERSION_COLUMN,
    },
    ("merchant",),
)
_CONFIRMED = Form(
    "confirmed",
    {
        "merchant": _MERCHANT,
        "breach": ("(breach|case|incident)(id|no|number|name)?",),
        "alert": ("alert",),
        **_WINDOW,
        **VERSION_COLUMN,
    },
    ("merchant",),
)
_VERDICTS = Form(
    "verdicts",
    {
        "merchant": _MERCHANT,
        "time": ("date", "(verdict|check|checked|review|reviewed)(at|on|date)?|day|time(stamp)?"),
        "verdict": ("verdict", "status|result|outcome|decision"),
        **VERSION_COLUMN,
    },
    ("merchant", "time", "verdict"),
)


def read_known(source: Any, columns: Columns) -> pl.DataFrame:
    """Breaches already handled. Of a suspects.csv, only the alerts and the known breaches count."""
    rows = read_list(_KNOWN, source, columns)
    rows = rows.filter(pl.col("merchant").is_not_null())
    if "alert" in rows.columns:
        was_known = pl.col("known").cast(pl.String).str.to_lowercase() if "known" in rows.columns else pl.lit("")
        rows = rows.filter(pl.col("alert").fill_null(True) | was_known.is_in(["true", "1", "yes"]))
    known = conform(rows.with_columns(estimated="alert" in rows.columns), KNOWN)
    _check_windows(known)
    return known


def read_confirmed(source: Any, columns: Columns) -> pl.DataFrame:
    """Breaches to score methods against. The rows of one `breach` are its merchants. A list of ids will do."""
    if isinstance(source, list | tuple | set | pl.Series):
        source = pl.DataFrame({"merchant": pl.Series([str(merchant) for merchant in source], dtype=pl.String)})
    rows = read_list(_CONFIRMED, source, columns).filter(pl.col("merchant").is_not_null())
    if "alert" in rows.columns:
        rows = rows.filter(pl.col("alert").fill_null(True))
    require(len(rows), "--confirmed lists no breach. Give a file with a column merchant, and a row for each.")
    label = pl.col("breach").str.strip_chars().str.to_lowercase().replace("", None)
    rows = conform(rows, CONFIRMED).with_columns(label.fill_null(pl.format("Row {}", pl.row_index())))
    _check_windows(rows)
    return rows


def _check_windows(rows: pl.DataFrame) -> None:
    for row in rows.filter(pl.col("window_end") < pl.col("window_start")).iter_rows(named=True):
        raise CpcError(
            f"{row['place']}: the window ends ({row['window_end']}) before it starts. Put the dates in order."
        )


def read_verdicts(source: Any, columns: Columns) -> pl.DataFrame:
    rows = read_list(_VERDICTS, source, columns).with_columns(
        pl.col("verdict").cast(pl.String).str.strip_chars().str.to_lowercase()
    )
    rows = rows.filter(pl.any_horizontal(pl.col("merchant", "happened", "verdict").is_not_null()))
    for row in rows.iter_rows(named=True):
        require(
            None not in (row["merchant"], row["happened"]), f"{row['place']}: a verdict needs a merchant and a date."
        )
        require(
            row["verdict"] in ("confirmed", "cleared"),
            f"{row['place']}: the verdict is '{row['verdict'] or ''}'. Write confirmed or cleared.",
        )
    return conform(rows.with_columns(date="happened", confirmed=pl.col("verdict") == "confirmed"), VERDICTS)


def read_list(form: Form, source: Any, columns: Columns) -> pl.DataFrame:
    """The list's rows, each with its `place` for messages."""
    require(not isinstance(source, str | Path) or Path(source).is_file(), f"{source}: no such file. Check the path.")
    with closing(DuckEngine(Compute())) as engine:
        # A list is usually written by hand or by cpc, so it takes only the order of the input's dates.
        staged = stage(
            engine, open_table(engine, form, source, Columns(date_format=order_of(columns.date_format)), []), []
        )
        raw = staged.table.raws[0]
        require(engine.count(staged.rows) <= MAX_ROWS, f"{raw.label} has over {MAX_ROWS:,} rows, the limit for a list.")
        rows = engine.query(f"SELECT * FROM {staged.rows}")
        numbers = list(range(1, len(rows) + 1))
        if raw.rejects:  # titles, the header and empty lines come before rows
            lines = raw.files[0].path.read_text(encoding="utf-8").split("\n")
            numbers = [number for number, line in enumerate(lines, 1) if line.strip()][-len(rows) :][: len(rows)]
    for version in rows["format_version"].drop_nulls().unique() if "format_version" in rows.columns else ():
        check_version(str(version).strip().removesuffix(".0"), FORMAT_VERSION, raw.label)
    places = [f"{raw.label}, row {number}" for number in numbers] + [raw.label] * (len(rows) - len(numbers))
    return rows.with_columns(place=pl.Series(places, dtype=pl.String)).filter(~pl.col("is_header"))


def with_input_ids(engine: Engine, rows: pl.DataFrame) -> pl.DataFrame:
    """A list in which the ids that cpc masked or tidied, when it wrote them, are spelled as in the input again."""
    for name in {"merchant", "terminal", "chain"} & set(rows.columns) & set(engine.columns("loaded")):
        ids = engine.query(f"SELECT DISTINCT CAST({name} AS VARCHAR) AS id FROM loaded")["id"].drop_nulls()
        spellings = masked(ids.to_frame()).select(written=pl.col("id").str.replace_all(CONTROLS, " "), id=ids)
        changed = spellings.filter(pl.col("written").is_unique(), pl.col("written") != pl.col("id"))
        rows = rows.with_columns(pl.col(name).replace(changed["written"], changed["id"]))
    return rows
