from typing import Annotated

from typer import Argument, Option

import cpc
from cpc.cli.display import run, table
from cpc.cli.options import Json
lazy from cpc.api.catalogue import Catalogue


def command(
    name: Annotated[str | None, Argument(metavar="NAME", help="Print this one, to copy and edit.")] = None,
    complete: Annotated[bool, Option("--complete", help="Print every setting, not only those in its file.")] = False,
    json: Json = False,
) -> None:
    """List the built-in scenarios, or print one."""
    run(lambda: cpc.scenarios(name, complete=complete), _show, json)


def _show(result: Catalogue) -> None:
    if result.text:
        print(result.text, end="")
    else:
        table(["scenario", "what it tests"], result.scenarios.rows())
