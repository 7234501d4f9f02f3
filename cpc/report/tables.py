"""Results as rows of text, for the terminal and the page alike. A header that starts with > is aligned right."""

from collections import defaultdict
from typing import Any

import polars as pl

from cpc.detection import wording
lazy from cpc.screening.leaderboard import Leaderboard

Row = dict[str, Any]
Table = tuple[list[str], list[list[str]]]
_POINTS_SHOWN = 5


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


def suspects_table(suspects: pl.DataFrame, with_ids: bool = True) -> Table:
    """A score is shown only where there is no probability to say the same more plainly."""
    headers = [">#", "suspect", "id", "", ">probability", ">score", "leak window", ">exposed", ">victims", ">expected"]
    return headers, [
        [
            str(row["rank"]),
            wording.short_label(row),
            _ids(row) if with_ids else "",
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
            str(row["window_start"]) if row["window_start"] == row["window_end"] else wording.window(row),
            number(row["fraud_cards"]),
            number(row["expected_fraud_cards"], ",.1f"),
        ]
        for row in findings.sort("kind", maintain_order=True).iter_rows(named=True)
    ]


def scenario_label(row: Row) -> str:
    return " ".join([row["scenario"], *(f"{key}={value}" for key, value in (row["sweep"] or {}).items())])


def method_label(row: Row) -> str:
    return f"{row['method']}*" if row["reference"] else row["method"]


def headline(row: Row) -> Row | None:
    """The measure by which a scenario's methods are ordered."""
    return row[row["ordered_by"]] if row["ordered_by"] and not row["crashed"] else None


def boards(board: Leaderboard) -> dict[str, list[Row]]:
    by_scenario = defaultdict(list)
    for row in board.results:
        by_scenario[scenario_label(row)].append(row)
    return by_scenario


def leaderboard_table(rows: list[Row], top_k: int) -> Table:
    headers = ["method", ">worlds", ">top-1 (95% interval)", f">top-{top_k}", ">recip. rank", ">avg. prec.", ">alerted"]
    headers += [">false alerts", ">other alerts", ">window", ">days to find", ">victims to find", ">seconds"]
    is_uneven = len({row["worlds"] for row in rows}) > 1

    def cells(row: Row) -> list[str]:
        if row["crashed"]:
            return [method_label(row), "", "crashed", *[""] * (len(headers) - 3)]
        return [
            method_label(row),
            str(row["worlds"]) if is_uneven else "",
            ranged(row["top1"]),
            mean(row["topk"]),
            mean(row["reciprocal_rank"]),
            mean(row["average_precision"]) if row["ordered_by"] == "average_precision" else "",
            mean(row["alerted"]),
            mean(row["false_alerts"]),
            number(row["unconfirmed_alerts"]),
            mean(row["window_overlap"]),
            mean(row["days_to_detection"], ".0f"),
            mean(row["victims_to_detection"], ".0f"),
            mean(row["seconds"]),
        ]

    return headers, [cells(row) for row in rows]


def failure_map_table(board: Leaderboard) -> Table:
    methods, rows = list(dict.fromkeys(map(method_label, board.results))), []
    for label, results in boards(board).items():
        cells = {method_label(row): "crashed" if row["crashed"] else mean(headline(row)) for row in results}
        rows.append([label, *(cells.get(method, "") for method in methods)])
    return ["scenario", *(f">{method}" for method in methods)], rows


def power_table(board: Leaderboard) -> Table:
    def needed(row: Row) -> str:
        return (
            f"over {row['swept_to']:g}"
            if row["victims_needed"] is None
            else f"{row['bound'] or ''} {row['victims_needed']:g}".strip()
        )

    return ["scenario", "method", ">victims"], [[row["scenario"], row["method"], needed(row)] for row in board.power]


def tuning_table(board: Leaderboard) -> Table:
    """Each method's best few parameters."""
    rows = []
    for method in dict.fromkeys(row["method"] for row in board.tuning):
        points = [row for row in board.tuning if row["method"] == method and row["worlds"]]
        rows += sorted(points, key=lambda row: -row["average_precision"])[:_POINTS_SHOWN]
    return ["method", "parameters", ">avg. precision", ">top-1", ">crashes", ""], [
        [
            row["method"],
            ", ".join(f"{name}={value}" for name, value in row["parameters"].items()),
            number(row["average_precision"], ".2f"),
            number(row["top1"], ".2f"),
            number(row["failures"] or None),
            "chosen" if row["chosen"] else "",
        ]
        for row in rows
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
            number(error, "+z.0%"),
            "" if matched else "not matched",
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


def trial_rates_table(trial_rates: pl.DataFrame) -> Table:
    """A row for each method, and a column for each size of breach."""
    cells = trial_rates.select(
        "method", "breach", rates=pl.format("{} / {}", *(_percent(name) for name in ("target", "achieved")))
    ).pivot("breach", index="method")
    return ["method", *(f">{size}" for size in cells.columns[1:])], [list(row) for row in cells.rows()]


def _percent(column: str) -> pl.Expr:
    return pl.format("{}%", (100 * pl.col(column)).round().cast(pl.Int32))


def signature_table(signature: pl.DataFrame) -> Table:
    rows = [[*row[:3], *(number(value, ".3g") for value in row[3:])] for row in signature.rows()]
    return ["method", "merchants with", "quantile", ">target", ">twin"], rows
