"""The leaderboard as tables with one plain value in each cell."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from cpc.screening.leaderboard import MEASURES, Leaderboard, Row

_ENDS = {"": "mean", "_low": "low", "_high": "high"}
_OTHER_COLUMNS = pl.Schema(
    {
        "clearly_behind": pl.Boolean(),
        "worlds_needed": pl.Int64(),
        "ordered_by": pl.String(),
        "victims_asked": pl.Float64(),
        "unconfirmed_alerts": pl.Int64(),
        "parameters": pl.String(),
        "reference": pl.Boolean(),
        "scored_nothing": pl.Boolean(),
        "crashed": pl.Boolean(),
        "failures": pl.Int64(),
        "error": pl.String(),
    }
)


def results_table(board: Leaderboard) -> pl.DataFrame:
    rows = []
    for row in board.results:
        flat = {"method": row["method"], "scenario": row["scenario"]}
        flat |= {f"sweep_{key}": value for key, value in _plain(row["sweep"] or {}).items()}
        flat |= {"worlds": row["worlds"], "cards": row["cards"]}
        for measure in (*MEASURES, "behind_leader"):
            interval = None if row["crashed"] else row[measure]
            flat |= {measure + suffix: interval and interval[end] for suffix, end in _ENDS.items()}
        gap = row["behind_leader"] or {}
        others = row | {
            "clearly_behind": gap.get("clear"),
            "worlds_needed": gap.get("worlds_needed"),
            "parameters": json.dumps(row["parameters"]) if row["parameters"] else None,
            "error": next(iter(row["errors"]), None),
        }
        rows.append(flat | {name: others[name] for name in _OTHER_COLUMNS})
    numbers = {measure + suffix: pl.Float64() for measure in (*MEASURES, "behind_leader") for suffix in _ENDS}
    return _frame(rows, numbers | _OTHER_COLUMNS)


def tuning_table(board: Leaderboard) -> pl.DataFrame:
    """A parameter that shares its name with another column gets `parameter_` before it."""
    rows = []
    for row in board.tuning:
        parameters = {f"parameter_{name}" if name in row else name: value for name, value in row["parameters"].items()}
        measures = {name: value for name, value in row.items() if name != "parameters"}
        rows.append({"method": row["method"]} | parameters | measures)
    return _frame(rows, {"error": pl.String()} if rows else {})


def _frame(rows: list[Row], types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema_overrides=dict(types), infer_schema_length=None, strict=False)


def _plain(values: Mapping[str, Any]) -> Row:
    return {key: str(value) if isinstance(value, list | tuple | dict) else value for key, value in values.items()}
