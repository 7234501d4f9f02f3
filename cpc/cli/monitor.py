from pathlib import Path
from typing import Any

import cpc
from cpc import defaults
from cpc.cli.cases import BookFolder, say_cards, say_case, say_written
from cpc.cli.display import run, say, say_notes, table
from cpc.cli.leaks import LEAK_OPTIONS
from cpc.cli.options import CHECKS, INPUT, POLICY, SEED, Input, Json, Out, optional, passes_on, switch
from cpc.text import counted
lazy from cpc.api.monitoring import Monitoring
lazy from cpc.detection import wording
lazy from cpc.report.cases import cases_table

_NEW_CASES_DESCRIBED = 10


@passes_on(
    **{name: option for name, option in LEAK_OPTIONS.items() if name != "known"},
    horizon=optional("DAYS", f"The purchases to keep; {defaults.HORIZON_DAYS} at first. The book remembers it.", int),
    forget=optional("FILE", "Drop the purchases of a file that was removed from the input. Repeat it.", list[str]),
    reread=switch("--reread", "Drop the book's purchases and read all files again. Cases are kept."),
    **CHECKS,
    policy=POLICY,
    seed=SEED,
    **INPUT,
)
def command(source: Input, book: BookFolder, json: Json = False, out: Out = None, **options: Any) -> None:
    """Read the new daily files, and say which cases have changed."""
    run(lambda: cpc.monitor(source, book=book, out=out, **options), lambda result: _show(result, out), json)
    say_written(out, json)


def _show(result: Monitoring, out: Path | None) -> None:
    say(f"{result.today}: {result.conclusion}", "bold")
    _say_changes(result)
    say_cards(result, out)
    if (result.cases["change"] != "new").any() or len(result.cases) > _NEW_CASES_DESCRIBED:
        active = result.cases.filter(result.cases["status"].is_in(["open", "confirmed"]))
        table(*cases_table(active), title="Open and confirmed cases")
    _say_checks(result)
    say("")
    intake = result.intake
    say_notes(intake.notes())
    for note in result.notes[len(intake.notes()) :]:
        if note not in result.conclusion:
            say(note)
    files = counted(result.files_read, "new or changed file") if result.files_read else "no new or changed file"
    say(f"Read {files}. The book has {counted(intake.rows, 'transaction')} with {counted(intake.frauds, 'fraud')}.")


def _say_changes(result: Monitoring) -> None:
    for case in result.cases.filter(change="new").head(_NEW_CASES_DESCRIBED).iter_rows(named=True):
        say_case(case, f"NEW case {case['case']}", "bold red")
    lines = filter(None, (_what_happened(result, case) for case in result.cases.iter_rows(named=True)))
    for number, line in enumerate(lines):
        if not number:
            say("")
        say(line)


def _what_happened(result: Monitoring, case: wording.Row) -> str:
    events = result.history.filter(case=case["case"])
    event, named = events.row(-1, named=True), f"Case {case['case']}, {wording.short_label(case)},"
    if case["unexplained"]:
        return (
            f"{named} is still an alert although it was cleared. Its cards are not listed here. To see them, run cpc "
            f"case {case['case']} with --out DIR."
        )
    if event["event"] == "revised" and event["date"] == result.last_day:
        return f"{named} was revised. {event['note']}"
    if case["change"] not in ("grown", "faded"):
        return ""
    if event["event"] == "grew":
        happened = f"grew to {counted(event['victims'], 'victim')}"
        if events["victims"][-2] < event["victims"]:
            happened += f", from {events['victims'][-2]:,}"
    else:
        happened = "is an alert again" if event["event"] == "reopened" else "faded"
    return f"{named} {happened}. {event['note']}".rstrip()


def _say_checks(result: Monitoring) -> None:
    say("")
    if result.checks.is_empty():
        say("Nothing is worth a check today.")
        return
    say("Today's checks", "bold")
    for check in result.checks.iter_rows(named=True):
        case = f" (case {check['case']})" if check["case"] else ""
        say(f"{check['position']}. {wording.suspect_label(check)}{case}")
        say(f"   {check['reason']}")
    say("Record what you find with cpc case: a case's number or --at MERCHANT, and --confirm or --clear.")
