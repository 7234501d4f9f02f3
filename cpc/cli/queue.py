from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import AsOf, Budget, Input, Json, Seed, with_input

if TYPE_CHECKING:
    from cpc.api.queueing import Queue


@with_input
def command(
    source: Input,
    verdicts: Annotated[
        Path | None, Option(metavar="FILE", help="Your file of merchant, date and confirmed or cleared.")
    ] = None,
    budget: Budget = 5,
    policy: Annotated[
        str | None, Option(metavar="NAME|FILE", help="How to choose; docs/review.md lists the policies.")
    ] = None,
    least_chance: Annotated[float, Option(help="The chance of a breach below which a check doesn't pay.")] = 0.001,
    as_of: AsOf = None,
    seed: Seed = 0,
    json: Json = False,
    **options: Any,
) -> None:
    """List the merchants to check today."""
    options |= {"least_chance": least_chance, "as_of": as_of, "seed": seed} | ({"policy": policy} if policy else {})
    run(lambda: cpc.queue(source, verdicts=verdicts, budget=budget, **options), _show, json)


def _show(result: "Queue") -> None:
    from cpc.detection.wording import place

    say(result.conclusion, "bold")
    table([">#", "check", "why"], [(row["position"], place(row), row["reason"]) for row in result.checks.to_dicts()])
