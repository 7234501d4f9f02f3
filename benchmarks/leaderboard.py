"""All built-in methods and BreachRadar on the whole suite."""

import cpc
from benchmarks.writing import ROOT, SEED, table, verdict, write_report
from cpc.detection.methods import BUILT_IN
from cpc.report import tables

WORLDS = 20
MOST_INNOCENT_ALERTS = 0.05


def main() -> None:
    methods = [*BUILT_IN, ROOT / "benchmarks" / "breachradar.py"]
    result = cpc.screen(
        ["dunning", "issuer", "traps"], methods, worlds=WORLDS, seed=SEED, out=ROOT / "out" / "leaderboard"
    )
    (ROOT / "reports" / "leaderboard.html").write_text(result.report(), encoding="utf-8")
    board = result.leaderboard
    scan = [row for row in board.results if row["method"] == "scan"]
    behind = [row["scenario"] for row in scan if row["behind_leader"] and row["behind_leader"]["clear"]]
    alerts = []
    for row in scan:
        rates = [tables.mean(row[name], ".1%") for name in ("alerted", "innocent_alert", "false_alerts")]
        worst = max(row["innocent_alert"]["mean"], row["false_alerts"]["mean"])
        alerts.append([row["scenario"], *rates, verdict(worst <= MOST_INNOCENT_ALERTS)])
    write_report(
        "leaderboard",
        "Leaderboard and failure map",
        f"{WORLDS} worlds per scenario. [leaderboard.html](leaderboard.html) draws the map, and gives every "
        "measure with "
        "its interval. `llr-told` is a reference: it is told the true exploit window.",
        "## Failure map",
        "The share of worlds in which the source ranks first; average precision where there are several breaches.",
        table(*tables.failure_map_table(board)),
        f"Scenarios in which another method is clearly ahead of `scan`: {', '.join(behind) or 'none'}.",
        "## The alerts of `scan`",
        "The target is an alert on an innocent merchant in at most 5% of worlds, with the breach and without it.",
        table(["scenario", ">breaches alerted", ">innocent alert, with the breach", ">without it", "5%"], alerts),
    )


if __name__ == "__main__":
    main()
