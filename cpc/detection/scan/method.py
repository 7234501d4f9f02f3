"""The steps of `scan`, in order."""

from dataclasses import asdict, replace

import polars as pl

from cpc.detection.protocol import CARDS_AT_RISK, Ranking, Settings
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.results.details import fully_counted, leak_details
from cpc.detection.scan.results.findings import list_findings
from cpc.detection.scan.results.suspects import describe, ranked_leaks
from cpc.detection.scan.search.assessment import assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.settings import BUDGET, PRIORS, Budget, Priors
from cpc.engine.base import Engine
from cpc.progress import advance
from cpc.tables import SUSPECTS

_ONLY_VICTIMS = (
    "Nearly every card here has fraud, as in an export of only victims. Without cards that stayed clean to compare "
    "with, only the timing of the fraud can point to a merchant, so a leak may be missed and the expected victims are "
    "too high."
)


def scan(engine: Engine, settings: Settings, priors: Priors = PRIORS, budget: Budget = BUDGET) -> Ranking:
    advance("Scanning", 0, 4)
    portfolio = Portfolio.read(engine)
    if portfolio is None:
        return Ranking.empty()
    advance("Scanning", 1, 4)
    search = Search.begin(portfolio, settings, priors, budget)
    advance("Scanning", 2, 4)
    search.run()
    search.fill_list(settings.top)
    advance("Scanning", 3, 4)
    ranking = _ranking(search, settings)
    advance("Scanning", 4, 4)
    return replace(ranking, settings={"priors": asdict(priors), "budget": asdict(budget)})


def _ranking(search: Search, settings: Settings) -> Ranking:
    portfolio, model, judged = search.portfolio, search.selection.model, assess(search.selection)
    suspects, cases, at_risk = [], [], [CARDS_AT_RISK.to_frame()]
    for rank, assessment in enumerate(ranked_leaks(judged, settings.top, portfolio), 1):
        if assessment.log_odds > 0 and settings.details:
            assessment = fully_counted(assessment, portfolio)
            case, cards = leak_details(assessment, rank, portfolio, model.background, settings)
            cases.append(case)
            at_risk.append(cards)
        suspects.append({"rank": rank} | describe(assessment, portfolio, model.background))
    # A card that several leaks exposed is listed once, under the one that threatens it most.
    cards = pl.concat(at_risk).sort("expected_loss", "card", descending=[True, False], maintain_order=True)
    has_only_victims = portfolio.frauds["card"].n_unique() > 0.95 * len(portfolio.cards)
    return Ranking(
        suspects=pl.DataFrame(suspects, SUSPECTS),
        findings=list_findings(judged, model, search.outlets, portfolio),
        cards_at_risk=cards.unique("card", keep="first", maintain_order=True),
        details=cases,
        notes=[*search.notes, _ONLY_VICTIMS] if has_only_victims else search.notes,
        places=portfolio.sites.merchants.select(
            pl.col("merchant", "chain").cast(pl.String),
            community=pl.Series(search.communities.of_merchant).replace(NONE, None),
        ),
    )
