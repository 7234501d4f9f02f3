"""cpc.case"""

from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cpc.api.inputs import Source, described
from cpc.api.results import ReportedResult, run_record
from cpc.book import recording, storage
from cpc.book.cards import save_card_status
from cpc.book.purchases.stored import define_cards, stored_numbers
from cpc.book.records import Case, LastRun, load_cases, save_cases
from cpc.book.summary import Summary
from cpc.book.wording import standing
from cpc.detection.stakes import Stakes
from cpc.engine.base import Compute
from cpc.engine.duck import DuckEngine
from cpc.errors import require
from cpc.ingest.card_lists import read_card_status
from cpc.ingest.intake import Intake
from cpc.masking import knowing, masked
from cpc.output import write_csv
from cpc.report.leak_files import LEAK_FILES, write_leak_files
lazy from cpc.report.cases import cases_page

REISSUE_FILE = "reissue.csv"


class _CardLists(NamedTuple):
    reissued: Source
    not_reissued: Source
    card_status: Source


@dataclass(frozen=True)
class Cases(ReportedResult):
    """The result of `case`. docs/monitor.md describes each table's columns.

    Attributes:
        today: The day of the result: `as_of` where `monitor` was given it, or else `last_day`.
        last_day: The last day of the book's purchases, by which events are dated.
        conclusion: What was recorded, or else how the cases stand.
        summary: The tables that the properties give.
        intake: What the last run of `monitor` read.
        reissue_cost: The cost of replacing one card.
        notes: All that was skipped or assumed.
    """

    command = "case"
    files = ("cases.csv", REISSUE_FILE, *LEAK_FILES)

    today: date
    last_day: date
    conclusion: str
    summary: Summary = field(repr=False)
    intake: Intake
    reissue_cost: float
    notes: list[str]

    @property
    def cases(self) -> pl.DataFrame:
        """A row per case, with its number, its status and a suspect's columns."""
        return self.summary.cases

    @property
    def history(self) -> pl.DataFrame:
        """What happened to each case, and on which day."""
        return self.summary.history

    @property
    def cleared_leads(self) -> pl.DataFrame:
        """The checks that found nothing at a merchant with no case: a suspect's columns, `date` and `note`."""
        return self.summary.cleared_leads

    @property
    def evidence(self) -> pl.DataFrame:
        """A row per victim of the case asked for, or else of every open or confirmed one. Card numbers are whole."""
        return self.summary.evidence.rename({"rank": "case"})

    @property
    def cards_at_risk(self) -> pl.DataFrame:
        """The exposed cards that have no fraud yet, and are neither closed nor reissued. Their numbers are whole."""
        return self.summary.cards.rename({"rank": "case"})

    @property
    def to_reissue(self) -> pl.DataFrame:
        """The cards at risk that are likely to lose more than a new card costs."""
        return self.cards_at_risk.filter(action="reissue")

    @property
    def stakes(self) -> Stakes:
        """The money lost and at risk, and the cost of reissuing."""
        return Stakes.of(self.evidence, self.cards_at_risk, self.reissue_cost)

    def report(self) -> str:
        with knowing(self.long_numbers):
            return cases_page(self.conclusion, self.summary, self.intake, self.run, self.reissue_cost, self.today)

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.cases}"

    def _write_tables(self, folder: Path) -> None:
        write_csv(self.cases, folder / "cases.csv")
        reissue = self.to_reissue.select("card", "account", "case", "name", "expected_loss", "currency", "listed_on")
        write_csv(reissue, folder / REISSUE_FILE, whole_cards=True)
        leaks = self.cases.filter(pl.col("case").is_in([leak.rank for leak in self.summary.details]))
        write_leak_files(folder, self.conclusion, leaks, self.evidence, self.cards_at_risk, self.reissue_cost, "case")

    def _content(self) -> dict[str, Any]:
        cases, stakes = self.cases.to_dicts(), self.stakes
        for row in cases:
            row["entry_modes"] = row["entry_modes"] and row["entry_modes"].split(", ")
            row["history"] = self.history.filter(case=row["case"]).drop("case").to_dicts()
        return {
            "date": self.today,
            "conclusion": self.conclusion,
            "cases": cases,
            "cleared_leads": self.cleared_leads.select("date", "merchant", "name", "group", "note").to_dicts(),
            "cards_at_risk": {"reissue": stakes.reissue, "watch": stakes.watch},
            "stakes": vars(stakes),
            "notes": self.notes,
        }


