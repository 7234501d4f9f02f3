"""Dates and times in whatever spelling, as SQL. A time is kept as written: its zone is not applied."""

import re
from collections.abc import Iterable

from cpc.engine.base import literals
from cpc.errors import require

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day-first", "month-first", "year-first"

_CLOCK = re.compile(
    r"(?P<gap>[ T,:_-]+|\sat\s)(?P<hour>\d{1,2})(?P<minute>:\d\d)(?P<second>:\d\d)?"
    r"(?P<fraction>[.,]\d+)?(?P<half>\s?[AaPp][Mm])?$"
)
_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ZONE = r"(\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?)\s?(?:Z|[A-Z]{1,3}T|UTC)?\s?(?:[+-]\d\d?:?(?:\d\d)?)?$"
_ISO = re.compile(r"\d{4}-\d\d?-\d\d?([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?)?")


def order_of(date_format: str) -> str:
    """The order of day and month in a --date-format: a name, a strptime format, or one like DD/MM/YYYY."""
    if date_format in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        return date_format
    letters = re.findall("[dmyb]", date_format.lower().replace("%j", "d"))
    require(
        "d" in letters and len(set(letters)) > 1,
        f"--date-format '{date_format}' is not understood. Give day-first, month-first or a format such as %d/%m/%Y.",
    )
    return {"d": DAY_FIRST, "y": YEAR_FIRST}.get(letters[0], MONTH_FIRST)


def reading(text: str, examples: list[str], order: str, date_format: str | None) -> str:
    """SQL that reads every value spelled like these examples, and gives NULL for others."""
    stated = [date_format] if date_format and "%" in date_format else []
    if examples and not stated and all(map(_ISO.fullmatch, examples)):
        return _in_range(f"TRY_CAST({text} AS TIMESTAMP)")
    return from_formats(text, stated + _formats_for(examples, order))


def tidied(text: str) -> str:
    """SQL for the text without what strptime can't take: zones, ordinals, odd spaces, and Excel's empty date."""
    for pattern, replacement in (
        (r"[\s\x{a0}\x{202f}]+", " "),
        (r"^ | $| 1899-12-3[01]", ""),
        (r"(?i)([ap])\.m\.", r"\1m"),
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (r"(?i)\bsept\b", "Sep"),
        (_ZONE, r"\1"),
    ):
        text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'g')"
    return text


def _formats_for(values: Iterable[str], order: str) -> list[str]:
    """The strptime formats that these values have, read in the given order where their spelling leaves it open."""
    examples = {re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", value)): value for value in values}
    formats = {found for value in examples.values() for found in _formats(value, order)}
    return sorted(formats, key=lambda found: ("%Y" in found, found))  # %Y would take "26" for the year 26


def _formats(value: str, order: str) -> list[str]:
    clock = ""
    if match := _CLOCK.search(value):
        value, fraction, half = value[: match.start()], match["fraction"], match["half"]
        clock = match["gap"] + ("%I:%M" if half else "%H:%M") + ":%S" * bool(match["second"])
        clock += (fraction[0] + ("%n" if len(fraction) > 7 else "%f") if fraction else "") + (
            half[:-2] + "%p" if half else ""
        )
    tokens = _TOKEN.findall(value)
    codes = {
        place: "%a" if len(token) == 3 else "%A" for place, token in enumerate(tokens) if token[:3].lower() in _WEEKDAYS
    }
    words = [place for place, token in enumerate(tokens) if token.isalpha() and place not in codes]
    numbers = [place for place, token in enumerate(tokens) if token.isdigit()]
    if [len(token) for token in tokens] == [8]:
        return ["%Y%m%d" + clock]
    if len(words) > 1 or len(words) + len(numbers) != 3:
        return []
    if len(tokens[numbers[0]]) == 4 or order == YEAR_FIRST:
        year = "%Y" if len(tokens[numbers[0]]) == 4 else "%y"
        fields = [year, "%d"] if words else [year, "%m", "%d"]
    else:
        fields = ["%d"] if words else ["%d", "%m"] if order == DAY_FIRST else ["%m", "%d"]
        fields.append("%Y" if len(tokens[numbers[-1]]) == 4 else "%y")
    codes |= dict(zip(numbers, fields, strict=True))
    return [
        "".join(
            (codes | dict.fromkeys(words, month)).get(place, token.replace("%", "%%"))
            for place, token in enumerate(tokens)
        )
        + clock
        for month in ("%b", "%B")
    ]


def from_formats(text: str, formats: list[str]) -> str:
    return (
        _in_range(f"CAST(try_strptime({text}, [{literals(formats)}]) AS TIMESTAMP)")
        if formats
        else "CAST(NULL AS TIMESTAMP)"
    )


def _in_range(moment: str) -> str:
    # Without the lower bound, 03/04/26 would pass as the year 3. greatest() keeps it to one evaluation.
    floor = "TIMESTAMP '1000-01-01'"
    return f"nullif(least(greatest({moment}, {floor}), TIMESTAMP '9999-12-31'), {floor})"
