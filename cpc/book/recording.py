"""What the analyst tells the book: verdicts, notes and reissued cards. Each function returns what it did, in words."""

from datetime import date
from pathlib import Path
from typing import Any, Literal

import polars as pl
lazy import fastexcel

from cpc.book.cards import add_reissued, ever_listed, reissued_cards, remove_reissued
from cpc.book.case_files import CaseFile
from cpc.book.records import Case, EventKind, RecordedVerdict, add_verdict, load_verdicts
from cpc.book.storage import Book
from cpc.detection import wording
from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.ingest.card_lists import read_cards
from cpc.masking import masked
from cpc.text import counted


def numbered(cases: list[Case], number: int) -> Case:
    held = f"Its cases are numbered 1 to {len(cases)}." if cases else "It has none yet."
    require(1 <= number <= len(cases), f"The book has no case {number}. {held}")
    return cases[number - 1]


def at_merchant(cases: list[Case], leads: list[wording.Row], merchant: str) -> Case | wording.Row:
    """The case with this id or name, or else the lead."""

    def is_named(suspect: wording.Row) -> bool:
        if suspect["kind"] == "group":
            names = [suspect["group"], suspect["group_name"]]
        else:
            names = [*suspect["merchants"], suspect["name"]]
        return merchant.strip().casefold() in [name.casefold() for name in filter(None, [*names, *masked(names)])]

    found_cases = [case for case in cases if is_named(case.suspect)]
    if len(found_cases) > 1:
        numbers = wording.series([str(case.number) for case in found_cases])
        raise CpcError(f"Cases {numbers} are all at '{merchant}'. Give the case's number in place of --at.")
    if found_cases:
        return found_cases[0]
    found = [lead for lead in leads if is_named(lead)]
    require(
        found,
        f"'{merchant}' is neither a case nor one of the last run's {counted(len(leads), 'suspect')}. Give an id or a "
        "name as `cpc monitor` shows it. For a tip on another merchant, use `cpc check`.",
    )
    labels = wording.series([wording.suspect_label(lead) for lead in found], most=5)
    require(len(found) == 1, f"'{merchant}' fits {labels}. Give the merchant's id.")
    return found[0]


def record_verdict(book: Book, case: Case, is_confirmed: bool, note: str, day: date) -> str:
    status: Literal["confirmed", "cleared"] = "confirmed" if is_confirmed else "cleared"
    if case.status == status:
        return f"Case {case.number} was {status} already. {add_note(case, note, day) if note else ''}".strip()
    corrected = f", in place of {case.status}" if case.status in ("confirmed", "cleared") else ""
    evidence = case.suspect
    if case.status == "confirmed":  # its probability has been 1 since then, which is no evidence to learn from
        evidence = next(verdict.suspect for verdict in load_verdicts(book) if verdict.case == case.number)
    add_verdict(
        book, RecordedVerdict(case=case.number, suspect=evidence, day=day, is_confirmed=is_confirmed, note=note)
    )
    case.status = status
    case.confirmed_as = case.suspect if is_confirmed else None
    case.log(day, status, note)
    effect = "keep tracking its victims and cards" if is_confirmed else "look for another source of its victims"
    return f"Case {case.number} is {status}{corrected}. The next run of cpc monitor will {effect}."


def clear_lead(book: Book, lead: wording.Row, note: str, day: date) -> str:
    verdict = RecordedVerdict(case=None, suspect=lead, day=day, is_confirmed=False, note=note)
    if verdict not in load_verdicts(book):
        add_verdict(book, verdict)
    return f"Cleared {wording.suspect_label(lead)}. It will be listed again only if its victims double."


def open_case(cases: list[Case], lead: wording.Row, day: date) -> Case:
    cases.append(case := Case(number=len(cases) + 1, suspect=lead))
    case.log(day, "opened", "It was a lead, and not yet an alert.")
    return case


def add_note(case: Case, note: str, day: date) -> str:
    if case.history[-1].note != note:
        case.log(day, "note", note)
    return f"The note is in the history of case {case.number}."


def record_reissued(book: Book, engine: Engine, source: Any, cases: list[Case], day: date, notes: list[str]) -> str:
    """A reissued card leaves the list of every case."""
    listed = read_cards(engine, _reissue_sheet(source), None, notes, are_reissued=True)
    new = set(listed.ours).difference(reissued_cards(book))
    unlisted = len(new.difference(ever_listed(book)))
    require(
        unlisted <= len(listed.ours) / 2,
        f"--reissued: {unlisted:,} of its {counted(len(listed.ours), 'card')} were never at risk, so this may "
        "be the wrong file. Nothing was recorded. For cards that were closed for other reasons, use --card-status.",
    )
    if unlisted:
        notes.append(f"Recorded, but never listed as at risk: {counted(unlisted, 'card')}. --not-reissued undoes that.")
    add_reissued(book, sorted(new), day)
    _log_cards(book, cases, new, day, "reissued")
    if again := len(listed.ours) - len(new):
        notes.append(f"Recorded as reissued before: {counted(again, 'card')}.")
    if listed.others:
        notes.append(f"Not in the book's purchases, and so not recorded: {counted(listed.others, 'card')}.")
    return f"Recorded {counted(len(new), 'card')} as reissued."


def undo_reissued(book: Book, engine: Engine, source: Any, cases: list[Case], day: date, notes: list[str]) -> str:
    undone = set(read_cards(engine, _reissue_sheet(source), None, notes).ours).intersection(reissued_cards(book))
    remove_reissued(book, undone)
    _log_cards(book, cases, undone, day, "not reissued")
    return f"Took back the record of {counted(len(undone), 'reissued card')}."


def _log_cards(book: Book, cases: list[Case], cards: set[str], day: date, kind: EventKind) -> None:
    for case in cases:
        if count := len(cards.intersection(CaseFile.load(book, case.number).cards["card"])):
            case.log(day, kind, f"{counted(count, 'card')}.")


def _reissue_sheet(source: Any) -> Any:
    """Of cpc's own workbook, only the cards to reissue. Its other sheets have cards too."""
    if not (isinstance(source, str | Path) and Path(source).suffix.lower() == ".xlsx" and Path(source).is_file()):
        return source
    try:
        workbook = fastexcel.read_excel(source)
    except fastexcel.FastExcelError:  # the reader of lists will say what is wrong
        return source
    for name in workbook.sheet_names:
        if name.startswith("Cards to reissue"):
            return pl.read_excel(source, sheet_name=name, raise_if_empty=False)
    return source
