"""One self-contained page per command."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cpc.detection import wording
from cpc.detection.protocol import Case, Ranking
from cpc.ingest.transactions import Intake
from cpc.report import charts, tables
from cpc.text import counted, mask_card, printable, shown_id

if TYPE_CHECKING:
    from cpc.scenario.settings import Scenario
    from cpc.screening.leaderboard import Leaderboard
    from cpc.screening.portrait import Portrait
    from cpc.twin.calibration import Twin

Row = dict[str, Any]
# These keep a page small and quick at any size of result.
_CHARTED_ALERTS, _DESCRIBED_ALERTS, _TABLE_ROWS, _CARDS_SHOWN, _CHARTED_BOARDS = 20, 100, 200, 10, 6
_CURVE_AXES = {
    "card activity": (("quantile of cards", "transactions"), ""),
    "merchant size": (("merchant's rank", "transactions"), "xy"),
    "hourly rhythm": (("hour", "share of transactions"), ""),
    "weekly rhythm": (("day of the week, from Monday", "share of transactions"), ""),
}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("cpc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value))[:2_000],
    )
    environment.globals |= {
        "wording": wording,
        "tables": tables,
        "counted": counted,
        "shown_id": shown_id,
        "most_rows": _TABLE_ROWS,
    }
    return environment


def _render(template: str, run: Row, **content: Any) -> str:
    return _templates().get_template(f"{template}.html").render(run=run, **content)


def detection_page(conclusion: str, ranking: Ranking, intake: Intake, run: Row) -> str:
    suspects, cases = ranking.suspects, {case.rank: case for case in ranking.cases}
    alerts = [(row, cases.get(row["rank"])) for row in suspects.filter("alert").head(_DESCRIBED_ALERTS).to_dicts()]
    drawn = {row["rank"]: _case_charts(row, case) for row, case in alerts[:_CHARTED_ALERTS] if case}
    best = suspects.head(15).to_dicts()
    labels = [(f"{row['rank']}. {wording.place(row).removeprefix('merchant ')[:40]}", row) for row in best]
    has_odds = bool(best) and best[0]["probability"] is not None
    overview = best and charts.bars(
        [(label, row["probability" if has_odds else "score"]) for label, row in labels],
        "probability of a leak" if has_odds else "score",
        "suspect",
        [bool(row["alert"]) for row in best],
        "~%" if has_odds else "~g",
    )
    cards = [
        [mask_card(card), shown_id(merchant), str(day), f"{chance:.1%}", _money(loss, currency), action]
        for card, merchant, day, chance, loss, currency, action in ranking.cards_at_risk.head(_CARDS_SHOWN).rows()
    ]
    return _render(
        "detect",
        run,
        conclusion=conclusion,
        ranking=ranking,
        alerts=alerts,
        drawn=drawn,
        overview=overview,
        intake=intake,
        cards=cards,
        misses=suspects.filter(~pl.col("alert").fill_null(False)),
        money=_money,
    )


def _money(amount: float, currency: str | None) -> str:
    return f"{amount:,.0f} {currency or ''}".strip()


def _case_charts(row: Row, case: Case) -> list[tuple[str, Markup]]:
    leak = [(row["window_start"], row["window_end"], "leak window")]
    by_day = case.by_visit_day.rename({"fraud_rate": "observed", "expected_rate": "expected"})
    drawn = [
        (
            "The leak, and the fraud that followed on the exposed cards",
            charts.over_time(
                case.timeline, {"victims": charts.RED}, {"expected": charts.GREY}, leak, "new victims a day", "~g"
            ),
        ),
        (
            "Of each day's customers, the share who later saw fraud",
            charts.over_time(
                by_day, {"observed": charts.BLUE}, {"expected": charts.GREY}, leak, "fraud rate", "~%", "day of visit"
            ),
        ),
    ]
    return drawn if len(by_day) else drawn[:1]


def world_page(scenario: Scenario, rows: int, frauds: int, portrait: Portrait, run: Row) -> str:
    breaches = portrait.breaches.sort("victims", descending=True)
    marked = [
        (breach[f"{what}_start"], breach[f"{what}_end"], what)
        for breach in breaches.head(1).to_dicts()
        for what in ("leak", "exploit")
    ]
    drawn = []
    if rows:
        drawn = [
            (
                "Transactions by day",
                charts.over_time(portrait.daily, {}, {"transactions": charts.BLUE}, marked, "transactions a day"),
            ),
            (
                "Reported fraud by day",
                charts.over_time(portrait.daily, {"frauds": charts.RED}, {}, marked, "frauds a day", "~g"),
            ),
            (
                "Merchant sizes",
                charts.lines(
                    portrait.merchant_sizes, "rank", "transactions", None, ("merchant's rank", "transactions"), "xy"
                ),
            ),
            (
                "Card activity",
                charts.histogram(
                    portrait.card_activity, "transactions", "up_to", "cards", ("transactions on the card", "cards")
                ),
            ),
        ]
    if len(portrait.growth):
        caption = "The llr score as the exploit unfolds" + ", on a sample of cards" * portrait.sampled
        drawn.append(
            (
                caption,
                charts.lines(portrait.growth, "date", "score", "who", ("last day of fraud counted", "signed root-LLR")),
            )
        )
    listed = [
        [
            breach["kind"],
            ", ".join(map(str, breach["merchants"][:8])),
            f"{breach['leak_start']} to {breach['leak_end']}",
            f"{breach['exploit_start']} to {breach['exploit_end']}",
            f"{breach['exposed_cards']:,}",
            f"{breach['victims']:,}",
        ]
        for breach in breaches.to_dicts()
    ]
    return _render(
        "simulate",
        run | {"settings": {"scenario": scenario.name}},
        scenario=scenario,
        rows=rows,
        frauds=frauds,
        drawn=drawn,
        breaches=listed,
    )


def screening_page(board: Leaderboard, run: Row) -> str:
    by_scenario, drawn, overview = tables.boards(board), {}, []
    for label, rows in list(by_scenario.items())[: _CHARTED_BOARDS if len(by_scenario) <= _CHARTED_BOARDS else 0]:
        drawn[label] = [
            (
                caption,
                charts.ranges(
                    [(tables.method_label(row), row[name]) for row in rows], title, "method", "rate" in title
                ),
            )
            for name, caption, title in (
                ("top1", "Worlds in which the source ranks first", "top-1 rate"),
                ("days_to_detection", "Time from the leak's start until it ranks first", "days"),
                ("victims_to_detection", "Victims known by then", "victims"),
                ("false_alerts", "Worlds with no breach that raise an alert", "false-alert rate"),
            )
            if any(row[name] for row in rows) and (name != "false_alerts" or not rows[0]["top1"])
        ]
    cells = [(tables.scenario_label(row), tables.method_label(row), tables.headline(row)) for row in board.results]
    if len(by_scenario) > 1 and (cells := [(*cell[:2], cell[2]["mean"]) for cell in cells if cell[2]][:1_500]):
        table = pl.DataFrame(cells, ["scenario", "method", "value"], orient="row")
        overview.append(
            (
                "The failure map: dark cells are where a method breaks",
                charts.heat_map(table, "top-1 rate, or average precision with several breaches"),
            )
        )
    return _render(
        "screen", run, board=board, by_scenario=by_scenario, drawn=drawn, overview=overview, curves=_sweep_curves(board)
    )


def _sweep_curves(board: Leaderboard) -> list[tuple[str, Markup]]:
    curves: dict[tuple[str, str], list[tuple]] = {}
    for row in board.results:
        numeric = [key for key, value in (row["sweep"] or {}).items() if isinstance(value, int | float)]
        if numeric and row["top1"]:
            key = "victims" if "victims" in numeric else numeric[0]
            label = tables.scenario_label(
                row | {"sweep": {other: value for other, value in row["sweep"].items() if other != key}}
            )
            curves.setdefault((label, key), []).append(
                (float(row["sweep"][key]), row["top1"]["mean"], tables.method_label(row))
            )
    return [
        (
            f"Power on {label}",
            charts.lines(
                pl.DataFrame(points, ["x", "y", "method"], orient="row"),
                "x",
                "y",
                "method",
                (key, "top-1 rate"),
                "x" * (key == "victims"),
            ),
        )
        for (label, key), points in list(curves.items())[:20]
    ]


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
    return _render("replay", run, conclusion=conclusion, rows=rows, drawn=drawn)


def calibration_page(conclusion: str, twin: Twin, run: Row) -> str:
    figures = twin.figures
    errors = [
        (name.replace("_", " "), error) for name, error in figures.select("figure", pl.col("error").clip(-1, 1)).rows()
    ]
    missed = (~figures["matched"]).to_list()
    drawn = [
        (
            "How far each figure is from its target; beyond 10% is red",
            charts.bars(errors, "achieved against target", "figure", missed, "+~%"),
        )
    ]
    for name, (titles, log) in _CURVE_AXES.items():
        drawn.append(
            (name.capitalize(), charts.lines(twin.curves.filter(curve=name), "x", "value", "data", titles, log))
        )
    return _render("calibrate", run, conclusion=conclusion, twin=twin, drawn=drawn)
