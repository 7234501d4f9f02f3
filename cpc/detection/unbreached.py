"""The transactions without the breaches that `scan` finds in them: what an ordinary period looks like."""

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


def define_unbreached(engine: Engine, name: str) -> Period:
    """Define `name` on `transactions`, less the cards that an alert exposed and the days with hardly any rows."""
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
    exposed = ""
    if windows:
        engine.register("alerted", pl.DataFrame(windows, ["shop", "first_day", "last_day"], orient="row"))
        engine.define(
            "exposed_cards",
            """SELECT DISTINCT t.card FROM transactions t JOIN alerted a
               ON CAST(t.merchant AS VARCHAR) = a.shop AND t.day BETWEEN a.first_day AND a.last_day""",
            keep=True,
        )
        exposed = "ANTI JOIN exposed_cards e ON t.card = e.card"
    engine.define(name, f"SELECT t.* FROM transactions t {exposed} WHERE t.day BETWEEN {busy[0]} AND {busy[-1]}", keep=True)
    return Period(busy[0], busy[-1], len(alerts))
