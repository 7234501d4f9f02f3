from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import SEED, Json, passes_on
lazy from cpc.api.calibration import Calibration
lazy from cpc.report.tables import fit_table


@passes_on(seed=SEED)
def command(
    profile: Annotated[Path, Argument(help="A file that cpc profile wrote.")],
    out: Annotated[Path, Option(metavar="FILE", help="Write the scenario here, as TOML.")],
    report: Annotated[bool, Option("--report", help="Also draw the fit, in an .html file of the same name.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Fit a scenario to a profile: a synthetic twin of real data."""

    def show(result: Calibration) -> None:
        table(*fit_table(result.figures), marked=(~result.figures["matched"]).to_list())
        say("")
        written = f"{out} and {out.with_suffix('.html')}" if report else out
        say(f"{result.conclusion} Wrote {written}.")

    run(lambda: cpc.calibrate(profile, out=out, report=report, **options), show, json)
