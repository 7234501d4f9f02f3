"""The steps of `scan`, in order."""

from dataclasses import asdict, replace

import polars as pl

from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import FROM_NAMES, NONE
from cpc.detection.scan.results.findings import list_findings
from cpc.detection.scan.results.listing import Listed, list_known, report_leaks
from cpc.detection.scan.results.suspects import ranked_leaks
from cpc.detection.scan.search.assessment import assess
from cpc.detection.scan.search.rounds import Search
from cpc.detection.scan.settings import BUDGET, PRIORS, Budget, Priors
from cpc.engine.base import Engine
from cpc.ingest.traceability import are_nearly_all
from cpc.progress import advance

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
    search = Search.begin(portfolio.with_reissued(settings.reissued), settings, priors, budget)
    advance("Scanning", 2, 4)
    search.run()
    search.fill_list(settings.top)
    advance("Scanning", 3, 4)
    ranking = _ranking(search, settings)
    advance("Scanning", 4, 4)
    return replace(ranking, settings={"priors": asdict(priors), "budget": asdict(budget)})


def _ranking(search: Search, settings: Settings) -> Ranking:
    portfolio, model, judged = search.portfolio, search.selection.model, assess(search.selection)
    leaks = ranked_leaks(judged, settings.top, portfolio)
    # A near miss may have been fitted in an alert's place. It is shown beside that alert, which explains its victims.
    found = [Listed(one if one.is_accepted else replace(one, beside=model)) for one in leaks]
    alerts, others = [one for one in found if one.is_alert], [one for one in found if not one.is_alert]
    known, known_notes = list_known(search)
    notes = [*portfolio.notes, *search.notes, *known_notes]
    if are_nearly_all(portfolio.frauds["card"].n_unique(), len(portfolio.cards)):
        notes.append(_ONLY_VICTIMS)
    return replace(
        report_leaks([*alerts, *known, *others], portfolio, model.background, settings),
        findings=list_findings(judged, model, search.outlets, portfolio),
        notes=notes,
        places=_places(search),
    )


def _places(search: Search) -> pl.DataFrame:
    """Each merchant id's community of customers, and its chain: its group in the first column, or else its brand."""
    sites = search.portfolio.sites
    first_column = next((level for level in sites.group_columns if level not in FROM_NAMES), "brand")
    shop = sites.merchants["shop"].to_numpy()
    group = pl.Series(sites.site_of_shop(first_column)[shop]).replace(NONE, None)
    return sites.merchants.select(
        pl.col("merchant").cast(pl.String),
        chain=sites.table["group_name"].gather(group),
        community=pl.Series(search.communities.of_merchant[shop]).replace(NONE, None),
    )
