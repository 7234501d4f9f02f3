"""Charts as inline SVG, drawn offline. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import altair as alt
import polars as pl
import vl_convert
from markupsafe import Markup

BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#595959"
_PALETTE = [BLUE, RED, GREEN, ORANGE, SKY, PINK, "#000000", "#999999", "#F0E442"]
_PALE_ORANGE, _PALE_BLUE = "#F9E5B8", "#D3ECF9"
_WIDTH, _HEIGHT = 360, 170
_MOST_POINTS = 120
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#ececec",
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "labelLimit": 220,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 11, "columns": 3, "labelLimit": 200},
    "range": {"category": _PALETTE},
    "mark": {"aria": False},
}
Spec = dict[str, Any]
Period = tuple[date, date, str]


def draw(chart: Any, height: int = _HEIGHT, width: int = _WIDTH) -> Markup:
    spec = chart.to_dict(validate=False) | {
        "width": width,
        "height": height,
        "config": _CONFIG,
        "background": "transparent",
    }
    return Markup(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))


def _of(table: pl.DataFrame) -> alt.Chart:
    return alt.Chart({"values": table.with_columns(pl.col(pl.Date).cast(pl.String)).to_dicts()})


def _date(field: str = "date", title: str = "date") -> alt.X:
    return alt.X(
        f"{field}:T",
        title=title,
        scale={"type": "utc"},
        axis={"format": "%Y-%m-%d", "tickCount": 4, "labelOverlap": True, "grid": False},
    )


def _colour(field: str, colours: dict[str, str]) -> alt.Color:
    return alt.Color(f"{field}:N", scale={"domain": list(colours), "range": list(colours.values())})


def _shading(periods: Sequence[Period]) -> alt.Chart:
    table = pl.DataFrame(
        [(start, end + timedelta(1), what) for start, end, what in periods],
        {"date": pl.Date, "until": pl.Date, "what": pl.String},
        orient="row",
    )
    return _of(table).mark_rect().encode(x=_date(), x2="until:T", color="what:N")


def _shades(periods: Sequence[Period]) -> dict[str, str]:
    return {what: _PALE_ORANGE if "leak" in what else _PALE_BLUE for _, _, what in periods}


def _shaded(periods: Sequence[Period], colour: alt.Color, dates: str) -> list[alt.Chart]:
    return [_shading(periods).encode(x=_date(title=dates), color=colour)] if periods else []


def over_time(
    table: pl.DataFrame,
    bars: dict[str, str],
    lines: dict[str, str],
    periods: Sequence[Period],
    title: str,
    layout: str = "~s",
    dates: str = "date",
) -> Markup:
    """Columns as bars and lines in the given colours, on shaded periods. A long table is thinned to means."""
    step = -(-len(table) // _MOST_POINTS) or 1
    table = (
        table.group_by_dynamic("date", every=f"{step}d")
        .agg(pl.all().mean())
        .with_columns(until=pl.col("date") + timedelta(step))
    )
    colour, y = (
        _colour("what", bars | lines | _shades(periods)),
        alt.Y("value:Q", title=title, axis={"format": layout, "tickCount": 4}),
    )

    def long(names: dict[str, str]) -> alt.Chart:
        return _of(table.unpivot(list(names), index=["date", "until"], variable_name="what")).encode(
            x=_date(title=dates), y=y, color=colour
        )

    layers = _shaded(periods, colour, dates)
    layers += [long(bars).mark_rect().encode(x2="until:T", y2=alt.datum(0))] if bars else []
    layers += [long(lines).mark_line(interpolate="step-after", strokeWidth=1.5)] if lines else []
    return draw(alt.layer(*layers))


def running_totals(table: pl.DataFrame, lines: dict[str, str], periods: Sequence[Period], title: str) -> Markup:
    """Columns of totals by date, as steps in the given colours. The axis has only whole numbers."""
    step = -(-len(table) // (3 * _MOST_POINTS))
    table = table.reverse().gather_every(step).reverse()
    highest = max(1, math.ceil(table.select(pl.max_horizontal(*lines).max()).item()))
    axis = {"format": ",d", "tickMinStep": 1, "tickCount": min(4, highest)}
    colour = _colour("what", lines | _shades(periods))
    steps = _of(table.unpivot(list(lines), index="date", variable_name="what")).mark_line(interpolate="step-after")
    y = alt.Y("value:Q", title=title, axis=axis, scale={"domain": [0, highest], "nice": True})
    return draw(alt.layer(*_shaded(periods, colour, "date"), steps.encode(x=_date(), y=y, color=colour)))


def rates(table: pl.DataFrame, periods: Sequence[Period], title: str, dates: str) -> Markup:
    """For each span from `date` up to `until`: the `observed` share as a bar, and the `expected` one as a line."""
    colour = _colour("what", {"observed": BLUE, "expected": GREY} | _shades(periods))
    y = alt.Y("value:Q", title=title, axis={"format": "~%", "tickCount": 4})

    def layer(name: str) -> alt.Chart:
        values = table.select("date", "until", value=name, what=pl.lit(name))
        return _of(values).encode(x=_date(title=dates), x2="until:T", y=y, color=colour)

    observed, expected = layer("observed").mark_rect().encode(y2=alt.datum(0)), layer("expected").mark_rule(size=2)
    return draw(alt.layer(*_shaded(periods, colour, dates), observed, expected))


def lines(table: pl.DataFrame, x: str, y: str, series: str | None, titles: tuple[str, str], log: str = "") -> Markup:
    """`log` names the axes, x or y, that are logarithmic."""
    across = (
        _date(x, titles[0])
        if x == "date"
        else alt.X(f"{x}:Q", title=titles[0], scale={"type": "log", "nice": False} if "x" in log else {})
    )
    up = alt.Y(f"{y}:Q", title=titles[1], scale={"type": "log"} if "y" in log else {})
    chart = _of(table).mark_line(point=len(table) < 100, color=BLUE).encode(x=across, y=up)
    return draw(chart.encode(color=f"{series}:N") if series else chart, height=200)


def histogram(table: pl.DataFrame, start: str, stop: str, count: str, titles: tuple[str, str]) -> Markup:
    bars = _of(table).mark_rect(color=BLUE)
    return draw(
        bars.encode(
            x=alt.X(f"{start}:Q", title=titles[0]),
            x2=f"{stop}:Q",
            y=alt.Y(f"{count}:Q", title=titles[1]),
            y2=alt.datum(0),
        )
    )


def ranges(rows: Sequence[tuple[str, Spec | None]], title: str, what: str, unit_scale: bool = False) -> Markup:
    """Each label's mean as a point on its interval."""
    table = pl.DataFrame([{"label": label, **interval} for label, interval in rows if interval])
    scale = {"domain": [0, 1]} if unit_scale else {"zero": True}
    base = _of(table).encode(y=alt.Y("label:N", title=what, sort=table["label"].to_list()))
    rule = base.mark_rule(color=BLUE, strokeWidth=2).encode(
        x=alt.X("low:Q", title=title, scale=scale, axis={"tickCount": 5}), x2="high:Q"
    )
    return draw(rule + base.mark_circle(color=BLUE, size=70, opacity=1).encode(x="mean:Q"), 22 * len(table), 280)


