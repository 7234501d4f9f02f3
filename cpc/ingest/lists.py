"""The short lists that an analyst keeps: known breaches and verdicts."""

from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from cpc.engine.base import Compute
from cpc.engine.duck import DuckEngine
from cpc.errors import CpcError, require
from cpc.ingest.options import Columns
from cpc.ingest.roles import TRANSACTIONS
from cpc.ingest.staging import Form, stage
from cpc.tables import conform

MAX_ROWS = 1_000_000
KNOWN = pl.Schema(
    {
        "merchant": pl.String(),
        "kind": pl.String(),
        "chain": pl.String(),
        "window_start": pl.Date(),
        "window_end": pl.Date(),
        "place": pl.String(),
    }
)
VERDICTS = pl.Schema({"merchant": pl.String(), "date": pl.Date(), "confirmed": pl.Boolean(), "place": pl.String()})
_MERCHANT = (*TRANSACTIONS["merchant"][:4], "name|id")
_WINDOW = {
    "window_start": ("(window|leak)?(start|from|begin)(date)?",),
    "window_end": ("(window|leak)?(end|to|until)(date)?",),
}
_KNOWN = Form(
    "known",
    {"merchant": _MERCHANT, "group": TRANSACTIONS["group"], "alert": ("alert",), "kind": ("kind",), **_WINDOW},
    ("merchant",),
)
_VERDICTS = Form(
    "verdicts",
    {
        "merchant": _MERCHANT,
        "time": ("date", "(verdict|check|checked|review|reviewed)(at|on|date)?|day|time(stamp)?"),
        "verdict": ("verdict", "status|result|outcome|decision"),
    },
    ("merchant", "time", "verdict"),
)


def read_known(source: Any, columns: Columns) -> pl.DataFrame:
    """Breaches already handled. Of a suspects.csv, only the alerts count."""
    rows = _read(_KNOWN, source, columns)
    rows = rows.filter(
        pl.col("merchant").is_not_null(), pl.col("alert").fill_null(True) if "alert" in rows.columns else True
    )
    known = conform(rows, KNOWN)
    for row in known.filter(pl.col("window_end") < pl.col("window_start")).iter_rows(named=True):
        raise CpcError(
            f"{row['place']}: the window ends ({row['window_end']}) before it starts. Put the dates in order."
        )
    return known


def read_verdicts(source: Any, columns: Columns) -> pl.DataFrame:
    rows = _read(_VERDICTS, source, columns).with_columns(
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


def _read(form: Form, source: Any, columns: Columns) -> pl.DataFrame:
    """The list's rows, each with its `place` for messages."""
    require(not isinstance(source, str | Path) or Path(source).is_file(), f"{source}: no such file. Check the path.")
    with closing(DuckEngine(Compute())) as engine:
        staged = stage(engine, form, source, Columns(date_format=columns.date_format))
        raw = staged.raws[0]
        require(
            engine.count(staged.table) <= MAX_ROWS, f"{raw.label} has over {MAX_ROWS:,} rows, the limit for a list."
        )
        rows = engine.query(f"SELECT * FROM {staged.table}")
        numbers = list(range(1, len(rows) + 1))
        if raw.rejects:  # titles, the header and empty lines come before rows
            lines = raw.files[0].path.read_text(encoding="utf-8").split("\n")
            numbers = [number for number, line in enumerate(lines, 1) if line.strip()][-len(rows) :][: len(rows)]
    places = [f"{raw.label}, row {number}" for number in numbers] + [raw.label] * (len(rows) - len(numbers))
    return rows.with_columns(place=pl.Series(places, dtype=pl.String)).filter("filled")
