"""Ids stay exactly as written, and are refused where damage has merged different ones."""

from collections.abc import Callable

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require

_MASK = r"[*•#]|[xX]{3}"
_TOLERATED_MERGING = 0.05


def id_reading(column: str, sample: pl.Series) -> str:
    if sample.dtype.is_integer():
        return column
    if sample.dtype.is_float():
        # Whole numbers become floats where a column has gaps. Larger ones have lost digits, and are marked as such.
        whole = f"CAST(CAST({column} AS BIGINT) AS VARCHAR)"
        exact = f"abs({column}) < {2**24 if sample.dtype == pl.Float32 else 2**53}"
        return (
            f"CASE WHEN isnan({column}) THEN NULL WHEN NOT {exact} THEN printf('%.5E', {column}) "
            f"WHEN {column} = floor({column}) THEN {whole} ELSE CAST({column} AS VARCHAR) END"
        )
    text = f"CAST({column} AS VARCHAR)"
    if sample.cast(pl.String).str.contains("^(=\"|')").any():  # spreadsheets' ways of marking text
        return rf"""nullif(regexp_replace(trim({text}), '^(?:="(.*)"|''(.*))$', '\1\2'), '')"""
    if sample.count() and sample.cast(pl.String).str.contains(r"^\d+\.0+$").all():  # saved from a float column
        return rf"regexp_replace({text}, '\.0+$', '')"
    # Looking at the ends is much cheaper than trimming every id.
    return f"CASE WHEN {text} < '!' OR suffix({text}, ' ') THEN nullif(trim({text}), '') ELSE {text} END"


def check_ids(engine: Engine, table: str, role: str, sample: pl.Series, locate: Callable[[str], str]) -> None:
    ids = sample.cast(pl.String).drop_nulls().unique()
    require(
        role != "merchant" or len(ids) < 10 or not all(map(_is_card_number, ids)),
        "The merchant column holds card numbers, which a report would show. Check --card and --merchant.",
    )
    if sample.dtype.is_integer() or role != "card":
        return
    if len(ids) >= 20 and ids.str.contains(r"^\d{15}0{1,4}$").all():
        raise CpcError(
            f"{locate(ids.sort()[0])}: every card number ends in 0 after 15 digits. A spreadsheet has rounded "
            "them, so different cards now look alike. Export again with the card column as text."
        )
    if len(ids) and ids.str.contains(_MASK).all():
        _check_masks(
            engine.query(f"SELECT DISTINCT card FROM {table} WHERE card IS NOT NULL ORDER BY 1").to_series(), locate
        )


def check_unrounded(engine: Engine, table: str, role: str, locate: Callable[[str], str]) -> None:
    rounded = rf"contains({role}, '+') AND regexp_matches({role}, '(^|/)-?\d([.,]\d+)?[eE]\+\d+($|/)')"
    if (value := engine.query(f"SELECT min({role}) FROM {table} WHERE {rounded}").item()) is not None:
        raise CpcError(
            f"{locate(value)}: the {role} '{value}' is in scientific notation. A spreadsheet or a float column has "
            f"rounded it, so different ones now look alike. Export again with the {role} column as text."
        )


def _is_card_number(text: str) -> bool:
    """Of a card number's length, with a right check digit (Luhn)."""
    if not (13 <= len(text) <= 19 and text.isascii() and text.isdigit()):
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(text))) % 10 == 0


def _check_masks(cards: pl.Series, locate: Callable[[str], str]) -> None:
    """Of n cards spread over s possible masks, a share of about n / s shares its mask with another."""
    visible = cards.str.extract(r"(\d*)\s*$")
    groups = pl.DataFrame({"start": cards.str.replace(r"\d*\s*$", ""), "digits": visible.str.len_chars()})
    counts = groups.group_by("start").agg(cards=pl.len(), room=10.0 ** pl.col("digits").max())
    merged = counts.select((pl.col("cards") ** 2 / pl.col("room")).sum()).item() / len(cards)
    if merged > _TOLERATED_MERGING:
        raise CpcError(
            f"{locate(cards[0])}: card numbers are masked ('{cards[0]}'), and {len(cards):,} masks leave too few "
            "digits to tell cards apart, so different cards are merged. Export a token for each card, or add a "
            "column that tells them apart: --card COLUMN,COLUMN."
        )
