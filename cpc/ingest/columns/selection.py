"""SQL that gives one part's columns the names of their roles, and joins the columns of a role that has several."""

import polars as pl

from cpc.engine.base import identifier, literal, literals, select_list
from cpc.ingest.columns.roles import Chosen
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import COMBINED, IDS, ROW_IDS, sql_name
from cpc.ingest.sources.raw import Raw
from cpc.ingest.values import zones
from cpc.ingest.values.ids import cleaned_if_needed, id_reading
from cpc.ingest.values.labels import SEPARATOR

_PADDING = "' \ufeff'"  # each of several joined files may have begun with a byte-order mark


def selection(table: Table, raw: Raw, chosen: Chosen, others: dict[str, str]) -> str:
    selected = {sql_name(role): _role(table, raw, role, names) for role, names in chosen.items()}
    selected |= {other: identifier(name) for name, other in others.items()}
    return select_list(selected | _repeated_headers(raw, chosen))


def _role(table: Table, raw: Raw, role: str, names: list[str]) -> str:
    if role in (*IDS, *ROW_IDS):
        parts = [id_reading(identifier(name), raw.sample[name].dtype) for name in names]
        if role in ROW_IDS and raw.sample[names[0]].dtype == pl.String:
            return cleaned_if_needed(parts[0], role)
    else:
        parts = [_on_the_clock(table, raw, name) for name in names]
    if len(parts) == 1:
        return parts[0]
    texts = [f"CAST({part} AS VARCHAR)" for part in parts]
    if role in COMBINED:
        return f" || '{SEPARATOR}' || ".join(f"coalesce({text}, '')" for text in texts)
    return " || '/' || ".join(texts) if role in IDS else _joined_time([f"trim({text})" for text in texts])


def _repeated_headers(raw: Raw, chosen: Chosen) -> dict[str, str]:
    """Text files that were joined end to end repeat their header."""
    if not (raw.rejects and chosen):
        return {"is_header": "false"}
    cell = identifier(chosen.get("time", next(iter(chosen.values())))[0])
    is_title = f"list_contains([{literals(raw.sample.columns)}], trim({cell}, {_PADDING}))"
    is_header = f"CASE WHEN {cell} >= 'A' THEN {is_title} ELSE false END"  # most dates fail the first test
    titles = [name for names in chosen.values() for name in names if name not in raw.folder_columns]
    is_same = " AND ".join(f"trim({identifier(name)}, {_PADDING}) = {literal(name.rstrip('_'))}" for name in titles)
    return {"is_header": is_header, "is_other_header": f"CASE WHEN {is_header} THEN NOT coalesce({is_same}, false) END"}


def _on_the_clock(table: Table, raw: Raw, name: str) -> str:
    """A column whose type has a zone is shown in the input's first such zone. Beside text, it keeps its offset."""
    if not getattr(raw.sample[name].dtype, "time_zone", None):
        return identifier(name)
    if any(zones.has_zones(column) for part in table.raws for column in part.sample):
        return f"CAST({identifier(name)} AS VARCHAR)"
    zone = next((zone for part in table.raws for zone in part.zones.values()), None)
    return f"timezone({literal(zone)}, {identifier(name)})" if zone else f"CAST({identifier(name)} AS TIMESTAMP)"


def _joined_time(parts: list[str]) -> str:
    """From a date and a clock time, or from a year, month and day and perhaps an hour, minute and second."""
    if len(parts) >= 3:
        year, month, day = (rf"regexp_replace({part}, '\.0+$', '')" for part in parts[:3])  # saved from floats
        date, clock = f"if(length({year}) = 2, '20', '') || {year} || '-' || {month} || '-' || {day}", parts[3:]
    else:
        written, *clock = parts
        date = f"if(contains({written}, '00:00'), regexp_replace({written}, '[ T]00:00[:.0]*$', ''), {written})"
    return f"{date} || coalesce(' ' || nullif(concat_ws(':', {', '.join(clock)}), ''), '')" if clock else date
