"""Dates and times in whatever spelling, as SQL."""

import re
from collections.abc import Iterable

from cpc.engine.base import literals
from cpc.errors import require
from cpc.ingest.values.zones import ZONED
from cpc.tables import DAY_SECONDS

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day-first", "month-first", "year-first"
UNIT_SECONDS = {"days": DAY_SECONDS, "hours": 3_600, "minutes": 60, "seconds": 1.0}
UNIT_SECONDS |= {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
COUNT = re.compile(rf"\s*({'|'.join(UNIT_SECONDS)})(?:\s+since\s+(.+))?\s*", re.IGNORECASE)

_CLOCK = re.compile(
    r"(?P<gap>[ T,:_-]+|\sat\s)(?P<hour>\d{1,2})(?P<minute>:\d\d)(?P<second>:\d\d)?"
    r"(?P<fraction>[.,]\d+)?(?P<half>\s?[AaPp][Mm])?$"
)
_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
_FIELDS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mon": "%b", "mm": "%m", "ddd": "%j", "dd": "%d"}
_FIELDS |= {"hh24": "%H", "hh": "%H", "mi": "%M", "ss": "%S", "m": "%m", "d": "%d", "h": "%H"}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ISO = re.compile(r"\d{4}-\d\d?-\d\d?([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?)?")


def strptime_format(date_format: str) -> str:
    """A --date-format such as DD/MM/YYYY hh:mm in strptime's terms. Names and counts give no format."""
    if date_format in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST) or COUNT.fullmatch(date_format):
        return ""
    if "%" in date_format:
        return date_format.replace("%F", "%Y-%m-%d").replace("%D", "%m/%d/%y")
    converted = re.sub("|".join(_FIELDS), lambda field: _FIELDS[field[0].lower()], date_format, flags=re.IGNORECASE)
    return re.sub(r"(%H\W?)%m", r"\1%M", converted)


def order_of(date_format: str | None) -> str | None:
    """The order of day and month that a --date-format states, if it states one."""
    if date_format in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        return date_format
    if not date_format or date_format == "%s" or COUNT.fullmatch(date_format):
        return None
    letters = re.findall("%-?([dmbByYj])", strptime_format(date_format))
    require(
        {"d", "j"} & set(letters) and {"y", "Y"} & set(letters),
        f"--date-format '{date_format}' is not understood. Give day-first, month-first, year-first, a format such as "
        "%d/%m/%Y, or a count such as 'hours since 2026-03-01'.",
    )
    return {"d": DAY_FIRST, "y": YEAR_FIRST, "Y": YEAR_FIRST}.get(letters[0], MONTH_FIRST)


def reading(text: str, examples: list[str], order: str, date_format: str | None) -> str:
    """SQL that reads every value spelled like these examples, and gives NULL for others."""
    stated = re.sub(r"\s?%[zZs]", "", strptime_format(date_format or ""))  # zones are read apart
    if examples and not stated and all(map(_ISO.fullmatch, examples)):
        return _in_range(f"TRY_CAST({text} AS TIMESTAMP)")
    # Other spellings may differ from a stated format, as by a clock time, but never in the order of day and month.
    others = _formats_for(examples, order)
    if re.search(r"%[Yy]\W*%d", stated):
        others = [re.sub(r"(%[Yy]\W*)%m(\W*)%d", r"\1%d\2%m", other) for other in others]
    formats = [stated, *others] if stated else others
    return from_formats(text, sorted(formats, key=lambda found: "%Y" in found))  # %Y would take "26" for the year 26


def tidied(text: str) -> str:
    """SQL for the text without what strptime can't take: zones, ordinals, odd spaces, and Excel's empty date."""
    for pattern, replacement in (
        (r"[\s\x{a0}\x{202f}]+", " "),
        (r"^ | $| 1899-12-3[01]", ""),
        (r"(?i)([ap])\.m\.", r"\1m"),
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (r"(?i)\bsept\b", "Sep"),
        (ZONED, r"\1\3"),
        (r" ?( \d\d?:\d\d:\d\d) +(\d{4})$", r" \2\1"),  # Java's Fri Mar 13 14:05:09 2026
        (r"(\d[ T-]\d\d?)\.(\d\d)\.(\d\d(?:[.,]\d+)?(?: ?[AP]M)?)$", r"\1:\2:\3"),  # Oracle's 13-MAR-26 02.05.09 PM
    ):
        text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'g')"
    return text


def _formats_for(values: Iterable[str], order: str) -> list[str]:
    """The strptime formats that these values have, read in the given order where their spelling leaves it open."""
    examples = {re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", value)): value for value in values}
    formats = {found for value in examples.values() for found in _formats(value, order)}
    return sorted(formats)


def _formats(value: str, order: str) -> list[str]:
    clock = _CLOCK.search(value)
    if clock is None:
        return _date_formats(value, order)
    return [date + _clock_format(clock) for date in _date_formats(value[: clock.start()], order)]


def _clock_format(clock: re.Match[str]) -> str:
    fraction, half = clock["fraction"], clock["half"]
    layout = clock["gap"] + ("%I:%M" if half else "%H:%M")
    if clock["second"]:
        layout += ":%S"
    if fraction:
        layout += fraction[0] + ("%n" if len(fraction) > len(".123456") else "%f")
    if half:
        layout += half[:-2] + "%p"
    return layout


def _date_formats(value: str, order: str) -> list[str]:
    """One format for a month's short name and one for its full name, or none if this is no date."""
    tokens = _TOKEN.findall(value)
    if [len(token) for token in tokens] == [8]:
        if order == YEAR_FIRST or (value.startswith(("19", "20")) and int(value[4:6]) <= 12):
            return ["%Y%m%d"]
        return ["%d%m%Y" if order == DAY_FIRST else "%m%d%Y"]
    codes = [token.replace("%", "%%") for token in tokens]
    months, numbers = [], []  # places in `tokens`
    for place, token in enumerate(tokens):
        if token[:3].lower() in _WEEKDAYS:
            codes[place] = "%a" if len(token) == 3 else "%A"
        elif token.isalpha():
            months.append(place)
        elif token.isdigit():
            numbers.append(place)
    if len(months) > 1 or len(months) + len(numbers) != 3:
        return []
    if len(tokens[numbers[0]]) == 4 or order == YEAR_FIRST:
        year, fields = numbers[0], ["%m", "%d"]
    else:
        year, fields = numbers[-1], ["%d", "%m"] if order == DAY_FIRST else ["%m", "%d"]
    codes[year] = "%Y" if len(tokens[year]) == 4 else "%y"
    numbers.remove(year)
    for place, field in zip(numbers, ["%d"] if months else fields, strict=True):
        codes[place] = field
    return ["".join(name if place in months else code for place, code in enumerate(codes)) for name in ("%b", "%B")]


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
