"""The page of `cpc replay`."""

from cpc.report import charts
from cpc.report.page import Row, render


def replay_page(conclusion: str, rows: list[Row], run: Row) -> str:
    drawn = [
        (caption, charts.ranges([(row["policy"], row[name]) for row in rows], title, "policy"))
        for name, caption, title in (
            ("net_saving", "Fraud prevented, less the cost of checks and new cards", "net saving per world"),
            ("over_greedy", "The gain over taking the top of the list, world by world", "net saving over greedy"),
            ("regret", "What an oracle would have saved beyond that", "regret per world"),
            ("days_to_detection", "From a leak's start to its confirmation", "days"),
        )
        if any(row[name] for row in rows)
    ]
    return render("replay", run, conclusion=conclusion, rows=rows, drawn=drawn)
