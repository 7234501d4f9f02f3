"""Finds the purchase that each claim is about. A match agrees with everything that the claim says."""

import itertools
from typing import Any

import polars as pl

from cpc.engine.base import Engine, select_list
from cpc.errors import require
from cpc.ingest.claims import Claims, claims_option
from cpc.ingest.roles import plain
from cpc.ingest.staging import ROW_IDS
from cpc.ingest.table import Table
from cpc.masking import mask_card
from cpc.tables import DAY_MICROSECONDS

POSTING_DAYS = 5  # a claim is often dated by posting, a day or more after the purchase
_FILING_DAYS = 180  # a column that is just called "date" may be the day on which the claim was filed
_SHOWN = 5
_FIELDS = ("card", "date", "amount", "merchant")


def match_claims(
    engine: Engine, rows: str, main: Table, claims: Claims, is_refund: str, notes: list[str]
) -> tuple[str, dict[str, Any]]:
    """SQL for `rows` with the columns `claimed` and `claim_reported_at`, and an account of the claims."""
    said, label = claims.table.chosen, claims.table.label
    keys = [
        (ours, theirs) for ours, theirs in itertools.product(ROW_IDS, ROW_IDS) if ours in said and theirs in main.chosen
    ]
    keys = [key for key in keys if {"card", "amount"} & said.keys() or not _counts_claims(claims.rows[key[0]])]
    keys += [("card", "card")] if {"card", "time"} <= said.keys() else []
    require(
        keys,
        f"{label}: claims need a transaction id that the transactions also have (--transaction-id), or else a card "
        f"and the date of the fraud ({claims_option('time', 'COLUMN')}). Numbers that count 1, 2, 3 are the "
        f"claims' own. Its columns: {', '.join(claims.table.raws[0].sample.columns)}.",
    )
    identity = _identity(main)
    pairs = _judged(_candidates(engine, rows, main, claims, keys, identity, is_refund), claims, main)
    if "merchant" in said:
        pairs = _judge_merchants(engine, rows, main, claims, pairs, notes)
    matches = _best(pairs)
    unmatched = claims.rows.join(matches, on="claim", how="anti")
    require(
        len(unmatched) <= len(claims.rows) / 2,
        f"{label}: {len(unmatched):,} of its {len(claims.rows):,} claims match no transaction. {_why_unmatched(pairs)}",
    )
    marked = matches.group_by(*identity).agg(claim_reported_at=pl.col("reported_at").min())
    require(
        len(marked) <= max(engine.count(rows) / 2, 1),
        f"{label} claims most of the transactions. If a column says which are fraud, name it: "
        f"{claims_option('fraud', 'COLUMN')}.",
    )
    engine.register("claimed_rows", marked)
    same = " AND ".join(f"{value} IS NOT DISTINCT FROM m.{name}" for name, value in identity.items())
    joined = f"""SELECT t.*, m.t_card IS NOT NULL AS claimed, m.claim_reported_at
        FROM {rows} t LEFT JOIN claimed_rows m ON {same}"""
    several = matches.filter(pl.len().over("claim") > pl.col("twins"))
    account = {
        "claims": len(claims.rows),
        **claims.left_out,
        "without_key": len(claims.rows.filter(pl.all_horizontal(pl.col(key).is_null() for key, _ in keys))),
        "matching_several": several["claim"].n_unique(),
        "unmatched": len(unmatched),
        "unmatched_examples": [_described(claim) for claim in unmatched.head(_SHOWN).to_dicts()],
        "has_report_dates": "reported_at" in said,
        "columns": {role: claims.table.title(role) for role in said},
    }
    return joined, account


def _counts_claims(ids: pl.Series) -> bool:
    numbers = ids.cast(pl.Int64, strict=False).sort().to_list()
    return len(numbers) >= 5 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _identity(main: Table) -> dict[str, str]:
    """SQL for the columns that tell a purchase, t, from all others."""
    texts = (role for role in ("card", "merchant", *ROW_IDS, "outcome", "transaction_type") if role in main.chosen)
    amount = "t.amount" if "amount" in main.chosen else "CAST(NULL AS DOUBLE)"
    identity = {f"t_{role}": f"CAST(t.{role} AS VARCHAR)" for role in texts}
    return identity | {"t_moment": "epoch_us(t.happened)", "t_amount": amount}


def _candidates(
    engine: Engine,
    rows: str,
    main: Table,
    claims: Claims,
    keys: list[tuple[str, str]],
    identity: dict[str, str],
    is_refund: str,
) -> pl.DataFrame:
    """Each claim beside the purchases that have its id, and those of its card within a few days."""
    engine.register(
        "claim_keys", claims.rows.select("claim", *ROW_IDS, "card", moment=pl.col("happened").dt.epoch("us"))
    )
    name = "CAST(t.name AS VARCHAR)" if "name" in main.chosen else "CAST(NULL AS VARCHAR)"
    columns = select_list(identity | {"t_name": name, "is_refund": "t.is_refund"})
    near = f"abs(epoch_us(t.happened) - c.moment) < {(POSTING_DAYS + 1) * DAY_MICROSECONDS}"
    found = [
        engine.query(f"""
            SELECT DISTINCT c.claim, {number} AS key, {ours != "card"} AS by_id, {columns}
            FROM (SELECT *, {is_refund} AS is_refund FROM {rows}) t
            JOIN claim_keys c ON CAST(t.{theirs} AS VARCHAR) = c.{ours} WHERE {near if ours == "card" else "true"}""")
        for number, (ours, theirs) in enumerate(keys)
    ]
    twins = pl.when(pl.col("amount").is_not_null()).then(pl.len().over("card", "happened", "amount", "merchant"))
    return pl.concat(found).join(claims.rows.with_columns(twins=twins.otherwise(1)), on="claim")


