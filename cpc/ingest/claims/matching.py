"""Finds the purchase that each claim is about. A match agrees with everything that the claim says."""

from typing import Any, NamedTuple

import polars as pl

from cpc.engine.base import Engine, select_list
from cpc.errors import require
from cpc.ingest.claims.reading import Claims, claims_option
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import OWN_IDS, ROW_IDS, plain
from cpc.ingest.values.ids import MASKED, bare
from cpc.masking import mask_card
from cpc.tables import DAY_MICROSECONDS

POSTING_DAYS = 5  # a claim is often dated by posting, a day or more after the purchase
_FILING_DAYS = 180  # a column that is just called "date" may be the day on which the claim was filed
_SHOWN = 5
_FIELDS = ("card", "time", "amount", "merchant")


class Key(NamedTuple):
    """A column of the claims and one of the transactions, by which a claim finds its candidates."""

    claims: str
    transactions: str


def match_claims(
    engine: Engine, rows: str, main: Table, claims: Claims, is_refund: str, notes: list[str]
) -> tuple[str, dict[str, Any]]:
    """SQL for `rows` with the columns `claimed` and `claim_reported_at`, and an account of the claims."""
    total, label = len(claims.rows), claims.table.label
    require(
        total <= max(engine.count(rows) / 2, 1),
        f"{label} claims most of the transactions. If a column says which are fraud, name it: "
        f"{claims_option('fraud', 'COLUMN')}.",
    )
    keys, identity = _keys(claims, main), _identity(main)
    pairs = _candidates(engine, f"(SELECT *, {is_refund} AS is_refund FROM {rows})", main, claims, keys)
    pairs = _judged(pairs, claims, main, _known_merchants(engine, rows, main, claims, notes))
    matches = _best(pairs)
    unmatched = claims.rows.join(matches, on="claim", how="anti", maintain_order="left")
    require(
        len(unmatched) <= total / 2,
        f"{label}: {len(unmatched):,} of its {total:,} claims match no transaction. {_why_unmatched(pairs)}",
    )
    account = {
        "claims": total,
        **claims.left_out,
        "without_key": len(claims.rows.filter(pl.all_horizontal(pl.col(key.claims).is_null() for key in keys))),
        "matching_several": matches.filter(pl.len().over("claim") > pl.col("twins"))["claim"].n_unique(),
        "unmatched": len(unmatched),
        "unmatched_examples": [_described(claim) for claim in unmatched.head(_SHOWN).to_dicts()],
        "has_report_dates": "reported_at" in claims.table.chosen,
        "columns": {role: claims.table.title(role) for role in claims.table.chosen},
    }
    return _marked(engine, rows, matches, identity), account


def _marked(engine: Engine, rows: str, matches: pl.DataFrame, identity: dict[str, str]) -> str:
    """Only the rows of cards with a claim are copied and marked, so the input is not held twice."""
    engine.register("claimed_rows", matches.group_by(*identity).agg(claim_reported_at=pl.col("reported_at").min()))
    with_claim = f"SEMI JOIN claimed_rows c ON {identity['t_card']} = c.t_card"
    engine.define("claimed_cards", f"SELECT DISTINCT t.card FROM {rows} t {with_claim}", keep=True)
    same = " AND ".join(f"{value} IS NOT DISTINCT FROM m.{name}" for name, value in identity.items())
    engine.define(
        "claimed_cards_rows",
        f"""SELECT t.*, m.t_card IS NOT NULL AS claimed, m.claim_reported_at
            FROM {rows} t JOIN claimed_cards c ON t.card = c.card LEFT JOIN claimed_rows m ON {same}""",
        keep=True,
    )
    return f"""
        SELECT * FROM claimed_cards_rows UNION ALL
        SELECT t.*, false, NULL FROM {rows} t ANTI JOIN claimed_cards c ON t.card = c.card"""


