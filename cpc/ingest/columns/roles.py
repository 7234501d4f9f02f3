"""Which column plays which role, by its name."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from cpc.errors import require, suggestion
from cpc.ingest.columns.groups import named_groups
from cpc.ingest.columns.vocabulary import CLOCK, COMBINED, DATE_PARTS, GROUPS, OWNER, Vocabulary, plain
from cpc.ingest.values.ids import MASKED
from cpc.ingest.values.labels import is_declined, is_refund
from cpc.tables import scalar

Chosen = dict[str, list[str]]

# Where two columns fit one of these equally, the role stays empty. For any other, the run stops and asks.
_NEVER_ASKED = ("name", "category", "region", "online", "status", "transaction_id", "reference", "entry_mode")
# These names mean many things, so they are believed only where some of the values fit.
_VAGUE = ("status", "result", "outcome", "decision", "type", "kind")
_CARD_STATES = "open|active|closed|blocked|lost|stolen|reissued"


def option(key: str, value: str = "") -> str:
    """How a user sets a role or a spelling of the transactions."""
    flag = "group" if key in GROUPS else key.replace("_", "-")
    return f"--{flag} {value}".strip()


def recognised(header: Sequence[str], vocabulary: Vocabulary, named: Mapping[str, str]) -> int:
    """How many roles a row would fill if it were the header."""
    cells = {plain(cell) for cell in header if len(cell) < 100}
    words = {cell for cell in cells if cell[:1].isalpha()}
    asked = sum(plain(part) in cells for names in named.values() for part in {names, *names.split(",")})
    return asked + sum(any(map(_any_of(tuple(tiers)).fullmatch, words)) for tiers in vocabulary.values())


@cache
def _any_of(tiers: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(tiers))


@dataclass(frozen=True)
class Form:
    """A kind of table."""

    name: str
    vocabulary: Vocabulary
    required: Sequence[str] = ()
    option: Callable[..., str] = option
    has_options: bool = False  # its columns can be named by the user
    if_rounded: str = "Export again with the {role} column as text."  # the advice where long ids have lost digits


def choose(
    sample: pl.DataFrame, form: Form, named: Mapping[str, str], label: str, notes: list[str], last: Sequence[str] = ()
) -> Chosen:
    """The columns of each role that can be filled. Those in `last` fill only the roles that no other column does."""
    if "group" in named:
        named = {**named, **named_groups(named["group"], sample.columns)}
    chosen = {role: _named(names, role, sample.columns, label, form) for role, names in named.items()}
    ordinary = [name for name in sample.columns if name not in last]
    for columns in [ordinary, sample.columns] if last else [ordinary]:
        for role in form.vocabulary:
            # A column of fraud needs no reason beside it, but one of disputes does.
            holds_disputes = all(re.search("disput|chargeback", plain(name)) for name in chosen.get("fraud", ()))
            if role in chosen or (role == "reason" and not holds_disputes):
                continue
            found = _recognise(role, sample, _free(columns, chosen), form, label, notes)
            if found is not None:
                chosen[role] = found
    free = _free(sample.columns, chosen)
    if "card" in chosen and "card" not in named:
        chosen["card"] = _owners_needed(sample, chosen["card"][0], _matching(free, OWNER)) + chosen["card"]
    if chosen.get("time") and "time" not in named:
        chosen["time"] += _clock_needed(sample, chosen["time"], free)
    return {role: chosen[role] for role in form.vocabulary if chosen.get(role)}


def _recognise(
    role: str, sample: pl.DataFrame, free: list[str], form: Form, label: str, notes: list[str]
) -> list[str] | None:
    """The `free` columns that play a role: None if none fits, and an empty list if it is unclear which does."""
    patterns, found = form.vocabulary[role], []
    for pattern in patterns:
        found += [name for name in _matching(free, pattern) if _plausible(role, sample[name])]
        if found and role not in COMBINED:
            break
    # Year, month and day beat all but the plainest names for a date.
    if role == "time" and _date_parts(free) and not _matching(found, "|".join(patterns[:3])):
        return _date_parts(free)
    if len(found) > 1 and role not in COMBINED:
        doubt = f"{label}: the {role.replace('_', ' ')} could be {' or '.join(map(repr, found))}"
        require(role in (*_NEVER_ASKED, *GROUPS[1:]), f"{doubt}. Pass {form.option(role, 'COLUMN')}.")
        notes.append(f"{doubt}, so neither was read. {form.option(role, 'COLUMN')} names one.")
        return []
    return sorted(found, key=plain) or None


def _clock_needed(sample: pl.DataFrame, date: list[str], free: list[str]) -> list[str]:
    """A column with the time of day, where the date's columns have none of their own."""
    has_time_of_day = _as_text(sample[date[0]]).str.contains(r"[1-9]\d?:\d|:\d?[1-9]").any()
    if has_time_of_day:
        return []
    return [name for name in _matching(free, CLOCK) if _is_clock(sample[name])][:1]


