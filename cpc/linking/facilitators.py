"""A payment facilitator takes cards for many unrelated sellers, and puts its prefix before their names: SQ *JOES."""

import polars as pl

from cpc.linking.order_numbers import NUMBERED_WORDS

# Each known prefix, and the facilitator that it stands for. These count even where an export has lost the star.
_KNOWN = {
    "PAYPAL": "PAYPAL",
    "PP": "PAYPAL",
    "SQ": "SQ",
    "SQU": "SQ",
    "TST": "TST",
    "SUMUP": "SUMUP",
    "ZETTLE": "ZETTLE",
    "IZETTLE": "ZETTLE",
    "IZ": "ZETTLE",
    "ZTL": "ZETTLE",
    "SP": "SP",
    "WP": "WP",
    "EB": "EB",
    "STRIPE": "STRIPE",
}
_KNOWN_PREFIX = rf"^({'|'.join(_KNOWN)})(?:[\s*_:-]+|$)"
_STARRED_PREFIX = r"^([^*]{1,12}?)\s*\*\s*"
LEAST_SELLERS = 8  # fewer may be one firm's services, such as UBER *TRIP and UBER *EATS


def is_only_prefix(name: pl.Expr) -> pl.Expr:
    return name.str.to_uppercase().str.contains(_KNOWN_PREFIX + "$")


def split_facilitators(texts: pl.Series) -> pl.DataFrame:
    """For each name in capitals: its `facilitator` or null, and the `seller`, which is the rest of the name."""
    text = pl.col("text")
    names = texts.to_frame("text").with_columns(
        known=text.str.extract(_KNOWN_PREFIX).replace(_KNOWN), starred=text.str.extract(_STARRED_PREFIX)
    )
    is_learned = pl.col("starred").is_in(_prefixes_of_many_sellers(names).implode())
    return names.select(
        facilitator=pl.coalesce("known", pl.when(is_learned).then("starred")),
        seller=pl.when(pl.col("known").is_not_null())
        .then(text.str.replace(_KNOWN_PREFIX, ""))
        .when(is_learned)
        .then(text.str.replace(_STARRED_PREFIX, ""))
        .otherwise(text),
    )


def _prefixes_of_many_sellers(names: pl.DataFrame) -> pl.Series:
    seller = pl.col("text").str.replace_all(NUMBERED_WORDS, "").str.extract(r"\*\s*(.+)")
    starred = names.filter(pl.col("starred").is_not_null(), pl.col("known").is_null()).select("starred", seller=seller)
    prefixes = starred.group_by("starred").agg(
        sellers=pl.col("seller").drop_nulls().n_unique(), worded=pl.col("seller").is_not_null().mean()
    )
    return prefixes.filter(pl.col("sellers") >= LEAST_SELLERS, pl.col("worded") > 0.5)["starred"]