def _keys(claims: Claims, main: Table) -> list[Key]:
    said = claims.table.chosen.keys()
    ids = [role for role in ROW_IDS if role in said]
    if not {"card", "amount"} & said:  # nothing would show that such ids lead to the wrong purchases
        ids = [role for role in ids if not _counts_up(claims.rows[role], claims.table.title(role))]
    keys = [Key(ours, theirs) for ours in ids for theirs in ROW_IDS if theirs in main.chosen]
    if {"card", "time"} <= said:
        keys.append(Key("card", "card"))
    require(
        keys,
        f"{claims.table.label}: claims need a transaction id that the transactions also have (--transaction-id), or "
        f"else a card and the date of the fraud ({claims_option('time', 'COLUMN')}). Numbers that follow one another "
        f"are the claims' own. Its columns: {', '.join(claims.table.raws[0].sample.columns)}.",
    )
    return keys


def _counts_up(ids: pl.Series, title: str) -> bool:
    """Whether these number the claims. Some may be missing, since they were not claims of fraud."""
    numbers = ids.str.extract(r"(\d{1,18})$").cast(pl.Int64).drop_nulls().unique().sort()
    is_run = len(numbers) >= 5 and numbers[-1] - numbers[0] < 2 * len(numbers)
    return is_run and (plain(title) in OWN_IDS or numbers[0] <= 1)


def _identity(main: Table) -> dict[str, str]:
    """SQL for the columns that tell a purchase, t, from all others."""
    texts = (role for role in ("card", "merchant", *ROW_IDS, "outcome", "transaction_type") if role in main.chosen)
    amount = "t.amount" if "amount" in main.chosen else "CAST(NULL AS DOUBLE)"
    identity = {f"t_{role}": f"CAST(t.{role} AS VARCHAR)" for role in texts}
    return identity | {"t_moment": "epoch_us(t.happened)", "t_amount": amount}


def _candidates(engine: Engine, rows: str, main: Table, claims: Claims, keys: list[Key]) -> pl.DataFrame:
    """Each claim beside the purchases that have its id, and those of its card within a few days."""
    engine.register("claim_keys", claims.rows.select("claim", *ROW_IDS, "card", at=pl.col("happened").dt.epoch("us")))
    name = f"CAST(t.{'name' if 'name' in main.chosen else 'merchant'} AS VARCHAR)"
    columns = select_list(_identity(main) | {"t_name": name, "is_refund": "t.is_refund"})
    is_near = f'abs(epoch_us(t.happened) - c."at") < {(POSTING_DAYS + 1) * DAY_MICROSECONDS}'
    found = []
    for number, key in enumerate(keys):
        by_id = key.claims != "card"
        pairs = engine.query(f"""
            SELECT DISTINCT c.claim, {columns} FROM {rows} t
            JOIN claim_keys c ON CAST(t.{key.transactions} AS VARCHAR) = c.{key.claims} WHERE {by_id} OR {is_near}""")
        found.append(pairs.with_columns(key=number, by_id=by_id))
    alike = pl.len().over("card", "happened", "amount", "merchant")
    twins = pl.when(pl.col("amount").is_not_null(), pl.col("card").is_not_null()).then(alike).otherwise(1)
    return pl.concat(found).join(claims.rows.with_columns(twins=twins), on="claim")


def _known_merchants(engine: Engine, rows: str, main: Table, claims: Claims, notes: list[str]) -> list[str]:
    """Those of the claims' merchants that are an id or a name in the transactions."""
    if "merchant" not in claims.table.chosen:
        return []
    spelled = (
        f"SELECT CAST({role} AS VARCHAR) AS id FROM {rows}" for role in ("merchant", "name") if role in main.chosen
    )
    spellings = engine.query(f"SELECT DISTINCT id FROM ({' UNION ALL '.join(spelled)}) s").select(bare("id"))
    known = claims.rows.select(id=bare("merchant")).join(spellings, on="id", how="semi")["id"].unique().to_list()
    if not known:
        notes.append("The claims' merchants are not among the transactions' ids or names, so they were not checked.")
    return known


