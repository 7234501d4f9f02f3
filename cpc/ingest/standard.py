"""The table that methods read."""

from collections.abc import Mapping

import polars as pl

from cpc.engine.base import Compute, Engine, identifier, select_list
from cpc.engine.duck import DuckEngine
from cpc.ingest.as_of import define_transactions
from cpc.ingest.columns.groups import numbered_in_order
from cpc.ingest.columns.roles import Form, choose
from cpc.ingest.columns.vocabulary import TRANSACTIONS, sql_name
from cpc.ingest.own_columns import PASSED_ON
from cpc.ingest.rows.refunds import without_refunds
from cpc.ingest.values.labels import is_declined, is_refund, sort_labels
from cpc.tables import DAY_MICROSECONDS


def engine_on(rows: pl.DataFrame, threads: int | None = 1) -> Engine:
    """A local engine whose `loaded` and `transactions` are a simulated world's rows, which need no checks."""
    engine = DuckEngine(Compute(threads=threads))
    engine.register_in_place("world", rows)
    [choice] = numbered_in_order([choose(rows.head(100), Form("world", TRANSACTIONS), {}, "The world", [])])
    chosen = {role: names[0] for role, names in choice.items()}
    engine.titles = {sql_name(role): name for role, name in chosen.items()}
    columns = {name: identifier(name) for name in rows.columns}
    columns |= {sql_name(role): identifier(chosen[role]) for role in PASSED_ON if role in chosen}
    for role, flag, meaning in (("outcome", "declined", is_declined), ("transaction_type", "refund", is_refund)):
        if role in chosen:
            labels = sort_labels(engine, "world", identifier(chosen[role]), [chosen[role]], meaning)
            columns[flag] = labels.among(labels.yes)
    if "amount" in columns:
        columns["amount"] = "abs(amount)"
    engine.define("standard", f"SELECT {select_list(columns)} FROM world")
    if "refund" in columns:
        engine.define("purchases", without_refunds(engine, "standard"), keep=True)
    return _with_views(engine, "purchases" if "refund" in columns else "standard")


def engine_on_standard(rows: pl.DataFrame, titles: Mapping[str, str]) -> Engine:
    """A local engine on rows that another engine has loaded. `titles` are that one's."""
    engine = DuckEngine(Compute(threads=1))
    engine.titles = dict(titles)
    engine.register_in_place("standard", rows.drop("day", "moment", strict=False))
    return _with_views(engine, "standard")


def _with_views(engine: Engine, rows: str) -> Engine:
    engine.define("loaded", with_day_numbers(rows))
    engine.define("loaded_days", "SELECT day, count(*) AS n FROM loaded GROUP BY day", keep=True)
    define_transactions(engine, "loaded")
    return engine


def with_day_numbers(rows: str) -> str:
    """Methods count in whole numbers, on which every engine agrees: microseconds and days since 1970."""
    timed = f'SELECT *, epoch_us("timestamp") AS moment FROM {rows}'
    return f"SELECT *, CAST(moment // {DAY_MICROSECONDS} AS INTEGER) AS day FROM ({timed}) m"
