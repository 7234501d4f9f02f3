"""Tells the breaches that `scan` finds from the rest of the data, which shows what an ordinary period looks like."""

from dataclasses import dataclass

import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.scan.method import scan
from cpc.engine.base import Engine
from cpc.tables import day_number


@dataclass(frozen=True)
class Period:
    first_day: int
    last_day: int
    breaches: int


def mark_exposed(engine: Engine, name: str) -> Period:
    """Define `name` on `transactions`, with `exposed` true on alerts' cards, less outer days with hardly any rows."""
    ranking = scan(engine, Settings(top=1))
    days = engine.query("SELECT day, count(*) AS n FROM transactions GROUP BY day ORDER BY day")
    # Judged against the day of the median row, so that a long thin tail of late rows can't set the standard.
    usual = days.sort("n").filter(pl.col("n").cum_sum() >= pl.col("n").sum() / 2)["n"][0]
    busy = days.filter(pl.col("n") >= 0.3 * usual)["day"]
    alerts = ranking.suspects.filter("alert")
    windows = [
        (shop, day_number(start), day_number(end))
        for case, (start, end) in zip(ranking.cases, alerts.select("window_start", "window_end").rows(), strict=True)
        for shop in case.shops
    ]
    engine.register(
        "alerted", pl.DataFrame(windows, {"shop": pl.String, "first_day": pl.Int32, "last_day": pl.Int32}, orient="row")
    )
    engine.define(
        name,
        f"""SELECT t.*, e.card IS NOT NULL AS exposed FROM transactions t LEFT JOIN (
                SELECT DISTINCT t.card FROM transactions t JOIN alerted a
                ON CAST(t.merchant AS VARCHAR) = a.shop AND t.day BETWEEN a.first_day AND a.last_day
            ) e ON t.card = e.card WHERE t.day BETWEEN {busy[0]} AND {busy[-1]}""",
    )
    return Period(busy[0], busy[-1], len(alerts))
