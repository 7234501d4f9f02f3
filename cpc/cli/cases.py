"""What `monitor` and `case` share: the option --book, and how they show cases in the terminal."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from cpc.cli.display import say
from cpc.text import printable
lazy from cpc.api.casework import REISSUE_FILE, Cases
lazy from cpc.detection import wording
lazy from cpc.detection.stakes import money

BookFolder = Annotated[Path, Option("--book", metavar="DIR", help="The folder that holds the book.")]


def say_case(case: wording.Row, heading: str, style: str) -> None:
    say("")
    say(f"{heading}: {wording.suspect_label(case)}", style)
    is_weighed = case["status"] in ("open", "faded") and case["probability"] is not None
    odds = f"Probability of a leak: {wording.percent(case['probability'])}. " if is_weighed else ""
    say(f"   {odds}Leak window: {wording.window(case)}. {wording.date_ranges(case)}".rstrip())
    say(f"   {wording.evidence(case)} {wording.pattern(case)}".rstrip())


def say_cards(result: Cases, out: Path | None) -> None:
    stakes = result.stakes
    if not (stakes.reissue or result.cases["status"].is_in(["open", "confirmed"]).any()):
        return
    say("")
    say(stakes.advice, "bold")
    since_today = len(result.to_reissue.filter(listed_on=result.last_day))
    if since_today < stakes.reissue:
        say(f"New on the list today: {since_today:,}. The others stay on it until you record them as reissued.")
    where = " in the open and confirmed cases" if len(result.cases) > len(result.summary.details) else ""
    lost = f"Lost so far{where}: {money(stakes.lost)}. " if stakes.lost else ""
    say(f"{lost}Still at risk: {money(stakes.at_risk)}.")
    if stakes.reissue and out is None:
        say(f"Add --out DIR for the list, {REISSUE_FILE}, and the evidence.")


def say_written(out: Path | None, as_json: bool) -> None:
    if out is not None:
        sentence = (
            f"Wrote report.html and the tables in {out}. {REISSUE_FILE}, the evidence and the cards at risk hold whole "
            "card numbers, so keep them private."
        )
        print(printable(sentence), file=sys.stderr if as_json else sys.stdout)
