from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say
from cpc.cli.options import Json, ScenarioName, Seed, Set, with_compute
from cpc.text import counted

if TYPE_CHECKING:
    from cpc.api.simulation import Simulation


@with_compute
def command(
    scenario: ScenarioName,
    out: Annotated[Path, Option(metavar="DIR", help="Write the world here.")],
    seed: Seed = 0,
    set: Set = None,
    format: Annotated[str, Option(metavar="NAME", help="parquet, csv or jsonl.")] = "parquet",
    report: Annotated[bool, Option("--report", help="Also draw the world in report.html.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Simulate a world of cards, merchants and fraud."""
    from cpc.scenario.loading import parse_overrides

    def show(result: "Simulation") -> None:
        say(
            f"Simulated {result.scenario.name}: {counted(result.rows, 'transaction')}, "
            f"{counted(result.frauds, 'fraud')}, "
            f"{counted(len(result.truth.breaches), 'breach', 'breaches')}. Wrote {out}{', with report.html' * report}."
        )

    overrides = parse_overrides(set or [])
    run(
        lambda: cpc.simulate(scenario, out, seed=seed, overrides=overrides, format=format, report=report, **options),
        show,
        json,
    )
