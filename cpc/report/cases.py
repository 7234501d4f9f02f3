"""The page of `cpc monitor` and `cpc case`, and the tables that it shares with the terminal."""

from datetime import date

import polars as pl

from cpc.book.summary import Summary
from cpc.detection import wording
from cpc.detection.protocol import Ranking
from cpc.ingest.intake import Intake
from cpc.report.tables import Table, number, short_percent
lazy from cpc.report.detection import detection_page


def cases_page(
    conclusion: str, summary: Summary, intake: Intake, run: wording.Row, reissue_cost: float, today: date
) -> str:
    """detect's page, with the cases in place of the alerts."""
    status = pl.col("status")
    described = summary.cases.filter(pl.col("case").is_in([leak.rank for leak in summary.details]))
    suspects = described.with_columns(rank="case", alert=status == "open", known=status == "confirmed")
    ranking = Ranking(suspects, cards_at_risk=summary.cards, evidence=summary.evidence, details=summary.details)
    tables = {"cases": cases_table(summary.cases), "history": history_table(summary.history)}
    return detection_page(conclusion, ranking, intake, run, reissue_cost, "cases", today=today, **tables)


def cases_table(cases: pl.DataFrame) -> Table:
    headers = [">case", "status", "suspect", ">probability", "leak window", ">victims", ">to reissue", "opened"]
    return headers, [
        [
            str(row["case"]),
            row["status"],
            wording.short_label(row),
            "" if row["status"] in ("confirmed", "cleared") else _probability(row["probability"]),
            wording.window(row),
            number(row["fraud_cards"]),
            number(row["cards_to_reissue"] or None),
            str(row["opened_on"]),
        ]
        for row in cases.iter_rows(named=True)
    ]


def history_table(history: pl.DataFrame) -> Table:
    """The newest event comes last. Of a run of days on which a case only grew, the last is shown."""
    only_grew = (pl.col("event") == "grew") & pl.col("note").eq("")
    shown = history.filter(~(only_grew & only_grew.shift(-1, fill_value=False).over("case")))
    has_several = history["case"].n_unique() > 1
    return [">case", "date", "event", ">victims", ">probability", "note"], [
        [
            str(row["case"]) if has_several else "",
            str(row["date"]),
            row["event"],
            number(row["victims"]),
            _probability(row["probability"]),
            row["note"],
        ]
        for row in shown.iter_rows(named=True)
    ]


def _probability(probability: float | None) -> str:
    return "" if probability is None else short_percent(probability)
