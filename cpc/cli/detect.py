from typing import Any

lazy import polars as pl

import cpc
from cpc import defaults
from cpc.cli.display import is_narrow, run, say, table
from cpc.cli.leaks import LEAK_OPTIONS, say_leak, say_stakes, say_what_was_read, say_written
from cpc.cli.options import INPUT, Input, Json, Out, optional, passes_on, preset
lazy from cpc.api.detection import Detection
lazy from cpc.report.tables import findings_table, suspects_table

_FINDINGS_SHOWN, _LEAKS_DETAILED = 3, 10


@passes_on(
    method=preset(
        defaults.METHOD,
        "scan, llr, llr-weekly, count, smoothed-ratio, chi-square, mutual-information, jlh, or a .sql or .py file.",
        "NAME|FILE",
    ),
    top=preset(defaults.TOP, "How many suspects to list. Alerts are always listed."),
    **LEAK_OPTIONS,
    exploit_start=optional("DATE", "For llr and its kin: the fraud's first day."),
    exploit_end=optional("DATE", "Its last day."),
    **INPUT,
)
def command(source: Input, json: Json = False, out: Out = None, **options: Any) -> None:
    """Find where card data was stolen."""
    result = run(lambda: cpc.detect(source, out=out, export_columns=out is not None, **options), _show, json)
    say_written(result, out, json)


def _show(result: Detection) -> None:
    say(result.conclusion, "bold")
    say_stakes(result)
    leaks = result.ranking.detailed.head(_LEAKS_DETAILED)
    for row in leaks.iter_rows(named=True):
        say_leak(result, row)
    rest = result.suspects.filter(~pl.col("rank").is_in(leaks["rank"].implode()))
    if is_narrow() and not rest["alert"].any():  # near misses' names matter more than their dates
        rest = rest.with_columns(window_start=None)
    table(*suspects_table(rest), title="Other suspects" if len(leaks) else "", marked=rest["alert"].to_list())
    first = result.findings.filter(pl.int_range(pl.len()).over("kind") < _FINDINGS_SHOWN)
    title = "Other findings, which are not leaks"
    if more := len(result.findings) - len(first):
        title += f" ({more} more with --out or --json)"
    table(*findings_table(first), title=title)
    say_what_was_read(result)
