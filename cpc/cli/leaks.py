"""What `detect` and `check` share: their options, and how they show a leak in the terminal."""

import os
import sys
from pathlib import Path

from cpc import defaults
from cpc.cli.display import say, say_notes
from cpc.cli.options import AS_OF, REISSUE_COST, optional, preset
from cpc.text import counted, printable
lazy from cpc.api.detection import Detection
lazy from cpc.detection import wording
lazy from cpc.detection.stakes import Stakes, money
lazy from cpc.report.leak_files import LEAK_FILES

LEAK_OPTIONS = {
    "card_status": optional("FILE", "The issuer's card file, so that closed cards are never listed."),
    "known": optional("FILE", "Breaches already handled, such as an earlier suspects.csv."),
    "as_of": AS_OF,
    "reporting_lag": preset(defaults.REPORTING_LAG, "With --as-of: the lag where there is no report date.", "DAYS"),
    "reissue_cost": REISSUE_COST,
    "typical_loss": preset(defaults.LOSS_PER_CARD, "The loss per defrauded card, where the data has no amounts."),
}


def say_stakes(result: Detection) -> None:
    stakes = result.stakes
    if result.ranking.details:
        say(f"{_money_at_stake(stakes)} {stakes.advice} {stakes.overlap}".strip())


def say_leak(result: Detection, row: wording.Row) -> None:
    evidence, cards = (table.filter(rank=row["rank"]) for table in (result.evidence, result.cards_at_risk))
    stakes = Stakes.of(evidence, cards, result.reissue_cost)
    standing = "known breach" if row["known"] else f"ALERT, probability {wording.percent(row['probability'])}"
    say("")
    say(f"{row['rank']}. {wording.suspect_label(row)}: {standing}", "bold" if row["known"] else "bold red")
    lines = [
        f"Leak window: {wording.window(row)}. {wording.date_ranges(row)}",
        f"{wording.evidence(row)} {wording.pattern(row)}",
    ]
    if len(result.ranking.details) > 1:
        lines.append(f"{_money_at_stake(stakes)} Cards to reissue: {stakes.reissue:,}.")
    lines.append(wording.outside_the_window(row, cards))
    for line in filter(None, lines):
        say(f"   {line.strip()}")


def say_what_was_read(result: Detection) -> None:
    intake = result.intake
    say("")
    say_notes(intake.notes())
    for note in result.ranking.notes:
        if note not in result.conclusion:
            say(note)
    aside = f"; {counted(sum(intake.set_aside.values()), 'row')} set aside" if intake.set_aside else ""
    say(f"Read {counted(intake.rows, 'transaction')} with {counted(intake.frauds, 'fraud')}{aside}.")


def say_written(result: Detection, out: Path | None, as_json: bool) -> None:
    if out is None:
        if (result.stakes.reissue or (result.ranking.details and len(result.ranking.leaks))) and not as_json:
            say("Add --out DIR for the report, the evidence and the list of cards.")
        return
    sentence = f"Wrote report.html and the tables in {out}."
    if result.ranking.details:
        # A file's mode protects nothing on Windows.
        care = (
            "keep them in a folder that only you can read" if os.name == "nt" else "each is readable only by its owner"
        )
        sentence += f" {wording.series(LEAK_FILES)} hold whole card numbers, so {care}."
    print(printable(sentence), file=sys.stderr if as_json else sys.stdout)


def _money_at_stake(stakes: Stakes) -> str:
    if not stakes.lost and stakes.at_risk:
        return f"Still at risk, at a typical loss: {money(stakes.at_risk)}."
    lost = f"Lost so far: {money(stakes.lost)}. " if stakes.lost else ""
    return f"{lost}Still at risk: {money(stakes.at_risk)}."
