"""The page of `cpc calibrate`."""

import polars as pl

from cpc.report import charts
from cpc.report.page import Row, render
from cpc.twin.calibration import Twin

_CURVE_AXES = {
    "card activity": (("quantile of cards", "transactions"), ""),
    "merchant size": (("merchant's rank", "transactions"), "xy"),
    "hourly rhythm": (("hour", "share of transactions"), ""),
    "weekly rhythm": (("day of the week, from Monday", "share of transactions"), ""),
}


def calibration_page(conclusion: str, twin: Twin, run: Row) -> str:
    figures = twin.figures
    errors = [
        (name.replace("_", " "), error) for name, error in figures.select("figure", pl.col("error").clip(-1, 1)).rows()
    ]
    missed = (~figures["matched"]).to_list()
    drawn = [
        (
            "How far each figure is from its target; beyond 10% is red",
            charts.bars(errors, "achieved against target", "figure", missed, "+~%"),
        )
    ]
    for name, (titles, log) in _CURVE_AXES.items():
        drawn.append(
            (name.capitalize(), charts.lines(twin.curves.filter(curve=name), "x", "value", "data", titles, log))
        )
    return render("calibrate", run, conclusion=conclusion, twin=twin, drawn=drawn)
