"""cpc.queue"""

from dataclasses import asdict, dataclass
from datetime import date, timedelta
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import InputOptions, Source, as_date, described, open_input
from cpc.api.results import Result, run_record
from cpc.bandits.policies import PolicySource, find_policy
from cpc.detection.warming import warm_up_scan
from cpc.ingest.as_of import define_transactions
from cpc.ingest.intake import Intake
from cpc.ingest.lists import VERDICTS, read_verdicts, with_input_ids
from cpc.ingest.period import period_of
from cpc.ingest.traceability import check_frauds_in_period, why_untraceable
from cpc.masking import masked
from cpc.progress import notice
from cpc.review.daily import CHECKS, todays_checks
from cpc.review.selection import Desk
from cpc.tables import to_date
from cpc.text import counted

_AHEAD = timedelta(60)


@dataclass(frozen=True)
class Queue(Result):
    today: date | None
    checks: pl.DataFrame
    intake: Intake
    doubt: str | None  # why the data can't show a breach, if it can't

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
    """Today's merchants to check, each with its reason. Today is `as_of`, or else the data's last day."""
    chosen, desk, as_of = find_policy(policy), Desk(budget, least_chance, seed), as_date(as_of, "--as-of")
    warm_up_scan()
    with open_input(source, options, verdicts) as opened:
        engine = opened.engine
        past = (
            VERDICTS.to_frame() if verdicts is None else with_input_ids(engine, read_verdicts(verdicts, opened.columns))
        )
        define_transactions(engine, "loaded", as_of)
        check_frauds_in_period(engine)
        period = period_of(engine)
        today = None if period is None else as_of or to_date(period.last_day)
        past = past.filter(pl.col("date") <= as_of) if as_of else past
        if today and len(late := past.filter(pl.col("date") > today + _AHEAD)):
            place, dated = late.select("place", "date").row(0)
            note = f"{place}: this verdict, dated {dated}, is long after the data. It still counts; check the date."
            notice(note)
            opened.intake.assumptions.append(note)
        checks = todays_checks(engine, past, chosen, desk, today) if today else CHECKS.to_frame()
        doubt = None if checks["alert"].any() else why_untraceable(engine, opened.intake, by_scan=True)
        shown = masked([checks, opened.intake, doubt])
    asked = {
        "verdicts": described(verdicts),
        "budget": budget,
        "policy": chosen.name,
        "least_chance": least_chance,
        "as_of": as_of,
    }
    run = run_record(engine.compute.engine, opened.settings | asked, seed)
    return Queue(run, today, *shown, long_numbers=opened.long_numbers)
