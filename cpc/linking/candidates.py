"""The pairs of merchants that are worth comparing.

Comparing all pairs would take quadratic time. Instead the merchants are sorted in a few ways that bring a shop's ids
together, and each is compared with the next few (the sorted neighbourhood method).
"""

import itertools
from collections.abc import Callable

import polars as pl

from cpc.linking.odds import LEAST_ROWS, are_similar
from cpc.linking.spelling import one_begins_other

PAIRS_AT_ONCE = 100_000  # bounds the memory
_LEAST_NEIGHBOURS, _MOST_NEIGHBOURS = 3, 30
_PAIRS_PER_ORDER = 300_000  # between those bounds, each merchant has as many neighbours as this allows
_SHARED_START = 5  # letters with which two spellings of a name begin
_LEAST_STORE_DIGITS = 3
_SILENT_VISITS = 7  # an id has stopped if it has missed this many purchases; by chance, e^-7 of ids do
# Where names or places differ, only dates and customers can make a link, and those take some rows.
_HAVE_ROWS = pl.col("rows") + pl.col("rows_b") >= LEAST_ROWS

# From a frame of pairs, in which the second merchant's columns end in _b, the pairs to keep.
type Sieve = Callable[[pl.DataFrame], pl.DataFrame]


def candidate_pairs(merchants: pl.DataFrame) -> pl.DataFrame:
    """Pairs of merchants' numbers, `a` below `b`, so that `a` is the busier."""
    named = merchants.select(
        "number",
        "letters",
        "store",
        "rows",
        "place",
        name="letters_rank",
        start=pl.col("letters").str.head(_SHARED_START).hash(),
    ).drop_nulls("letters")
    numbered = merchants.filter(pl.col("store").str.len_bytes() >= _LEAST_STORE_DIGITS).select(
        "number", "store", "place", name="letters_rank", first_word=pl.col("words").str.extract(r"^\S+", 0).hash()
    )
    found = [
        _neighbours(named, ["place", "start"], ["name", "store"], _with_alike_names),
        _neighbours(numbered, ["first_word", "store"], ["place", "name"], lambda pairs: pairs),
        _neighbours(_starts_and_stops(merchants), ["place", "category"], ["day"], _with_one_stop),
    ]
    if named["place"].n_unique() > 1:  # a shop's city may be missing, or change with its acquirer
        found.append(_neighbours(named, ["name", "store"], ["place"], _in_two_places))
    return pl.concat(found).unique()


def _neighbours(rows: pl.DataFrame, equal: list[str], order: list[str], sieve: Sieve) -> pl.DataFrame:
    """Each row with the next few in this `order`, among the rows that are `equal` in those columns."""
    rows = rows.with_columns(block=pl.struct(equal).hash())
    rows = rows.filter(pl.col("block").is_duplicated()).sort("block", *order, "number")
    count = min(max(_PAIRS_PER_ORDER // max(len(rows), 1), _LEAST_NEIGHBOURS), _MOST_NEIGHBOURS)
    found = []
    for start, step in itertools.product(range(0, len(rows) + 1, PAIRS_AT_ONCE), range(1, count + 1)):
        later = rows.slice(start + step, PAIRS_AT_ONCE).rename(lambda name: f"{name}_b")
        pairs = rows.slice(start, len(later)).hstack(later).filter(pl.col("block") == pl.col("block_b"))
        numbers = ("number", "number_b")
        found.append(sieve(pairs).select(a=pl.min_horizontal(numbers), b=pl.max_horizontal(numbers)))
    return pl.concat(found).filter(pl.col("a") != pl.col("b"))


def _with_alike_names(pairs: pl.DataFrame) -> pl.DataFrame:
    """Most neighbours are plainly different. Dropping them here saves working out their odds."""
    pairs = pairs.filter(one_begins_other(pl.col("store"), pl.col("store_b")).fill_null(True))
    is_start = one_begins_other(pl.col("letters"), pl.col("letters_b"))
    others = pairs.filter(~is_start, _HAVE_ROWS)
    return pl.concat([pairs.filter(is_start), others.filter(are_similar(others["letters"], others["letters_b"]))])


def _in_two_places(pairs: pl.DataFrame) -> pl.DataFrame:
    has_no_place = pl.col("place").is_null() | pl.col("place_b").is_null()
    return pairs.filter(pl.col("place").ne_missing(pl.col("place_b")), has_no_place | _HAVE_ROWS)


def _with_one_stop(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.filter(pl.col("has_stopped") != pl.col("has_stopped_b"))


def _starts_and_stops(merchants: pl.DataFrame) -> pl.DataFrame:
    """The `day` on which an id stopped or started in the midst of the data. A renamed shop does both on one day."""
    first, last = pl.col("first_day"), pl.col("last_day")
    is_placed = pl.col("place").is_not_null() & pl.col("category").is_not_null()
    daily_rows = pl.col("rows") / (last - first + 1)
    is_steady = is_placed & (pl.col("rows") >= LEAST_ROWS) & (last > first)
    stopped = merchants.filter(is_steady, (last.max() - last) * daily_rows > _SILENT_VISITS)
    started = merchants.filter(is_steady, (first - first.min()) * daily_rows > _SILENT_VISITS)
    return pl.concat(
        [
            stopped.select("number", "place", "category", day=last, has_stopped=True),
            started.select("number", "place", "category", day=first, has_stopped=False),
        ]
    )