def _free(columns: Sequence[str], chosen: Chosen) -> list[str]:
    return [name for name in columns if all(name not in names for names in chosen.values())]


def _named(names: str, role: str, header: Sequence[str], label: str, form: Form) -> list[str]:
    by_plain = {plain(name): name for name in header} | {name: name for name in header}
    if names.lower() == "none" and "none" not in by_plain:
        return []
    parts = [names] if names in by_plain or role not in ("card", "time", *COMBINED) else re.split("[,+]", names)
    for part in parts:
        known = part in by_plain or plain(part) in by_plain
        require(known, f"{label} has no column '{part}' for {form.option(role)}. {suggestion(part, header)}")
    return [by_plain.get(part) or by_plain[plain(part)] for part in parts]


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def _date_parts(names: Sequence[str]) -> list[str]:
    parts = [_matching(names, part) for part in DATE_PARTS]
    return [found[0] for found in parts] if all(parts) else []


def _as_text(values: pl.Series) -> pl.Series:
    return values.bin.encode("hex") if values.dtype == pl.Binary else values.cast(pl.String, strict=False)


def _is_clock(values: pl.Series) -> bool:
    return bool(_as_text(values).str.contains(r"^\s*((1899-12-3[01]|1900-01-0[01])[ T])?(\d{1,2}:\d\d|$)").all())


def _plausible(role: str, values: pl.Series) -> bool:
    name = plain(values.name)
    if values.dtype.is_nested() or values.dtype == pl.Duration:
        return False
    if name in _VAGUE and role in ("status", "outcome", "transaction_type"):
        labels = _as_text(values).drop_nulls().str.strip_chars().str.to_lowercase().unique()
        words = labels.filter(labels.str.len_chars() > 2)
        if role == "status":  # a card's, unless some are plainly a transaction's
            return bool(words.str.contains(_CARD_STATES).any()) and False not in (is_declined(w, name) for w in words)
        return any((is_declined if role == "outcome" else is_refund)(label, name) is not None for label in words)
    if (role, name) == ("reported_at", "reported"):
        return bool(_as_text(values).str.contains(r"\d\d").all())
    return role != "time" or not (values.count() and _is_clock(values))


def _owners_needed(sample: pl.DataFrame, card: str, owners: list[str]) -> list[str]:
    """A card's owner is part of its key where the card is only a number within an account, or is masked."""
    if not owners or sample.is_empty():
        return []
    text = _as_text(sample[card]).str.strip_chars()
    shared = sample.group_by(card).agg(pl.col(owners[0]).n_unique())[owners[0]].mean()
    partial = scalar(text.str.contains(rf"^\d{{1,2}}$|{MASKED}").mean() or 0) > 0.9 or "last" in plain(card)
    return owners[:1] if partial or scalar(shared) > 1.5 else []
