"""The page of `cpc detect` and `cpc check`."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from markupsafe import Markup

from cpc.detection import wording
from cpc.detection.protocol import LeakDetails, Ranking
from cpc.detection.reasons import alternatives, reasons
from cpc.detection.stakes import Stakes, money
from cpc.ingest.intake import Intake
from cpc.masking import mask_card
from cpc.report import charts
from cpc.report.network import network_facts
from cpc.report.page import Row, render
from cpc.report.tables import Table, number

_CHARTED_LEAKS, _DESCRIBED_LEAKS, _CHARTED_SUSPECTS, _ROWS_SHOWN = 20, 100, 15, 10
_WORTH_CHARTING = 0.01  # a probability
_LABEL_LENGTH = 40
_LEAST_CUSTOMERS = 20


@dataclass(frozen=True)
class _Section:
    """What the page says of one leak."""

    row: Row
    figures: list[tuple[str, str]]
    reasons: list[str]
    alternatives: list[tuple[str, str]]
    charts: list[tuple[str, Markup]]
    network: list[tuple[str, str]]
    victims: Table
    details: LeakDetails | None


def detection_page(
    conclusion: str,
    ranking: Ranking,
    intake: Intake,
    run: Row,
    reissue_cost: float,
    template: str = "detect",
    **more: Any,
) -> str:
    """`more` is for a `template` that extends detect's."""
    leaks = ranking.detailed if ranking.details else ranking.leaks
    sections = [
        _section(row, ranking, reissue_cost, is_charted=place < _CHARTED_LEAKS)
        for place, row in enumerate(leaks.head(_DESCRIBED_LEAKS).iter_rows(named=True))
    ]
    return render(
        template,
        run | {"settings": _settings_used(run["settings"], ranking, intake)},
        conclusion=conclusion,
        ranking=ranking,
        stakes=Stakes.of(ranking.evidence, ranking.cards_at_risk, reissue_cost) if ranking.details else None,
        sections=sections,
        overview=_overview(ranking.suspects),
        intake=intake,
        cards=_cards_table(ranking.cards_at_risk),
        misses=ranking.suspects.join(leaks, on="rank", how="anti", maintain_order="left"),
        **more,
    )


def _section(row: Row, ranking: Ranking, reissue_cost: float, is_charted: bool) -> _Section:
    details = next((leak for leak in ranking.details if leak.rank == row["rank"]), None)
    if details is None:  # a plug-in's alert
        return _Section(row, [], [], [], [], [], ([], []), None)
    evidence, cards = (table.filter(rank=row["rank"]) for table in (ranking.evidence, ranking.cards_at_risk))
    counts = [
        ("Cards exposed", number(row["exposed_cards"])),
        ("Victims", number(row["fraud_cards"])),
        ("Victims expected", number(row["expected_fraud_cards"], ",.1f")),
    ]
    is_believed = row["alert"] or row["known"]
    has_merchant = row["merchant"] is not None
    return _Section(
        row,
        figures=counts + (Stakes.of(evidence, cards, reissue_cost).figures[1:4] if is_believed else []),
        reasons=reasons(row, evidence) if is_believed and has_merchant else [],
        alternatives=alternatives(row, details, evidence) if is_believed and has_merchant else [],
        charts=_leak_charts(row, details) if is_charted else [],
        network=network_facts(row, evidence, with_counts=False) if is_believed and has_merchant else [],
        victims=_victims_table(evidence),
        details=details,
    )


def _settings_used(settings: Row, ranking: Ranking, intake: Intake) -> Row:
    """Those that played a part. The columns are listed elsewhere on the page, and scan's priors in result.json."""
    is_priced, has_cards = "amount" in intake.columns and intake.frauds, not ranking.cards_at_risk.is_empty()
    played_a_part = {
        "reporting_lag": settings.get("as_of") and any("--reporting-lag" in note for note in ranking.notes),
        "reissue_cost": has_cards,
        "typical_loss": has_cards and not is_priced,
        "exploit_start": settings.get("method") != "scan",
        "exploit_end": settings.get("method") != "scan",
        "card_status": bool(ranking.details),
        "priors": False,
        "budget": False,
    }
    return {name: value for name, value in settings.items() if played_a_part.get(name, True)}


