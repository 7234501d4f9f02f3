"""The page of `cpc simulate`."""

from cpc.report import charts
from cpc.report.page import Row, render
from cpc.scenario.settings import Scenario
from cpc.screening.world_summary import WorldSummary

_IDS_SHOWN = 8


def world_page(scenario: Scenario, rows: int, frauds: int, summary: WorldSummary, run: Row) -> str:
    breaches = summary.breaches.sort("victims", descending=True)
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
                charts.over_time(summary.daily, {}, {"transactions": charts.BLUE}, marked, "transactions a day"),
            ),
            (
                "Reported fraud by day",
                charts.over_time(summary.daily, {"frauds": charts.RED}, {}, marked, "frauds a day", "~g"),
            ),
            (
                "Merchant sizes",
                charts.lines(
                    summary.merchant_sizes, "rank", "transactions", None, ("merchant's rank", "transactions"), "xy"
                ),
            ),
            (
                "Card activity",
                charts.histogram(
                    summary.card_activity, "transactions", "up_to", "cards", ("transactions on the card", "cards")
                ),
            ),
        ]
    if len(summary.growth):
        caption = "The llr score as the exploit unfolds"
        if summary.sampled:
            caption += ", on a sample of cards"
        drawn.append(
            (
                caption,
                charts.lines(summary.growth, "date", "score", "who", ("last day of fraud counted", "signed root-LLR")),
            )
        )
    listed = [
        [
            _what_happened(breach),
            _some_of(breach["merchants"]),
            f"{breach['leak_start']} to {breach['leak_end']}",
            f"{breach['exploit_start']} to {breach['exploit_end']}",
            f"{breach['exposed_cards']:,}",
            f"{breach['victims']:,}",
        ]
        for breach in breaches.to_dicts()
    ]
    return render(
        "simulate",
        run | {"settings": {"scenario": scenario.name}},
        scenario=scenario,
        rows=rows,
        frauds=frauds,
        drawn=drawn,
        breaches=listed,
    )


def _what_happened(breach: Row) -> str:
    modes = f" ({', '.join(breach['entry_modes'])})" if breach["entry_modes"] else ""
    fraud = "" if breach["fraud"] == "any" else f", then {breach['fraud']} fraud"
    return f"{breach['kind']}{modes}{fraud}"


def _some_of(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:_IDS_SHOWN]))
    return shown if len(ids) <= _IDS_SHOWN else f"{shown} and {len(ids) - _IDS_SHOWN:,} more"
