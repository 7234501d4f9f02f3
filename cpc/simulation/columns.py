"""A block's authorizations as the issuer's table: ids, names and what it has learned of the fraud."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cpc.simulation.authorizations import RESPONSES, TYPES, has_declines, has_types
from cpc.simulation.entry_modes import SHOWN_AS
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
    columns |= {name: fact.gather(index) for name, fact in plan.facts.items()}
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


def _words(words: Sequence[str], codes: pl.Series) -> pl.Series:
    return pl.Series(words, dtype=pl.Enum(list(dict.fromkeys(words)))).gather(codes)
