"""cpc.queue"""

from dataclasses import asdict, dataclass
from datetime import date, timedelta
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import InputOptions, Source, as_date, described, open_input
from cpc.api.results import Result, run_record
from cpc.bandits.policies import PolicySource, find_policy
from cpc.detection.pipeline import run_detection
from cpc.detection.warming import warm_up_scan
from cpc.ingest.as_of import keep_known_by
from cpc.ingest.intake import Intake
from cpc.ingest.lists import VERDICTS, read_verdicts, with_input_ids
from cpc.ingest.period import period_of
from cpc.masking import masked
from cpc.progress import notice
from cpc.review.choosing import Chooser
from cpc.review.daily import CHECKS, FOR_LEADS, todays_checks, with_todays_evidence
from cpc.review.leads import leads_in
from cpc.review.segments import Segments
from cpc.review.verdicts import checked_verdicts, due_for_a_check, with_verdicts
from cpc.tables import to_date
from cpc.text import counted

_AHEAD = timedelta(60)


@dataclass(frozen=True)
class Queue(Result):
    """The result of `queue`.

    Attributes:
        today: The day of the list, or None if the input has no rows.
        checks: A suspect's columns, with its `position`, `segment`, `reason` and whether it is only `exploration`.
        intake: What was read.
        doubt: Why the data can't show a breach, if it can't.
    """

    today: date | None
    checks: pl.DataFrame
    intake: Intake
    doubt: str | None

    @property
    def notes(self) -> list[str]:
        """All that was skipped or assumed."""
        return self.intake.notes()

    @property
    def conclusion(self) -> str:
        if self.doubt:
            return self.doubt
        if self.checks.is_empty():
            return "Nothing is worth a check today."
        return f"{counted(len(self.checks), 'merchant')} to check, on data up to {self.today}."

    def _content(self) -> dict[str, Any]:
        return {
            "date": self.today,
            "conclusion": self.conclusion,
            "queue": self.checks.to_dicts(),
            "notes": self.notes,
            "input": asdict(self.intake),
        }


def queue(
    source: Source,
    *,
    verdicts: Source = None,
    budget: int = defaults.BUDGET,
    policy: PolicySource = defaults.POLICY,
    least_chance: float = defaults.LEAST_CHANCE,
    as_of: date | str | None = None,
    seed: int = 0,
    **options: Unpack[InputOptions],
) -> Queue:
    """List the merchants to check today, each with its reason.

    Args:
        source: The transactions: a file, a glob, a folder or a data frame.
        verdicts: Your earlier checks, as a file or a frame of `merchant`, `date` and `verdict`.
        budget: The most checks to list.
        policy: The name of a policy, a .py file or a class, which chooses among leads of one strength.
        least_chance: The probability of a leak below which a check doesn't pay.
        as_of: Use only what was known by the end of this day. Without it, today is the data's last day.
        seed: The same seed gives the same list.
        **options: The input's columns and formats, as in docs/input.md.
    """
    chosen, chooser, as_of = find_policy(policy), Chooser(budget, least_chance, seed), as_date(as_of, "--as-of")
    warm_up_scan()
    with open_input(source, options, verdicts) as opened:
        engine = opened.engine
        past = (
            VERDICTS.to_frame() if verdicts is None else with_input_ids(engine, read_verdicts(verdicts, opened.columns))
        )
        opened.intake.assumptions += keep_known_by(engine, opened.intake, as_of)
        period = period_of(engine)
        today = None if period is None else as_of or to_date(period.last_day)
        past = past.filter(pl.col("date") <= as_of) if as_of else past
        if today and len(late := past.filter(pl.col("date") > today + _AHEAD)):
            place, dated = late.select("place", "date").row(0)
            note = f"{place}: this verdict, dated {dated}, is long after the data. It still counts; check the date."
            notice(note)
            opened.intake.assumptions.append(note)
        checks = CHECKS.to_frame()
        checked = checked_verdicts(engine, past) if today else []
        ranking = run_detection(engine, with_verdicts(FOR_LEADS, checked), opened.intake)
        if today:
            segments = Segments(engine, "transactions")
            leads = due_for_a_check(engine, leads_in(ranking, segments), checked)
            checks = todays_checks(leads, with_todays_evidence(engine, checked), segments, chosen, chooser, today)
        shown = masked([checks, opened.intake, ranking.doubt])
    asked = {
        "verdicts": described(verdicts),
        "budget": budget,
        "policy": chosen.name,
        "least_chance": least_chance,
        "as_of": as_of,
    }
    run = run_record(engine.compute.engine, opened.settings | asked, seed)
    return Queue(run, today, *shown, long_numbers=opened.long_numbers)
