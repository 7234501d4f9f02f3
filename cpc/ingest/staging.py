"""Any table of a user's (transactions, claims, verdicts) as one relation with a typed column per role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from cpc.engine.base import Engine, QueryError, identifier, literal
from cpc.errors import CpcError
from cpc.ingest.ids import check_ids, check_unrounded, id_reading
from cpc.ingest.options import Columns
from cpc.ingest.raw import Raw, check_rows_whole, is_typed, locate, open_raw, unreadable
from cpc.ingest.roles import Chosen, Vocabulary, choose, option, recognised, sql_name
from cpc.ingest.values import ValueReader

_IDS = ("card", "merchant", "terminal", "group", "transaction_id")
_TIMES = ("time", "reported_at", "window_start", "window_end")
_FLAGS = ("fraud", "alert")


@dataclass(frozen=True)
class Form:
    """A kind of table."""

    name: str
    vocabulary: Vocabulary
    required: Sequence[str]
    has_options: bool = False  # its columns can be named on the command line


@dataclass(frozen=True)
class Staged:
    """Besides its roles, the table has `filled` (false for a repeated header) and `other_N`."""

    table: str
    chosen: Chosen
    raws: list[Raw]
    others: dict[str, str]  # the columns that a condition mentions, by their own names
    date_order: str | None

    def locate(self, value: str) -> str:
        return locate(self.raws, value)


def stage(
    engine: Engine, form: Form, source: Any, columns: Columns, condition: str = "", date_order: str | None = None
) -> Staged:
    if engine.reader is not engine and not is_typed(source):
        staged = stage(engine.reader, form, source, columns, condition, date_order)
        engine.adopt(staged.table)
        return staged
    named = columns.given() if form.has_options else {}
    named = {role: names for role, names in named.items() if role in form.vocabulary}
    raws = open_raw(engine, form.name, source, partial(recognised, vocabulary=form.vocabulary, named=named))
    raws = [raw for raw in raws if not raw.sample.is_empty()] or raws[:1]
    choices = [_choose(form, raw, named) for raw in raws]
    chosen = {role: names for choice in reversed(choices) for role, names in choice.items()}
    mentioned = [
        name for name in raws[0].sample.columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition, re.I)
    ]
    others = {name: f"other_{number}" for number, name in enumerate(mentioned)}
    selections = [_selection(raw, choice, others) for raw, choice in zip(raws, choices, strict=True)]
    sample = _sample(engine, raws, selections)

    table = f"{form.name}_staged"
    values = ValueReader(engine, table, columns, partial(locate, raws), date_order)
    readings = {sql_name(role): _quick_reading(values, role, sample[sql_name(role)]) for role in chosen}
    parsed = [sql_name(role) for role in chosen if _needs_parsing(role, sample[sql_name(role)])]
    first = [f"{reading} AS {name}" for name, reading in readings.items()]
    first += [f"{name} AS {name}_written" for name in parsed]
    first += [f"{_typed_other(other, sample[other])} AS {other}" for other in others.values()]
    kept = [*readings, *others.values(), "filled"]
    kept += [
        f"CASE WHEN {name} IS NULL AND filled THEN nullif(trim(CAST({name}_written AS VARCHAR)), '') END AS {name}_text"
        for name in parsed
    ]
    if "fraud" in chosen and columns.fraud_value is not None:
        kept.append(
            "CAST(fraud_written AS VARCHAR) AS fraud_label"
            if "fraud" in parsed
            else "CAST(fraud AS VARCHAR) AS fraud_label"
        )
    if "amount" in parsed:
        kept.append(_currency_sign(sample["amount"]))
    union = " UNION ALL BY NAME ".join(
        f"SELECT {selection} FROM {raw.relation}" for raw, selection in zip(raws, selections, strict=True)
    )
    is_text = any(raw.is_text for raw in raws) or any(not sample[name].dtype.is_numeric() for name in parsed)
    try:
        engine.define(
            table, f"SELECT {', '.join(kept)} FROM (SELECT {', '.join(first)}, filled FROM ({union}) u) r", keep=is_text
        )
    except QueryError as error:
        raise (unreadable([file for raw in raws for file in raw.files], error) if raws[0].files else error) from None
    for raw in raws:
        check_rows_whole(engine, raw)
    may_be_rounded = not raws[0].files or any(file.may_hold(b"+") for raw in raws for file in raw.files)
    for name in (sql_name(role) for role in chosen if role in _IDS):
        if may_be_rounded and not sample[name].dtype.is_integer():
            check_unrounded(engine, table, name, values.locate)
        check_ids(engine, table, name, sample[name], values.locate)
    settled = _settled(values, parsed, sample)
    if settled:
        listed = (f"{settled[name]} AS {name}" if name in settled else name for name in engine.columns(table))
        engine.define(f"{form.name}_settled", f"SELECT {', '.join(listed)} FROM {table}", keep=True)
    return Staged(f"{form.name}_settled" if settled else table, chosen, raws, others, values.date_order)


def _choose(form: Form, raw: Raw, named: Mapping[str, str]) -> Chosen:
    chosen = choose(raw.sample, form.vocabulary, named, raw.label)
    for role in form.required:
        if role not in chosen:
            way_out = f"Pass {option(role)} COLUMN" if form.has_options else f"Name one '{role}'"
            way_out += ", or give the claims with --fraud-reports FILE" * (role == "fraud")
            listed = ", ".join(name[:30] for name in raw.sample.columns[:30])
            raise CpcError(f"{raw.label} has no {role} column. {way_out}. Its columns: {listed}.")
    return chosen


def _selection(raw: Raw, chosen: Chosen, others: dict[str, str]) -> str:
    """The user's columns under the roles' names, with those of one role joined."""
    selected = {}
    for role, names in chosen.items():
        parts = [identifier(name) for name in names]
        if role in _IDS:
            parts = [id_reading(identifier(name), raw.sample[name]) for name in names]
        if len(parts) == 1:
            zone = raw.zones.get(names[0])
            selected[role] = (
                f"timezone({literal(zone)}, {parts[0]})" if zone not in (None, "UTC", "Etc/UTC") else parts[0]
            )
        elif role in _IDS:
            selected[role] = " || '/' || ".join(f"CAST({part} AS VARCHAR)" for part in parts)
        else:
            selected[role] = _joined_time([f"trim(CAST({part} AS VARCHAR))" for part in parts], raw.sample[names[0]])
    filled = "true"
    if raw.rejects:  # files that were joined end to end repeat their header
        name = chosen.get("time", next(iter(chosen.values())))[0]
        filled = f"{identifier(name)} IS DISTINCT FROM {literal(name)}"
    listed = [f"{value} AS {sql_name(role)}" for role, value in selected.items()]
    listed += [f"{identifier(name)} AS {other}" for name, other in others.items() if name in raw.sample.columns]
    return ", ".join([*listed, f"{filled} AS filled"])


def _joined_time(parts: list[str], first: pl.Series) -> str:
    if len(parts) >= 3:
        parts[:3] = (rf"regexp_replace({part}, '\.0+$', '')" for part in parts[:3])  # saved from float columns
        year = f"CASE WHEN length({parts[0]}) = 2 THEN '20' ELSE '' END || {parts[0]}"
        parts = [f"{year} || '-' || {parts[1]} || '-' || {parts[2]}", *parts[3:]]
    elif first.cast(pl.String).str.contains("00:00").any():
        parts[0] = rf"regexp_replace({parts[0]}, '[ T]00:00[:.0]*$', '')"
    return parts[0] + f" || coalesce(' ' || nullif(concat_ws(':', {', '.join(parts[1:])}), ''), '')" * (len(parts) > 1)


def _sample(engine: Engine, raws: list[Raw], selections: list[str]) -> pl.DataFrame:
    parts = []
    for number, (raw, selection) in enumerate(zip(raws, selections, strict=True)):
        engine.register(f"sample_{number}", raw.sample)
        parts.append(f"SELECT {selection} FROM sample_{number}")
    return engine.query(" UNION ALL BY NAME ".join(parts), f"Reading {raws[0].label}").filter("filled")


def _quick_reading(values: ValueReader, role: str, sample: pl.Series) -> str:
    if role in _TIMES:
        return values.quick_time(sql_name(role), sample)
    if role in _FLAGS:
        return values.quick_flag(role, sample)
    return values.quick_amount(role, sample) if role == "amount" else sql_name(role)


def _needs_parsing(role: str, sample: pl.Series) -> bool:
    if role in _TIMES:
        return not sample.dtype.is_temporal()
    return sample.dtype != pl.Boolean if role in _FLAGS else role == "amount" and not sample.dtype.is_numeric()


def _currency_sign(amounts: pl.Series) -> str:
    """The sign that was written with each amount. The quick reading accepts only none, or a dollar sign."""
    usual = "'$'" if amounts.cast(pl.String).str.starts_with("$").all() else "CAST(NULL AS VARCHAR)"
    written = r"nullif(regexp_extract(CAST(amount_written AS VARCHAR), '[A-Z]{3}|[A-Z]{0,2}\p{Sc}|\pL+'), '')"
    return f"CASE WHEN amount IS NULL THEN {written} ELSE {usual} END AS amount_sign"


def _typed_other(column: str, sample: pl.Series) -> str:
    """A column in a --where condition compares as a number or a truth value if that is what it holds."""
    if sample.dtype != pl.String or not sample.count():
        return column
    if sample.str.contains(r"(?i)^\s*(true|false)\s*$").all():
        return f"TRY_CAST(trim({column}) AS BOOLEAN)"
    if sample.str.contains(r"^\s*-?(0|[1-9]\d{0,13})(\.\d+)?\s*$").all():
        return f"TRY_CAST({column} AS DOUBLE)"
    return f"trim({column})"


def _settled(values: ValueReader, parsed: list[str], sample: pl.DataFrame) -> dict[str, str]:
    """For each role with values that the quick reading left, the SQL that reads them all."""
    settled = {}
    for name in parsed:
        if not values.engine.count(values.table, f"{name}_text IS NOT NULL"):
            continue
        if name == "amount":
            general = values.settle_amount(name, sample[name])
        else:
            general = values.settle_flag(name) if name in _FLAGS else values.settle_time(name)
        settled[name] = f"CASE WHEN {name}_text IS NULL THEN {name} ELSE {general} END"
    return settled
