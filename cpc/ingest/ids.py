"""Ids stay as written, less what spreadsheets add, and are refused where damage has merged different ones."""

import math
from collections.abc import Callable

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.masking import CARD_SHAPE, LEAST_DIGITS, LongNumbers, is_card_number

SCIENTIFIC = r"(^|/)-?\d([.,]\d+[eE]\+?|[eE]\+)\d+($|/)"
MASKED = r"[*•#●…]|\.\.\.|[xX]{3}|(?i)^(xx|ending( in)?)[ -]?\d{4}$"
_TOLERATED_MERGING = 0.05
_SPREADSHEET_DIGITS = 15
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
        joined = rf"regexp_replace({text}, '[ ,.\-\x{{a0}}\x{{202f}}]', '', 'g')"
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


def check_unrounded(ids: pl.DataFrame, role: str, locate: Callable[[str], str]) -> None:
    """`ids` holds each distinct `id`, and the first `file` that has it."""
    way_out = f"so different ones now look alike. Export again with the {role} column as text."
    for value in ids.filter(pl.col("id").str.contains(SCIENTIFIC))["id"].sort().head(1):
        raise CpcError(
            f"{locate(value)}: the {role} '{value}' is in scientific notation. A spreadsheet or a float column has "
            f"rounded it, {way_out}"
        )
    digits = pl.col("id").str.extract(rf"(?:^|/)-?([1-9]\d{{{_SPREADSHEET_DIGITS},30}})(?:$|/)")
    number = pl.col("digits").cast(pl.Int128)
    spacing = 2.0 ** (number.cast(pl.Float64).log(2).floor() - 52)  # between neighbouring floats
    long = ids.with_columns(digits=digits).drop_nulls("digits")
    # Each sign of rounding, with the chance that an undamaged id shows it.
    for sign, chance in (
        (pl.col("digits").str.slice(_SPREADSHEET_DIGITS).str.contains("^0+$"), pl.lit(0.1)),
        (number.cast(pl.Float64).cast(pl.Int128) == number, (1 / spacing).clip(upper_bound=1)),
    ):
        counts = (
            long.with_columns(sign=sign, chance=chance)
            .group_by("file")
            .agg(pl.len(), pl.col("sign", "chance").sum(), pl.col("id").filter("sign").min())
        )
        for _, total, observed, expected, value in counts.sort("file").rows():
            if observed > expected + max(4 * math.sqrt(expected) + 2, 0.2 * total):
                raise CpcError(
                    f"{locate(value)}: the {role} '{value}' and others have lost their last digits. A spreadsheet "
                    f"or a float column has rounded them, {way_out}"
                )


def check_masks(cards: pl.Series, column: str, locate: Callable[[str], str], notes: list[str]) -> None:
    """Of n cards spread over s possible masks, a share of about n / s shares its mask with another."""
    card = pl.col(cards.name)
    is_masked = card.str.contains(MASKED) | pl.lit("last" in column.lower())
    # A card's id may be joined from several columns. Those beside the mask only split the cards into groups.
    mask = card.str.extract(rf"[^/]*(?:{MASKED})[^/]*", 0).fill_null(card.str.extract("[^/]*$", 0))
    shown = mask.str.extract(r"(\d+)\D*$").fill_null("")
    is_start = mask.str.starts_with(shown) & (shown.str.len_chars() >= 6)  # the issuer's six digits tell no card
    digits = pl.when(is_start).then(shown.str.slice(6)).otherwise(shown)
    masks = cards.to_frame().filter(is_masked).select(card, mask=mask, digits=digits)
    if masks.is_empty():
        return
    beside = card.str.strip_prefix(pl.col("mask")).str.strip_suffix(pl.col("mask"))
    start = pl.col("mask").str.replace(r"\d+\D*$", "")
    counts = masks.group_by(beside=beside, start=start).agg(
        n=pl.len(), room=10.0 ** pl.col("digits").str.len_chars().max()
    )
    others = pl.col("n").cast(pl.Float64) - (pl.col("beside") != "").cast(pl.Int32)
    merged = counts.select((pl.col("n") * others / pl.col("room")).sum()).item()
    example = masks[cards.name].sort()[0]
    require(
        merged <= _TOLERATED_MERGING * len(masks),
        f"{locate(example)}: card numbers are masked ('{example}'), and {len(masks):,} masks leave too few digits to "
        "tell cards apart, so different cards are merged. Export a token for each card, or add a column such as "
        f"the account number: --card '{column},COLUMN'.",
    )
    if merged >= 2:
        notes.append(f"Card numbers are masked, so about {merged:,.0f} cards may be merged with another.")


def long_numbers(ids: dict[str, pl.Series]) -> LongNumbers:
    """What the gate needs to know of these distinct ids, by role. Merchants that are card numbers are refused."""
    cards = ids["card"].str.extract_all(rf"\d{{{LEAST_DIGITS},}}").explode().drop_nulls()
    cards = cards.filter(~cards.str.starts_with("0")).unique().sort()
    numbers, lengths = [pl.Series(dtype=pl.String)], set()
    for role in ids.keys() - {"card", "transaction_id", "reference"}:
        numbers.append(ids[role].str.extract_all(CARD_SHAPE).explode().drop_nulls())
        plain = ids[role].filter(~ids[role].str.contains(" ")).str.extract(CARD_SHAPE, 0).drop_nulls()
        judged = plain.sort().gather_every(len(plain) // _JUDGED + 1).str.replace_all(r"\D", "").to_list()
        valid = sum(map(is_card_number, judged))
        require(
            valid < max(10, len(judged) / 2) or len(plain) < len(ids[role]) / 2,
            f"The {role} column holds card numbers. Check --card and --{role}.",
        )
        for length in set(map(len, judged)):
            alike = [is_card_number(number) for number in judged if len(number) == length]
            if len(alike) >= 3 and sum(alike) < len(alike) / 2:
                lengths.add(length)
    card_lengths = frozenset(cards.str.len_chars().unique())
    return LongNumbers(cards, card_lengths, pl.concat(numbers).unique().sort(), frozenset(lengths))  # type: ignore[arg-type]
