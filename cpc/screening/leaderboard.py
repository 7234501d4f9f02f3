"""Trials summed up: each measure with its interval, and what can be said of the differences."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.optimize import isotonic_regression

from cpc.intervals import mean_interval, worlds_needed
from cpc.screening.racing import MARGIN
from cpc.screening.trial import TOLD, Trial
from cpc.screening.variants import Variant
from cpc.text import counted

Row = dict[str, Any]
Trials = dict[tuple[Variant, str], dict[int, Trial]]

_RANKING = ("top1", "topk", "reciprocal_rank", "average_precision")
_HITS = ("alerted", "window_overlap", "detected")
_FALSE_ALERTS = ("false_alerts", "innocent_alert")
_AMOUNTS = ("days_to_detection", "victims_to_detection", "seconds", "victims")
POWER = 0.8


@dataclass(frozen=True)
class Leaderboard:
    results: list[Row]
    power: list[Row]  # from a sweep over victims: how many each method needs
    races: list[Row]
    conclusions: list[str]
    top_k: int


def summarise(
    variants: list[Variant], methods: list[str], trials: Trials, races: list[Row], cards: int | None, top_k: int
) -> Leaderboard:
    results, conclusions = [], []
    for number, variant in enumerate(variants):
        own = {method: trials[variant, method] for method in methods if trials[variant, method]}
        rows = [_row(variant, method, by_world, cards) for method, by_world in own.items()]
        if variant.scenario.breach_count:
            # With many breaches, ranking one of them first is too easy to tell methods apart.
            measure = "average_precision" if variant.scenario.breach_count > 1 and not races else "top1"
            winner = races[number]["winner"] if races else None
            rows.sort(
                key=lambda row: (
                    row["reference"],
                    row["method"] != winner,
                    -row[measure]["mean"],
                    -row["reciprocal_rank"]["mean"],
                )
            )
            for row in rows:
                row["ordered_by"] = measure
                if row is not rows[0]:
                    row["behind_leader"] = _difference(own[rows[0]["method"]], own[row["method"]], measure)
            sentence = _race_sentence(races[number]) if races else _sentence(variant, rows, measure)
            conclusions.append(sentence + _shortfall(variant, rows[0]))
        else:
            raised = [f"{row['method']} {row['false_alerts']['mean']:.0%}" for row in rows if row["false_alerts"]]
            conclusions.append(
                f"{variant.label} has no breach. Worlds with a false alert: "
                f"{', '.join(raised) or 'no method raises alerts'}."
            )
        results += rows
    return Leaderboard(results, _victims_needed(results), races, conclusions, top_k)


def _row(variant: Variant, method: str, by_world: dict[int, Trial], cards: int | None) -> Row:
    trials = [by_world[world] for world in sorted(by_world)]
    errors = Counter(trial["error"] for trial in trials if "error" in trial)
    row: Row = {
        "method": method,
        "scenario": variant.scenario.name,
        "sweep": variant.swept or None,
        "reference": method == TOLD,
    }
    row |= {"worlds": len(trials), "cards": cards or variant.scenario.consumers.count}
    for name in (*_RANKING, *_HITS, *_FALSE_ALERTS, *_AMOUNTS):
        applies = variant.scenario.breach_count and (
            name in _RANKING or (name in _HITS and any(t.get(name) is not None for t in trials))
        )
        values = (0 if applies and "error" in trial else trial.get(name) for trial in trials)  # a failure is a miss
        row[name] = mean_interval(values, None if name in _AMOUNTS else (0, 1), nonnegative=True)
    return row | {
        "ordered_by": None,
        "behind_leader": None,
        "failures": errors.total(),
        "errors": [cause for cause, _ in errors.most_common(3)],
    }


def _difference(leader: dict[int, Trial], other: dict[int, Trial], measure: str) -> Row | None:
    gaps = [
        leader[world].get(measure, 0) - other[world].get(measure, 0) for world in sorted(leader.keys() & other.keys())
    ]
    if (interval := mean_interval(gaps, (-1, 1))) is None:
        return None
    clear = interval["low"] > 0 or interval["high"] < 0
    needed = worlds_needed(gaps, (-1, 1))
    return {
        "measure": measure,
        **interval,
        "clear": clear,
        "worlds_needed": None if clear or not needed else max(needed, len(gaps) + 1),
    }


def _sentence(variant: Variant, rows: list[Row], measure: str) -> str:
    leader, value = rows[0], rows[0][measure]["mean"]
    lead = (
        f"ranks the source first in {value:.0%} of"
        if measure == "top1"
        else f"has an average precision of {value:.2f} over"
    )
    sentence = f"{variant.label}: {leader['method']} {lead} {counted(leader['worlds'], 'world')}"
    rivals = [row for row in rows[1:] if not row["reference"]]
    if close := [row for row in rivals if not row["behind_leader"]["clear"]]:
        names = (
            f"{row['method']} (that would take about {needed:,} worlds)"
            if (needed := row["behind_leader"]["worlds_needed"])
            else f"{row['method']} (level)"
            for row in close
        )
        return f"{sentence}. It can't be told apart from {', '.join(names)}."
    return sentence + (", clearly ahead of the others." if rivals else ".")


def _shortfall(variant: Variant, row: Row) -> str:
    asked = sum((breach.victims or 0) * breach.count for breach in variant.scenario.breaches if not breach.false_lead)
    if not row["victims"] or row["victims"]["high"] > 0.7 * asked:
        return ""
    return (
        f" Its merchants gave only {row['victims']['mean']:.0f} of the {asked:g} victims asked for; "
        "raise breaches.used, or leave more days for the fraud."
    )


def _race_sentence(race: Row) -> str:
    verdict = "wins the race" if race["decided"] else "leads an undecided race (raise --worlds)"
    return (
        f"{race['scenario']}: {race['winner']} {verdict}. "
        f"It is within {MARGIN} of the best top-1 rate with probability "
        f"{race['confidence']:.0%}, after {race['evaluations']:,} evaluations; "
        f"an even split takes {race['even_split']:,}."
    )


def _victims_needed(results: list[Row]) -> list[Row]:
    curves = defaultdict(list)
    for row in results:
        if "victims" in (row["sweep"] or {}) and row["top1"]:
            others = [f"{key}={value}" for key, value in row["sweep"].items() if key != "victims"]
            curves[" ".join([row["scenario"], *others]), row["method"]].append(
                (row["sweep"]["victims"], row["top1"]["mean"])
            )
    return [
        {"scenario": scenario, "method": method, **crossing(sorted(curve))}
        for (scenario, method), curve in curves.items()
    ]


def crossing(curve: list[tuple[float, float]]) -> Row:
    """Where a power curve, made monotone, reaches 80%: between two of its points, or beyond an end of the sweep."""
    victims, rates = np.array(curve).T
    rates = isotonic_regression(rates).x
    if rates[-1] < POWER:
        return {"victims_needed": None, "bound": "above", "swept_to": victims[-1]}
    first = int(np.argmax(rates >= POWER))
    if first == 0:
        return {"victims_needed": victims[0], "bound": "at most", "swept_to": victims[-1]}
    needed = np.exp(np.interp(POWER, rates[first - 1 : first + 1], np.log(victims[first - 1 : first + 1])))
    return {"victims_needed": round(float(needed), 1), "bound": None, "swept_to": victims[-1]}
