import os
import sys
from typing import Any

lazy import polars as pl

import cpc
from cpc import defaults
from cpc.cli.display import run, say, say_notes, table
from cpc.cli.options import AS_OF, INPUT, REISSUE_COST, Input, Json, Out, optional, passes_on, preset
from cpc.text import counted, printable
lazy from cpc.api.detection import Detection
lazy from cpc.detection import wording
lazy from cpc.report.tables import findings_table, suspects_table

_FINDINGS_SHOWN, _ALERTS_DETAILED = 3, 10


@passes_on(
    method=preset(
        defaults.METHOD,
        "scan, llr, llr-weekly, count, smoothed-ratio, chi-square, mutual-information, jlh, or a .sql or .py file.",
        "NAME|FILE",
    ),
    top=preset(defaults.TOP, "How many suspects to list. Alerts are always listed."),
    as_of=AS_OF,
    reporting_lag=preset(defaults.REPORTING_LAG, "With --as-of: the lag where there is no report date.", "DAYS"),
    known=optional("FILE", "Breaches already handled, such as an earlier suspects.csv."),
    reissue_cost=REISSUE_COST,
    typical_loss=preset(defaults.LOSS_PER_CARD, "The loss per defrauded card, where the data has no amounts."),
    exploit_start=optional("DATE", "For llr and its kin: the fraud's first day."),
    exploit_end=optional("DATE", "Its last day."),
    **INPUT,
)
def command(source: Input, json: Json = False, out: Out = None, **options: Any) -> None:
    """Find where card data was stolen."""
    run(lambda: cpc.detect(source, out=out, **options), _show, json)
    if out:
        # A file's mode protects nothing on Windows.
        care = (
            "so keep it in a folder that only you can read"
            if os.name == "nt"
            else "so it is readable only by its owner"
        )
        print(
            printable(f"Wrote the report and tables in {out}. cards-at-risk.csv holds whole card numbers, {care}."),
            file=sys.stderr if json else sys.stdout,
        )


def _show(result: Detection) -> None:
    say(result.conclusion, "bold")
    table(*suspects_table(result.suspects), marked=result.suspects["alert"].to_list())
    for row in result.alerts.head(_ALERTS_DETAILED).iter_rows(named=True):
        if details := f"{wording.date_ranges(row)} {wording.pattern(row) if row['rank'] > 1 else ''}".strip():
            say(f"Alert {row['rank']}: {details}")
    first = result.findings.filter(pl.int_range(pl.len()).over("kind") < _FINDINGS_SHOWN)
    more = len(result.findings) - len(first)
    table(
        *findings_table(first),
        title="Other findings, which are not leaks" + f" ({more} more with --out or --json)" * bool(more),
    )
    say("")
    if cards := len(result.cards_at_risk):
        reissue = len(result.cards_at_risk.filter(action="reissue"))
        say(f"At risk: {counted(cards, 'exposed card')}, {reissue:,} to reissue and {cards - reissue:,} to watch.")
    intake = result.intake
    aside = f"; {counted(sum(intake.set_aside.values()), 'row')} set aside" * bool(intake.set_aside)
    say_notes(intake.notes())
    for note in (
        *(note for note in result.ranking.notes if note != result.conclusion),
        f"Read {counted(intake.rows, 'transaction')} with {counted(intake.frauds, 'fraud')}{aside}.",
    ):
        say(note)
