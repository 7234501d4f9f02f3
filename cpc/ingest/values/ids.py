"""Ids stay as written, less what spreadsheets add, and are refused where damage has merged different ones."""

import math
from collections.abc import Callable

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.masking import is_card_number

SCIENTIFIC = r"(^|/)-?\d([.,]\d+[eE]\+?|[eE]\+)\d+($|/)"
MASKED = r"[*•#●…]|\.\.\.|[xX]{3}|___"
# These are masks only if their last four digits are scattered, as a card number's are.
_MAYBE_MASKED = r"(?i)^((x+|visa|master ?card|mc|amex|discover|card|.*ending( in)?|\d{6}[\W_])[\W_]*|\d{6}0{6})?\d{4}$"
_SHORT_MASK = r"(?i)^(\d{0,6}[\W_]*xx|.*ending( in)?)[\W_]*\d{2,3}$"
_TOLERATED_MERGING = 0.05
_SPREADSHEET_DIGITS = 15
_ISSUER_DIGITS = 6  # with which all of an issuer's cards begin
_JUDGED = 200  # ids of a column whose check digits are tested


def id_reading(column: str, kind: pl.DataType) -> str:
    """SQL for a column of any type as whole numbers or text."""
    if kind.is_integer():
        return column
    if kind == pl.Binary:
        return f"lower(hex({column}))"
    if kind.is_float():
        # Whole numbers become floats where a column has gaps. Larger ones have lost digits, and are marked as such.
        whole = f"CAST(CAST({column} AS BIGINT) AS VARCHAR)"
        exact = f"abs({column}) < {2**24 if kind == pl.Float32 else 2**53}"
        return (
            f"CASE WHEN isnan({column}) THEN NULL WHEN NOT {exact} THEN printf('%.5E', {column}) "
            f"WHEN {column} = floor({column}) THEN {whole} ELSE CAST({column} AS VARCHAR) END"
        )
    return f"CAST({column} AS VARCHAR)"


def cleaned(text: str, role: str) -> str:
    """SQL for an id without what spreadsheets add. It is slow, so it is run on distinct or suspicious ids."""
    for pattern, replacement in (
        (r"^[\s\x{a0}]+|[\s\x{a0}]+$", ""),
        (r"""^(?:="(.*)"|''(.*)''|''(.*))$""", r"\1\2\3"),  # ways of marking a cell as text
        (r"^(-?\d+)\.0+$", r"\1"),  # saved from a column of floats
        (r""";''([\s"]*[=+\-@''])""", r";\1"),  # as cpc's own CSV files guard a formula
    ):
        text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'g')"
    if role == "card":
        joined = rf"regexp_replace({text}, '[,.\p{{Pd}}\p{{Zs}}]', '', 'g')"
        is_number = rf"regexp_matches({joined}, '^[\d*xX•#]{{12,19}}$') AND NOT contains({text}, '...')"
        text = f"CASE WHEN {is_number} THEN {joined} ELSE {text} END"
    return f"nullif({text}, '')"


def cleaned_if_needed(text: str, role: str) -> str:
    signs = [f"{text} < '('", f"starts_with({text}, '=')", *(f"suffix({text}, '{end}')" for end in (" ", ".0", ".00"))]
    return f"CASE WHEN {' OR '.join(signs)} THEN {cleaned(text, role)} ELSE {text} END"


def respellings(engine: Engine, ids: pl.Series, role: str, is_joined: bool) -> pl.DataFrame:
    """Those of the distinct `ids` that cleaning changes, as `written` and `id`."""
    engine.register("written_ids", ids.filter(ids.str.contains(r"\W|^$")).to_frame("written"))
    clean = cleaned("written", role)
    if is_joined:  # without one of its parts, the id is missing
        parts = f"[{cleaned('part', role)} FOR part IN string_split(written, '/')]"
        clean = f"list_reduce({parts}, lambda a, b: a || '/' || b)"
    return engine.query(f"FROM (SELECT written, {clean} AS id FROM written_ids) WHERE id IS DISTINCT FROM written")


def bare(column: str) -> pl.Expr:
    """An id or a name without its case, punctuation and leading zeros, for telling whether two may be one."""
    return pl.col(column).str.to_lowercase().str.replace_all(r"[\W_]", "").str.replace(r"^0+(.)", "$1")


def check_unrounded(ids: pl.DataFrame, role: str, advice: str, locate: Callable[[str], str]) -> None:
    """Refuse ids that have lost digits. `ids` holds each distinct `id`, and the first `file` that has it."""
    way_out = f"so different ones now look alike. {advice.format(role=role)}"
    for value in ids.filter(pl.col("id").str.contains(SCIENTIFIC))["id"].sort().head(1):
        raise CpcError(
            f"{locate(value)}: the {role} '{value}' is in scientific notation. A spreadsheet or a float column has "
            f"rounded it, {way_out}"
        )
    digits = pl.col("id").str.extract(rf"(?:^|/)-?([1-9]\d{{{_SPREADSHEET_DIGITS},30}})(?:$|/)")
    long = ids.with_columns(digits=digits).drop_nulls("digits")
    for sign, chance in _signs_of_rounding(pl.col("digits")):
        counts = (
            long.with_columns(sign=sign, chance=chance)
            .group_by("file")
            .agg(pl.len(), pl.col("sign", "chance").sum(), pl.col("id").filter("sign").min())
        )
        for _, total, observed, expected, value in counts.sort("file").rows():
            # More ids show the sign than chance explains: by four standard deviations, and by a fifth of all.
            if observed > expected + max(4 * math.sqrt(expected) + 2, 0.2 * total):
                raise CpcError(
                    f"{locate(value)}: the {role} '{value}' and others have lost their last digits. A spreadsheet "
                    f"or a float column has rounded them, {way_out}"
                )


