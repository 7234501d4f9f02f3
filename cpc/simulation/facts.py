"""The issuer's columns that have one value per merchant."""

import polars as pl

from cpc.scenario.settings import Scenario
from cpc.seeds import stream
from cpc.simulation.labels import Labels
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.names import city_names


def merchant_facts(scenario: Scenario, merchants: Merchants, labels: Labels, seed: int) -> dict[str, pl.Series]:
    region, chain = (pl.Series(numbers).replace(NONE, None) for numbers in (merchants.region, merchants.chain))
    facts = {}
    if scenario.merchants.chains:
        facts["chain"] = pl.Series(labels.chain).gather(chain)
    if names := [kind.name for kind in scenario.merchants.categories]:
        facts["category"] = pl.Series(names, dtype=pl.Enum(names)).gather(merchants.category)
    if scenario.merchants.regions > 1:
        facts["region"] = pl.Series(labels.region).gather(region)
    if scenario.consumers.online_share:
        facts["online"] = pl.Series(merchants.online)
    if scenario.identity.cities:
        facts["city"] = city_names(scenario.merchants.regions, stream(seed, "cities")).gather(region)
    if scenario.merchants.processors:
        facts["processor"] = pl.Series(labels.processor[merchants.processor])
    return {name: fact for name, fact in facts.items() if name not in scenario.issuer.hidden_columns}
