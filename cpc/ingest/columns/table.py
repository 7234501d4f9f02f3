"""A user's table (transactions, claims, verdicts) once it is opened: its parts, and their columns for each role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.ingest.columns.groups import numbered_in_order
from cpc.ingest.columns.roles import Chosen, Form, choose, recognised
from cpc.ingest.columns.vocabulary import COMBINED, GROUPS, plain
from cpc.ingest.options import Columns
from cpc.ingest.sources.raw import Raw, locate, open_raw

_NEEDED_IN_EVERY_PART = ("fraud", "amount", "outcome", "transaction_type", "reason")  # or the losses would be wrong
# Words in a column's name that make it another date, amount or label than the plain one.
_QUALIFIERS = "post|book|settle|bill|usd|eur|gbp|disput|chargeback|declin|approved|utc|gmt"


@dataclass(frozen=True)
class Table:
    form: Form
    options: Columns
    raws: list[Raw]
    choices: list[Chosen]  # one for each of the raws

    @property
    def chosen(self) -> Chosen:
        return {role: names for choice in reversed(self.choices) for role, names in choice.items()}

    @property
    def files(self) -> list[str]:
        """The labels of all files and sheets, in the order in which staging numbers them."""
        return [label for raw in self.raws for label in [file.label for file in raw.files] or [raw.label]]

    @property
    def label(self) -> str:
        return self.raws[0].label

    def title(self, role: str) -> str:
        return ",".join(self.chosen[role])

    def titles(self) -> dict[str, str]:
        """The value of each role's option that gives this choice of columns. All groups share one option."""
        titles = {role: self.title(role) for role in self.chosen if role not in GROUPS[1:]}
        if "group" in titles:
            titles["group"] = ",".join(self.title(role) for role in GROUPS if role in self.chosen)
        return titles

    def locate(self, value: str) -> str:
        return locate(self.raws, value)


def open_table(
    engine: Engine,
    form: Form,
    source: Any,
    options: Columns,
    notes: list[str],
    other_files: Collection[Path] = (),
    preferred: Mapping[str, list[str]] | None = None,
) -> Table:
    """A role that the user didn't name takes its `preferred` columns if the table has them."""
    named = {role: names for role, names in options.given().items() if role in form.vocabulary}
    score = partial(recognised, vocabulary=form.vocabulary, named=named)
    raws = open_raw(engine, form.name, source, score, notes, other_files)
    raws = [raw for raw in raws if not raw.sample.is_empty()] or raws[:1]
    choices = [_choose(form, raw, named, preferred or {}, notes) for raw in raws]
    table = Table(form, options, raws, numbered_in_order(choices))
    for role in table.chosen:
        check_parts_agree(table, role, notes)
    return table


def _choose(
    form: Form, raw: Raw, named: Mapping[str, str], preferred: Mapping[str, list[str]], notes: list[str]
) -> Chosen:
    held = {role: ",".join(names) for role, names in preferred.items() if set(names) <= set(raw.sample.columns)}
    chosen = choose(raw.sample, form, {**held, **named}, raw.label, notes, raw.folder_columns)
    for role in form.required:
        if role not in chosen:
            way_out = f"Pass {form.option(role, 'COLUMN')}" if form.has_options else f"Name one '{role}'"
            if role == "fraud":
                way_out += ", or give the claims with --fraud-reports FILE"
            listed = ", ".join(name[:40] for name in raw.sample.columns[:30])
            raise CpcError(f"{raw.label} has no {role} column. {way_out}. Its columns: {listed}.")
    return chosen


def check_parts_agree(table: Table, role: str, notes: list[str]) -> None:
    parts = list(zip(table.raws, table.choices, strict=True))
    first, names = next((raw, choice[role]) for raw, choice in parts if role in choice)
    what = role.replace("_", " ")
    for raw, choice in parts:
        if role not in choice:
            lack = f"{first.label} has the {what} in '{','.join(names)}', and {raw.label} has no such column"
            require(
                role not in _NEEDED_IN_EVERY_PART,
                f"{lack}. Export both alike, or pass {table.form.option(role, 'none')}.",
            )
            notes.append(f"{lack}.")
            continue
        ours, theirs = ({plain(name) for name in listed} for listed in (names, choice[role]))
        # The two names are not one thing if a part has both, or if one is, say, the posting date and the other not.
        has_both = any(ours | theirs <= set(map(plain, part.sample.columns)) for part in (first, raw))
        our_kind, their_kind = (set(re.findall(_QUALIFIERS, " ".join(listed))) for listed in (ours, theirs))
        has_several = role in COMBINED and max(len(ours), len(theirs)) > 1
        mean_different_things = (has_both and role != "time") or our_kind != their_kind or has_several
        require(
            ours == theirs or not mean_different_things,
            f"The {what} is '{','.join(names)}' in {first.label}, but '{','.join(choice[role])}' in {raw.label}. "
            f"Export both alike, or name a column that both have with {table.form.option(role, 'COLUMN')}.",
        )
