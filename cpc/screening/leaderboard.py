"""Trials summed up: each measure with its interval, and what can be said of the differences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from scipy.optimize import isotonic_regression

from cpc.intervals import mean_interval, worlds_needed
from cpc.screening import conclusions
from cpc.screening.confirmed import OwnData
from cpc.screening.variants import Variant
from cpc.screening.worlds import TOLD, Trial

Row = dict[str, Any]
Trials = dict[tuple[Variant | OwnData, str], dict[int, Trial]]  # by scenario and method, then by world

_RANKING = ("top1", "topk", "reciprocal_rank", "average_precision")
_HITS = ("alerted", "window_overlap", "detected")
_FALSE_ALERTS = ("false_alerts", "innocent_alert")
_AMOUNTS = ("days_to_detection", "victims_to_detection", "seconds", "victims")
MEASURES = (*_RANKING, *_HITS, *_FALSE_ALERTS, *_AMOUNTS)
POWER = 0.8


@dataclass(frozen=True)
class Leaderboard:
    results: list[Row]
    power: list[Row]  # from a sweep over victims: how many each method needs
    races: list[Row]
    conclusions: list[str]  # one for each scenario
    top_k: int
    tuning: list[Row] = field(default_factory=list)  # one for each point of each grid


def summarise(
    variants: Sequence[Variant | OwnData],
    methods: list[str],
    trials: Trials,
    races: list[Row],
    tuning: list[Row],
    background_cards: int | None,
    top_k: int,
) -> Leaderboard:
    results, sentences = [], []
    race_of = {race["scenario"]: race for race in races}
    chosen = {row["method"]: row["parameters"] for row in tuning if row["chosen"]}
    for variant in variants:
        by_method = {method: trials[variant, method] for method in methods if trials[variant, method]}
        cards = background_cards or variant.cards
        rows = [
            _row(variant, method, by_world, cards) | {"parameters": chosen.get(method)}
            for method, by_world in by_method.items()
        ]
        race = race_of.get(variant.label)
        if variant.breach_count:
            # With many breaches, ranking one of them first is too easy to tell methods apart.
            measure = "average_precision" if variant.breach_count > 1 and not race else "top1"
            _put_in_order(rows, by_method, measure, race["winner"] if race else None)
        sentences.append(conclusions.conclusion(variant, rows, race))
        results += rows
    return Leaderboard(results, _victims_needed(results), races, sentences, top_k, tuning)


def _put_in_order(rows: list[Row], trials: dict[str, dict[int, Trial]], measure: str, winner: str | None) -> None:
    """The leader comes first, and each method that ran at all gets its gap to the leader."""
    rows.sort(
        key=lambda row: (
            row["reference"],
            row["crashed"],
            row["scored_nothing"],
            row["method"] != winner,
            -row[measure]["mean"],
            -row["reciprocal_rank"]["mean"],
        )
    )
    leader = rows[0]
    for row in rows:
        row["ordered_by"] = measure
        if row is not leader and not row["crashed"] and not leader["crashed"]:
            row["behind_leader"] = _difference(trials[leader["method"]], trials[row["method"]], measure)


def _row(variant: Variant | OwnData, method: str, by_world: dict[int, Trial], cards: int) -> Row:
    trials = [by_world[world] for world in sorted(by_world)]
    errors = Counter(trial["error"] for trial in trials if "error" in trial)
    breach_free = [trial["breach_free"] for trial in trials if "breach_free" in trial]
    breach_free_errors = Counter(trial["error"] for trial in breach_free if "error" in trial)
    raises_alerts = any(trial.get("raises_alerts") for trial in trials)
    row: Row = {
        "method": method,
        "scenario": variant.name,
        "sweep": variant.swept or None,
        "reference": method == TOLD,
        "worlds": len(trials),
        "cards": cards,
    }
    for name in MEASURES:
        values = [trial.get(name) for trial in trials]
        if name == "false_alerts":
            values = [trial.get("innocent_alert") for trial in (breach_free if variant.breach_count else trials)]
        if name in ("alerted", *_FALSE_ALERTS) and not raises_alerts:
            values = []
        is_measured = name in _RANKING or (name in _HITS and any(value is not None for value in values))
        if variant.breach_count and is_measured:  # a failure is a miss
            values = [0 if "error" in trial else value for trial, value in zip(trials, values, strict=True)]
        row[name] = mean_interval(values, None if name in _AMOUNTS else (0, 1), nonnegative=True)
    return row | {
        "victims_asked": variant.victims_asked,
        "unconfirmed_alerts": trials[0].get("unconfirmed_alerts") if raises_alerts else None,
        "ordered_by": None,
        "behind_leader": None,
        "scored_nothing": all(trial.get("scored_nothing") for trial in trials),
        "crashed": errors.total() == len(trials),
        "failures": errors.total(),
        "breach_free_failures": breach_free_errors.total(),
        "errors": [cause for cause, _ in (errors + breach_free_errors).most_common(3)],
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


def _victims_needed(results: list[Row]) -> list[Row]:
    curves = defaultdict(list)
    for row in results:
        if "victims" in (row["sweep"] or {}) and row["top1"] and not row["crashed"]:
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
