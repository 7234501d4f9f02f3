import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import AsOf, Input, Json, Out, with_input
from cpc.text import counted

if TYPE_CHECKING:
    from cpc.api.detection import Detection

_FINDINGS_SHOWN = 3


@with_input
def command(
    source: Input,
    method: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help=(
                "scan, llr, llr-weekly, count, smoothed-ratio, chi-square, mutual-information, jlh, or a .sql or "
                ".py file."
            ),
        ),
    ] = "scan",
    top: Annotated[int, Option(help="How many suspects to list. Alerts are always listed.")] = 10,
    json: Json = False,
    out: Out = None,
    as_of: AsOf = None,
    reporting_lag: Annotated[
        int, Option(metavar="DAYS", help="With --as-of: the lag assumed where there is no report date.")
    ] = 7,
    known: Annotated[
        Path | None, Option(metavar="FILE", help="Breaches already handled, such as an earlier suspects.csv.")
    ] = None,
    reissue_cost: Annotated[float, Option(help="The cost of replacing a card.")] = 9,
    typical_loss: Annotated[float, Option(help="The loss per defrauded card, where the data has no amounts.")] = 300,
    exploit_start: Annotated[
        str | None, Option(metavar="DATE", help="For llr and its kin: the fraud's first day.")
    ] = None,
    exploit_end: Annotated[str | None, Option(metavar="DATE", help="Its last day.")] = None,
    **options: Any,
) -> None:
    """Find where card data was stolen."""
    options |= {
        "as_of": as_of,
        "reporting_lag": reporting_lag,
        "reissue_cost": reissue_cost,
        "typical_loss": typical_loss,
    }
    options |= {"exploit_start": exploit_start, "exploit_end": exploit_end}
    run(lambda: cpc.detect(source, method=method, top=top, out=out, known=known, **options), _show, json)
    if out:
        print(
            f"Wrote report.html, suspects.csv, result.json and cards-at-risk.csv in {out}. cards-at-risk.csv holds "
            "whole card numbers, so it is readable only by its owner.",
            file=sys.stderr if json else sys.stdout,
        )


def _show(result: "Detection") -> None:
    import polars as pl

    from cpc.report.tables import findings_table, suspects_table

    say(result.conclusion, "bold")
    table(*suspects_table(result.suspects), marked=result.suspects["alert"].to_list())
    first = result.findings.filter(pl.int_range(pl.len()).over("kind") < _FINDINGS_SHOWN)
    more = len(result.findings) - len(first)
    table(
        *findings_table(first),
        title="Other findings, which are not leaks" + f" ({more} more with --out or --json)" * bool(more),
    )
    say("")
    if cards := len(result.cards_at_risk):
        reissue = len(result.cards_at_risk.filter(action="reissue"))
        say(f"Still open: {counted(cards, 'exposed card')}, {reissue:,} to reissue and {cards - reissue:,} to watch.")
    intake = result.intake
    aside = f"; {counted(sum(intake.set_aside.values()), 'row')} set aside" * bool(intake.set_aside)
    for note in (
        *result.ranking.notes,
        f"Read {counted(intake.rows, 'transaction')} with {counted(intake.frauds, 'fraud')}{aside}.",
    ):
        say(note)
