"""The page of `cpc screen`."""

import polars as pl
from markupsafe import Markup

from cpc.report import charts, tables
from cpc.report.page import Row, render
from cpc.screening.leaderboard import Leaderboard

_CHARTED_BOARDS = 6


def screening_page(board: Leaderboard, run: Row) -> str:
    by_scenario, drawn, overview = tables.boards(board), {}, []
    for label, rows in list(by_scenario.items())[: _CHARTED_BOARDS if len(by_scenario) <= _CHARTED_BOARDS else 0]:
        drawn[label] = [
            (
                caption,
                charts.ranges(
                    [(tables.method_label(row), row[name]) for row in rows], title, "method", "rate" in title
                ),
            )
            for name, caption, title in (
                ("top1", "Worlds in which the source ranks first", "top-1 rate"),
                ("days_to_detection", "Time from the leak's start until it ranks first", "days"),
                ("victims_to_detection", "Victims known by then", "victims"),
                ("false_alerts", "Worlds with no breach that raise an alert", "false-alert rate"),
            )
            if any(row[name] for row in rows) and (name != "false_alerts" or not rows[0]["top1"])
        ]
    cells = [(tables.scenario_label(row), tables.method_label(row), tables.headline(row)) for row in board.results]
    if len(by_scenario) > 1 and (cells := [(*cell[:2], cell[2]["mean"]) for cell in cells if cell[2]][:1_500]):
        table = pl.DataFrame(cells, ["scenario", "method", "value"], orient="row")
        overview.append(
            (
                "The failure map: dark cells are where a method breaks",
                charts.heat_map(table, "top-1 rate, or average precision with several breaches"),
            )
        )
    return render(
        "screen", run, board=board, by_scenario=by_scenario, drawn=drawn, overview=overview, curves=_sweep_curves(board)
    )


def _sweep_curves(board: Leaderboard) -> list[tuple[str, Markup]]:
    curves: dict[tuple[str, str], list[tuple]] = {}
    for row in board.results:
        numeric = [key for key, value in (row["sweep"] or {}).items() if isinstance(value, int | float)]
        if numeric and row["top1"]:
            key = "victims" if "victims" in numeric else numeric[0]
            label = tables.scenario_label(
                row | {"sweep": {other: value for other, value in row["sweep"].items() if other != key}}
            )
            curves.setdefault((label, key), []).append(
                (float(row["sweep"][key]), row["top1"]["mean"], tables.method_label(row))
            )
    return [
        (
            f"Power on {label}",
            charts.lines(
                pl.DataFrame(points, ["x", "y", "method"], orient="row"),
                "x",
                "y",
                "method",
                (key, "top-1 rate"),
                "x" * (key == "victims"),
            ),
        )
        for (label, key), points in list(curves.items())[:20]
    ]
