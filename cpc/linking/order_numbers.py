"""Names that differ only by an order number, such as AMZN MKTP US*6A775DDC, are one merchant.

A store number looks much the same. The difference is that many cards see one store number, and only one card sees an
order number.
"""

from typing import NamedTuple

import polars as pl

ORDER_NUMBER = "same name but for an order number"
NUMBERED_WORDS = r"[\W_]+[^\W_]*\d[^\W_]*|\d{5,}\w*"  # but not a first word, such as 7-ELEVEN or O2
_LEAST_SPELLINGS = 4


class _Rule(NamedTuple):
    """Names that are equal without `pattern` are one merchant, if there are enough and few cards share any."""

    pattern: str
    least_names: int
    least_share: float  # of their rows, in names that only one card has seen


# A last word with no digit may well be a town or a seller, so that rule asks for more.
_RULES = (_Rule(NUMBERED_WORDS, 8, 0.8), _Rule(r"[\W_]+[^\W_]+\W*$", 50, 0.95))
_LEAST_LENGTH = 5  # of an order number with the mark before it


def stems_of_names(merchants: pl.DataFrame, is_bare_facilitator: pl.Expr) -> pl.Series:
    """Where names serve as ids: each name without its order number, or null if it has none."""
    stems = pl.repeat(None, len(merchants), dtype=pl.String, eager=True)
    names = merchants.select("rows", "has_one_card", "name").with_row_index("number")
    for rule in _RULES:
        shortened = names.with_columns(stem=pl.col("name").str.replace_all(rule.pattern, ""))
        shortened = shortened.filter(pl.col("name").str.len_bytes() - pl.col("stem").str.len_bytes() >= _LEAST_LENGTH)
        shortened = shortened.filter(pl.len().over(pl.col("stem").hash()) >= rule.least_names)
        families = (
            shortened.group_by("stem")
            .agg(share=(pl.col("rows") * pl.col("has_one_card")).sum() / pl.sum("rows"))
            .filter(pl.col("share") >= rule.least_share, pl.col("stem").str.contains(r"\p{L}{2}"), ~is_bare_facilitator)
        )
        orders = shortened.filter("has_one_card", pl.col("stem").is_in(families["stem"].implode()))
        stems.scatter(orders["number"], orders["stem"])
        names = names.filter(~pl.col("number").is_in(orders["number"].implode()))
    return stems


def shown_name() -> pl.Expr:
    """Where ids have names: the commonest name, less its number if nearly every row has another."""
    always_differs = (pl.col("spellings") >= _LEAST_SPELLINGS) & (2 * pl.col("spellings") > pl.col("rows"))
    return pl.when(always_differs).then(pl.col("name").str.replace_all(NUMBERED_WORDS, "")).otherwise("name")
