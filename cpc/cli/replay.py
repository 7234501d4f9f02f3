from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import Budget, Json, Out, ScenarioName, Seed, Set, with_compute

if TYPE_CHECKING:
    from cpc.api.replaying import Replay


@with_compute
def command(
    scenario: ScenarioName,
    policy: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Repeat for each policy; all gives every built-in one.")
    ] = None,
    worlds: Annotated[int, Option(help="How many worlds.")] = 5,
    budget: Budget = 5,
    check_cost: Annotated[float, Option(help="The cost of one check.")] = 50,
    reissue_cost: Annotated[float, Option(help="The cost of replacing a card.")] = 9,
    typical_loss: Annotated[float, Option(help="The loss per fraud, in a world without amounts.")] = 150,
    least_chance: Annotated[float, Option(help="The chance of a breach below which a check doesn't pay.")] = 0.001,
    every: Annotated[int, Option(metavar="DAYS", help="Score the data afresh this often.")] = 7,
    seed: Seed = 0,
    set: Set = None,
    json: Json = False,
    out: Out = None,
    **options: Any,
) -> None:
    """Walk worlds day by day through the queue, and count what each policy saves."""
    from cpc.scenario.loading import parse_overrides

    options |= {
        "worlds": worlds,
        "budget": budget,
        "check_cost": check_cost,
        "reissue_cost": reissue_cost,
        "every": every,
    }
    options |= {
        "typical_loss": typical_loss,
        "least_chance": least_chance,
        "seed": seed,
        "overrides": parse_overrides(set or []),
    }
    run(lambda: cpc.replay(scenario, *[policy] if policy else [], out=out, **options), _show, json)


def _show(result: "Replay") -> None:
    from cpc.report.tables import replay_table

    say(result.conclusion, "bold")
    table(*replay_table(result.rows))
