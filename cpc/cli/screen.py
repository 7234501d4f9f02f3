from typing import Annotated, Any

from typer import Argument, Option

import cpc
from cpc import defaults
from cpc.cli.display import run, say, table
from cpc.cli.options import INPUT, SEED, Json, Out, Set, optional, passes_on, preset, switch
lazy from cpc.api.screening import Screening
lazy from cpc.detection.methods import BUILT_IN
lazy from cpc.report.tables import boards, failure_map_table, leaderboard_table, power_table, tuning_table
lazy from cpc.scenario.loading import parse_overrides, parse_sweeps

_BOARDS_SHOWN = 3


@passes_on(
    worlds=optional(
        "N", f"Worlds per scenario: {defaults.SCREENED_WORLDS}, or at most {defaults.RACED_WORLDS} in a race.", int
    ),
    victims=optional("N", "Move each breach to a merchant that gives about this many victims.", float),
    vary=switch("--vary", "Draw each world's delays, town sizes and background rate from wide ranges."),
    background=optional("INPUT", "Plant the breaches in these transactions."),
    data=optional("INPUT", "Also score the methods on these transactions, against --confirmed."),
    confirmed=optional("FILE", "The merchants that you know to have leaked in --data."),
    train_on=optional("SCENARIO", "Train and tune methods on this, and not on the scored scenarios.", list[str]),
    training_worlds=optional("N", f"Worlds for a method to learn from; {defaults.TRAINING_WORLDS} by default.", int),
    tuning_worlds=optional("N", f"Worlds on which parameters are chosen; {defaults.TUNING_WORLDS} by default.", int),
    race=switch("--race", "Spend worlds on the methods that may still be best."),
    confidence=preset(defaults.CONFIDENCE, "How sure a race must be to stop."),
    as_of=switch("--as-of", "Also measure the days and victims until first detection."),
    false_alerts=preset(True, "Also run methods that raise alerts on each world without its breach."),
    top_k=preset(defaults.TOP_K, "The k of the top-k rate."),
    timeout=optional("SECONDS", "Stop a plug-in after this long; 20 or more by default.", float),
    seed=SEED,
    **INPUT,
)
def command(
    scenarios: Annotated[
        list[str] | None,
        Argument(metavar="SCENARIO", help="TOML files or built-in names; traps is the whole suite."),
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Repeat for each method. All built-in ones by default.")
    ] = None,
    sweep: Annotated[list[str] | None, Option(metavar="KEY=A,B,C", help="Vary a setting, or victims.")] = None,
    set: Set = None,
    json: Json = False,
    out: Out = None,
    **options: Any,
) -> None:
    """Score detection methods on simulated worlds. A Python plug-in is trusted code: it runs with your rights."""
    options |= {"sweep": parse_sweeps(sweep or []), "overrides": parse_overrides(set or [])}
    run(lambda: cpc.screen(scenarios or [], method or BUILT_IN, out=out, **options), _show, json)


def _show(result: Screening) -> None:
    board = result.leaderboard
    if len(by_scenario := boards(board)) <= _BOARDS_SHOWN:
        for label, rows in by_scenario.items():
            table(*leaderboard_table(rows, board.top_k), title=label)
    else:
        table(*failure_map_table(board), title="Top-1 rate (average precision where there are several breaches)")
    table(*power_table(board), title="Victims needed to rank the source first in 80% of worlds")
    table(*tuning_table(board), title="The best parameters, on worlds that were not used for scoring")
    say("")
    for sentence in board.conclusions:
        say(sentence)
    if any(row["reference"] for row in board.results):
        say("* For reference only: llr, told the true dates of the fraud.")
