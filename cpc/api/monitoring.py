"""cpc.monitor"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.casework import Cases
from cpc.api.detection import fit_to_show
from cpc.api.inputs import InputOptions, Opened, Source, as_date, as_list, described, open_input
from cpc.api.results import run_record
from cpc.bandits.policies import PolicySource, find_policy
from cpc.book import cards, storage
from cpc.book.purchases.loading import Purchases
from cpc.book.records import LastRun
from cpc.book.summary import Summary
from cpc.book.updating import CaseUpdate
from cpc.book.wording import what_changed
from cpc.detection.protocol import Settings
from cpc.detection.warming import warm_up_scan
from cpc.errors import require
from cpc.ingest.as_of import keep_known_by
from cpc.ingest.card_lists import read_card_status, status_as_of
from cpc.ingest.period import period_of
from cpc.masking import masked
from cpc.review.choosing import Chooser
from cpc.review.daily import todays_checks
from cpc.review.leads import LEADS, leads_in
from cpc.review.segments import Segments
from cpc.tables import to_date

_STALE_DAYS = 3
_LEAST_HORIZON, _MOST_HORIZON = 30, 3_660  # days; fraud follows a leak by weeks


@dataclass(frozen=True, repr=False)
class Monitoring(Cases):
    """The result of `monitor`: all that `case` gives, with each case's `change`, and the day's checks.

    Attributes:
        checks: The merchants to check today, as `queue` lists them, with the `case` of each that has one.
        files_read: How many of the input's files were new or changed.
    """

    command = "monitor"

    checks: pl.DataFrame
    files_read: int

    def _content(self) -> dict[str, Any]:
        read = {"files_read": self.files_read, "input": asdict(self.intake)}
        return super()._content() | {"checks": self.checks.to_dicts()} | read


def monitor(
    source: Source,
    *,
    book: str | Path,
    as_of: date | str | None = None,
    out: str | Path | None = None,
    card_status: Source = None,
    horizon: int | None = None,
    forget: str | Path | Sequence[str | Path] | None = None,
    reread: bool = False,
    reporting_lag: int = defaults.REPORTING_LAG,
    reissue_cost: float = defaults.REISSUE_COST,
    typical_loss: float = defaults.LOSS_PER_CARD,
    budget: int = defaults.BUDGET,
    policy: PolicySource = defaults.POLICY,
    least_chance: float = defaults.LEAST_CHANCE,
    seed: int = 0,
    **options: Unpack[InputOptions],
) -> Monitoring:
    """Add the new files to a book, bring its cases up to date, and say what has changed.

    Args:
        source: The transactions: usually a folder of daily files. A file, a glob or a data frame works too.
        book: The book's folder. The first run creates it.
        as_of: Use only what was known by the end of this day. It can't be before the last run's day.
        out: A folder for the report, the evidence and the lists of cards.
        card_status: The issuer's card file, or a frame of it. The book keeps the last one that it was given.
        horizon: The days of purchases to keep. The book remembers it; at first it is 365.
        forget: The names of files that were removed from the input, and whose purchases the book should drop.
        reread: Drop the book's purchases and read all of the input again. Cases and verdicts are kept.
        reporting_lag: With `as_of`, the days until a fraud is known, where the data has no report dates.
        reissue_cost: The cost of replacing one card.
        typical_loss: The loss on a card with fraud, where the data has no amounts.
        budget: The most checks to list.
        policy: The name of a review policy, a .py file or a class.
        least_chance: The probability of a leak below which a check doesn't pay.
        seed: The same seed gives the same checks.
        **options: The input's columns and formats, as in docs/input.md.
    """
    folder, as_of = Path(book).expanduser(), as_date(as_of, "--as-of")
    chosen, chooser = find_policy(policy), Chooser(budget, least_chance, seed)
    settings = Settings(top=LEADS, reissue_cost=reissue_cost, typical_loss=typical_loss)
    require(
        horizon is None or _LEAST_HORIZON <= horizon <= _MOST_HORIZON,
        f"--horizon is {horizon}; give {_LEAST_HORIZON} to {_MOST_HORIZON:,} days.",
    )
    storage.check_apart(folder, out)
    Monitoring.check_out(out, source, card_status, options.get("fraud_reports"))
    warm_up_scan()
    with storage.writing(folder, may_create=True) as kept:
        previous = LastRun.find(kept)
        _check_not_earlier(as_of, previous, folder)
        horizon = horizon or (previous.horizon if previous else defaults.HORIZON_DAYS)
        purchases = Purchases(kept, horizon, as_of, reread, [Path(name) for name in as_list(forget or [])])
        with open_input(source, options, card_status, load=purchases.load) as opened:
            engine = opened.engine
            notes = _read_card_status(kept, opened, card_status, as_of)
            notes += keep_known_by(engine, opened.intake, as_of, reporting_lag)
            period = period_of(engine)
            require(
                period, f"The input has no purchases{f' by {as_of}' if as_of else ''}, so there is nothing to keep."
            )
            assert period is not None
            today = to_date(period.last_day)

            notes += _on_stale_data(today, as_of)
            days = [to_date(day) for day in engine.query("SELECT day FROM days ORDER BY day")["day"]]
            update = CaseUpdate(kept, today, days)
            ranking = update.search(engine, settings, opened.intake)
            segments, verdicts = Segments(engine, "transactions"), [verdict.plain() for verdict in update.verdicts]
            leads = leads_in(ranking, segments)
            due = update.due_for_a_check(engine, ranking, leads)
            shown = fit_to_show(ranking, notes, opened, export_columns=True)
            changes = update.apply(ranking, shown, {lead.suspect["rank"] for lead in due})
            checks = update.with_case_numbers(todays_checks(due, verdicts, segments, chosen, chooser, today))

            intake, suspects = masked(opened.intake), [lead.suspect for lead in leads]
            counts = replace(intake, assumptions=[])  # those notes are about this run's files
            LastRun(day=today, horizon=horizon, reissue_cost=reissue_cost, intake=counts, leads=suspects).save(kept)
            summary, checks = Summary.of(kept, update.cases).with_changes(changes), masked(checks)
    asked: dict[str, Any] = {"book": described(book), "as_of": as_of, "horizon": horizon}
    asked["card_status"] = described(card_status)
    asked |= {"reporting_lag": reporting_lag, "reissue_cost": reissue_cost, "typical_loss": typical_loss}
    asked |= {"checks": budget, "policy": chosen.name, "least_chance": least_chance}
    result = Monitoring(
        run_record(engine.compute.engine, opened.settings | asked, seed),
        today=as_of or today,
        last_day=today,
        conclusion=what_changed(summary.cases, summary.history.filter(date=today), shown.doubt),
        summary=summary,
        intake=intake,
        reissue_cost=reissue_cost,
        notes=intake.notes() + shown.notes,
        checks=checks,
        files_read=purchases.files_read,
        long_numbers=opened.long_numbers,
    )
    if out is not None:
        result.write(out)
    return result


def _check_not_earlier(as_of: date | None, previous: LastRun | None, folder: Path) -> None:
    if as_of and previous:
        require(
            as_of >= previous.day,
            f"--as-of is {as_of}, but the book in {folder} has reached {previous.day}, and it can't go back. Use "
            "`cpc detect --as-of` to see an earlier day, or start another book.",
        )


def _on_stale_data(last_day: date, as_of: date | None) -> list[str]:
    days = (as_of - last_day).days if as_of else 0
    require(days <= 366, f"--as-of is {as_of}, over a year after the last purchase, on {last_day}. Check the date.")
    return [f"The last purchase is on {last_day}, {days} days before --as-of."] if days > _STALE_DAYS else []


def _read_card_status(book: storage.Book, opened: Opened, source: Source, as_of: date | None) -> list[str]:
    notes: list[str] = []
    if source is not None:
        status = status_as_of(read_card_status(opened.engine, source, opened.export.staged, notes), as_of)
        assert status is not None
        cards.save_card_status(book, status)
    return notes
