"""The page of `cpc screen`."""

import polars as pl
from markupsafe import Markup

from cpc.report import charts, tables
from cpc.report.page import Row, render
from cpc.screening.leaderboard import Leaderboard

Figure = tuple[str, Markup]  # a caption and a chart
_MOST_CHARTED_SCENARIOS, _MOST_CELLS, _MOST_CURVES = 6, 1_500, 20
_CHARTS = (  # measure, caption, axis
    ("top1", "Worlds in which the source ranks first", "top-1 rate"),
    ("days_to_detection", "Time from the leak's start until it ranks first", "days"),
    ("victims_to_detection", "Victims known by then", "victims"),
    ("false_alerts", "Worlds with no breach that raise an alert", "false-alert rate"),
)


def screening_page(board: Leaderboard, run: Row, in_notebook: bool = False) -> str:
    """A whole page, or for a notebook the same content as a piece of one."""
    by_scenario, drawn = tables.boards(board), {}
    if len(by_scenario) <= _MOST_CHARTED_SCENARIOS:
        drawn = {label: _scenario_charts(rows) for label, rows in by_scenario.items()}
    return render(
        "screen_in_notebook" if in_notebook else "screen",
        run,
        board=board,
        by_scenario=by_scenario,
        drawn=drawn,
        overview=_failure_map(board) if len(by_scenario) > 1 else [],
        curves=_sweep_curves(board),
    )


def _scenario_charts(rows: list[Row]) -> list[Figure]:
    figures, has_breach = [], rows[0]["top1"] is not None
    for measure, caption, axis in _CHARTS:
        intervals = [(tables.method_label(row), row[measure]) for row in rows if row[measure] and not row["crashed"]]
        if intervals and not (measure == "false_alerts" and has_breach):
            figures.append((caption, charts.ranges(intervals, axis, "", "rate" in axis)))
    return figures


def _failure_map(board: Leaderboard) -> list[Figure]:
    cells = [
        (tables.scenario_label(row), tables.method_label(row), headline["mean"])
        for row in board.results
        if (headline := tables.headline(row))
    ]
    if not cells:
        return []
    table = pl.DataFrame(cells[:_MOST_CELLS], ["scenario", "method", "value"], orient="row")
    chart = charts.heat_map(table, "top-1 rate, or average precision with several breaches")
    return [("The failure map: dark cells are where a method breaks", chart)]


def _sweep_curves(board: Leaderboard) -> list[Figure]:
    """The top-1 rate along one numeric setting: a chart for each scenario and each value of the other settings."""
    curves: dict[tuple[str, str], list[tuple[float, float, str]]] = {}
    for row in board.results:
        numeric = [key for key, value in (row["sweep"] or {}).items() if isinstance(value, int | float)]
        if numeric and row["top1"] and not row["crashed"]:
            along = "victims" if "victims" in numeric else numeric[0]
            others = {key: value for key, value in row["sweep"].items() if key != along}
            point = float(row["sweep"][along]), row["top1"]["mean"], tables.method_label(row)
            curves.setdefault((tables.scenario_label(row | {"sweep": others}), along), []).append(point)
    figures = []
    for (label, along), points in list(curves.items())[:_MOST_CURVES]:
        table, log_axes = pl.DataFrame(points, ["x", "y", "method"], orient="row"), "x" if along == "victims" else ""
        figures.append((f"Power on {label}", charts.lines(table, "x", "y", "method", (along, "top-1 rate"), log_axes)))
    return figures
