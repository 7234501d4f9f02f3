"""The pairs of merchants that are worth comparing.

Comparing all pairs would take quadratic time. Instead the merchants are sorted in a few ways that bring a shop's ids
together, and each is compared with the next few (the sorted neighbourhood method).
"""

import polars as pl

_LEAST_NEIGHBOURS, _MOST_NEIGHBOURS = 3, 30
_PAIRS_PER_ORDER = 300_000  # between those bounds, each merchant has as many neighbours as this allows
_SHARED_START = 5  # letters with which two spellings of a name begin
_LEAST_STORE_DIGITS = 3
LEAST_HANDOVER_ROWS = 10
_SILENT_VISITS = 7  # an id has stopped if it has missed this many purchases; by chance, e^-7 of ids do


def candidate_pairs(merchants: pl.DataFrame) -> pl.DataFrame:
    """Pairs of merchants' numbers, `a` below `b`, so that `a` is the busier."""
    named = merchants.filter(pl.col("letters").is_not_null()).select(
        "number",
        "store",
        name=pl.col("letters").rank("dense"),
        start=pl.col("letters").str.head(_SHARED_START).hash(),
        place=pl.col("place").rank("dense").fill_null(0),
        first_word=pl.col("words").str.extract(r"^\S+", 0).hash(),
    )
    numbered = named.filter(pl.col("store").str.len_bytes() >= _LEAST_STORE_DIGITS)
    found = [
        _neighbours(named, ["place", "start"], ["name", "store"]),
        _neighbours(numbered, ["first_word", "store"], ["place", "name"]),
        _neighbours(_starts_and_stops(merchants), ["place", "category"], ["day"], differing="has_stopped"),
    ]
    if named["place"].n_unique() > 1:  # a shop's city may be missing, or change with its acquirer
        found.append(_neighbours(named, ["name", "store"], ["place"], differing="place"))
    return pl.concat(found).unique()


def _neighbours(rows: pl.DataFrame, equal: list[str], order: list[str], differing: str = "number") -> pl.DataFrame:
    """Each row with the next few in this `order`, among the rows that are `equal` in those columns."""
    rows = rows.filter(pl.len().over(equal) > 1).sort(*equal, *order, "number")
    rows = rows.select("number", block=pl.struct(equal).rle_id(), mark=differing)
    count = min(max(_PAIRS_PER_ORDER // max(len(rows), 1), _LEAST_NEIGHBOURS), _MOST_NEIGHBOURS)
    pairs = []
    for step in range(1, count + 1):
        number, other = pl.col("number"), pl.col("number").shift(step)
        is_pair = (pl.col("block") == pl.col("block").shift(step)) & (pl.col("mark") != pl.col("mark").shift(step))
        ordered = rows.select(a=pl.min_horizontal(number, other), b=pl.max_horizontal(number, other), is_pair=is_pair)
        pairs.append(ordered.filter("is_pair", pl.col("a") != pl.col("b")).drop("is_pair"))
    return pl.concat(pairs)


def _starts_and_stops(merchants: pl.DataFrame) -> pl.DataFrame:
    """The `day` on which an id stopped or started in the midst of the data. A renamed shop does both on one day."""
    first, last = pl.col("first_day"), pl.col("last_day")
    is_placed = pl.col("place").is_not_null() & pl.col("category").is_not_null()
    daily_rows = pl.col("rows") / (last - first + 1)
    is_steady = is_placed & (pl.col("rows") >= LEAST_HANDOVER_ROWS) & (last > first)
    stopped = merchants.filter(is_steady, (last.max() - last) * daily_rows > _SILENT_VISITS)
    started = merchants.filter(is_steady, (first - first.min()) * daily_rows > _SILENT_VISITS)
    return pl.concat(
        [
            stopped.select("number", "place", "category", day=last, has_stopped=True),
            started.select("number", "place", "category", day=first, has_stopped=False),
        ]
    )
