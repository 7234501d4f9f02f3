"""cpc.detect"""

from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import InputOptions, Opened, Source, as_date, open_input
from cpc.api.knowledge import Knowledge
from cpc.api.results import ReportedResult, run_record
from cpc.detection.methods import MethodSource, find_method
from cpc.detection.pipeline import run_detection
from cpc.detection.protocol import Ranking, Settings
from cpc.detection.stakes import Stakes
from cpc.detection.warming import warm_up_scan
from cpc.errors import require
from cpc.ingest.intake import Intake
from cpc.masking import knowing, masked
from cpc.output import write_csv
from cpc.report.leak_files import LEAK_FILES, write_leak_files
lazy from cpc.report.detection import detection_page


@dataclass(frozen=True)
class Detection(ReportedResult):
    """The result of `detect`. docs/detect.md describes each table's columns.

    Attributes:
        method: The method's name.
        conclusion: The answer, in a few sentences.
        ranking: The tables that the properties below give, and the data behind the report's charts.
        intake: What was read: the columns, the numbers of rows and frauds, and what was set aside.
    """

    command = "detect"
    files = ("suspects.csv", *LEAK_FILES)

    method: str
    conclusion: str
    ranking: Ranking
    intake: Intake

    @property
    def suspects(self) -> pl.DataFrame:
        """The alerts, then the known breaches, then the best of the rest."""
        return self.ranking.suspects

    @property
    def alerts(self) -> pl.DataFrame:
        """The suspects that more likely leaked than not, and were not known before."""
        return self.suspects.filter("alert")

    @property
    def known_breaches(self) -> pl.DataFrame:
        """The suspects that were passed as `known`."""
        return self.suspects.filter("known")

    @property
    def evidence(self) -> pl.DataFrame:
        """A row for each victim of each alert and known breach. Its card numbers are whole."""
        return self.ranking.evidence

    @property
    def findings(self) -> pl.DataFrame:
        """What stands out and is no leak, such as a merchant where stolen cards are tested."""
        return self.ranking.findings

    @property
    def cards_at_risk(self) -> pl.DataFrame:
        """The exposed cards that have no fraud yet and are not closed. Their numbers are whole."""
        return self.ranking.cards_at_risk

    @property
    def stakes(self) -> Stakes:
        """The money lost and at risk over all the leaks, and the cost of reissuing."""
        return Stakes.of(self.evidence, self.cards_at_risk, self.reissue_cost)

    @property
    def reissue_cost(self) -> float:
        """For one card."""
        return float(self.run["settings"]["reissue_cost"])

    @property
    def notes(self) -> list[str]:
        """All that was skipped or assumed, in reading the input and in the search."""
        return self.intake.notes() + self.ranking.notes

    def report(self) -> str:
        with knowing(self.long_numbers):
            return detection_page(self.conclusion, self.ranking, self.intake, self.run, self.reissue_cost)

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.suspects}"

    def _write_tables(self, folder: Path) -> None:
        write_csv(self.suspects, folder / "suspects.csv")
        leaks = self.ranking.detailed
        write_leak_files(folder, self.conclusion, leaks, self.evidence, self.cards_at_risk, self.reissue_cost)

    def _content(self) -> dict[str, Any]:
        suspects = [
            {key: value for key, value in row.items() if key not in {"terminal", "group"} - {row["kind"]}}
            for row in self.suspects.to_dicts()
        ]
        for row in suspects:
            row["entry_modes"] = row["entry_modes"] and row["entry_modes"].split(", ")
        alerts, known = set(self.alerts["rank"]), set(self.known_breaches["rank"])
        details = [
            {
                "rank": leak.rank,
                "shops": leak.shops,
                "lost": leak.lost,
                "open_cards": leak.open_cards,
                "expected_loss": leak.at_risk,
                "currency": leak.currency,
                "explained_away": leak.explained_away.to_dicts(),
            }
            for leak in self.ranking.details
        ]
        actions = {action: len(self.cards_at_risk.filter(action=action)) for action in ("reissue", "watch")}
        return {
            "method": self.method,
            "conclusion": self.conclusion,
            "suspects": suspects,
            "alerts": [leak for leak in details if leak["rank"] in alerts],
            "known_breaches": [leak for leak in details if leak["rank"] in known],
            "findings": self.findings.to_dicts(),
            "cards_at_risk": actions,
            "stakes": asdict(self.stakes),
            "notes": self.notes,
            "input": asdict(self.intake),
        }


