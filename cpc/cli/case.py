from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import cpc
from cpc.cli.cases import BookFolder, say_cards, say_case, say_written
from cpc.cli.display import run, say, table
from cpc.cli.leaks import LEAK_OPTIONS
from cpc.cli.options import Json, Out, optional, passes_on, switch
lazy from cpc.api.casework import Cases
lazy from cpc.detection.wording import suspect_label
lazy from cpc.report.cases import cases_table, history_table

_LEADS_SHOWN = 10
Number = Annotated[int | None, Argument(metavar="NUMBER", help="The case. Without it, all are listed.")]


@passes_on(
    at=optional("MERCHANT", "In place of a number: the id or name of one of today's checks."),
    confirm=switch("--confirm", "Record that the leak is real."),
    clear=switch("--clear", "Record that a check found no leak."),
    note=optional("TEXT", "Add this to the case's history."),
    reissued=optional("FILE", "Record the cards in this file as reissued, so that they are not listed again."),
    not_reissued=optional("FILE", "Take back the record of these cards as reissued."),
    card_status=LEAK_OPTIONS["card_status"],
)
def command(book: BookFolder, number: Number = None, json: Json = False, out: Out = None, **options: Any) -> None:
    """List or show the cases, and record verdicts and reissued cards."""
    run(lambda: cpc.case(number, book=book, out=out, **options), lambda result: _show(result, out), json)
    say_written(out, json)


def _show(result: Cases, out: Path | None) -> None:
    say(result.conclusion, "bold")
    for note in result.notes:
        say(note)
    if result.run["settings"]["case"] is None:
        table(*cases_table(result.cases), title=f"Cases on {result.today}")
        leads = result.cleared_leads.tail(_LEADS_SHOWN).to_dicts()
        rows = [(lead["date"], suspect_label(lead), lead["note"]) for lead in leads]
        table(["date", "merchant", "note"], rows, title="Latest checks that found nothing")
    else:
        case = result.cases.row(0, named=True)
        say_case(case, f"Case {case['case']} on {result.today}", "bold")
        table(*history_table(result.history), title="History")
    say_cards(result, out)
