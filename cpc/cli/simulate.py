from pathlib import Path
from typing import Annotated, Any

from typer import Option

import cpc
from cpc import defaults
from cpc.cli.display import run, say
from cpc.cli.options import COMPUTE, SEED, Json, ScenarioName, Set, passes_on, preset
from cpc.text import counted
lazy from cpc.api.simulation import Simulation
lazy from cpc.scenario.loading import parse_overrides


@passes_on(seed=SEED, format=preset(defaults.FILE_FORMAT, "parquet, csv or jsonl.", "NAME"), **COMPUTE)
def command(
    scenario: ScenarioName,
    out: Annotated[Path, Option(metavar="DIR", help="Write the world here.")],
    set: Set = None,
    export: Annotated[
        bool, Option("--export", help="Write it as an analyst would get it: daily CSV files, claims and cards.")
    ] = False,
    report: Annotated[bool, Option("--report", help="Also draw the world in report.html.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Simulate a world of cards, merchants and fraud."""

    def show(result: Simulation) -> None:
        written = f"{out}, with report.html" if report else out
        say(
            f"Simulated {result.scenario.name}: {counted(result.rows, 'transaction')}, "
            f"{counted(result.frauds, 'fraud')}, "
            f"{counted(len(result.truth.breaches), 'breach', 'breaches')}. Wrote {written}."
        )
        if export:
            say("It holds a file per day in transactions/, claims.csv and cards.csv. The answers are in truth/.")

    overrides = parse_overrides(set or [])
    run(lambda: cpc.simulate(scenario, out, overrides=overrides, export=export, report=report, **options), show, json)
