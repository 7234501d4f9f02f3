"""Brings the cases up to date with today's suspects."""

from dataclasses import dataclass, field, replace
from datetime import date

import polars as pl

from cpc.book.cards import add_listed, card_status, reissued_cards
from cpc.book.case_files import CaseFile
from cpc.book.matching import Sighting, pair_up
from cpc.book.records import Case, Change, RecordedVerdict, load_cases, load_verdicts, save_cases
from cpc.book.storage import Book
from cpc.detection import wording
from cpc.detection.pipeline import run_detection
from cpc.detection.protocol import Ranking, Settings
from cpc.engine.base import Engine
from cpc.ingest.intake import Intake
from cpc.review.leads import Lead
from cpc.review.verdicts import Verdict, due_for_a_check, with_verdicts

_USUAL_DIP = 2  # victims; a count moves by this much whenever the window does


@dataclass
class CaseUpdate:
    """Call `search`, and then `apply`."""

    book: Book
    today: date
    days: list[date]  # of which the book has purchases, in order
    cases: list[Case] = field(init=False)
    files: dict[int, CaseFile] = field(init=False)
    verdicts: list[RecordedVerdict] = field(init=False)

    def __post_init__(self) -> None:
        self.cases, self.verdicts = load_cases(self.book), load_verdicts(self.book)
        self.files = {case.number: CaseFile.load(self.book, case.number) for case in self.cases}

    def search(self, engine: Engine, settings: Settings, intake: Intake) -> Ranking:
        """`detect`, told of the verdicts and of the cards that are closed or reissued."""
        settings = replace(settings, card_status=card_status(self.book), reissued=reissued_cards(self.book))
        cleared = [verdict.plain() for verdict in self.verdicts if not verdict.is_confirmed]

        def detect(known: list[Case]) -> Ranking:
            confirmed = [Verdict(case.confirmed_as or case.suspect, self.today, True) for case in known]
            return run_detection(engine, with_verdicts(settings, [*confirmed, *cleared]), intake)

        ranking = detect(self._known)
        # A known breach hides its own victims, so only a search without it shows that a new alert is more of it.
        doubtful = self._new_alerts_near_known(ranking)
        if doubtful and self._widen_known(doubtful, detect([])):
            return detect(self._known)
        return ranking

    def due_for_a_check(self, engine: Engine, ranking: Ranking, leads: list[Lead]) -> list[Lead]:
        """A cleared case counts as checked wherever its suspect has moved. A new leak at an old place is due."""
        cases = {rank: self.cases[number - 1] for number, rank in self._paired(ranking).items()}
        verdict_on = {verdict.case: verdict for verdict in self.verdicts}
        checked, unchecked = [verdict.plain() for verdict in self.verdicts], set()
        for lead in (lead for lead in leads if lead.is_alert):
            case = cases.get(lead.suspect["rank"])
            if case and case.number in verdict_on:
                checked.append(Verdict(lead.suspect, verdict_on[case.number].day, case.status == "confirmed"))
            elif case or not self._was_cleared_as_a_lead(lead.suspect):
                unchecked.add(lead.merchant)
        others = due_for_a_check(engine, [lead for lead in leads if lead.merchant not in unchecked], checked)
        due = [*(lead for lead in leads if lead.merchant in unchecked), *others]
        return sorted(due, key=lambda lead: lead.suspect["rank"])

    def with_case_numbers(self, checks: pl.DataFrame) -> pl.DataFrame:
        numbers = {case.suspect["rank"]: case.number for case in self.cases if case.status != "cleared"}
        return checks.insert_column(1, pl.Series("case", map(numbers.get, checks["rank"]), pl.Int64))

    def apply(self, ranking: Ranking, shown: Ranking, due: set[int]) -> dict[int, Change]:
        """Save the cases, and say how each has changed.

        `shown` is the `ranking` with its tables fit to show. `due` has the ranks of the leads that are due a check.
        """
        leaks, paired = _sightings(ranking), self._paired(ranking)
        for rank, leak in leaks.items():
            if (
                rank not in paired.values()
                and leak.suspect["alert"]
                and (rank in due or not self._was_cleared_as_a_lead(leak.suspect))
            ):
                self.cases.append(Case(number=len(self.cases) + 1, suspect=leak.suspect))
                paired[len(self.cases)] = rank
        changes: dict[int, Change] = {}
        for case in self.cases:
            if case.number in paired:
                rank = paired[case.number]
                file = CaseFile.of_leak(shown, rank, case.number, self.today)
                changes[case.number] = self._follow(case, leaks[rank].suspect, file, rank in due)
            else:
                successors = {number: leaks[rank] for number, rank in paired.items()}
                changes[case.number] = self._lose(case, ranking, successors)
            self.files[case.number].save(self.book, case.number)
        save_cases(self.book, self.cases)
        add_listed(self.book, shown.cards_at_risk["card"])
        return changes

    @property
    def _known(self) -> list[Case]:
        """The confirmed cases whose purchases the book still has."""
        confirmed = [case for case in self.cases if case.status == "confirmed"]
        return [case for case in confirmed if (case.suspect["window_end"] or self.today) >= self.days[0]]

    def _sighting(self, case: Case) -> Sighting:
        return Sighting(case.suspect, self.files[case.number].victims)

    def _paired(self, ranking: Ranking) -> dict[int, int]:
        """The rank of each case's leak, by the case's number."""
        known = self._known
        paired = {known[min(leak.known_rows)].number: leak.rank for leak in ranking.details if leak.known_rows}
        alerts = {rank: leak for rank, leak in _sightings(ranking).items() if leak.suspect["alert"]}
        others = {case.number: self._sighting(case) for case in self.cases if case.number not in paired}
        for case in self.cases:
            if case.status == "cleared":  # it must not take in the true source, which has the same victims
                others[case.number] = Sighting(case.suspect, frozenset())
        live = {case.number for case in self.cases if case.is_active}
        for number, rank in pair_up(others, alerts, live).items():
            case = self.cases[number - 1]
            if case.status != "cleared" or others[number].group == alerts[rank].group:
                paired[number] = rank
        return paired

    def _new_alerts_near_known(self, ranking: Ranking) -> list[tuple[Case, Sighting]]:
        paired = self._paired(ranking).values()
        new = [leak for rank, leak in _sightings(ranking).items() if rank not in paired]
        return [
            (case, leak)
            for case in self._known
            for leak in new
            if leak.group or case.suspect["kind"] == "group" or leak.shares_a_place(self._sighting(case))
        ]

    def _widen_known(self, doubtful: list[tuple[Case, Sighting]], without_known: Ranking) -> bool:
        is_widened = False
        for whole in _sightings(without_known).values():
            for case, leak in doubtful:
                if whole.is_same_breach(leak) and whole.is_same_breach(self._sighting(case)):
                    case.confirmed_as, is_widened = whole.suspect, True
                    break
        return is_widened

    def _was_cleared_as_a_lead(self, suspect: wording.Row) -> bool:
        """That is, before it had a case."""
        leak = Sighting(suspect, frozenset())
        cleared = [Sighting(verdict.suspect, frozenset()) for verdict in self.verdicts if verdict.case is None]
        return any(lead.group == leak.group and lead.is_same_breach(leak) for lead in cleared)

    def _follow(self, case: Case, suspect: wording.Row, file: CaseFile, is_due: bool) -> Change:
        before, victims_before = case.suspect, case.victims
        if not case.history:
            self.files[case.number] = file
            case.log(self.today, "opened")
            return "new"
        whole = file.following(self.files[case.number], self.days)
        case.suspect = self._with_passed_days(suspect, before, len(whole.evidence) - len(file.evidence))
        self.files[case.number] = whole
        note = _what_moved(before, case.suspect)
        if case.status == "faded" or (case.status == "cleared" and is_due):
            cause = "Its victims have doubled since the check. " if case.status == "cleared" else ""
            case.status = "open"
            case.log(self.today, "reopened", f"{cause}{note}".strip())
            return "grown"
        if case.status == "cleared":
            if not case.is_unexplained:
                case.log(self.today, "unexplained", "No other source explains its victims.")
            return "unchanged"
        if case.victims > victims_before:
            case.log(self.today, "grew", note)
            return "grown"
        if victims_before - case.victims > max(_USUAL_DIP, victims_before / 10):
            note = f"Its victims fell from {victims_before:,} to {case.victims:,}. {note}".strip()
        if note:
            case.log(self.today, "revised", note)
        return "unchanged"

    def _with_passed_days(self, suspect: wording.Row, before: wording.Row, passed_victims: int) -> wording.Row:
        """Once days of a leak's window have left the book, scan sees only the rest of it."""
        if not passed_victims:
            return suspect
        start = {name: before[name] for name in ("window_start", "start_earliest", "start_latest")}
        counts = {name: max(before[name], suspect[name]) for name in ("exposed_cards", "expected_fraud_cards")}
        if before["window_start"] > suspect["window_start"]:
            start = {}
        return suspect | start | counts | {"fraud_cards": suspect["fraud_cards"] + passed_victims}

    def _lose(self, case: Case, ranking: Ranking, successors: dict[int, Sighting]) -> Change:
        """A case that no alert or known breach belongs to keeps its last evidence."""
        last_seen = self._sighting(case)
        self.files[case.number] = self.files[case.number].without_cards()
        case.suspect = case.suspect | {"rank": None, "alert": False}
        if case.status != "confirmed":
            case.suspect |= _odds_now(last_seen, ranking)
        if case.status != "open":
            return "unchanged"
        heirs = [number for number, leak in successors.items() if leak.shared_victims(last_seen) >= 0.5]
        if heirs:
            note = f"Case {heirs[0]} now explains its victims."
        elif case.suspect["window_start"] < self.days[0]:
            note = "Its purchases have passed the book's horizon."
        else:
            note = "It is no longer an alert. Its counts are those of its last day as one."
        case.status = "faded"
        case.log(self.today, "faded", note)
        return "faded"