def _signs_of_rounding(digits: pl.Expr) -> list[tuple[pl.Expr, pl.Expr]]:
    """Each sign, with the chance that an undamaged id shows it. Ids that end in 00 by design show neither."""
    # A spreadsheet keeps 15 digits and writes zeros after them.
    ends_in_zeros = digits.str.slice(_SPREADSHEET_DIGITS - 1).str.contains(r"^[1-9]0+$")
    # A float keeps 53 bits, so only one large number in every `spacing` survives being one.
    number = digits.cast(pl.Int128)
    is_a_float = (number.cast(pl.Float64).cast(pl.Int128) == number) & (number % 100 != 0)
    spacing = 2.0 ** (number.cast(pl.Float64).log(2).floor() - 52)
    return [(ends_in_zeros, pl.lit(0.9 * 0.1)), (is_a_float, (1 / spacing).clip(upper_bound=1))]


def check_masks(cards: pl.Series, column: str, locate: Callable[[str], str], notes: list[str]) -> None:
    """Refuse masked card numbers that show too few digits to tell the cards apart."""
    masks = _masks_among(cards, column)
    if masks.is_empty():
        if _fill_short_range(cards):
            notes.append(
                f"Every card in '{column}' has just {len(cards[0])} digits. If those are the end of its number, "
                f"different cards are merged: add a column such as the account number, with --card '{column},COLUMN'."
            )
        return
    merged, example = _expected_merged(masks), masks["card"].sort()[0]
    require(
        merged <= _TOLERATED_MERGING * len(masks),
        f"{locate(example)}: card numbers are masked ('{example}'), and {len(masks):,} masks leave too few digits to "
        "tell cards apart, so different cards are merged. Export a token for each card, or add a column such as "
        f"the account number: --card '{column},COLUMN'.",
    )
    if merged >= 2:
        notes.append(f"Card numbers are masked, so about {merged:,.0f} cards may be merged with another.")


def _masks_among(cards: pl.Series, column: str) -> pl.DataFrame:
    """Each masked `card`, the part of it that is the `mask`, and the `digits` of that which vary between cards."""
    card = pl.col("card")
    is_masked = card.str.contains(f"{MASKED}|{_SHORT_MASK}") | pl.lit("last" in column.lower())
    if _are_scattered(cards.filter(cards.str.contains(_MAYBE_MASKED)), len(cards)):
        is_masked |= card.str.contains(_MAYBE_MASKED)
    # A card's id may be several columns joined by slashes. The mask is the one that looks so, or else the last.
    mask = card.str.extract(rf"[^/]*(?:{MASKED})[^/]*", 0).fill_null(card.str.extract("[^/]*$", 0))
    shown = mask.str.extract(r"(\d+)\D*$").fill_null("").str.replace(r"^\d{6}0{6}(\d{4})$", "$1")
    begins_with_issuer = mask.str.starts_with(shown) & (shown.str.len_chars() >= _ISSUER_DIGITS)
    digits = pl.when(begins_with_issuer).then(shown.str.slice(_ISSUER_DIGITS)).otherwise(shown)
    return cards.to_frame("card").filter(is_masked).select(card, mask=mask, digits=digits)


def _expected_merged(masks: pl.DataFrame) -> float:
    """Of n cards spread over s possible masks, about n * n / s share theirs with another.

    Cards can be confused only if all else in their ids is equal, so each such set is counted apart.
    """
    other_columns = pl.col("card").str.strip_prefix(pl.col("mask")).str.strip_suffix(pl.col("mask"))
    sets = masks.group_by(other_columns=other_columns, start=pl.col("mask").str.replace(r"\d+\D*$", "")).agg(
        n=pl.len().cast(pl.Float64), possible=10.0 ** pl.col("digits").str.len_chars().max()
    )
    # One card alone under its account number has no rival.
    rivals = pl.when(pl.col("other_columns") == "").then("n").otherwise(pl.col("n") - 1)
    return sets.select((pl.col("n") * rivals / pl.col("possible")).sum()).item()


def _are_scattered(cards: pl.Series, total: int) -> bool:
    """Whether most cards are among these, whose last four digits leave gaps all over their range."""
    ends = cards.str.tail(4).cast(pl.Int32, strict=False).drop_nulls().unique().sort()
    are_whole = sum(map(is_card_number, cards[:_JUDGED])) > min(len(cards), _JUDGED) / 2
    return len(cards) > total / 2 and 0 < len(ends) < 9_500 and ends[0] < 500 and ends[-1] > 9_500 and not are_whole


def _fill_short_range(cards: pl.Series) -> bool:
    """Whether the cards are most of 00 to 99, or of 000 to 999. They may be masks, or just be numbered so."""
    return any(len(cards) > 10**width / 2 and cards.str.contains(rf"^\d{{{width}}}$").all() for width in (2, 3))


def check_zeros(cards: pl.Series, locate: Callable[[str], str]) -> None:
    padded = cards.filter(cards.str.contains(r"^0\d+$")).sort()
    twins = padded.filter(padded.str.strip_chars_start("0").is_in(cards.implode()))
    if len(twins) > max(5, len(padded) / 4):
        raise CpcError(
            f"{locate(twins[0].lstrip('0'))}: the card '{twins[0]}' and others are also written without their leading "
            "zeros. Export again with the card column as text."
        )
