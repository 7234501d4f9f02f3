"""From the leaks that are listed to their tables: suspects, details, evidence and cards at risk."""

from dataclasses import dataclass, replace

import polars as pl

from cpc.detection.protocol import CARDS_AT_RISK, Ranking, Settings
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.results.dates import is_still_open
from cpc.detection.scan.results.details import fully_counted, leak_details
from cpc.detection.scan.results.evidence import Victims, list_evidence
from cpc.detection.scan.results.suspects import describe
from cpc.detection.scan.search.assessment import Assessment
from cpc.detection.scan.search.known import assess_known
from cpc.detection.scan.search.rounds import Search
from cpc.tables import SUSPECTS


@dataclass(frozen=True)
class Listed:
    assessment: Assessment
    known_rows: tuple[int, ...] = ()  # for a known breach, the rows of the analyst's list that name it
    was_asked_about: bool = False  # so it gets its details, alert or not

    @property
    def is_alert(self) -> bool:
        return self.assessment.log_odds > 0 and not self.known_rows

    @property
    def has_details(self) -> bool:
        return self.is_alert or bool(self.known_rows) or self.was_asked_about


def list_known(search: Search) -> tuple[list[Listed], list[str]]:
    """The known breaches, the clearest first, and a note on each that exposed no card."""
    listed, notes, portfolio = [], [], search.portfolio
    for breach in search.known:
        assessment = assess_known(breach, search.selection)
        if len(assessment.fit.exposed):
            listed.append(Listed(up_to_today(assessment, portfolio), breach.stated.rows))
        else:
            merchant = portfolio.sites.labels([breach.stated.site])["merchant"][0]
            notes.append(f"The known breach at {merchant} has no purchases of its own on its dates.")
    return sorted(listed, key=lambda one: -round(one.assessment.log_odds, 6)), notes


def up_to_today(assessment: Assessment, portfolio: Portfolio) -> Assessment:
    """A leak that may still be running exposes every visit since it began."""
    if not is_still_open(assessment.fit, portfolio):
        return assessment
    return replace(assessment, fit=replace(assessment.fit, end=portfolio.timeline.length - 1))


def report_leaks(listed: list[Listed], portfolio: Portfolio, background: Background, settings: Settings) -> Ranking:
    """The leaks are ranked in the order given."""
    suspects, details, victims, at_risk = [], [], {}, [CARDS_AT_RISK.to_frame()]
    for rank, leak in enumerate(listed, 1):
        assessment = leak.assessment
        if leak.has_details and settings.details:
            assessment = fully_counted(assessment, portfolio)
            victims[rank] = Victims.of(assessment.fit, portfolio, background)
            detailed, cards = leak_details(assessment, rank, victims[rank], portfolio, background, settings)
            details.append(replace(detailed, known_rows=leak.known_rows))
            at_risk.append(cards)
        standing = {"rank": rank, "alert": leak.is_alert, "known": bool(leak.known_rows)}
        suspects.append(describe(assessment, portfolio, background) | standing)
    # A card that several leaks exposed is listed once, under the one that threatens it most.
    cards = pl.concat(at_risk).sort("expected_loss", "card", descending=[True, False], maintain_order=True)
    cards, evidence = cards.unique("card", keep="first", maintain_order=True), list_evidence(victims, portfolio)
    if settings.card_status is not None:
        accounts = settings.card_status.select("card", "account")
        cards, evidence = cards.update(accounts, on="card"), evidence.update(accounts, on="card")
    return Ranking(pl.DataFrame(suspects, SUSPECTS), cards_at_risk=cards, evidence=evidence, details=details)