def _judged(pairs: pl.DataFrame, claims: Claims, main: Table, known_merchants: list[str]) -> pl.DataFrame:
    """With a column for each field, true where the purchase agrees with the claim or the claim doesn't say."""
    by_id, card, their_card, merchant = pl.col("by_id"), pl.col("card"), pl.col("t_card"), bare("merchant")
    is_partial = pl.any_horizontal(side.str.contains(rf"{MASKED}|/|^\d{{4}}$") for side in (card, their_card))
    has_amount = pl.col("amount").is_not_null() & ("amount" in main.chosen)
    is_same_amount = (pl.col("amount").abs() - pl.col("t_amount").abs()).abs() < 5e-3

    # A claim may cut its merchant's name short, or spell it in a way of its own if its id or amount agrees.
    is_known = merchant.is_in(pl.Series(known_merchants, dtype=pl.String).implode())
    is_same_merchant = (merchant == bare("t_merchant")) | (merchant == bare("t_name"))
    is_same_merchant = (is_same_merchant | (~is_known & bare("t_name").str.starts_with(merchant))).fill_null(False)
    may_be_respelled = (~is_known | pl.col("t_name").is_null()) & (by_id | has_amount | (not known_merchants))

    lag = pl.col("happened").dt.epoch("d") - pl.col("t_moment") // DAY_MICROSECONDS
    days = pl.when(by_id | has_amount | is_same_merchant).then(POSTING_DAYS).otherwise(0)
    is_vague = "time" in claims.table.chosen and plain(claims.table.title("time")) in ("date", "timestamp", "createdat")
    return pairs.with_columns(
        lag=lag,
        is_same_merchant=is_same_merchant,
        card_agrees=((card == their_card) | (is_partial & (card.str.tail(4) == their_card.str.tail(4)))).fill_null(
            True
        ),
        time_agrees=((lag.abs() <= days) | (by_id & is_vague & lag.is_between(0, _FILING_DAYS))).fill_null(True),
        amount_agrees=~has_amount | is_same_amount.fill_null(False),
        merchant_agrees=merchant.is_null() | is_same_merchant | may_be_respelled,
    )


def _best(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each claim, the purchases that agree with it and fit it best."""
    by_id, lag = pl.col("by_id"), pl.col("lag")
    agrees = pl.all_horizontal(f"{field}_agrees" for field in _FIELDS)
    # Ids that mostly lead to other purchases are the claims' own numbers, even where one agrees by chance.
    is_real_id = pl.col("claim").filter(agrees).n_unique() > pl.col("claim").n_unique() / 2
    pairs = pairs.filter(agrees, pl.when(by_id).then(is_real_id.over("key")).otherwise(~pl.col("is_refund")))
    pairs = pairs.sort("by_id", descending=True).unique(["claim", pl.col("^t_.*$")], keep="first")
    usual_lag = min(pairs["lag"].drop_nulls().mode(), key=lambda days: (abs(days), -days), default=0)
    misfit = pl.struct(  # in order of weight
        not_by_id=~by_id,
        refund="is_refund",
        other_merchant=~pl.col("is_same_merchant"),
        days_off=(lag - usual_lag).abs(),
        later=lag < usual_lag,
        other_time=pl.col("happened").dt.epoch("us") != pl.col("t_moment"),
    )
    # Claims that say just the same take a purchase each.
    places = pl.when(by_id.any().over("claim")).then(1).otherwise("twins")
    return pairs.filter(misfit.rank("min").over("claim") <= places)


def _why_unmatched(pairs: pl.DataFrame) -> str:
    for field in _FIELDS:
        found = pairs.group_by("claim").agg(agrees=pl.col(f"{field}_agrees").any())["agrees"]
        if found.sum() < len(found) / 2:
            return (
                f"Most disagree on the {field}. Check that column; {claims_option(field, 'COLUMN')} names another, and "
                f"{claims_option(field, 'none')} ignores it."
            )
    return (
        "Check that both files spell ids alike (leading zeros too) and cover the same period. --claims-where keeps "
        "only some claims."
    )


def _described(claim: dict[str, Any]) -> str:
    if claim["card"] and claim["happened"]:
        return f"{mask_card(claim['card'])} on {claim['happened']:%Y-%m-%d}"
    return claim["transaction_id"] or claim["reference"] or "one with no id"
