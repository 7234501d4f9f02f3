from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import INPUT, Input, Json, passes_on

if TYPE_CHECKING:
    from cpc.api.profiling import Profiling


@passes_on(**INPUT)
def command(
    source: Input,
    out: Annotated[Path, Option(metavar="FILE", help="Write the profile here, as JSON.")],
    json: Json = False,
    **options: Any,
) -> None:
    """Sum up real data in figures that can leave the building."""

    def show(result: "Profiling") -> None:
        table(["figure", ">value"], [(name.replace("_", " "), f"{value:,g}") for name, value in result.figures.rows()])
        say(f"Wrote {out}. It holds no id, name or single row, and each figure rests on at least 20 cards.")

    run(lambda: cpc.profile(source, out=out, **options), show, json)
