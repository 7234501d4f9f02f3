"""The book's cases and verdicts. Each is stored as one JSON record, with its ids as the input spells them."""

from datetime import date
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import BaseModel, BeforeValidator

from cpc.book.storage import Book, no_book
from cpc.detection.wording import Row
from cpc.ingest.intake import Intake
from cpc.review.verdicts import Verdict
from cpc.tables import SUSPECTS

Status = Literal["open", "confirmed", "cleared", "faded"]
Change = Literal["new", "grown", "faded", "unchanged"]
EventKind = Literal[
    "opened",
    "grew",
    "revised",
    "faded",
    "reopened",
    "confirmed",
    "cleared",
    "reissued",
    "unexplained",
    "not reissued",
    "note",
]


def _as_suspect(fields: dict[str, Any]) -> Row:
    """Every column of SUSPECTS, with JSON's dates as dates again."""
    row = {name: fields.get(name) for name in SUSPECTS}
    for name, value in row.items():
        if SUSPECTS[name] == pl.Date and isinstance(value, str):
            row[name] = date.fromisoformat(value)
    return row


Suspect = Annotated[dict[str, Any], BeforeValidator(_as_suspect)]


class Event(BaseModel):
    day: date
    kind: EventKind
    victims: int | None
    probability: float | None
    note: str = ""


class Case(BaseModel):
    number: int
    status: Status = "open"
    suspect: Suspect  # as of the last run that listed it
    confirmed_as: Suspect | None = None  # the known breach that scan is told of
    history: list[Event] = []

    @property
    def is_active(self) -> bool:
        """Whether its cards are listed."""
        return self.status in ("open", "confirmed")

    @property
    def is_unexplained(self) -> bool:
        """Whether it was cleared, and a later run found it an alert all the same."""
        kinds = [event.kind for event in self.history if event.kind in ("cleared", "unexplained")]
        return self.status == "cleared" and bool(self.suspect["alert"]) and kinds[-1] == "unexplained"

    @property
    def victims(self) -> int:
        return self.suspect["fraud_cards"] or 0

    def log(self, day: date, kind: EventKind, note: str = "") -> None:
        victims, probability = self.suspect["fraud_cards"], self.suspect["probability"]
        self.history.append(Event(day=day, kind=kind, victims=victims, probability=probability, note=note))


class RecordedVerdict(BaseModel):
    case: int | None  # a lead that was cleared has none
    suspect: Suspect  # the evidence on that day, which the review policy learns from
    day: date
    is_confirmed: bool
    note: str = ""

    def plain(self) -> Verdict:
        return Verdict(self.suspect, self.day, self.is_confirmed)


class LastRun(BaseModel):
    """What `cpc case` needs of the last `cpc monitor`."""

    day: date  # the last day of its data
    horizon: int
    reissue_cost: float
    intake: Intake  # masked
    leads: list[Suspect]

    @classmethod
    def find(cls, book: Book) -> LastRun | None:
        content = book.document("last run")
        return None if content is None else cls.model_validate_json(content)

    @classmethod
    def of(cls, book: Book) -> LastRun:
        found = cls.find(book)
        if found is None:  # the first run failed
            raise no_book(book.folder)
        return found

    def save(self, book: Book) -> None:
        book.put_document("last run", self.model_dump_json().encode())


def load_cases(book: Book) -> list[Case]:
    records = book.database.execute("SELECT record FROM cases ORDER BY number")
    return [Case.model_validate_json(record) for (record,) in records]


def save_cases(book: Book, cases: list[Case]) -> None:
    book.database.executemany(
        "INSERT INTO cases VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record "
        "WHERE record <> excluded.record",
        [(case.number, case.model_dump_json()) for case in cases],
    )


def load_verdicts(book: Book) -> list[RecordedVerdict]:
    """Those that stand, oldest first. A later verdict on a case corrects the earlier one."""
    standing: dict[tuple[str, int], RecordedVerdict] = {}
    for number, record in book.database.execute("SELECT number, record FROM verdicts ORDER BY number"):
        verdict = RecordedVerdict.model_validate_json(record)
        key = ("lead", number) if verdict.case is None else ("case", verdict.case)
        standing.pop(key, None)
        standing[key] = verdict
    return list(standing.values())


def add_verdict(book: Book, verdict: RecordedVerdict) -> None:
    book.database.execute("INSERT INTO verdicts (record) VALUES (?)", (verdict.model_dump_json(),))
