from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import Json, Out, Seed, Set, with_input
from cpc.errors import require

if TYPE_CHECKING:
    from cpc.api.screening import Screening

_BOARDS_SHOWN = 3


@with_input
def command(
    scenarios: Annotated[
        list[str], Argument(metavar="SCENARIO...", help="TOML files or built-in names; traps is the whole suite.")
    ],
    method: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Repeat for each method. All built-in ones by default.")
    ] = None,
    worlds: Annotated[int | None, Option(help="Worlds per scenario: 20, or at most 400 in a race.")] = None,
    victims: Annotated[
        float | None, Option(help="Move each breach to a merchant that gives about this many victims.")
    ] = None,
    sweep: Annotated[list[str] | None, Option(metavar="KEY=A,B,C", help="Vary a setting, or victims.")] = None,
    background: Annotated[str | None, Option(metavar="INPUT", help="Plant the breaches in these transactions.")] = None,
    race: Annotated[bool, Option("--race", help="Spend worlds on the methods that may still be best.")] = False,
    confidence: Annotated[float, Option(help="How sure a race must be to stop.")] = 0.95,
    as_of: Annotated[bool, Option("--as-of", help="Also measure the days and victims until first detection.")] = False,
    false_alerts: Annotated[
        bool, Option(help="Also run methods that raise alerts on each world without its breach.")
    ] = True,
    top_k: Annotated[int, Option(help="The k of the top-k rate.")] = 5,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop a plug-in after this long; 20 or more by default.")
    ] = None,
    seed: Seed = 0,
    set: Set = None,
    json: Json = False,
    out: Out = None,
    **options: Any,
) -> None:
    """Score detection methods on simulated worlds. A Python plug-in is trusted code: it runs with your rights."""
    from cpc.detection.methods import BUILT_IN
    from cpc.scenario.loading import parse_overrides, parse_value

    for entry in sweep or []:
        require("=" in entry, f"--sweep {entry}: write it as key=a,b,c.")
    swept = {
        key.strip(): [parse_value(value.strip()) for value in values.split(",")]
        for key, values in (entry.split("=", 1) for entry in sweep or [])
    }
    options |= {
        "worlds": worlds,
        "victims": victims,
        "sweep": swept,
        "background": background,
        "race": race,
        "confidence": confidence,
    }
    options |= {
        "as_of": as_of,
        "false_alerts": false_alerts,
        "top_k": top_k,
        "timeout": timeout,
        "seed": seed,
        "overrides": parse_overrides(set or []),
    }
    run(lambda: cpc.screen(scenarios, method or BUILT_IN, out=out, **options), _show, json)


def _show(result: "Screening") -> None:
    from cpc.report.tables import boards, failure_map_table, failures, leaderboard_table, power_table

    board = result.leaderboard
    if len(by_scenario := boards(board)) <= _BOARDS_SHOWN:
        for label, rows in by_scenario.items():
            table(*leaderboard_table(rows, board.top_k), title=label)
    else:
        table(*failure_map_table(board), title="Top-1 rate (average precision where there are several breaches)")
    table(*power_table(board), title="Victims needed to rank the source first in 80% of worlds")
    say("")
    for sentence in (*board.conclusions, *failures(board)):
        say(sentence)
    if any(row["reference"] for row in board.results):
        say("* A reference, not a contestant: llr told the true exploit window.")
