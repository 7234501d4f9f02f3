"""The files that hold whole card numbers: the evidence, the cards at risk, and a workbook with both."""

from pathlib import Path

import polars as pl

from cpc.output import write_csv
lazy from cpc.report.workbook import write_workbook

CARDS_FILE, EVIDENCE_FILE, WORKBOOK_FILE = "cards-at-risk.csv", "evidence.csv", "evidence.xlsx"
LEAK_FILES = (CARDS_FILE, EVIDENCE_FILE, WORKBOOK_FILE)


def write_leak_files(
    folder: Path,
    conclusion: str,
    leaks: pl.DataFrame,
    evidence: pl.DataFrame,
    cards_at_risk: pl.DataFrame,
    reissue_cost: float,
    key: str = "rank",
) -> None:
    """Write LEAK_FILES, which only their owner can read. Where there are no `leaks`, there is no workbook.

    `leaks` has the columns of SUSPECTS, `evidence` those of EVIDENCE and any more, and `cards_at_risk` those of
    CARDS_AT_RISK. In all three, the column `key` says which leak a row belongs to. `reissue_cost` is for one card.
    """
    times = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S%.f")  # a form that spreadsheets read as a time
    write_csv(evidence.with_columns(times), folder / EVIDENCE_FILE, whole_cards=True)
    write_csv(cards_at_risk, folder / CARDS_FILE, whole_cards=True)
    if len(leaks):
        write_workbook(folder / WORKBOOK_FILE, conclusion, leaks, evidence, cards_at_risk, reissue_cost, key)
