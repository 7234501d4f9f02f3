"""The page of `cpc detect`."""

import polars as pl
from markupsafe import Markup

from cpc.detection import wording
from cpc.detection.protocol import LeakDetails, Ranking
from cpc.ingest.intake import Intake
from cpc.masking import mask_card
from cpc.report import charts
from cpc.report.page import Row, render

_CHARTED_ALERTS, _DESCRIBED_ALERTS, _CARDS_SHOWN = 20, 100, 10


def detection_page(conclusion: str, ranking: Ranking, intake: Intake, run: Row) -> str:
    suspects, cases = ranking.suspects, {case.rank: case for case in ranking.details}
    alerts = [(row, cases.get(row["rank"])) for row in suspects.filter("alert").head(_DESCRIBED_ALERTS).to_dicts()]
    drawn = {row["rank"]: _case_charts(row, case) for row, case in alerts[:_CHARTED_ALERTS] if case}
    best = suspects.head(15).to_dicts()
    labels = [(f"{row['rank']}. {wording.suspect_label(row).removeprefix('merchant ')[:40]}", row) for row in best]
    has_odds = bool(best) and best[0]["probability"] is not None
    overview = best and charts.bars(
        [(label, row["probability" if has_odds else "score"]) for label, row in labels],
        "probability of a leak" if has_odds else "score",
        "suspect",
        [bool(row["alert"]) for row in best],
        "~%" if has_odds else "~g",
    )
    cards = [
        [mask_card(card), merchant, str(day), f"{chance:.1%}", _money(loss, currency), action]
        for card, merchant, day, chance, loss, currency, action, *_ in ranking.cards_at_risk.head(_CARDS_SHOWN).rows()
    ]
    return render(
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


def _case_charts(row: Row, case: LeakDetails) -> list[tuple[str, Markup]]:
    leak = [(row["window_start"], row["window_end"], "leak window")]
    by_day = case.by_visit_day.rename({"fraud_rate": "observed", "expected_rate": "expected"})
    drawn = [
        (
            "The leak, and the fraud that followed",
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
