"""The parts of a merchant's name that stay the same however it is spelled."""

import polars as pl

from cpc.linking.facilitators import split_facilitators

_WEB_START = r"^(HTTPS?\W+)?(WWW\W*|THE\s+)?"
_WEB_END = r"[. ](COM|NET|ORG|CO[. ]UK|ORG[. ]UK|GOV[. ]UK)\b|\.(CO?|CO\.U)$"
_LEGAL_FORM = r" (LTD|LIMITED|LLC|LLP|INC|PLC|CORP|GMBH|PTY)\b| (LL?|LT|LIM|LIMI|LIMIT|LIMITE)$"
_PHONE = r"\d{3}[-. ]\d{3}[-. ]?\d{4}"
_STORE_NUMBERS = (r"\D(\d{3,})", r"\D(\d+)")
_LEAST_WIDTH = 10
_NOT_A_PLACE = r"\d{7}"  # web shops often give a phone number as their city


def name_parts(merchants: pl.DataFrame) -> pl.DataFrame:
    """For each merchant, in order:

    facilitator: its prefix, or null.
    words: the rest of the name in capitals, without accents, punctuation, legal form or web address.
    letters: those words run together, without their numbers.
    store: its store number, without leading zeros, or null.
    is_cut: whether the name may have been cut short.
    place: the region without case and punctuation, or null.
    """
    capitals = merchants["name"].str.normalize("NFKD").str.to_uppercase().str.strip_chars()
    words = (
        pl.col("seller")
        .str.replace_all(rf"{_WEB_START}|{_WEB_END}|{_LEGAL_FORM}|{_PHONE}|['’`\u0300-\u036f]", "")
        .str.replace_all(r"[\W_]+", " ")
        .str.strip_chars()
    )
    parts = split_facilitators(capitals).select("facilitator", words=words)
    letters = pl.col("words").str.replace_all(r"[\d ]+", "")
    return parts.with_columns(
        letters=pl.when(letters != "").then(letters),
        store=pl.coalesce(pl.col("words").str.extract(number) for number in _STORE_NUMBERS).str.strip_chars_start("0"),
        is_cut=_fill_their_field(merchants["name"]),
        place=_places(merchants["region"]),
    )


def _fill_their_field(names: pl.Series) -> pl.Series:
    """A field's width shows as a length that far more names have than the next. A cut at a space is one shorter."""
    lengths = names.str.len_chars()
    counts = dict(lengths.drop_nulls().value_counts().rows())
    widths = [n for n, count in counts.items() if n >= _LEAST_WIDTH and count > 2 * counts.get(n + 1, 0) + 5]
    return lengths.is_in(widths) | (lengths + 1).is_in(widths)


def _places(regions: pl.Series) -> pl.Series:
    written = regions.drop_nulls().unique()
    plain = written.str.normalize("NFKD").str.to_uppercase().str.replace_all(r"[\W_\u0300-\u036f]", "")
    is_place = (plain != "") & ~plain.str.contains(_NOT_A_PLACE)
    return regions.replace_strict(written.filter(is_place), plain.filter(is_place), default=None).cast(pl.String)


def namesakes_by_chance(names: pl.DataFrame) -> pl.Series:
    """How many others in its `place` would have each name, if first words and the rest were paired at random.

    The number is high for GOLDEN DRAGON CAFE where many names begin with GOLDEN and many end in DRAGON CAFE.
    """
    halves = pl.col("words").str.splitn(" ", 2).struct
    parts = names.select(
        pl.col("place").hash(), first=halves[0].hash(), rest=halves[1].hash(), has_rest=halves[1] != ""
    )
    same = pl.len().over("place", "first", "rest")
    same_first, same_rest = pl.len().over("place", "first") - same, pl.len().over("place", "rest") - same
    expected = same_first.cast(pl.Float64) * same_rest / pl.len().over("place")
    return parts.select(pl.when("has_rest").then(expected).otherwise(0.0)).to_series()
