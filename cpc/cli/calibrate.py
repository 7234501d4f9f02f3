from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import Json, Seed

if TYPE_CHECKING:
    from cpc.api.calibration import Calibration


def command(
    profile: Annotated[Path, Argument(help="A file that cpc profile wrote.")],
    out: Annotated[Path, Option(metavar="FILE", help="Write the scenario here, as TOML.")],
    report: Annotated[bool, Option("--report", help="Also draw the fit, in an .html file of the same name.")] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Fit a scenario to a profile: a synthetic twin of real data."""

    def show(result: "Calibration") -> None:
        from cpc.report.tables import fit_table

        table(*fit_table(result.figures), marked=(~result.figures["matched"]).to_list())
        say("")
        say(f"{result.conclusion} Wrote {out}{f' and {out.stem}.html' * report}.")

    run(lambda: cpc.calibrate(profile, out=out, report=report, seed=seed), show, json)
