"""What a scenario's results say, in plain sentences."""

import math
from typing import Any

from cpc.screening.confirmed import OwnData
from cpc.screening.racing import MARGIN
from cpc.screening.variants import Variant
from cpc.text import counted

Row = dict[str, Any]
# A breach has missed the victims asked for if it is off by this factor, and by more than chance explains.
_VICTIMS_FACTOR, _VICTIMS_STANDARD_ERRORS = 1.3, 3
_NEXT_TO_NONE = 0.005  # a rate that would be shown as 0%


def conclusion(variant: Variant | OwnData, rows: list[Row], race: Row | None) -> str:
    """`rows` are the scenario's results, the leader first."""
    entered = [row for row in rows if not row["reference"]] or rows
    # Where there is no breach, an empty table is a right answer.
    empty = [row for row in entered if row["scored_nothing"] and variant.breach_count]
    ran = [row for row in entered if not row["crashed"] and row not in empty]
    if not ran:
        sentences = [f"{variant.label}: no method gave a result."]
    elif not variant.breach_count:
        sentences = [_false_alerts(variant.label, ran)]
    elif race and race["winner"] == ran[0]["method"]:
        sentences = [_race(race)]
    else:
        sentences = [_standing(variant, ran)]
    sentences += [f"{row['method']} scored no merchant: its table was empty, or had no scores." for row in empty]
    for row in entered:
        sentences += _crashes(row, on_own_data=isinstance(variant, OwnData))
    if isinstance(variant, OwnData) and variant.left_out:
        breaches = counted(variant.left_out, "confirmed breach", "confirmed breaches")
        sentences.append(f"Left out {breaches} with dates outside the data.")
    return " ".join([*sentences, *_victims_missed(rows)])


def _standing(variant: Variant | OwnData, rows: list[Row]) -> str:
    leader, *rivals = rows
    value, worlds = leader[leader["ordered_by"]]["mean"], counted(leader["worlds"], "world")
    is_own = isinstance(variant, OwnData)
    if leader["ordered_by"] == "top1" and value < _NEXT_TO_NONE and rivals:
        return f"{variant.label}: no method ranks a breached merchant first."
    if is_own:
        breaches = counted(leader["worlds"], "confirmed breach", "confirmed breaches")
        result = f"ranks {round(value * leader['worlds'], 1):g} of {breaches} first"
    elif leader["ordered_by"] == "top1":
        result = f"ranks the source first in {value:.0%} of {worlds}"
    else:
        result = f"has an average precision of {value:.2f} over {worlds}"
    sentence = f"{variant.label}: {leader['method']} {result}"
    if close := [row for row in rivals if not (row["behind_leader"] and row["behind_leader"]["clear"])]:
        return f"{sentence}. {_too_close(close, 'breaches' if is_own else 'worlds')}"
    return f"{sentence}, clearly ahead of the others." if rivals else f"{sentence}."


def _too_close(rows: list[Row], unit: str) -> str:
    names, needed = [], []
    for row in rows:
        count = row["behind_leader"] and row["behind_leader"]["worlds_needed"]
        names.append(row["method"] if count else f"{row['method']} (tied)")
        needed.append(count or 0)
    sentence = f"It can't be told apart from {' or '.join(names)}"
    return f"{sentence}; about {max(needed):,} {unit} would tell." if any(needed) else f"{sentence}."


def _false_alerts(label: str, rows: list[Row]) -> str:
    rates = [f"{row['method']} {row['false_alerts']['mean']:.0%}" for row in rows if row["false_alerts"]]
    return f"{label} has no breach. Worlds with a false alert: {', '.join(rates) or 'no method raises alerts'}."


def _race(race: Row) -> str:
    verdict = "wins the race" if race["decided"] else "leads an undecided race (raise --worlds)"
    return (
        f"{race['scenario']}: {race['winner']} {verdict}. "
        f"It is within {MARGIN} of the best top-1 rate with probability "
        f"{race['confidence']:.0%}, after {race['evaluations']:,} evaluations; "
        f"an even split takes {race['even_split']:,}."
    )


def _crashes(row: Row, on_own_data: bool) -> list[str]:
    if not row["errors"]:
        return []
    if row["crashed"]:
        where = "" if on_own_data else " in every world"
    elif row["failures"]:
        where = f" in {row['failures']} of {row['worlds']} worlds"
        where += ", which count as misses" if row["top1"] else ""
    else:
        where = f" in {counted(row['breach_free_failures'], 'world')} without the breach"
    cause = row["errors"][0].rstrip(".")
    if cause.startswith(f"{row['method']} "):
        cause = f"it{cause.removeprefix(row['method'])}"
    return [f"{row['method']} crashed{where}: {cause}."]


def _victims_missed(rows: list[Row]) -> list[str]:
    row = max(rows, key=lambda row: row["worlds"] - row["failures"])
    asked = row["victims_asked"]
    if not asked or not row["victims"]:
        return []
    got = row["victims"]["mean"]
    is_chance = abs(got - asked) <= _VICTIMS_STANDARD_ERRORS * math.sqrt(asked / row["worlds"])  # a Poisson count
    if is_chance or asked / _VICTIMS_FACTOR <= got <= asked * _VICTIMS_FACTOR:
        return []
    missed = f"The breach can't reach the {asked:g} victims asked for: it gave {got:.0f} on average."
    if got < asked:
        return [f"{missed} Add cards, raise breaches.used, or leave more days for the fraud."]
    return [f"{missed} Lower breaches.used, or shorten the leak."]
