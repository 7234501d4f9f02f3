"""Which merchants are one shop."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.engine.base import Engine
from cpc.linking.candidates import PAIRS_AT_ONCE, candidate_pairs
from cpc.linking.odds import (
    LEAST_ROWS,
    MOST_CUSTOMER_FACTOR,
    SOLE_SUCCESSOR_FACTOR,
    customer_factor,
    odds_before_customers,
    with_rivals,
)
from cpc.linking.queries import compare_customers, count_cards

_LEAST_PROBABILITY = 0.5
_APART = 0.1  # two merchants with less than this are not joined through a third
# Customers are compared for the pairs with the best odds, up to these numbers of pairs and of their rows.
_MOST_COMPARED_PAIRS = 200_000
_MOST_COMPARED_ROWS = 10_000_000
_COMPARED = (
    "words",
    "letters",
    "letters_rank",
    "store",
    "is_cut",
    "place",
    "category",
    "rows",
    "first_day",
    "last_day",
)


class _Name(NamedTuple):
    letters: str
    store: str  # empty if it has no number


def link_shops(engine: Engine, merchants: pl.DataFrame) -> pl.DataFrame:
    """For each merchant, in order: the number of its `shop`'s busiest merchant, the `probability` and the `reason`.

    `merchants` has the columns of `list_merchants` and `name_parts`, and each row's `number`.
    """
    pairs = _plausible_pairs(merchants, names_are_ids="name" not in engine.columns("transactions"))
    pairs = _with_customers(engine, merchants, _with_sole_successors(pairs))
    return _join(merchants, pairs.with_columns(probability=pl.col("odds") / (1 + pl.col("odds"))))


def _plausible_pairs(merchants: pl.DataFrame, names_are_ids: bool) -> pl.DataFrame:
    """The candidates that their customers could still make into a link."""
    candidates = candidate_pairs(merchants)
    paired = pl.concat([candidates["a"], candidates["b"]]).unique().sort()
    compared = with_rivals(merchants.select(_COMPARED), paired, names_are_ids)
    plausible = []
    for start in range(0, len(candidates) + 1, PAIRS_AT_ONCE):
        pairs = candidates.slice(start, PAIRS_AT_ONCE)
        a, b = (compared[paired.search_sorted(pairs[side])] for side in "ab")
        pairs = pairs.hstack(odds_before_customers(a, b)).with_columns(rows_a=a["rows"], rows_b=b["rows"])
        has_customers = pl.col("rows_a") + pl.col("rows_b") >= LEAST_ROWS
        best_factor = pl.when(has_customers).then(MOST_CUSTOMER_FACTOR).otherwise(1.0)
        plausible.append(pairs.filter(pl.col("odds") * best_factor > 1))
    return pl.concat(plausible)


def _with_sole_successors(pairs: pl.DataFrame) -> pl.DataFrame:
    """Raise the odds where an id carries on seamlessly from another, and neither has any other such partner."""
    handovers = pairs.filter("is_handover")
    ids = pl.concat([handovers["a"], handovers["b"]])
    has_one = pl.col("a", "b").is_in(ids.filter(ids.is_unique()).implode())
    is_sole = pl.all_horizontal(has_one, "is_handover", "is_seamless")
    return pairs.with_columns(pl.col("odds") * pl.when(is_sole).then(SOLE_SUCCESSOR_FACTOR).otherwise(1.0))


def _with_customers(engine: Engine, merchants: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs with the evidence of their customers in `odds`, and the `reason` in words."""
    rows = pl.col("rows_a") + pl.col("rows_b")
    pairs = pairs.sort(["odds", "a", "b"], descending=[True, False, False]).with_row_index("pair")
    compared = pairs.filter(rows.is_between(3, _MOST_COMPARED_ROWS // 10))  # larger ids would crowd out the others
    compared = compared.filter(rows.cum_sum() <= _MOST_COMPARED_ROWS).head(_MOST_COMPARED_PAIRS)
    factors = np.ones(len(pairs))
    if len(compared):
        overlaps = _overlaps(engine, merchants, compared.with_columns(share=pl.col("rows_b") / rows))
        factors[overlaps["pair"]] = customer_factor(overlaps)
    clues = (
        pl.col("likeness"),
        pl.when("is_handover").then(pl.lit("one id took over from the other")),
        pl.when(pl.col("customers") > 2).then(pl.lit("same customers")),
    )
    return pairs.with_columns(customers=factors).select(
        "a",
        "b",
        odds=pl.col("odds") * pl.col("customers"),
        reason=pl.concat_str(clues, separator=", ", ignore_nulls=True),
    )


def _overlaps(engine: Engine, merchants: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    ids = merchants["merchant"]
    sides = pl.concat(
        [
            pairs.select("pair", merchant=ids.gather(pairs["a"]), share=1 - pl.col("share")),
            pairs.select("pair", merchant=ids.gather(pairs["b"]), share="share"),
        ]
    )
    overlaps = compare_customers(engine, sides).cast({"pair": pl.UInt32})
    share_of_place = merchants.select(pl.sum("rows").over("place") / pl.sum("rows")).to_series()
    pairs = pairs.select("pair", "share", local_cards=count_cards(engine) * share_of_place.gather(pairs["a"]))
    return overlaps.join(pairs, on="pair")


def _join(merchants: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Take the likeliest links first, and skip those that would tie together shops that are known to differ.

    An id may reach its shop's busiest through others. Those links rest on much the same evidence, so its probability
    is that of the weakest, and not their product.
    """
    links = pairs.filter(pl.col("probability") > _LEAST_PROBABILITY)
    links = links.sort(["probability", "a", "b"], descending=[True, False, False])
    linked = pl.concat([links["a"], links["b"]]).unique()
    among_linked = pl.col("a").is_in(linked.implode()) & pl.col("b").is_in(linked.implode())
    apart = set(pairs.filter(among_linked, pl.col("probability") < _APART).select("a", "b").iter_rows())
    parts = merchants[linked].select("number", pl.col("letters", "store").fill_null(""))
    own = {number: _Name(letters, store) for number, letters, store in parts.iter_rows()}
    fullest = dict(own)  # for each shop's busiest id: the longest letters and store number among its ids
    parent, probability = np.arange(len(merchants)), np.ones(len(merchants))
    reasons = np.full(len(merchants), None)

    def head_of(merchant: int) -> int:
        """The busiest id that it is linked to so far."""
        while parent[merchant] != merchant:
            merchant = int(parent[merchant])
        return merchant

    for a, b, link_probability, reason in links.select("a", "b", "probability", "reason").iter_rows():
        head, other = sorted((head_of(a), head_of(b)))
        if head == other or (head, other) in apart:
            continue
        if _are_two_shops(own[a], own[b], fullest[head], fullest[other]):
            continue
        parent[other], probability[other], reasons[other] = head, link_probability, reason
        fullest[head] = _Name(*(max(both, key=len) for both in zip(fullest[head], fullest[other], strict=True)))
    while (parent[parent] != parent).any():
        parent, probability = parent[parent], np.minimum(probability, probability[parent])
    return pl.DataFrame(
        {"shop": parent, "probability": probability, "reason": pl.Series(reasons.tolist(), dtype=pl.String)}
    )


def _are_two_shops(a: _Name, b: _Name, fullest_a: _Name, fullest_b: _Name) -> bool:
    """Whether linking two ids would join two store numbers, or two names of which one id has only the start.

    HOLIDAY INN E may be HOLIDAY INN EXPRESS or HOLIDAY INN ELSTREE, but not both.
    """
    is_cut = a.letters != b.letters and _one_begins_other(a.letters, b.letters)
    names_conflict = is_cut and not _one_begins_other(fullest_a.letters, fullest_b.letters)
    return names_conflict or not _one_begins_other(fullest_a.store, fullest_b.store)


def _one_begins_other(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)
