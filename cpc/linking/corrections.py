"""The analyst's own links take the place of those that were found."""

import polars as pl

from cpc.linking.order_numbers import ORDER_NUMBER
from cpc.masking import masked
from cpc.output import CONTROLS

FROM_FILE = "as in the links file"
_ALONE = "\0"  # before an id, it makes a label that no cell of the file can hold


def listed_as() -> pl.Expr:
    """What a links file calls an id. Names with order numbers share one row, since tomorrow's numbers will differ."""
    has_order_number = pl.col("reason").eq_missing(ORDER_NUMBER).any().over("same_as")
    return (
        pl.when(has_order_number).then(pl.first("name").over("same_as")).otherwise(pl.col("merchant").cast(pl.String))
    )


def rows_in_file(found: pl.DataFrame, given: pl.DataFrame) -> pl.Series:
    """For each id that was `found`: the number of the `given` row that is about it, or null."""
    listed = found.select(id=pl.col("merchant").cast(pl.String), listed=listed_as())
    written = masked(listed).select(pl.all().str.replace_all(CONTROLS, " "))
    rows = given.select("merchant").with_row_index("row")

    def rows_of(ids: pl.Series, keys: pl.DataFrame) -> pl.Series:
        keys = keys.unique("merchant", keep="first", maintain_order=True)
        return ids.replace_strict(keys["merchant"], keys["row"], default=None, return_dtype=pl.UInt32)

    matched = rows_of(listed["id"], rows).fill_null(rows_of(written["listed"], rows))
    # A spreadsheet drops leading zeros. Such a row is matched only where a single id could be meant.
    left = rows.filter(~pl.col("merchant").is_in(written["listed"].implode()))
    short = listed["id"].str.strip_chars_start("0")
    return matched.fill_null(rows_of(short.set(short.is_duplicated(), None), left.drop_nulls()))


def corrected(found: pl.DataFrame, given: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """The links that were `found`, changed as the `given` rows say. `rows` is from `rows_in_file`.

    A column that the file lacks stays as it was found. An id that it lacks goes with a listed id that it is linked to.
    """
    row, can_lead = pl.col("row"), pl.col("row")
    links = found.with_columns(row=rows)
    if "shop" in given.columns:
        links = links.with_columns(has_shop=given["shop"].is_not_null().gather(rows))
        can_lead = pl.when("has_shop").then(row)
    leader = pl.coalesce(row, *(can_lead.first(ignore_nulls=True).over(key) for key in ("same_as", "shop")))
    leaders = links.select(leader).to_series()
    for group in {"brand", "facilitator"} & set(given.columns):
        theirs = given[group].str.to_uppercase().gather(leaders)
        links = links.with_columns(theirs.zip_with(leaders.is_not_null(), links[group]).alias(group))
    if "shop" in given.columns:
        probability = given["probability"] if "probability" in given.columns else pl.repeat(1.0, len(given), eager=True)
        links = _with_shops(
            links.with_columns(
                label=_labels(found, given, rows).gather(leaders),
                probability=probability.fill_null(1.0).gather(rows).fill_null(found["probability"]),
            )
        )
    return links.select(found.columns)


def _labels(found: pl.DataFrame, given: pl.DataFrame, rows: pl.Series) -> pl.Series:
    """For each given row, a text that all rows of its shop share. A row may name an unlisted id as its shop."""
    unlisted = found.filter(rows.is_null()).select(pl.col("merchant", "shop").cast(pl.String))
    label = pl.col("shop").replace(unlisted["merchant"], unlisted["shop"]).fill_null(_ALONE + pl.col("merchant"))
    return given.select(label).to_series()


def _with_shops(links: pl.DataFrame) -> pl.DataFrame:
    """Ids with one `label` are one shop, for which the busiest stands."""
    links = links.with_columns(pl.col("label").fill_null(pl.col("shop").cast(pl.String)), found_shop="shop")
    links = links.with_columns(same_as=pl.first("merchant").over("same_as", "label"))
    links = links.with_columns(merged_rows=pl.sum("rows").over("same_as"))
    links = links.with_columns(shop=pl.col("same_as").get(pl.col("merged_rows").arg_max()).over("label"))
    stands_for_shop = pl.col("same_as") == pl.col("shop")
    was_found_so = pl.col("found_shop") == pl.col("shop")
    return links.with_columns(
        probability=pl.when(stands_for_shop).then(1.0).otherwise(pl.first("probability").over("same_as")),
        reason=pl.when(pl.col("merchant") == pl.col("shop"))
        .then(None)
        .when(was_found_so | (pl.col("merchant") != pl.col("same_as")))
        .then("reason")
        .otherwise(pl.lit(FROM_FILE)),
    )
