"""Fraud claims that come in a file of their own."""

from dataclasses import replace
from pathlib import Path

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.options import Columns
from cpc.ingest.roles import TRANSACTIONS
from cpc.ingest.staging import Form, Staged, stage
from cpc.text import mask_card, mask_card_numbers

_CLAIMS = Form(
    "claims",
    {
        "transaction_id": TRANSACTIONS["transaction_id"],
        "card": TRANSACTIONS["card"],
        "reported_at": TRANSACTIONS["reported_at"],
        "time": ("fraud(date|time|timestamp)|dateoffraud", *TRANSACTIONS["time"]),
        "merchant": TRANSACTIONS["merchant"][:4],
        "amount": ("(fraud|claim|claimed|disputed)(amount|amt)", *TRANSACTIONS["amount"]),
        "fraud": TRANSACTIONS["fraud"][:1],
    },
    required=(),
)
_SHOWN = 5


def match_claims(engine: Engine, rows: str, main: Staged, path: str | Path, columns: Columns) -> tuple[str, dict]:
    """SQL for `rows` with the columns `claimed` and `claim_reported_at`, and an account of the claims."""
    claims = stage(engine, _CLAIMS, path, replace(columns, fraud_value=None), date_order=main.date_order)
    shared = claims.chosen.keys() & main.chosen.keys()
    by_id = "transaction_id" in shared and not (
        {"card", "time"} <= shared and claims.chosen["transaction_id"][0].lower() == "id"
    )
    require(
        by_id or {"card", "time"} <= shared,
        f"{path}: claims need a transaction id that the transactions also have (--transaction-id), or else a card "
        f"and the date of the fraud. Its columns: {', '.join(claims.raws[0].sample.columns)}.",
    )
    key = "transaction_id" if by_id else "card"
    engine.define(
        "claim_rows",
        f"""SELECT *, row_number() OVER (ORDER BY {key}) AS claim FROM {claims.table}
            WHERE filled AND {key} IS NOT NULL {"AND fraud" * ("fraud" in claims.chosen)}""",
        keep=True,
    )
    same = [f"CAST(t.{key} AS VARCHAR) = CAST(c.{key} AS VARCHAR)"]
    fits, identity = ["0"], ["transaction_id"]
    if not by_id:
        # A claim takes the card's purchases of that day which agree with it best.
        same.append("CAST(t.happened AS DATE) = CAST(c.happened AS DATE)")
        agreements = {"time": "t.happened = c.happened", "amount": "abs(abs(t.amount) - abs(c.amount)) < 5e-3"}
        shops = ", ".join(f"CAST(t.{role} AS VARCHAR)" for role in ("merchant", "name") if role in main.chosen)
        agreements["merchant"] = f"CAST(c.merchant AS VARCHAR) IN ({shops})"
        fits = [f"CASE WHEN {test} THEN 1 ELSE 0 END" for role, test in agreements.items() if role in shared]
        identity = ["card", "happened", "merchant", *["amount"] * ("amount" in main.chosen)]
    reported = "c.reported_at" if "reported_at" in claims.chosen else "CAST(NULL AS TIMESTAMP)"
    engine.define(
        "claim_matches",
        f"""SELECT c.claim, {reported} AS reported_at, {", ".join(f"t.{name}" for name in identity)}
            FROM {rows} t JOIN claim_rows c ON {" AND ".join(same)}
            QUALIFY rank() OVER (PARTITION BY c.claim ORDER BY {" + ".join(fits)} + 0 * c.claim DESC) = 1""",
        keep=True,
    )
    unmatched = engine.query(f"""
        SELECT CAST({key} AS VARCHAR) AS id {"" if by_id else ", CAST(happened AS DATE) AS day"} FROM claim_rows
        WHERE claim NOT IN (SELECT claim FROM claim_matches) ORDER BY ALL""")
    total = engine.count("claim_rows")
    require(
        total == 0 or len(unmatched) < total,
        f"{path}: none of its {total:,} claims matches a transaction by {'id' if by_id else 'card and date'}. Check "
        "that both files cover the same period and spell ids alike (leading zeros too).",
    )
    examples = [
        mask_card_numbers(row[0]) if by_id else f"{mask_card(row[0])} on {row[1]}"
        for row in unmatched.head(_SHOWN).rows()
    ]
    account = {
        "claims": total,
        "without_key": engine.count(claims.table, f"filled AND {key} IS NULL"),
        "matching_several": engine.count("(SELECT claim FROM claim_matches GROUP BY claim HAVING count(*) > 1) m"),
        "unmatched": len(unmatched),
        "unmatched_examples": examples,
        "has_report_dates": "reported_at" in claims.chosen,
    }
    joined = f"""SELECT t.*, m.claimed IS NOT NULL AS claimed, m.claim_reported_at FROM {rows} t LEFT JOIN (
        SELECT {", ".join(identity)}, true AS claimed, min(reported_at) AS claim_reported_at FROM claim_matches
        GROUP BY ALL
    ) m ON {" AND ".join(f"t.{name} IS NOT DISTINCT FROM m.{name}" for name in identity)}"""
    return joined, account
