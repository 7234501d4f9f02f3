"""What past verdicts mean for today's leads."""

import math
from dataclasses import replace
from datetime import date

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.review.leads import Lead
from cpc.tables import DAY_MICROSECONDS, day_number

_CONFLICT_DAYS = 14
_BUSIER = 1.5  # a shop's visitors, than all cards
_LEAST_NEW_VICTIMS, _NEW_EVIDENCE = 3, 4  # the latter a log likelihood ratio


def check_verdicts(verdicts: pl.DataFrame, merchants: pl.DataFrame) -> pl.DataFrame:
    """The verdicts in date order, under the merchants' ids. A name that only one merchant has will do for its id."""
    ids = set(merchants["merchant"])
    named = dict(merchants.drop_nulls("name").filter(pl.col("name").is_unique()).select("name", "merchant").rows())
    verdicts = verdicts.with_columns(
        pl.Series("merchant", [key if key in ids else named.get(key, key) for key in verdicts["merchant"]], pl.String)
    )
    verdicts = verdicts.sort("date", "confirmed", descending=[False, True], maintain_order=True)
    confirmed: dict[str, dict] = {}
    for row in verdicts.iter_rows(named=True):
        require(
            row["merchant"] in ids,
            f"{row['place']}: merchant '{row['merchant']}' is not in the data. Check its spelling, or delete the row.",
        )
        if row["confirmed"]:
            confirmed[row["merchant"]] = row
        elif earlier := confirmed.get(row["merchant"]):
            require(
                (row["date"] - earlier["date"]).days > _CONFLICT_DAYS,
                f"{row['place']}: merchant '{row['merchant']}' is cleared on {row['date']}, which conflicts with "
                f"{earlier['place']}, where it is confirmed on {earlier['date']}. Delete the wrong one.",
            )
    return verdicts.unique(["merchant", "date", "confirmed"], keep="first", maintain_order=True)


def still_open(engine: Engine, leads: list[Lead], checked: dict[str, date]) -> list[Lead]:
    """The leads never checked, and those whose victims have at least doubled since, well beyond the usual rate."""
    again = [lead for lead in leads if lead.merchant in checked]
    if not again:
        return leads
    rows = [
        (
            lead.merchant,
            *map(day_number, (lead.suspect["window_start"], lead.suspect["window_end"], checked[lead.merchant])),
        )
        for lead in again
    ]
    engine.register("checked", pl.DataFrame(rows, ["shop", "first_day", "last_day", "checked_day"], orient="row"))
    known = (
        f"coalesce(epoch_us(reported_at) // {DAY_MICROSECONDS}, day)"
        if "reported_at" in engine.columns("transactions")
        else "day"
    )
    engine.define("known_frauds", f"SELECT card, day, {known} AS known_day FROM transactions WHERE fraud", keep=True)
    counts = engine.query("""
        SELECT shop, count(*) AS exposed, count(CASE WHEN known_day <= checked_day THEN 1 END) AS earlier,
               count(CASE WHEN known_day > checked_day THEN 1 END) AS later
        FROM (
            SELECT c.shop, c.checked_day, min(f.known_day) AS known_day
            FROM transactions t JOIN checked c ON CAST(t.merchant AS VARCHAR) = c.shop
                AND t.day BETWEEN c.first_day AND c.last_day
            LEFT JOIN known_frauds f ON t.card = f.card AND f.day > t.day
            WHERE NOT t.fraud GROUP BY c.shop, c.checked_day, t.card
        ) v GROUP BY shop""")
    known_days = engine.query("SELECT max(known_day) AS known_day FROM known_frauds GROUP BY card")["known_day"]
    cards, news = engine.count("(SELECT DISTINCT card FROM transactions) c"), {}
    for shop, exposed, earlier, later in counts.rows():
        usual = _BUSIER * exposed * (known_days > day_number(checked[shop])).sum() / cards
        if (
            later >= max(_LEAST_NEW_VICTIMS, earlier)
            and later > usual
            and later * math.log(later / usual) - later + usual > _NEW_EVIDENCE
        ):
            news[shop] = {"checked_on": checked[shop], "new_victims": later}
    return [
        replace(lead, suspect=lead.suspect | news[lead.merchant]) if lead.merchant in news else lead
        for lead in leads
        if lead.merchant in news or lead.merchant not in checked
    ]
