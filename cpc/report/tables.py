"""Results as rows of text, for the terminal and the page alike. A header that starts with > is aligned right."""

from collections import defaultdict
from typing import Any

import polars as pl

from cpc.detection import wording
lazy from cpc.screening.leaderboard import Leaderboard

Row = dict[str, Any]
Table = tuple[list[str], list[list[str]]]


def number(value: float | None, layout: str = ",") -> str:
    return "" if value is None else format(value, layout)


def mean(interval: Row | None, layout: str = ".2f") -> str:
    return number(interval["mean"] if interval else None, layout)


def ranged(interval: Row | None, layout: str = ".2f") -> str:
    if interval and interval["low"] == interval["high"]:
        return mean(interval, layout)
    return (
        ""
        if interval is None
        else "{} ({} to {})".format(*(number(interval[key], layout) for key in ("mean", "low", "high")))
    )


def suspects_table(suspects: pl.DataFrame) -> Table:
    """A score is shown only where there is no probability to say the same more plainly."""
    headers = [">#", "suspect", "id", "", ">probability", ">score", "leak window", ">exposed", ">victims", ">expected"]
    return headers, [
        [
            str(row["rank"]),
            wording.short_label(row),
            _ids(row),
            "ALERT" if row["alert"] else "known" if row["known"] else "",
            "" if row["probability"] is None else short_percent(row["probability"]),
            _score(row["score"]) if row["probability"] is None else "",
            wording.window(row),
            number(row["exposed_cards"]),
            number(row["fraud_cards"]),
            number(row["expected_fraud_cards"], ",.1f"),
        ]
        for row in suspects.iter_rows(named=True)
    ]


def short_percent(probability: float) -> str:
    return wording.percent(probability).replace("over ", ">").replace("under ", "<")


def _score(score: float) -> str:
    return number(score, ",.1f" if 10 <= abs(score) < 1e9 else ".3g")


def _ids(row: Row) -> str:
    """Empty where the label is the id already."""
    if row["kind"] == "group" or row["name"] in (None, row["merchant"]):
        return ""
    others = len(row["merchants"] or [row["merchant"]]) - 1
    return f"{row['merchant']} +{others}" if others else row["merchant"]


def findings_table(findings: pl.DataFrame) -> Table:
    return ["finding", "where", "when", ">victims", ">expected"], [
        [
            wording.FINDING_TITLES[row["kind"]],
            wording.finding_place(row),
            wording.window(row),
            number(row["fraud_cards"]),
            number(row["expected_fraud_cards"], ",.1f"),
        ]
        for row in findings.sort("kind", maintain_order=True).iter_rows(named=True)
    ]


def scenario_label(row: Row) -> str:
    return " ".join([row["scenario"], *(f"{key}={value}" for key, value in (row["sweep"] or {}).items())])


def method_label(row: Row) -> str:
    return row["method"] + "*" * row["reference"]


def headline(row: Row) -> Row | None:
    """The measure by which a scenario's methods are ordered."""
    return row[row["ordered_by"]] if row["ordered_by"] else None


def boards(board: Leaderboard) -> dict[str, list[Row]]:
    by_scenario = defaultdict(list)
    for row in board.results:
        by_scenario[scenario_label(row)].append(row)
    return by_scenario


def leaderboard_table(rows: list[Row], top_k: int) -> Table:
    headers = ["method", ">worlds", ">top-1 (95% interval)", f">top-{top_k}", ">recip. rank", ">avg. prec.", ">alerted"]
    headers += [">false alerts", ">window", ">days to find", ">victims to find", ">s"]
    means = ("topk", "reciprocal_rank", "average_precision", "alerted", "false_alerts", "window_overlap")
    uneven = len({row["worlds"] for row in rows}) > 1
    return headers, [
        [
            method_label(row),
            str(row["worlds"]) * uneven,
            ranged(row["top1"]),
            *(mean(row[name]) if name != "average_precision" or row["ordered_by"] == name else "" for name in means),
            *(mean(row[name], ".0f") for name in ("days_to_detection", "victims_to_detection")),
            mean(row["seconds"]),
        ]
        for row in rows
    ]


def failure_map_table(board: Leaderboard) -> Table:
    methods = list(dict.fromkeys(map(method_label, board.results)))
    cells = {label: {method_label(row): mean(headline(row)) for row in rows} for label, rows in boards(board).items()}
    rows = [[label, *(by_method.get(method, "") for method in methods)] for label, by_method in cells.items()]
    return ["scenario", *(f">{method}" for method in methods)], rows


def power_table(board: Leaderboard) -> Table:
    def needed(row: Row) -> str:
        return (
            f"over {row['swept_to']:g}"
            if row["victims_needed"] is None
            else f"{row['bound'] or ''} {row['victims_needed']:g}".strip()
        )

    return ["scenario", "method", ">victims"], [[row["scenario"], row["method"], needed(row)] for row in board.power]


def failures(board: Leaderboard) -> list[str]:
    return [
        f"{row['method']} failed in {row['failures']} of {row['worlds']} worlds of {scenario_label(row)}, "
        f"which count as misses: {row['errors'][0]}"
        for row in board.results
        if row["failures"]
    ]


def profile_table(figures: dict[str, float]) -> Table:
    return ["figure", ">value"], [[name.replace("_", " "), number(value, ",g")] for name, value in figures.items()]


def patterns_table(patterns: dict[str, dict[str, float]]) -> Table:
    headers = profile_table({})[0]
    return ["pattern", *headers], [
        [kind, *row] for kind, figures in patterns.items() for row in profile_table(figures)[1]
    ]


def fit_table(figures: pl.DataFrame) -> Table:
    return ["figure", ">target", ">achieved", ">off by", ""], [
        [
            name.replace("_", " "),
            number(target, ",g"),
            number(achieved, ",g"),
            number(error, "+.0%"),
            "not matched" * (not matched),
        ]
        for name, target, achieved, error, matched in figures.select(
            "figure", "target", "achieved", "error", "matched"
        ).rows()
    ]


def replay_table(rows: list[Row]) -> Table:
    headers = [
        "policy",
        ">net saving (95% interval)",
        ">over greedy",
        ">prevented",
        ">checks",
        ">costs",
        ">found",
        ">days to find",
        ">regret",
    ]
    return headers, [
        [
            row["policy"],
            *(ranged(row[name], ",.0f") for name in ("net_saving", "over_greedy")),
            *(mean(row[name], ",.0f") for name in ("fraud_prevented", "checks", "costs")),
            mean(row["breaches_found"], ".1f"),
            *(mean(row[name], ",.0f") for name in ("days_to_detection", "regret")),
        ]
        for row in rows
    ]


def outlets_table(used_at: pl.DataFrame) -> Table:
    return ["merchant", ">frauds"], [[wording.merchant_label(row), number(row["frauds"])] for row in used_at.to_dicts()]


def signature_table(signature: pl.DataFrame) -> Table:
    rows = [[*row[:3], *(number(value, ".3g") for value in row[3:])] for row in signature.rows()]
    return ["method", "merchants with", "quantile", ">target", ">twin"], rows
