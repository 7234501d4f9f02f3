"""The steps of a check, in order."""

from dataclasses import asdict, replace

from cpc.detection.protocol import Settings
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.settings import BUDGET, PRIORS
from cpc.detection.scan.tips.card_list import check_cards
from cpc.detection.scan.tips.lookup import find_site
from cpc.detection.scan.tips.merchant import check_merchant
from cpc.detection.tips import Answer, Tip
from cpc.engine.base import Engine
from cpc.errors import CpcError
from cpc.progress import advance


def check_tip(engine: Engine, settings: Settings, tip: Tip) -> Answer:
    advance("Checking", 0, 3)
    portfolio = Portfolio.read(engine)
    if portfolio is None:
        raise CpcError(
            "No transaction names a merchant, so there is nothing to check. Name the column with --merchant."
        )
    site = None if tip.merchant is None else find_site(tip.merchant, portfolio)
    advance("Checking", 1, 3)
    search = Search.begin(portfolio, settings, PRIORS, BUDGET)
    advance("Checking", 2, 3)
    answer = check_cards(tip, search, settings) if site is None else check_merchant(tip, site, search, settings)
    advance("Checking", 3, 3)
    notes = [*portfolio.notes, *search.notes, *answer.ranking.notes]
    record = {"priors": asdict(PRIORS), "budget": asdict(BUDGET)}
    return replace(answer, ranking=replace(answer.ranking, notes=notes, settings=record))
