"""The links between merchant ids: one row for each id, which says what it belongs to."""

import polars as pl

from cpc.engine.base import Engine
from cpc.linking.queries import list_merchants, may_have_names
lazy from cpc.linking.brands import find_brands
lazy from cpc.linking.facilitators import LEAST_SELLERS, is_only_prefix
lazy from cpc.linking.order_numbers import ORDER_NUMBER, shown_name, stems_of_names
lazy from cpc.linking.shops import link_shops
lazy from cpc.linking.spelling import name_parts, spaced

ID_COLUMNS = ("merchant", "same_as", "shop")
_SAME_TEXT = "same name but for capitals and punctuation"


def find_links(engine: Engine) -> pl.DataFrame:
    """The links among the merchants of `transactions`. A merchant that is not listed stands alone.

    They follow --links and --no-links. Data with no names costs no pass over its rows.

    Columns:
        merchant: the id, in the type that `transactions` has.
        name, region, rows: its commonest name, its place, and how many rows it has.
        spellings: how many combinations of name, place and category it has.
        same_as: the id that stands for all ids that are certainly this merchant, such as names that differ only by
            an order number. It is the merchant's own id if there are no others.
        shop: the id that stands for all ids that are probably one shop. Ids with one `same_as` have one `shop`.
        probability: that this id belongs to that shop.
        brand, facilitator: the groups that the name shows, or null.
        reason: why the id was linked, or null.
    """
    if engine.links is not None:
        return engine.links
    return links_of_all(engine) if may_have_names(engine) else no_links(engine)


def every_link(engine: Engine) -> pl.DataFrame:
    """As `find_links`, but the merchants that stand alone are always listed too."""
    links = find_links(engine)
    return _unlinked(engine, list_merchants(engine)) if links.is_empty() else links


def links_of_all(engine: Engine) -> pl.DataFrame:
    """The links that the transactions show, whatever the user chose, with a row for every merchant."""
    ids = list_merchants(engine)
    if not ids["name"].count():
        return _unlinked(engine, ids)
    ids = _with_no_certain_links(ids) if "name" in engine.columns("transactions") else _with_certain_links(ids)
    merchants = _merged(ids)
    merchants = merchants.hstack(name_parts(merchants))
    shops = link_shops(engine, merchants)
    is_head = shops["shop"] == merchants["number"]
    brands = pl.repeat(None, len(merchants), dtype=pl.String, eager=True)
    heads = merchants.select("number", "words", "store", "category", "facilitator").filter(is_head)
    brands.scatter(heads["number"], find_brands(heads))
    linked = merchants.select(
        same_as="merchant",
        shop=pl.col("merchant").gather(shops["shop"]),
        probability=shops["probability"].round(3),
        brand=brands.gather(shops["shop"]),
        facilitator="facilitator",
        shop_reason=shops["reason"],
    )
    del merchants, heads  # a million names take hundreds of megabytes
    links = ids.join(linked, on="same_as", how="left", maintain_order="left")
    links = links.cast({"spellings": pl.Int64})
    return links.with_columns(reason=pl.coalesce("reason", "shop_reason")).select(no_links(engine).columns)


def no_links(engine: Engine) -> pl.DataFrame:
    """A frame with the columns of `find_links`, and no rows."""
    id_type = engine.query("SELECT merchant FROM transactions LIMIT 0").schema["merchant"]
    return pl.DataFrame(
        schema={
            "merchant": id_type,
            "name": pl.String,
            "region": pl.String,
            "rows": pl.Int64,
            "spellings": pl.Int64,
            "same_as": id_type,
            "shop": id_type,
            "probability": pl.Float64,
            "brand": pl.String,
            "facilitator": pl.String,
            "reason": pl.String,
        }
    )


def shared_id_notes(links: pl.DataFrame) -> list[str]:
    """A warning where a facilitator's sellers share one id, since an id is never split."""
    has_sellers = pl.col("spellings").is_between(LEAST_SELLERS, pl.col("rows") / 2)  # more would be order numbers
    shared = links.filter(pl.col("facilitator").is_not_null(), has_sellers)
    if shared.is_empty():
        return []
    merchant, facilitator, spellings = shared.select("merchant", "facilitator", "spellings").row(0)
    return [
        f"The merchant id {merchant} has {spellings:,} names under the payment facilitator {facilitator}. They were "
        "weighed together, so a leak at one seller could be missed. To weigh each name alone, run again with the name "
        "column as --merchant."
    ]


def _unlinked(engine: Engine, ids: pl.DataFrame) -> pl.DataFrame:
    alone = ids.select(
        "merchant", "name", "region", "rows", "spellings", same_as="merchant", shop="merchant", probability=1.0
    )
    return pl.concat([no_links(engine), alone], how="diagonal_relaxed")


def _with_no_certain_links(ids: pl.DataFrame) -> pl.DataFrame:
    """Two real ids may be two shops, whatever their names."""
    return ids.with_columns(name=shown_name(), same_as="merchant", reason=pl.lit(None, pl.String))


def _with_certain_links(ids: pl.DataFrame) -> pl.DataFrame:
    """Where names serve as ids, those that differ only by an order number, capitals or punctuation are one merchant."""
    stems = stems_of_names(ids, is_only_prefix(pl.col("stem")))
    ids = ids.with_columns(name=stems.fill_null(ids["name"]), is_order=stems.is_not_null())
    text = spaced(pl.col("name").str.to_uppercase()).replace("", None).fill_null(pl.col("name"))
    place = pl.when(~pl.col("is_order")).then(pl.col("region").str.to_uppercase())
    keys = ids.select(key=pl.struct(text, place).hash())  # 64 bits: two of a million collide once in 4e7 runs
    first = keys.with_row_index().select(pl.first("index").over("key")).to_series()
    ids = ids.with_columns(same_as=ids["merchant"].gather(first))
    reason = pl.when("is_order").then(pl.lit(ORDER_NUMBER)).otherwise(pl.lit(_SAME_TEXT))
    return ids.with_columns(reason=pl.when(pl.col("same_as") != pl.col("merchant")).then(reason))


def _merged(ids: pl.DataFrame) -> pl.DataFrame:
    """One row for each `same_as`, the busiest first, with its `number` in that order."""
    if (ids["same_as"] == ids["merchant"]).all():
        return ids.with_row_index("number")
    merchants = ids.group_by(merchant="same_as", maintain_order=True).agg(
        pl.first("name", "region", "category"), pl.sum("rows"), pl.min("first_day"), pl.max("last_day")
    )
    return merchants.sort("rows", descending=True, maintain_order=True).with_row_index("number")
