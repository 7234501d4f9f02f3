"""The cases as tables for the user. Only the columns of cards and accounts are left unmasked."""

from dataclasses import dataclass, replace

import polars as pl

from cpc.book.cards import in_use
from cpc.book.case_files import CARDS, CaseFile
from cpc.book.records import Case, Change, load_verdicts
from cpc.book.storage import Book
from cpc.detection.protocol import EVIDENCE, LeakDetails
from cpc.masking import masked
from cpc.tables import SUSPECTS

CASES = pl.Schema(
    {
        "case": pl.Int64(),
        "status": pl.String(),
        **SUSPECTS,
        "unexplained": pl.Boolean(),
        "opened_on": pl.Date(),
        "cards_to_reissue": pl.Int64(),
        "cards_to_watch": pl.Int64(),
    }
)
CLEARED_LEADS = pl.Schema({**SUSPECTS, "date": pl.Date(), "note": pl.String()})
HISTORY = pl.Schema(
    {
        "case": pl.Int64(),
        "date": pl.Date(),
        "event": pl.String(),
        "victims": pl.Int64(),
        "probability": pl.Float64(),
        "note": pl.String(),
    }
)


@dataclass(frozen=True)
class Summary:
    cases: pl.DataFrame  # as CASES
    history: pl.DataFrame  # as HISTORY
    evidence: pl.DataFrame  # `rank` is the case's number here, in `cards` and in `details`
    cards: pl.DataFrame
    details: list[LeakDetails]
    cleared_leads: pl.DataFrame  # as CLEARED_LEADS

    @classmethod
    def of(cls, book: Book, cases: list[Case], only: Case | None = None) -> Summary:
        """Of `only` one case, or else of all, with the evidence of those that are open or confirmed."""
        detailed = [only] if only else [case for case in cases if case.is_active]
        cases = [only] if only else cases
        files = {case.number: CaseFile.load(book, case.number) for case in detailed}
        evidence = pl.concat([EVIDENCE.to_frame(), *(file.evidence for file in files.values())], how="diagonal_relaxed")
        listed = [files[case.number].cards for case in detailed if case.is_active or case.is_unexplained]
        cards = in_use(book, pl.concat([CARDS.to_frame(), *listed], how="diagonal_relaxed"))
        cards = cards.sort("expected_loss", "card", descending=[True, False])
        rows = [
            case.suspect
            | {
                "case": case.number,
                "status": case.status,
                "unexplained": case.is_unexplained,
                "opened_on": case.history[0].day,
                "cards_to_reissue": len(cards.filter(rank=case.number, action="reissue")),
                "cards_to_watch": len(cards.filter(rank=case.number, action="watch")),
            }
            for case in cases
        ]
        events = [
            (case.number, event.day, event.kind, event.victims, event.probability, event.note)
            for case in cases
            for event in case.history
        ]
        history = pl.DataFrame(events, HISTORY, orient="row")
        details = [file.details for file in files.values() if file.details]
        verdicts = [] if only else [verdict for verdict in load_verdicts(book) if verdict.case is None]
        leads = [verdict.suspect | {"date": verdict.day, "note": verdict.note} for verdict in verdicts]
        cleared = masked(pl.DataFrame(leads, CLEARED_LEADS))
        return cls(masked(pl.DataFrame(rows, CASES)), masked(history), evidence, cards, details, cleared)

    def with_changes(self, changes: dict[int, Change]) -> Summary:
        change = pl.Series("change", [changes[number] for number in self.cases["case"]], pl.String)
        return replace(self, cases=self.cases.clone().insert_column(2, change))