def _judged(pairs: pl.DataFrame, claims: Claims, main: Table) -> pl.DataFrame:
    """With a column for each field, true where the purchase agrees with the claim or the claim doesn't say."""
    by_id, card, theirs = pl.col("by_id"), pl.col("card"), pl.col("t_card")
    is_partial = pl.any_horizontal(id.str.contains(r"[*•#/]|[xX]{3}|^\d{4}$") for id in (card, theirs))
    has_amount = pl.col("amount").is_not_null() & ("amount" in main.chosen)
    lag = pl.col("happened").dt.epoch("d") - pl.col("t_moment") // DAY_MICROSECONDS
    is_vague = "time" in claims.table.chosen and plain(claims.table.title("time")) in ("date", "timestamp", "createdat")
    days = pl.when(by_id | has_amount | pl.col("merchant").is_not_null()).then(POSTING_DAYS).otherwise(0)
    return pairs.with_columns(
        lag=lag,
        has_amount=has_amount,
        card_agrees=((card == theirs) | (is_partial & (card.str.tail(4) == theirs.str.tail(4)))).fill_null(True),
        date_agrees=((lag.abs() <= days) | (by_id & is_vague & lag.is_between(0, _FILING_DAYS))).fill_null(True),
        amount_agrees=~has_amount | ((pl.col("amount").abs() - pl.col("t_amount").abs()).abs() < 5e-3).fill_null(False),
        merchant_agrees=True,
        same_merchant=False,
    )


def _judge_merchants(
    engine: Engine, rows: str, main: Table, claims: Claims, pairs: pl.DataFrame, notes: list[str]
) -> pl.DataFrame:
    """A claim may spell its merchant in a way of its own. That is believed where its id or its amount agrees."""

    def bare(column: str) -> pl.Expr:
        return pl.col(column).str.to_lowercase().str.replace_all(r"[\W_]", "").str.strip_chars_start("0")

    spelled = (
        f"SELECT CAST({role} AS VARCHAR) AS merchant FROM {rows}"
        for role in ("merchant", "name")
        if role in main.chosen
    )
    spellings = engine.query(f"SELECT DISTINCT merchant FROM ({' UNION ALL '.join(spelled)}) s").select(
        bare("merchant")
    )
    is_known = bare("merchant").is_in(spellings["merchant"].implode())
    if not claims.rows.select(is_known.any()).item():
        notes.append("The claims' merchants are not among the transactions' ids or names, so they were not compared.")
        return pairs.with_columns(
            date_agrees=pl.col("date_agrees") & (pl.col("by_id") | pl.col("has_amount") | (pl.col("lag") == 0))
        )
    same = (bare("merchant").eq_missing(bare("t_merchant"))) | bare("merchant").eq_missing(bare("t_name"))
    is_cut_short = bare("t_name").fill_null(bare("t_merchant")).str.starts_with(bare("merchant")).fill_null(False)
    respelled = ~is_known & (pl.col("by_id") | pl.col("has_amount") | is_cut_short)
    return pairs.with_columns(
        merchant_agrees=pl.col("merchant").is_null() | same | respelled,
        same_merchant=pl.col("merchant").is_not_null() & (same | is_cut_short),
    )


def _best(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each claim, the purchases that agree with it and fit it best."""
    agrees = pl.all_horizontal(pl.col(f"{field}_agrees") for field in _FIELDS)
    # Ids that mostly lead to other purchases are the claims' own numbers, even where one agrees by chance.
    is_real_id = pl.col("claim").filter(agrees).n_unique() > pl.col("claim").n_unique() / 2
    pairs = pairs.filter(agrees, ~pl.col("by_id") | is_real_id.over("key"), pl.col("by_id") | ~pl.col("is_refund"))
    lags = pairs["lag"].drop_nulls().mode()
    usual_lag = min(lags, key=lambda lag: (abs(lag), -lag), default=0)
    misfit = pl.struct(
        a=~pl.col("by_id"),
        b="is_refund",
        c=~pl.col("same_merchant"),
        d=(pl.col("lag") - usual_lag).abs(),
        e=pl.col("lag") < usual_lag,
        f=pl.col("happened").dt.epoch("us") != pl.col("t_moment"),
    )
    pairs = pairs.sort("by_id", descending=True).unique(
        ["claim", *(name for name in pairs.columns if name.startswith("t_"))], keep="first"
    )
    # Claims that say just the same take a purchase each.
    places = pl.when(pl.col("by_id").any().over("claim")).then(1).otherwise("twins")
    return pairs.filter(misfit.rank("min").over("claim") <= places)


def _why_unmatched(pairs: pl.DataFrame) -> str:
    for field in _FIELDS:
        found = pairs.group_by("claim").agg(pl.col(f"{field}_agrees").any())[f"{field}_agrees"]
        if found.sum() < len(found) / 2:
            role = "time" if field == "date" else field
            return (
                f"Most disagree on the {field}. Check that column; {claims_option(role, 'COLUMN')} names another, and "
                f"{claims_option(role, 'none')} ignores it."
            )
    return (
        "Check that both files spell ids alike (leading zeros too) and cover the same period. --claims-where keeps "
        "only some claims."
    )


def _described(claim: dict[str, Any]) -> str:
    if claim["card"] and claim["happened"]:
        return f"{mask_card(claim['card'])} on {claim['happened']:%Y-%m-%d}"
    return claim["transaction_id"] or claim["reference"] or "one with no id"
