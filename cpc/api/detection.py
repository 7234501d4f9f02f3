"""cpc.detect"""

from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import InputOptions, Source, as_date, described, open_input
from cpc.api.results import ReportedResult, run_record
from cpc.detection.methods import MethodSource, find_method
from cpc.detection.pipeline import run_detection
from cpc.detection.protocol import Ranking, Settings
from cpc.detection.warming import warm_up_scan
from cpc.errors import require
from cpc.ingest.as_of import keep_known_by
from cpc.ingest.intake import Intake
from cpc.ingest.lists import read_known, with_input_ids
from cpc.masking import knowing, masked
from cpc.output import write_csv
from cpc.report.leak_files import LEAK_FILES, write_leak_files
lazy from cpc.report.detection import detection_page


@dataclass(frozen=True)
class Detection(ReportedResult):
    command = "detect"
    files = ("suspects.csv", *LEAK_FILES)

    method: str
    conclusion: str
    ranking: Ranking
    intake: Intake

    @property
    def suspects(self) -> pl.DataFrame:
        return self.ranking.suspects

    @property
    def alerts(self) -> pl.DataFrame:
        return self.suspects.filter("alert")

    @property
    def known_breaches(self) -> pl.DataFrame:
        return self.suspects.filter("known")

    @property
    def evidence(self) -> pl.DataFrame:
        """A row for each victim of each alert and known breach. Its card numbers are whole."""
        return self.ranking.evidence

    @property
    def findings(self) -> pl.DataFrame:
        return self.ranking.findings

    @property
    def cards_at_risk(self) -> pl.DataFrame:
        """The exposed cards that have no fraud yet and are not closed. Their numbers are whole."""
        return self.ranking.cards_at_risk

    @property
    def notes(self) -> list[str]:
        """All that was skipped or assumed, in reading the input and in the search."""
        return self.intake.notes() + self.ranking.notes

    def report(self) -> str:
        with knowing(self.long_numbers):
            return detection_page(self.conclusion, self.ranking, self.intake, self.run)

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.suspects}"

    def _write_tables(self, folder: Path) -> None:
        write_csv(self.suspects, folder / "suspects.csv")
        cost = self.run["settings"]["reissue_cost"]
        write_leak_files(folder, self.conclusion, self.ranking.detailed, self.evidence, self.cards_at_risk, cost)

    def _content(self) -> dict[str, Any]:
        suspects = [
            {key: value for key, value in row.items() if key not in {"terminal", "group"} - {row["kind"]}}
            for row in self.suspects.to_dicts()
        ]
        for row in suspects:
            row["entry_modes"] = row["entry_modes"] and row["entry_modes"].split(", ")
        known = set(self.known_breaches["rank"])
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
            "alerts": [leak for leak in details if leak["rank"] not in known],
            "known_breaches": [leak for leak in details if leak["rank"] in known],
            "findings": self.findings.to_dicts(),
            "cards_at_risk": actions,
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
    reissue_cost: float = defaults.REISSUE_COST,
    typical_loss: float = defaults.LOSS_PER_CARD,
    **options: Unpack[InputOptions],
) -> Detection:
    """Rank the merchants where card data may have been stolen. docs/detect.md describes the options and the result."""
    chosen, as_of = find_method(method), as_date(as_of, "--as-of")
    window = as_date(exploit_start, "--exploit-start"), as_date(exploit_end, "--exploit-end")
    settings = Settings(*window, None, top, reissue_cost, typical_loss)
    is_scan = method == "scan"
    require(is_scan or known is None, f"--known works with scan, and {chosen.name} can't use it. Drop one of the two.")
    Detection.check_out(out, source, known, options.get("fraud_reports"))
    if is_scan:
        warm_up_scan()
    with open_input(source, options, known) as opened:
        engine, intake = opened.engine, opened.intake
        if known is not None:
            settings = replace(settings, known=with_input_ids(engine, read_known(known, opened.columns)))
        notes = keep_known_by(engine, intake, as_of, reporting_lag)
        ranking = run_detection(engine, settings, intake, chosen)
        ranking, intake = replace(ranking, notes=[*notes, *ranking.notes]).masked(), masked(intake)
    asked = {"method": chosen.name, "top": top, "exploit_start": window[0], "exploit_end": window[1], "as_of": as_of}
    asked |= {
        "reporting_lag": reporting_lag,
        "known": described(known),
        "reissue_cost": reissue_cost,
        "typical_loss": typical_loss,
    }
    result = Detection(
        run_record(engine.compute.engine, opened.settings | asked | ranking.settings),
        chosen.name,
        ranking.conclusion,
        ranking,
        intake,
        long_numbers=opened.long_numbers,
    )
    if out is not None:
        result.write(out)
    return result
