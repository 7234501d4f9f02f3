"""Times are kept as written. Where they carry different zone offsets, all are put on the commonest one's clock."""

import re
from collections.abc import Callable

import polars as pl

from cpc.engine.base import Engine, literal
from cpc.errors import CpcError

_CLOCK = r"\d(?::\d\d|(?::\d\d:\d\d|\.\d\d\.\d\d)(?:[.,]\d+)?)(?:\s?[AaPp][Mm])?"
_ZONE = r"(?:Z|[A-Z]{1,3}T|UTC|[A-Za-z]+/[A-Za-z_/]+)?\s?(?:[+-]\d\d?:?(?:\d\d)?)?"
# A clock time, its zone, and the year if that comes last. Java may add a region in brackets.
ZONED = rf"({_CLOCK})\s?({_ZONE})(?:\[[^\]]+\])?( \d{{4}})?$"
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}


def has_zones(times: pl.Series) -> bool:
    return times.dtype == pl.String and times.str.strip_chars().str.extract(ZONED, 2).str.contains(r"\S").any()


def zone_of(text: str) -> str:
    return f"nullif(trim(regexp_extract(trim({text}), '{ZONED}', 2)), '')"


def on_one_clock(
    engine: Engine, rows: str, time: str, clock: str | None, locate: Callable[[str], str], notes: list[str]
) -> tuple[str, str | None]:
    """SQL for `time` on the given `clock`, or else on that of the rows' commonest `zone`; and that clock."""
    written = engine.query(f"SELECT zone FROM {rows} WHERE zone IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1")
    minutes = {zone: _minutes(zone) for zone in (clock, *written["zone"]) if zone}
    clock = next(iter(minutes), "")
    for zone, offset in minutes.items():
        if offset is None and len(minutes) > 1:
            raise CpcError(f"{locate(zone)}: times are in several zones, and '{zone}' is not known. Export offsets.")
    if len(set(minutes.values())) < 2:
        return time, clock
    notes.append(f"Times have {len(minutes)} different zone offsets, so all were put on the clock of {clock}.")
    shifts = " ".join(f"WHEN {literal(zone)} THEN {minutes[clock]} - ({offset})" for zone, offset in minutes.items())
    return f"({time}) + to_minutes(CASE zone {shifts} ELSE 0 END)", clock


def _minutes(zone: str) -> int | None:
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return (60 * int(offset[2]) + int(offset[3] or 0)) * (-1 if offset[1] == "-" else 1)
    return 60 * _HOURS[zone.strip()] if zone.strip() in _HOURS else None
