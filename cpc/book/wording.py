"""How the cases stand, in a sentence or two."""

import polars as pl

from cpc.detection import wording
from cpc.text import counted

STATUSES = ("open", "confirmed", "cleared", "faded")


def standing(cases: pl.DataFrame, is_one: bool = False) -> str:
    if is_one:
        case = cases.row(0, named=True)
        return f"Case {case['case']}, at {wording.suspect_label(case)}, is {case['status']}."
    if cases.is_empty():
        return "No case has been opened."
    counts = [f"{count:,} {status}" for status in STATUSES if (count := len(cases.filter(status=status)))]
    return f"The book has {counted(len(cases), 'case')}: {wording.series(counts)}."


def what_changed(cases: pl.DataFrame, todays_events: pl.DataFrame, doubt: str | None) -> str:
    """Where a day is run twice, the second run repeats which cases the first one opened."""
    new, grown, faded = (cases.filter(change=change)["case"] for change in ("new", "grown", "faded"))
    latest = todays_events.unique("case", keep="last", maintain_order=True)
    reopened = grown.filter(grown.is_in(latest.filter(event="reopened")["case"].implode()))
    happened = {
        "grew": grown.filter(~grown.is_in(reopened.implode())),
        "opened again": reopened,
        "faded": faded,
        "had a revision": latest.filter(event="revised")["case"],
    }
    changes = [f"{counted(len(new), 'new case')}."] if len(new) else []
    changes += [f"{_numbered(numbers)} {verb}." for verb, numbers in happened.items() if len(numbers)]
    if not changes and len(cases):
        changes.append("No case has changed since the last run.")
    earlier = cases.filter(status="open", change="unchanged").join(todays_events.filter(event="opened"), on="case")[
        "case"
    ]
    if len(earlier):
        changes.append(f"{_numbered(earlier.sort())} opened earlier on the same day.")
    for case in cases.filter("unexplained").iter_rows(named=True):
        victims = counted(case["fraud_cards"], "victim")
        changes.append(f"Case {case['case']} was cleared, but no other source explains its {victims}.")
    if len(new) < len(cases) or cases.is_empty():
        changes.append(standing(cases))
    return " ".join(filter(None, [doubt, *changes]))


def _numbered(numbers: pl.Series) -> str:
    return f"Case{'s' if len(numbers) > 1 else ''} {wording.series([str(number) for number in numbers], most=10)}"
