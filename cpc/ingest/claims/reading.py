"""Reads the fraud claims that come in a file of their own."""

import re
from dataclasses import dataclass, replace

import polars as pl

from cpc.engine.base import Engine, select_list
from cpc.errors import require
from cpc.ingest.columns.roles import Form
from cpc.ingest.columns.staging import Staged, stage
from cpc.ingest.columns.table import Table, open_table
from cpc.ingest.columns.vocabulary import OWN_IDS, ROW_IDS, TRANSACTIONS, plain, sql_name
from cpc.ingest.options import Reading
from cpc.ingest.rows import meanings
from cpc.ingest.rows.where import define_filtered
from cpc.tables import conform


def claims_option(key: str, value: str = "...") -> str:
    return f"--claims-columns {key}={value}"


_TELLING = "status|type|categor|outcome|result|decision|amount|fraud|reason"  # in the name of a column
_CLAIMS = Form(
    "claims",
    {
        "transaction_id": TRANSACTIONS["transaction_id"],
        "reference": TRANSACTIONS["reference"],
        "card": TRANSACTIONS["card"],
        "reported_at": TRANSACTIONS["reported_at"],
        "time": (
            "(orig|original|disputed|fraud)(transaction|trans|tran|txn|purchase|auth)(date|dt|datetime|timestamp)",
            "fraud(date|time|timestamp)|dateof(fraud|transaction|purchase)",
            *TRANSACTIONS["time"],
        ),
        "merchant": TRANSACTIONS["merchant"][:4],
        "amount": (
            "(orig|original)(transaction|trans|tran|txn)?(amount|amt)|(transaction|trans|tran|txn)(amount|amt)",
            "(fraud|claim|claimed|disputed?|chargeback|loss)(transaction|trans|tran|txn)?(amount|amt)",
            *TRANSACTIONS["amount"],
        ),
        "fraud": (TRANSACTIONS["fraud"][0], TRANSACTIONS["fraud"][2], "(is)?(confirmed|disputed)(flag)?|isfraudclaim"),
        "reason": TRANSACTIONS["reason"],
    },
    option=claims_option,
    has_options=True,
)
_SCHEMA = pl.Schema(
    dict.fromkeys((*ROW_IDS, "card", "merchant"), pl.String())
    | {"happened": pl.Datetime("us"), "amount": pl.Float64(), "reported_at": pl.Datetime("us")}
)


@dataclass(frozen=True)
class Claims:
    table: Table
    rows: pl.DataFrame  # `claim`, a number, and the schema's columns, null where a claim doesn't say
    left_out: dict[str, int]


def read_claims(engine: Engine, reading: Reading, main: Staged, notes: list[str]) -> Claims:
    spellings = replace(
        reading.claims_columns,
        **{
            key: getattr(reading.claims_columns, key) or getattr(reading.columns, key)
            for key in ("date_format", "decimal_mark")
        },
    )
    # A column called id or reference is each table's own, so only other names are taken to mean the same in both.
    keys = {role: main.table.chosen[role] for role in ("card", *ROW_IDS) if role in main.table.chosen}
    alike = {role: names for role, names in keys.items() if plain(names[0]) not in OWN_IDS}
    table = open_table(engine, _CLAIMS, reading.fraud_reports, spellings, notes, preferred=alike)
    staged = stage(engine, table, notes, reading.claims_where or "", main)
    used = {*staged.others, *(name for names in table.chosen.values() for name in names)}
    if unused := [
        name for name in table.raws[0].sample.columns if name not in used and re.search(_TELLING, plain(name))
    ]:
        notes.append(f"These columns of the claims were not used: {', '.join(unused)}. --claims-where can test them.")
    engine.define(rows := "claims_read", f"SELECT * FROM {staged.rows} WHERE NOT is_header")
    left_out = {}
    if reading.claims_where:
        standard = {"timestamp" if role == "time" else role: sql_name(role) for role in table.chosen}
        kept = define_filtered(engine, "claims_kept", rows, staged, standard, reading.claims_where, "--claims-where")
        left_out["outside_where"], rows = engine.count(rows) - kept, "claims_kept"
    is_fraud = meanings.fraud(engine, rows, table, notes)
    left_out["not_fraud"] = engine.count(rows, f"NOT {is_fraud}")
    columns = {name: name for name in _SCHEMA if name in engine.columns(rows)}
    require(
        bool(columns),
        f"{table.label} has none of the columns of a claim. Name them with {claims_option('card', 'COLUMN')}.",
    )
    claims = conform(engine.query(f"SELECT {select_list(columns)} FROM {rows} WHERE {is_fraud}"), _SCHEMA)
    claims = claims.with_columns(pl.when(pl.col("amount").is_finite()).then("amount"))
    claims = claims.filter(pl.any_horizontal(pl.all().is_not_null())).sort(pl.all())
    return Claims(table, claims.with_columns(claim=pl.int_range(pl.len())), left_out)