def detect(
    source: Source,
    *,
    method: MethodSource = defaults.METHOD,
    top: int = defaults.TOP,
    out: str | Path | None = None,
    exploit_start: date | str | None = None,
    exploit_end: date | str | None = None,
    as_of: date | str | None = None,
    reporting_lag: int = defaults.REPORTING_LAG,
    known: Source = None,
    card_status: Source = None,
    reissue_cost: float = defaults.REISSUE_COST,
    typical_loss: float = defaults.LOSS_PER_CARD,
    export_columns: bool = True,
    **options: Unpack[InputOptions],
) -> Detection:
    """Rank the merchants where card data may have been stolen.

    Args:
        source: The transactions: a file, a glob, a folder or a data frame.
        method: The name of a method, a .sql or .py file, or a function that scores merchants.
        top: How many suspects to list. Alerts and known breaches are always listed.
        out: A folder for the report and the tables.
        exploit_start: For `llr` and its kin, the first day of the fraud.
        exploit_end: Its last day.
        as_of: Use only what was known by the end of this day.
        reporting_lag: With `as_of`, the days until a fraud is known, where the data has no report dates.
        known: Breaches that are already handled, as a file or a frame. An earlier suspects.csv will do.
        card_status: The issuer's card file, or a frame of it. Closed cards are never listed.
        reissue_cost: The cost of replacing one card.
        typical_loss: The loss on a card with fraud, where the data has no amounts.
        export_columns: Add the export's own columns to the evidence, and its accounts to the cards at risk. That
            reads the export again, where there is a leak.
        **options: The input's columns and formats, as in docs/input.md.
    """
    chosen = find_method(method)
    window = as_date(exploit_start, "--exploit-start"), as_date(exploit_end, "--exploit-end")
    settings = Settings(*window, None, top, reissue_cost, typical_loss)
    knowledge = Knowledge(known, card_status, as_date(as_of, "--as-of"), reporting_lag)
    is_scan = method == "scan"
    for option, given in (("--known", known), ("--card-status", card_status)):
        require(
            is_scan or given is None, f"{option} works with scan, and {chosen.name} can't use it. Drop one of them."
        )
    Detection.check_out(out, source, known, card_status, options.get("fraud_reports"))
    if is_scan:
        warm_up_scan()
    with open_input(source, options, known, card_status, every_column=chosen.is_users) as opened:
        settings, notes = knowledge.apply(opened, settings)
        ranking = run_detection(opened.engine, settings, opened.intake, chosen)
        ranking, intake = fit_to_show(ranking, notes, opened, export_columns), masked(opened.intake)
    asked = {"method": chosen.name, "top": top, "exploit_start": window[0], "exploit_end": window[1]}
    asked |= knowledge.record() | {"reissue_cost": reissue_cost, "typical_loss": typical_loss}
    run = run_record(opened.engine.compute.engine, opened.settings | asked | ranking.settings)
    result = Detection(run, chosen.name, ranking.conclusion, ranking, intake, long_numbers=opened.long_numbers)
    if out is not None:
        result.write(out)
    return result


def fit_to_show(ranking: Ranking, notes: list[str], opened: Opened, export_columns: bool) -> Ranking:
    """With the notes, accounts and the export's own columns. Only the columns of cards and accounts are not masked."""
    shown = replace(ranking, notes=[*notes, *ranking.notes]).masked()
    if not (export_columns and ranking.details):
        return shown
    both = pl.concat([table.select("card", "account") for table in (shown.evidence, shown.cards_at_risk)])
    accounts = opened.export.with_accounts(both.unique("card"))
    added = opened.export.beside(ranking.evidence).drop(ranking.evidence.columns)
    own_columns = opened.export.masked(added, opened.long_numbers)
    return replace(
        shown,
        evidence=shown.evidence.update(accounts, on="card").hstack(own_columns),
        cards_at_risk=shown.cards_at_risk.update(accounts, on="card"),
    )