def _sightings(ranking: Ranking) -> dict[int, Sighting]:
    """The alerts and known breaches, by rank."""
    return {
        row["rank"]: Sighting(row, frozenset(ranking.evidence.filter(rank=row["rank"])["card"]))
        for row in ranking.leaks.iter_rows(named=True)
    }


def _odds_now(case: Sighting, ranking: Ranking) -> wording.Row:
    """Null where it is not even among the suspects."""
    for row in ranking.suspects.filter(~pl.col("alert"), ~pl.col("known")).iter_rows(named=True):
        near_miss = Sighting(row, frozenset())
        if near_miss.group == case.group and near_miss.shares_a_place(case):
            return {name: row[name] for name in ("rank", "score", "probability")}
    return {"score": None, "probability": None}


def _what_moved(before: wording.Row, now: wording.Row) -> str:
    """A change of place, or of whether it has ended. Other dates and a group's merchants move too often to note."""

    def place(suspect: wording.Row) -> object:
        if suspect["kind"] == "group":
            return suspect["group_column"], suspect["group"]
        return set(suspect["merchants"]), set(suspect["terminals"] or ())

    notes = [] if place(before) == place(now) else [f"It now points to {wording.suspect_label(now)}."]
    if now["still_open"] and not before["still_open"]:
        notes.append(f"It had seemed to end on {before['window_end']}, but may still be running.")
    elif before["still_open"] and not now["still_open"]:
        notes.append(f"It now seems to have ended on {now['window_end']}.")
    return " ".join(notes)
