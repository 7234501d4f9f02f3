"""All of linking's SQL: one pass to list the merchants, and two more only if some ids might be one shop."""

import polars as pl

from cpc.engine.base import Engine

_SAMPLE_ROWS = 1_000
_LEAST_SAMPLED_IDS = 20  # a file that is sorted by merchant shows too few to judge by
_LEAST_WORDY_SHARE = 0.2
_WORD = r"(^|[\W_])\p{L}{3,}($|[\W_])"


def may_have_names(engine: Engine) -> bool:
    """False where there is no name column and the first rows show that the merchants are codes, such as S21."""
    if "name" in engine.columns("transactions") or _is_titled_name(engine):
        return True
    sample = engine.query(f"SELECT merchant FROM transactions WHERE merchant IS NOT NULL LIMIT {_SAMPLE_ROWS}")
    ids = sample["merchant"].unique()
    return ids.dtype == pl.String and (len(ids) < _LEAST_SAMPLED_IDS or bool(ids.str.contains(_WORD).any()))


def _is_titled_name(engine: Engine) -> bool:
    return any(word in engine.titles.get("merchant", "").lower() for word in ("name", "descri"))


def _are_names(ids: pl.Series) -> bool:
    """Whether ids are words, and not one word with a number, such as Shop 21."""
    if ids.dtype != pl.String or ids.str.contains(_WORD).sum() <= _LEAST_WORDY_SHARE * len(ids):
        return False
    return not (ids.str.contains(r"^\D*\d+$").all() and ids.str.replace(r"\d+$", "").n_unique() == 1)


def list_merchants(engine: Engine) -> pl.DataFrame:
    """One row for each merchant id, the busiest first, with its commonest name, region and category.

    Without a name column, the ids serve as names if they are words. `spellings` counts the combinations of name,
    region and category, and `has_one_card` says that a single card used the id.
    """
    present = engine.columns("transactions")
    names = "name" if "name" in present else "merchant"
    labels = {"name": names} | {column: column for column in ("region", "category") if column in present}
    keys = ", ".join(dict.fromkeys(["merchant", *labels.values()]))
    texts = ", ".join(f"CAST({column} AS VARCHAR) AS {label}" for label, column in labels.items())
    has_one_card = "min(card) = max(card)" if names == "merchant" else "false"
    spellings = f"""
        SELECT merchant, {texts}, count(*) AS n, min(day) AS first_day, max(day) AS last_day,
               {has_one_card} AS has_one_card
        FROM transactions WHERE merchant IS NOT NULL GROUP BY {keys}"""
    if keys == "merchant":
        sql = f"SELECT *, 1 AS spellings FROM ({spellings}) s"
    else:
        sql = f"""
            WITH spellings AS ({spellings}),
            ranked AS (
                SELECT merchant, {", ".join(labels)}, CAST(sum(n) OVER id AS BIGINT) AS n,
                       min(first_day) OVER id AS first_day, max(last_day) OVER id AS last_day,
                       has_one_card AND count(*) OVER id = 1 AS has_one_card, count(*) OVER id AS spellings,
                       row_number() OVER (
                           PARTITION BY merchant ORDER BY name IS NULL, n DESC, {", ".join(labels)}) AS position
                FROM spellings WINDOW id AS (PARTITION BY merchant))
            SELECT merchant, {", ".join(labels)}, n, first_day, last_day, has_one_card, spellings
            FROM ranked WHERE position = 1"""
    merchants = engine.query(f"SELECT * FROM ({sql}) m ORDER BY n DESC, merchant", "Listing the merchants")
    merchants = merchants.rename({"n": "rows"})
    absent = {label: pl.lit(None, pl.String) for label in ("region", "category") if label not in labels}
    if names == "merchant" and not (_is_titled_name(engine) or _are_names(merchants["merchant"])):
        absent["name"] = pl.lit(None, pl.String)
    return merchants.with_columns(**absent)


def count_cards(engine: Engine) -> int:
    return int(engine.query("SELECT count(DISTINCT card) AS n FROM transactions", "Counting cards").item())


def compare_customers(engine: Engine, sides: pl.DataFrame) -> pl.DataFrame:
    """For each `pair` of ids: its `cards`, the `shared` ones that used both ids, and how many would `if_one_shop`.

    `sides` has two rows for each pair: a `merchant`, and its `share` of the pair's rows. If the ids are one shop, each
    of a card's k visits falls on an id with that id's share, so the card misses that id with chance (1 - share)^k.
    """
    engine.register("link_sides", sides)
    engine.register("link_merchants", sides.select("merchant").unique())
    return engine.query(
        """WITH visits AS (
               SELECT t.merchant, t.card, count(DISTINCT t.day) AS visits
               FROM transactions t JOIN link_merchants m ON t.merchant = m.merchant
               WHERE NOT t.fraud GROUP BY t.merchant, t.card),
           customers AS (
               SELECT s.pair, count(*) AS ids, sum(v.visits) AS visits,
                      min(least(s.share, 1 - s.share)) AS share
               FROM visits v JOIN link_sides s ON v.merchant = s.merchant GROUP BY s.pair, v.card)
           SELECT pair, count(*) AS cards, count(CASE WHEN ids = 2 THEN 1 END) AS shared,
                  round(sum(1 - power(share, visits) - power(1 - share, visits)), 6) AS if_one_shop
           FROM customers GROUP BY pair""",
        "Comparing the customers of merchants with similar names",
    )
