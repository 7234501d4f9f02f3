"""The odds that two ids are one shop: those that their names give, times a factor for each further clue.

The clues are place, category, dates and customers. docs/links.md explains them.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
lazy from rapidfuzz import fuzz, process
lazy from scipy.special import gammaln

from cpc.linking.spelling import count_alike, namesakes_by_chance, one_begins_other
from cpc.tables import Array


class Likeness(NamedTuple):
    """A way in which two names are alike, and the odds that it gives if no third merchant fits as well."""

    reason: str
    odds: float


_SAME_NUMBERED = Likeness("same name and store number", 30.0)
_SAME_STORE = Likeness("same store number", 4.0)
_SAME = Likeness("same name", 5.0)
_CUT_SHORT = Likeness("name cut short", 3.0)
_ONE_NUMBERED = Likeness("same name but for a number", 1.5)
_LONGER = Likeness("same name but for its last words", 0.4)
_SIMILAR = Likeness("similar name", 0.4)
_NUMBER_CUT_SHORT = Likeness("number cut short", 0.05)
_UNLIKE = Likeness("another name", 0.002)

LEAST_ROWS = 10  # with fewer, dates and customers say next to nothing
_LEAST_SIMILARITY = 91  # of 100: about one letter in eleven may differ
_LEAST_CUT_LETTERS = 8
_SECOND_IDS = 0.1  # the share of shops that have another id
_DISTANT_NAMESAKES = 6  # a name found in this many other places is common, and more add nothing

_OTHER_PLACE = 0.01
_UNKNOWN_PLACE = 0.5
_OTHER_CATEGORY = 0.1

_HANDOVER_OVERLAP_DAYS = 3  # the old id's last purchases may be posted late
_HANDOVER_GAP_DAYS = 7
_HANDOVER_GAP_VISITS = 5
_MOST_HANDOVER_FACTOR = 100.0  # now and then a shop does close just as another opens
_SEAMLESS_RATES = 1.5  # the most that a shop's purchases a day differ by under its two ids
SOLE_SUCCESSOR_FACTOR = 10.0  # a new shop seldom starts on the day and at the very rate at which the only other stopped

_UNRELATED_OVERLAP = 0.15  # the least that two shops share, as a part of what one shop's two ids would
_BUSY_CARDS = 2.0  # busy cards go everywhere, so shops share more customers than if all cards were alike
_SHAPE_IF_ONE, _SHAPE_IF_TWO = 6.0, 1.0  # gamma shapes: one shop's overlap is far more predictable than two shops'
MOST_CUSTOMER_FACTOR = 100.0


def with_rivals(merchants: pl.DataFrame, wanted: pl.Series, names_are_ids: bool) -> pl.DataFrame:
    """The `wanted` rows, with how many other merchants each could be taken for. The more, the less a match says.

    `namesakes` have the same letters, `stores` are their different store numbers, and `extensions` begin with those
    letters. Merchants in other places count for half. Names made of common words count their expected chance
    namesakes too, scaled so that where those dominate, the odds of equal names are
    P(a shop has a second id) / E(namesakes by chance).
    """
    counts = merchants.select(local=count_alike("place", "letters_rank"), all=count_alike("letters_rank"))[wanted]
    distant = (counts["all"] - counts["local"]).clip(upper_bound=_DISTANT_NAMESAKES) / 2
    by_chance = namesakes_by_chance(merchants).gather(wanted) * _SAME.odds / _SECOND_IDS
    # In alphabetical order, the names that begin with some letters stand together.
    key = pl.concat_str(pl.col("place").fill_null(0).cast(pl.String).str.zfill(7), pl.col("letters").fill_null(""))
    ordered = merchants.select("place", "letters_rank", key=key).sort("place", "letters_rank")["key"]
    keys = merchants[wanted].select(key).to_series()
    extensions = ordered.search_sorted(keys + "\U0010ffff") - ordered.search_sorted(keys) - 1
    rivals = merchants[wanted].with_columns(local=counts["local"], elsewhere=distant + by_chance)
    # Where names serve as ids, a namesake is another shop only if it has another store number.
    stores = pl.col("store").drop_nulls().n_unique().over("place", "letters_rank")
    local = stores if names_are_ids else pl.col("local") - 1
    return rivals.with_columns(
        namesakes=local + pl.col("elsewhere"),
        stores=stores + pl.col("elsewhere"),
        extensions=extensions + pl.col("elsewhere"),
    )


def odds_before_customers(a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
    """For two frames of merchants, row against row: the `odds`, the `likeness` of the names, and `is_handover`."""
    pairs = pl.concat([a.rename(lambda name: f"{name}_a"), b.rename(lambda name: f"{name}_b")], how="horizontal")
    pairs = pairs.with_columns(is_similar=are_similar(a["letters"], b["letters"]), handover=_handover_factor(a, b))
    odds, likeness = _name_odds()
    # Neighbours share customers too, so a new name is believed only in the same place and category.
    fits_otherwise = (pl.col("place_a") == pl.col("place_b")) & (pl.col("category_a") == pl.col("category_b"))
    is_possible = (likeness != _UNLIKE.reason) | fits_otherwise
    return pairs.select(
        odds=pl.when(is_possible).then(odds * _place_and_category_factor() * pl.col("handover")).otherwise(0.0),
        likeness=likeness,
        is_handover=pl.col("handover") > 2,
        is_seamless=pl.lit(pl.Series(_is_seamless(a, b))),
    )


def are_similar(first: pl.Series, second: pl.Series) -> pl.Series:
    """Row against row: whether two names differ in only a few letters."""
    texts = first.fill_null("").to_list(), second.fill_null("").to_list()
    similarity = process.cpdist(*texts, scorer=fuzz.ratio, score_cutoff=_LEAST_SIMILARITY, dtype=np.uint8)
    return pl.Series(similarity.ravel() >= _LEAST_SIMILARITY) & first.is_not_null()


def _of_shorter(column: str) -> pl.Expr:
    a_is_shorter = pl.col("letters_a").str.len_bytes() <= pl.col("letters_b").str.len_bytes()
    return pl.when(a_is_shorter).then(f"{column}_a").otherwise(f"{column}_b")


def _name_odds() -> tuple[pl.Expr, pl.Expr]:
    """The odds and the reason of the first likeness that holds."""
    store_a, store_b = pl.col("store_a"), pl.col("store_b")
    same_letters = pl.col("letters_a") == pl.col("letters_b")
    same_store = store_a == store_b
    same_start = pl.col("letters_a").str.head(3) == pl.col("letters_b").str.head(3)
    is_start = one_begins_other(pl.col("letters_a"), pl.col("letters_b"))
    last_word = _of_shorter("words").str.extract(r"(\p{L}+)\P{L}*$")
    has_last_word = [
        (pl.col(words) + " ").str.contains(last_word + " ", literal=True) for words in ("words_a", "words_b")
    ]
    stops_within_word = ~pl.all_horizontal(has_last_word)
    is_long = _of_shorter("letters").str.len_chars() >= _LEAST_CUT_LETTERS
    alone, namesakes, extensions = pl.lit(1), _of_shorter("namesakes"), _of_shorter("extensions")
    cases = [  # a condition, the likeness, and the number of merchants that fit as well
        (same_store & same_letters, _SAME_NUMBERED, alone),
        (same_store & same_start & (store_a.str.len_bytes() >= 3), _SAME_STORE, alone),
        (same_letters & one_begins_other(store_a, store_b), _NUMBER_CUT_SHORT, alone),
        (store_a != store_b, _UNLIKE, alone),
        (same_letters & store_a.is_null() & store_b.is_null(), _SAME, namesakes),
        (same_letters, _ONE_NUMBERED, _of_shorter("stores")),
        (is_start & is_long & (stops_within_word | _of_shorter("is_cut")), _CUT_SHORT, extensions),
        (is_start, _LONGER, extensions),
        (pl.col("is_similar"), _SIMILAR, namesakes),
        (pl.lit(True), _UNLIKE, alone),
    ]
    odds = pl.coalesce(pl.when(holds).then(like.odds / rivals.clip(lower_bound=1)) for holds, like, rivals in cases)
    return odds, pl.coalesce(pl.when(holds).then(pl.lit(like.reason)) for holds, like, _ in cases)


def _place_and_category_factor() -> pl.Expr:
    place_a, place_b = pl.col("place_a"), pl.col("place_b")
    place = pl.when(place_a.eq_missing(place_b)).then(1.0).when(place_a != place_b).then(_OTHER_PLACE)
    category = pl.when(pl.col("category_a") != pl.col("category_b")).then(_OTHER_CATEGORY)
    return place.otherwise(_UNKNOWN_PLACE) * category.otherwise(1.0)


def _handover_factor(a: pl.DataFrame, b: pl.DataFrame) -> Array:
    """Above 1 where one id stops as the other starts.

    Two steady shops with m and n visits fall apart in time by chance once in C(m + n, m) orders of those visits. A
    change of id, at any of m + n + 1 points, gives the same order once in m + n + 1.
    """
    (first_a, last_a, m), (first_b, last_b, n) = _days_and_visits(a), _days_and_visits(b)
    gap = np.maximum(first_a, first_b) - np.minimum(last_a, last_b)
    days_between_visits = (last_a - first_a + last_b - first_b + 2) / np.maximum(m + n - 2, 1)
    shorter_life = np.minimum(last_a - first_a, last_b - first_b)
    is_handover = (gap >= -np.minimum(_HANDOVER_OVERLAP_DAYS, shorter_life // 10)) & (
        gap <= _HANDOVER_GAP_DAYS + _HANDOVER_GAP_VISITS * days_between_visits
    )
    by_chance = np.exp(gammaln(m + 1) + gammaln(n + 1) - gammaln(m + n + 1)) * (m + n + 1)
    return np.where(is_handover, np.maximum(1, 1 / (by_chance + 1 / _MOST_HANDOVER_FACTOR)), 1.0)


def _is_seamless(a: pl.DataFrame, b: pl.DataFrame) -> Array:
    """Whether one id's purchases follow the other's with no unusual pause, and at about the same rate."""
    (first_a, last_a, _), (first_b, last_b, _) = _days_and_visits(a), _days_and_visits(b)
    rates = a["rows"].to_numpy() / (last_a - first_a + 1), b["rows"].to_numpy() / (last_b - first_b + 1)
    slower, faster = np.minimum(*rates), np.maximum(*rates)
    pause = np.maximum(first_a, first_b) - np.minimum(last_a, last_b) - 1
    return (pause * slower <= _HANDOVER_GAP_VISITS) & (faster <= _SEAMLESS_RATES * slower)


def _days_and_visits(merchants: pl.DataFrame) -> tuple[Array, Array, Array]:
    """Rows of one day are often one visit, so an id counts at most one visit a day."""
    first, last, rows = (merchants[name].cast(pl.Int64).to_numpy() for name in ("first_day", "last_day", "rows"))
    return first, last, np.minimum(rows, last - first + 1)


def customer_factor(overlaps: pl.DataFrame) -> Array:
    """How much likelier the number of `shared` cards is for one shop than for two.

    `overlaps` has the columns of `compare_customers`, the smaller id's `share` of the rows, and `local_cards`, the
    number of cards that shop in that place.
    """
    cards, shared, if_one, share, local_cards = (
        overlaps[name].to_numpy().astype(float) for name in ("cards", "shared", "if_one_shop", "share", "local_cards")
    )
    if_one = np.maximum(if_one, 1e-6)
    by_chance = _BUSY_CARDS * (cards + shared) ** 2 * share * (1 - share) / np.maximum(local_cards, cards)
    if_two = np.clip(by_chance, _UNRELATED_OVERLAP * if_one, if_one)
    log_factor = _log_chance(shared, if_one, _SHAPE_IF_ONE) - _log_chance(shared, if_two, _SHAPE_IF_TWO)
    return np.exp(np.minimum(log_factor, np.log(MOST_CUSTOMER_FACTOR)))


def _log_chance(count: Array, mean: Array, shape: float) -> Array:
    """Negative binomial, without the term that depends on the count alone."""
    return (
        gammaln(count + shape)
        - gammaln(shape)
        + shape * np.log(shape / (shape + mean))
        + count * np.log(mean / (shape + mean))
    )