def bars(
    rows: Sequence[tuple[str, float]], title: str, what: str, flagged: Sequence[bool] = (), layout: str = "~s"
) -> Markup:
    table = pl.DataFrame(rows, {"label": pl.String, "value": pl.Float64}, orient="row")
    table = table.with_columns(colour=pl.Series([RED if flag else BLUE for flag in flagged or [False] * len(rows)]))
    x = alt.X(
        "value:Q",
        title=title,
        axis={"format": layout, "tickCount": 5},
        scale={"domain": [0, 1]} if layout == "~%" else {},
    )
    y = alt.Y("label:N", title=what, sort=table["label"].to_list())
    return draw(_of(table).mark_bar().encode(x=x, y=y, color=alt.Color("colour:N", scale=None)), 19 * len(table), 260)


def heat_map(table: pl.DataFrame, title: str) -> Markup:
    """Rows of scenario, method and a value from 0 to 1."""
    methods, scenarios = (table[name].unique(maintain_order=True).to_list() for name in ("method", "scenario"))
    base = _of(table).encode(
        x=alt.X("method:N", sort=methods, title="method", axis={"orient": "top", "labelAngle": -35}),
        y=alt.Y("scenario:N", sort=scenarios, title="scenario"),
    )
    colour = alt.Color(
        "value:Q",
        scale={"scheme": "cividis", "domain": [0, 1]},
        legend={"title": title, "orient": "bottom", "titleLimit": 400},
    )
    ink = alt.condition("datum.value < 0.55", alt.value("white"), alt.value("black"))
    labels = base.mark_text(fontSize=11).encode(text=alt.Text("value:Q", format=".2f"), color=ink)
    return draw(base.mark_rect().encode(color=colour) + labels, 22 * len(scenarios), 52 * len(methods))
