from typing import Annotated, Any

from typer import Option

import cpc
from cpc import defaults
from cpc.cli.display import run, say, table
from cpc.cli.options import CHECKS, COMPUTE, REISSUE_COST, SEED, Json, Out, ScenarioName, Set, passes_on, preset
lazy from cpc.api.replaying import Replay
lazy from cpc.report.tables import replay_table
lazy from cpc.scenario.loading import parse_overrides


@passes_on(
    worlds=preset(defaults.REPLAYED_WORLDS, "How many worlds."),
    **CHECKS,
    check_cost=preset(defaults.CHECK_COST, "The cost of one check."),
    reissue_cost=REISSUE_COST,
    typical_loss=preset(defaults.LOSS_PER_FRAUD, "The loss per fraud, in a world without amounts."),
    every=preset(defaults.SCORING_DAYS, "Score the data afresh this often.", "DAYS"),
    seed=SEED,
    **COMPUTE,
)
def command(
    scenario: ScenarioName,
    policy: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Repeat for each policy; all gives every built-in one.")
    ] = None,
    set: Set = None,
    json: Json = False,
    out: Out = None,
    **options: Any,
) -> None:
    """Walk worlds day by day through the queue, and count what each policy saves."""
    policies, overrides = policy or defaults.REPLAYED_POLICIES, parse_overrides(set or [])
    run(lambda: cpc.replay(scenario, policies, overrides=overrides, out=out, **options), _show, json)


def _show(result: Replay) -> None:
    say(result.conclusion, "bold")
    table(*replay_table(result.rows))