def _overview(suspects: pl.DataFrame) -> Markup | None:
    """Bars of the best suspects, unless there would be only one to see."""
    best = suspects.head(_CHARTED_SUSPECTS).to_dicts()
    has_odds = bool(best) and all(row["probability"] is not None for row in best)
    if has_odds:
        best = [row for row in best if row["probability"] >= _WORTH_CHARTING and not row["known"]]
    if len(best) < 2 or all(row["alert"] for row in best):
        return None
    measure = "probability" if has_odds else "score"
    return charts.bars(
        [(f"{row['rank']}. {wording.short_label(row)[:_LABEL_LENGTH]}", row[measure]) for row in best],
        "probability of a leak" if has_odds else "score",
        "suspect",
        [bool(row["alert"]) for row in best],
        "~%" if has_odds else "~g",
    )


def _leak_charts(row: Row, details: LeakDetails) -> list[tuple[str, Markup]]:
    """Running totals, since daily counts are too small to read and their means would show parts of a victim."""
    shading = "leak window" if row["alert"] or row["known"] else "dates checked"
    periods = [(row["window_start"], row["window_end"], shading)] if row["window_start"] else []
    totals = details.timeline.select("date", pl.col("victims", "expected").cum_sum())
    lines = {"victims": charts.RED, "expected": charts.GREY}
    drawn = [("Victims so far, against those expected", charts.running_totals(totals, lines, periods, "victims"))]
    if len(details.by_visit_day) > 1:
        rates, period = _pooled(details.by_visit_day, row)
        chart = charts.rates(rates, periods, "later saw fraud", f"{period} of visit")
        drawn.append((f"Share who later saw fraud, by {period} of visit", chart))
    return drawn


def _pooled(by_day: pl.DataFrame, row: Row) -> tuple[pl.DataFrame, str]:
    """Weeks in place of days where a day has too few customers for a share. They are counted from the leak's start."""
    has_enough = by_day["cards"].median() >= _LEAST_CUSTOMERS  # type: ignore[operator]
    is_short = (row["window_end"] - row["window_start"]).days + 1 < 7
    days = 1 if has_enough or is_short else 7
    since = (pl.col("date") - row["window_start"]).dt.total_days()
    start = (pl.lit(row["window_start"]) + pl.duration(days=since // days * days)).cast(pl.Date)

    def mean(rate: str) -> pl.Expr:
        return pl.col(rate).dot("cards") / pl.sum("cards")

    rates = by_day.group_by(date=start).agg(observed=mean("fraud_rate"), expected=mean("expected_rate"))
    return rates.with_columns(until=pl.col("date").dt.offset_by(f"{days}d")).sort(
        "date"
    ), "day" if days == 1 else "week"


def _victims_table(evidence: pl.DataFrame) -> Table:
    headers = ["card", "legitimate purchase", ">amount", "first fraud", "fraud at", "reported", ">loss"]
    return headers, [
        [
            mask_card(row["card"]),
            str(row["purchased_at"].date()) if row["purchased_at"] else "",
            number(row["purchase_amount"], ",.2f"),
            str(row["first_fraud_at"].date()) if row["first_fraud_at"] else "",
            row["fraud_name"] or row["fraud_merchant"] or "",
            str(row["reported_on"] or ""),
            "" if row["loss"] is None else money({row["currency"] or "": row["loss"]}),
        ]
        for row in evidence.head(_ROWS_SHOWN).iter_rows(named=True)
    ]


def _cards_table(cards: pl.DataFrame) -> Table:
    return ["card", "merchant", "exposed on", ">chance of fraud", ">expected loss", "action"], [
        [
            mask_card(row["card"]),
            row["name"] or row["merchant"] or "",
            str(row["exposed_on"] or ""),
            f"{row['fraud_chance']:.1%}",
            money({row["currency"] or "": row["expected_loss"]}),
            row["action"],
        ]
        for row in cards.head(_ROWS_SHOWN).iter_rows(named=True)
    ]
