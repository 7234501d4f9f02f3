"""A block's authorizations as the issuer's table: ids, names and what it has learned of the fraud."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cpc.simulation.authorizations import RESPONSES, TYPES, has_declines, has_types
from cpc.simulation.entry_modes import SHOWN_AS
from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Plan
from cpc.simulation.spending import looked_up
from cpc.tables import Array


def issuer_table(
    plan: Plan, block: int, rows: pl.DataFrame, claimed_rows: Array, reported_at: Array, rng: np.random.Generator
) -> pl.DataFrame:
    scenario, clock, labels = plan.population.scenario, plan.population.clock, plan.labels
    merchant, second = rows["merchant"].to_numpy(), rows["second"].to_numpy()
    terminal = rows["terminal"].to_numpy() if "terminal" in rows.columns else None
    id_entry, terminal_entry = labels.entries(merchant, terminal, second)
    claimed = np.zeros(len(rows), bool)
    claimed[claimed_rows] = True
    columns = {
        "card": rows["card"],
        "merchant": pl.Series(looked_up(labels.merchant, id_entry)),
        "timestamp": clock.timestamps(second),
        "fraud": pl.Series(claimed),
    }
    if "amount" in rows.columns:
        columns["amount"] = rows["amount"]
    if scenario.issuer.has_report_dates:
        order = np.argsort(claimed_rows)
        unreported = pl.repeat(None, len(rows), dtype=pl.Datetime("us"), eager=True)
        columns["reported_at"] = unreported.scatter(claimed_rows[order], clock.timestamps(reported_at[order]))
    if terminal_entry is not None:
        columns["terminal"] = pl.Series(looked_up(labels.terminal, terminal_entry))
    index = pl.Series(merchant.view(np.uint32))
    columns |= {name: fact.gather(index) for name, fact in _merchant_facts(plan).items()}
    if plan.names:
        columns["merchant_name"] = plan.names.of(merchant, id_entry, second, rng)
    if "mode" in rows.columns:
        columns["entry_mode"] = _words(SHOWN_AS, rows["mode"])
    if has_declines(scenario):
        columns["response_code"] = _words(RESPONSES, rows["response"])
    if has_types(scenario):
        columns["transaction_type"] = _words(TYPES, rows["type"])
    if scenario.payments.transaction_ids:
        columns["transaction_id"] = pl.Series(labels.transaction(np.arange(len(rows)) * plan.population.blocks + block))
    table = pl.DataFrame(columns).drop(scenario.issuer.hidden_columns, strict=False)
    if scenario.issuer.missing_merchant:
        present = pl.Series(rng.random(len(rows), np.float32) >= scenario.issuer.missing_merchant)
        table = table.with_columns(pl.when(present).then(pl.col("^(merchant|terminal|chain)$")).name.keep())
    return table


def _words(words: Sequence[str], codes: Array | pl.Series) -> pl.Series:
    return pl.Series(words, dtype=pl.Enum(list(dict.fromkeys(words)))).gather(codes)


def _merchant_facts(plan: Plan) -> dict[str, pl.Series]:
    """The columns that have one value per merchant."""
    scenario, merchants, labels = plan.population.scenario, plan.population.merchants, plan.labels
    region = pl.Series(merchants.region).replace(NONE, None)
    facts = {}
    if scenario.merchants.chains:
        facts["chain"] = pl.Series(labels.chain).gather(pl.Series(merchants.chain).replace(NONE, None))
    if names := [kind.name for kind in scenario.merchants.categories]:
        facts["category"] = _words(names, merchants.category)
    if scenario.merchants.regions > 1:
        facts["region"] = pl.Series(labels.region).gather(region)
    if scenario.consumers.online_share:
        facts["online"] = pl.Series(merchants.online)
    if scenario.identity.cities:
        facts["city"] = plan.cities.gather(region)
    if scenario.merchants.processors:
        facts["processor"] = pl.Series(labels.processor[merchants.processor])
    return {name: fact for name, fact in facts.items() if name not in scenario.issuer.hidden_columns}
