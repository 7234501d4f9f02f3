"""What past verdicts mean for today's leads."""

import math
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from cpc.detection.protocol import Settings
from cpc.detection.wording import Row
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.lists import KNOWN
from cpc.review.leads import Lead
from cpc.tables import DAY_MICROSECONDS, day_number

_CONFLICT_DAYS = 14
_BUSIER = 1.5  # how much more fraud a merchant's customers usually see than all cards do
_LEAST_NEW_VICTIMS = 3
_NEW_EVIDENCE = 4  # a Poisson log likelihood ratio of the new victims against the usual number


@dataclass(frozen=True)
class Verdict:
    suspect: Row  # as it stood when it was checked; at least its `merchant`
    day: date
    is_confirmed: bool

    @property
    def merchant(self) -> str:
        return self.suspect["merchant"]


def with_verdicts(settings: Settings, verdicts: list[Verdict]) -> Settings:
    """Each confirmed breach, in this order, becomes a known one. A cleared merchant becomes very unlikely."""
    known, cleared, cleared_groups = [], {}, {}
    for verdict in verdicts:
        suspect = verdict.suspect
        if verdict.is_confirmed:
            dates = {"estimated": True} if suspect.get("window_end") else {"window_end": verdict.day}
            known.append(suspect | {"chain": suspect.get("group")} | dates)
        elif suspect.get("kind") == "group":
            cleared_groups[suspect["group_column"], suspect["group"]] = verdict.day
        else:
            cleared[verdict.merchant] = verdict.day
    breaches = pl.DataFrame(known, KNOWN) if known else None
    return replace(settings, known=breaches, cleared=cleared, cleared_groups=cleared_groups)


def checked_verdicts(engine: Engine, verdicts: pl.DataFrame) -> list[Verdict]:
    """A file's verdicts in date order, by the merchants' ids. A name that only one merchant has will do for its id."""
    if verdicts.is_empty():
        return []
    name = "max(name)" if "name" in engine.columns("loaded") else "NULL"
    merchants = engine.query(f"""
        SELECT CAST(merchant AS VARCHAR) AS merchant, CAST({name} AS VARCHAR) AS name
        FROM loaded GROUP BY loaded.merchant""")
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
    distinct = verdicts.select("merchant", "date", "confirmed").unique(maintain_order=True)
    return [Verdict({"merchant": merchant}, day, is_confirmed) for merchant, day, is_confirmed in distinct.rows()]


def due_for_a_check(engine: Engine, leads: list[Lead], verdicts: list[Verdict]) -> list[Lead]:
    """The leads never checked, and those whose victims have at least doubled since, well beyond the usual rate."""
    checked = {}
    for lead in leads:
        days = [verdict.day for verdict in verdicts if _was_checked(lead.suspect, verdict.suspect)]
        if days:
            checked[lead.merchant] = max(days)
    news = _new_victims(engine, [lead for lead in leads if lead.merchant in checked], checked) if checked else {}
    return [
        replace(lead, suspect=lead.suspect | news[lead.merchant]) if lead.merchant in news else lead
        for lead in leads
        if lead.merchant in news or lead.merchant not in checked
    ]


def _was_checked(lead: Row, checked: Row) -> bool:
    """A check of a group says nothing of a leak at just one of its merchants."""
    if checked.get("kind") == "group":
        return (lead["group_column"], lead["group"]) == (checked["group_column"], checked["group"])
    if lead["kind"] == "group":  # a file of verdicts names a group by its worst-hit merchant
        return "kind" not in checked and checked["merchant"] == lead["merchant"]
    return checked["merchant"] in lead["merchants"]


def _new_victims(engine: Engine, leads: list[Lead], checked: dict[str, date]) -> dict[str, Row]:
    """For each lead with enough victims since its check: `checked_on` and `new_victims`."""
    rows = [
        {
            "lead": lead.merchant,
            "id": merchant,
            "first_day": day_number(lead.suspect["window_start"]),
            "last_day": day_number(lead.suspect["window_end"]),
            "checked_day": day_number(checked[lead.merchant]),
        }
        for lead in leads
        for merchant in lead.suspect["merchants"]
    ]
    engine.register("checked", pl.DataFrame(rows))
    known_day = "day"
    if "reported_at" in engine.columns("transactions"):
        known_day = f"coalesce(epoch_us(reported_at) // {DAY_MICROSECONDS}, day)"
    engine.define(
        "known_frauds", f"SELECT card, day, {known_day} AS known_day FROM transactions WHERE fraud", keep=True
    )
    counts = engine.query("""
        SELECT v.lead, count(*) AS exposed, count(CASE WHEN known_day <= checked_day THEN 1 END) AS earlier,
               count(CASE WHEN known_day > checked_day THEN 1 END) AS later
        FROM (
            SELECT c.lead, c.checked_day, min(f.known_day) AS known_day
            FROM transactions t JOIN checked c ON CAST(t.merchant AS VARCHAR) = c.id
                AND t.day BETWEEN c.first_day AND c.last_day
            LEFT JOIN known_frauds f ON t.card = f.card AND f.day > t.day
            WHERE NOT t.fraud GROUP BY c.lead, c.checked_day, t.card
        ) v GROUP BY v.lead""")
    counts = counts.filter(pl.col("later") >= pl.max_horizontal("earlier", _LEAST_NEW_VICTIMS))
    if counts.is_empty():
        return {}
    known_days = engine.query("SELECT max(known_day) AS known_day FROM known_frauds GROUP BY card")["known_day"]
    cards, news = engine.count("(SELECT DISTINCT card FROM transactions) c"), {}
    for merchant, exposed, _, later in counts.rows():
        usual = _BUSIER * exposed * (known_days > day_number(checked[merchant])).sum() / cards
        if later > usual and later * math.log(later / usual) - later + usual > _NEW_EVIDENCE:
            news[merchant] = {"checked_on": checked[merchant], "new_victims": later}
    return news
