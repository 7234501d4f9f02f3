"""The links between merchant ids: one row for each id, which says what it belongs to."""

import polars as pl

from cpc.engine.base import Engine

_FACILITATOR = r"^(PAYPAL|SQ|TST|SUMUP) ?\*"


def find_links(engine: Engine) -> pl.DataFrame:
    """The links among the merchants of `transactions`. A merchant that is not listed stands alone.

    Columns:
        merchant: the id, in the type that `transactions` has.
        name, region, rows: its commonest name, its place, and how many rows it has.
        same_as: the id that stands for all ids that are certainly this merchant, such as names that differ only by
            an order number. It is the merchant's own id if there are no others.
        shop: the id that stands for all ids that are probably one shop. Ids with one `same_as` have one `shop`.
        probability: that this id belongs to that shop.
        brand, facilitator: the groups that the name shows, or null.
        reason: why the id was linked, or null.
    """
    merchants = _merchants(engine)
    text = pl.col("name").str.to_uppercase()
    words = text.str.replace(_FACILITATOR, "").str.extract_all(r"[\p{L}\d]+")
    merchants = merchants.with_columns(
        facilitator=text.str.extract(_FACILITATOR), key=words.list.join(""), first_word=words.list.first()
    )
    shop = pl.col("merchant").first().over("key", "region", "facilitator")
    merchants = merchants.with_columns(shop=pl.when(pl.col("key") != "").then(shop).otherwise("merchant"))
    is_linked = pl.col("shop") != pl.col("merchant")
    is_brand = (pl.col("shop").n_unique().over("first_word") > 1) & pl.col("facilitator").is_null()
    return merchants.select(
        "merchant",
        "name",
        "region",
        "rows",
        same_as="merchant",
        shop="shop",
        probability=pl.when(is_linked).then(0.7).otherwise(1.0),
        brand=pl.when(is_brand).then("first_word"),
        facilitator="facilitator",
        reason=pl.when(is_linked).then(pl.lit("same name and place")),
    )


def _merchants(engine: Engine) -> pl.DataFrame:
    sample = engine.query("SELECT * FROM transactions LIMIT 1000")
    name = "name" if "name" in sample.columns else "merchant"
    region = "region" if "region" in sample.columns else "NULL"
    has_names = name == "name" or sample[name].cast(pl.String).str.contains(r"\p{L}{3}").any()
    return engine.query(
        f"""SELECT merchant, max(CAST({name} AS VARCHAR)) AS name, max(CAST({region} AS VARCHAR)) AS region,
                   count(*) AS "rows"
            FROM transactions WHERE {has_names} AND merchant IS NOT NULL GROUP BY merchant""",
        "Listing the merchants' names",
    ).sort(["rows", "merchant"], descending=[True, False])
