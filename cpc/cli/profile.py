from pathlib import Path
from typing import Annotated, Any

from typer import Option

import cpc
from cpc.cli.display import run, say, table
from cpc.cli.options import INPUT, Input, Json, passes_on
from cpc.text import counted
lazy from cpc.api.profiling import Profiling
lazy from cpc.report.tables import patterns_table, profile_table


@passes_on(**INPUT)
def command(
    source: Input,
    out: Annotated[Path, Option(metavar="FILE", help="Write the profile here, as JSON.")],
    json: Json = False,
    **options: Any,
) -> None:
    """Sum up real data in figures that name no card or merchant."""

    def show(result: Profiling) -> None:
        profile = result.profile
        table(*profile_table(profile.figures))
        table(*patterns_table(profile.patterns))
        say("")
        if profile.figures["cards"] < profile.portfolio_cards:
            say(f"These describe an even sample of the {profile.portfolio_cards:,.0f} cards; a twin gets them all.")
        if breaches := profile.breaches_set_aside:
            say(f"The fraud figures leave out {counted(breaches, 'breach', 'breaches')}; `cpc detect` says where.")
        say(f"Wrote {out}. It holds no id, name or single row, and each figure rests on at least 20 cards.")

    run(lambda: cpc.profile(source, out=out, **options), show, json)