def case(
    number: int | None = None,
    *,
    book: str | Path,
    at: str | None = None,
    confirm: bool = False,
    clear: bool = False,
    note: str | None = None,
    reissued: Source = None,
    not_reissued: Source = None,
    card_status: Source = None,
    out: str | Path | None = None,
) -> Cases:
    """List the cases in a book or show one, after recording any verdict, note or reissued cards.

    Args:
        number: The case. Without it, all are listed.
        book: The folder in which `monitor` keeps the book.
        at: In place of a number, a merchant's id or name. It may be one of today's checks that has no case.
        confirm: Record that the leak is real.
        clear: Record that a check found no leak.
        note: Text for the case's history.
        reissued: The cards that were replaced, as a file, a frame or a list. They are never listed again.
        not_reissued: Cards that were recorded as reissued by mistake.
        card_status: The issuer's card file, or a frame of it. Closed cards are never listed.
        out: A folder for the report, the evidence and the lists of cards.
    """
    require(number is None or isinstance(number, Integral), f"The case's number is {number!r}. Give a whole number.")
    require(not (confirm and clear), "Give --confirm or --clear, not both.")
    require(number is None or at is None, "Give a case's number or --at, not both.")
    is_about_one = confirm or clear or bool(note)
    require(
        not is_about_one or number is not None or at is not None,
        "--confirm, --clear and --note are for one case. Give its number, or --at MERCHANT.",
    )
    folder = Path(book).expanduser()
    storage.check_apart(folder, out)
    Cases.check_out(out, card_status)
    lists = _CardLists(reissued, not_reissued, card_status)
    has_lists = any(source is not None for source in lists)
    done, notes = list[str](), list[str]()
    with (storage.writing if is_about_one or has_lists else storage.reading)(folder) as opened:
        last_run, cases = LastRun.of(opened), load_cases(opened)
        numbers = stored_numbers(opened, last_run.intake.columns)
        with knowing(numbers):
            chosen = None if number is None else recording.numbered(cases, number)
            text = masked(note or "")
            if at is not None:
                found = recording.at_merchant(cases, last_run.leads, str(at))
                if isinstance(found, Case):
                    chosen = found
                elif clear:
                    done.append(recording.clear_lead(opened, found, text, last_run.day))
                else:
                    require(confirm, f"'{masked(str(at))}' has no case. Add --confirm or --clear, or use `cpc check`.")
                    chosen = recording.open_case(cases, found, last_run.day)
            if chosen and (confirm or clear):
                done.append(recording.record_verdict(opened, chosen, confirm, text, last_run.day))
            elif chosen and text:
                done.append(recording.add_note(chosen, text, last_run.day))
            if has_lists:
                done += _record_lists(opened, cases, last_run.day, lists, notes)
            if done:
                save_cases(opened, cases)
            summary = Summary.of(opened, cases, chosen)
            conclusion, notes = masked([" ".join(done) or standing(summary.cases, chosen is not None), notes])
    run = run_record("duckdb", {"book": described(book), "case": chosen and chosen.number})
    result = Cases(
        run,
        last_run.day,
        last_run.day,
        conclusion,
        summary,
        last_run.intake,
        last_run.reissue_cost,
        notes,
        long_numbers=numbers,
    )
    if out is not None:
        result.write(out)
    return result


def _record_lists(book: storage.Book, cases: list[Case], day: date, lists: _CardLists, notes: list[str]) -> list[str]:
    done = []
    with closing(DuckEngine(Compute())) as engine:
        define_cards(book, engine)
        if lists.not_reissued is not None:
            done.append(recording.undo_reissued(book, engine, lists.not_reissued, cases, day, notes))
        if lists.reissued is not None:
            done.append(recording.record_reissued(book, engine, lists.reissued, cases, day, notes))
        if lists.card_status is not None:
            status = read_card_status(engine, lists.card_status, None, notes)
            save_card_status(book, status)
            done.append(f"Read the card file, in which {status['closed'].sum():,} of {len(status):,} cards are closed.")
    return done
