"""cpc.check"""

from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.detection import Detection, fit_to_show
from cpc.api.inputs import InputOptions, Opened, Source, as_date, described, open_input
from cpc.api.knowledge import Knowledge
from cpc.api.results import run_record
from cpc.detection.pipeline import run_check
from cpc.detection.protocol import Settings
from cpc.detection.tips import CommonPoint, Missed, Tip
from cpc.detection.warming import warm_up_scan
from cpc.errors import require
from cpc.ingest.card_lists import read_cards
from cpc.ingest.lists import with_input_ids
from cpc.masking import knowing, masked
from cpc.text import counted
lazy from cpc.report.detection import detection_page


@dataclass(frozen=True, repr=False)
class Check(Detection):
    """The result of `check`: a `Detection` whose one suspect is the merchant or the cards that were asked about.

    Attributes:
        missed: The largest leak that could have been missed. None for an alert or a known breach.
        common_point: For a list of cards, how many were used at the suspect. None if they have nothing in common.
    """

    command = "check"

    missed: Missed | None
    common_point: CommonPoint | None

    @property
    def suspect(self) -> dict[str, Any]:
        """The one row of `suspects`."""
        return self.suspects.row(0, named=True)

    def report(self) -> str:
        with knowing(self.long_numbers):
            return detection_page(self.conclusion, self.ranking, self.intake, self.run, self.reissue_cost, "check")

    def _content(self) -> dict[str, Any]:
        answer = {"missed": self.missed, "common_point": self.common_point}
        return super()._content() | {key: value and asdict(value) for key, value in answer.items()}


def check(
    source: Source,
    *,
    at: str | int | None = None,
    card_list: Source = None,
    from_: date | str | None = None,
    to: date | str | None = None,
    prior: float = defaults.TIP_PRIOR,
    out: str | Path | None = None,
    as_of: date | str | None = None,
    reporting_lag: int = defaults.REPORTING_LAG,
    known: Source = None,
    card_status: Source = None,
    reissue_cost: float = defaults.REISSUE_COST,
    typical_loss: float = defaults.LOSS_PER_CARD,
    export_columns: bool = True,
    **options: Unpack[InputOptions],
) -> Check:
    """Answer a tip: a merchant that is said to have leaked, or a list of cards that are said to be exposed.

    Args:
        source: The transactions: a file, a glob, a folder or a data frame.
        at: The merchant's id or name, or a brand or other group.
        card_list: In place of `at`, the cards: a file, a frame or a list of ids.
        from_: The first day of the leak, if the tip gives it. `from` is a word of Python's own.
        to: Its last day.
        prior: The probability that the tip is true, before the data is seen.
        out: A folder for the report and the tables.
        as_of: Use only what was known by the end of this day.
        reporting_lag: With `as_of`, the days until a fraud is known, where the data has no report dates.
        known: Breaches that are already handled, as a file or a frame.
        card_status: The issuer's card file, or a frame of it. Closed cards are never listed.
        reissue_cost: The cost of replacing one card.
        typical_loss: The loss on a card with fraud, where the data has no amounts.
        export_columns: Add the export's own columns to the evidence, and its accounts to the cards at risk.
        **options: The input's columns and formats, as in docs/input.md.
    """
    require((at is None) != (card_list is None), "Give one tip to check: --at MERCHANT or --card-list FILE.")
    tip = Tip(first_day=as_date(from_, "--from"), last_day=as_date(to, "--to"), prior=prior)
    settings = Settings(reissue_cost=reissue_cost, typical_loss=typical_loss)
    knowledge = Knowledge(known, card_status, as_date(as_of, "--as-of"), reporting_lag)
    Check.check_out(out, source, card_list, known, card_status, options.get("fraud_reports"))
    warm_up_scan()
    with open_input(source, options, card_list, known, card_status) as opened:
        settings, notes = knowledge.apply(opened, settings)
        if at is None:
            tip = replace(tip, cards=_listed_cards(opened, card_list, notes))
        else:
            tip = replace(tip, merchant=with_input_ids(opened.engine, pl.DataFrame({"merchant": [str(at)]})).item())
        answer = run_check(opened.engine, settings, opened.intake, tip)
        ranking, intake = fit_to_show(answer.ranking, notes, opened, export_columns), masked(opened.intake)
        asked = {"at": masked(tip.merchant), "card_list": described(card_list), "from": tip.first_day}
    asked |= {"to": tip.last_day, "prior": prior, "method": "scan", **knowledge.record()}
    asked |= {"reissue_cost": reissue_cost, "typical_loss": typical_loss}
    run = run_record(opened.engine.compute.engine, opened.settings | asked | ranking.settings)
    found = (ranking.conclusion, ranking, intake, answer.missed, answer.common_point)
    result = Check(run, "scan", *found, long_numbers=opened.long_numbers)
    if out is not None:
        result.write(out)
    return result


def _listed_cards(opened: Opened, card_list: Source, notes: list[str]) -> pl.Series:
    cards = read_cards(opened.engine, card_list, opened.export.staged, notes)
    if cards.others:
        notes.append(f"The list has {counted(cards.others, 'more card')} with no transactions here, not checked.")
    return cards.ours
