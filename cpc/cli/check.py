from typing import Annotated, Any

from typer import Option

import cpc
from cpc import defaults
from cpc.cli.display import run, say
from cpc.cli.leaks import LEAK_OPTIONS, say_stakes, say_what_was_read, say_written
from cpc.cli.options import INPUT, Input, Json, Out, optional, passes_on, preset
lazy from cpc.api.checking import Check
lazy from cpc.detection import wording


@passes_on(
    at=optional("MERCHANT", "The id or name of the merchant that the tip names, or of a brand or other group."),
    card_list=optional("FILE", "Or the cards that it lists, such as a card network's alert."),
    from_=(Annotated[str | None, Option("--from", metavar="DATE", help="The leak's first day, if known.")], None),
    to=optional("DATE", "Its last day."),
    prior=preset(defaults.TIP_PRIOR, "The probability that the tip is true, before the data is seen."),
    **LEAK_OPTIONS,
    **INPUT,
)
def command(source: Input, json: Json = False, out: Out = None, **options: Any) -> None:
    """Check a tip: a named merchant, or a list of exposed cards."""
    result = run(lambda: cpc.check(source, out=out, export_columns=out is not None, **options), _show, json)
    say_written(result, out, json)


def _show(result: Check) -> None:
    say(result.conclusion, "bold")
    if result.suspect["alert"] and (pattern := wording.pattern(result.suspect)):
        say(pattern)
    if result.ranking.leaks.is_empty():
        say(result.stakes.advice)
    else:
        say_stakes(result)
        if outside := wording.outside_the_window(result.suspect, result.cards_at_risk):
            say(outside)
    say_what_was_read(result)
