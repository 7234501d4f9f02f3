"""The parts of a merchant's name that stay the same however it is spelled."""

import polars as pl

from cpc.linking.facilitators import split_facilitators

_WEB_START = r"^(HTTPS?\W+)?(WWW\W*|THE\s+)?"
_WEB_END = r"[. ](COM|NET|ORG|CO[. ]UK|ORG[. ]UK|GOV[. ]UK)\b|\.(CO?|CO\.U)$"
_LEGAL_FORM = r" (LTD|LIMITED|LLC|LLP|INC|PLC|CORP|GMBH|PTY)\b| (LL?|LT|LIM|LIMI|LIMIT|LIMITE)$"
_PHONE = r"\d{3}[-. ]\d{3}[-. ]?\d{4}"
_STORE_NUMBERS = (r"\D(\d{3,})", r"\D(\d+)")
_RESPELLINGS = {
    r"^AMZN?\b": "AMAZON",
    r"^WM SUPERC\w*": "WALMART",
    r"([A-Z]{2}[A-RT-Z]) S\b": "${1}S",  # JOE S DINER has a space for its apostrophe
}
_LEAST_WIDTH = 10
_NOT_A_PLACE = r"\d{7}"  # web shops often give a phone number as their city


def name_parts(merchants: pl.DataFrame) -> pl.DataFrame:
    """For each merchant, in order:

    facilitator: its prefix, or null.
    words: the rest of the name in capitals, without accents, punctuation, legal form, web address or town.
    letters: those words run together, without their numbers.
    letters_rank: their place in alphabetical order, which is quicker to sort and compare.
    store: its store number, without leading zeros, or null.
    is_cut: whether the name may have been cut short.
    place: a number for the region, whatever its case and punctuation, or null.
    """
    capitals = merchants["name"].str.normalize("NFKD").str.to_uppercase().str.strip_chars()
    words = (
        pl.col("seller")
        .str.replace_all(rf"{_WEB_START}|{_WEB_END}|{_LEGAL_FORM}|{_PHONE}|['’`\u0300-\u036f]", "")
        .pipe(spaced)
    )
    parts = split_facilitators(capitals).select("facilitator", words=words)
    for pattern, respelled in _RESPELLINGS.items():
        parts = parts.with_columns(pl.col("words").str.replace(pattern, respelled))
    if merchants["region"].count():
        parts = parts.with_columns(words=_without_town(parts["words"], merchants["region"]))
    letters = pl.col("words").str.replace_all(r"\d+", "").str.replace_all(" ", "", literal=True)
    return parts.with_columns(letters=letters.replace("", None)).with_columns(
        letters_rank=pl.col("letters").rank("dense"),
        store=_store_number(),
        is_cut=_fill_their_field(merchants["name"]),
        place=_places(merchants["region"]),
    )


def _store_number() -> pl.Expr:
    """A leading number is part of the name, as in 7 ELEVEN, unless the same letters follow several numbers."""
    words = pl.col("words")
    leading = words.str.extract(r"^(\d+)")
    varies = leading.min().over("letters") != leading.max().over("letters")
    numbers = [*(words.str.extract(number) for number in _STORE_NUMBERS), pl.when(varies).then(leading)]
    return pl.coalesce(numbers).str.strip_chars_start("0")


def spaced(text: pl.Expr) -> pl.Expr:
    """The words of a text with one space between them, and no punctuation."""
    return text.str.replace_all(r"[\W_]{2,}|[^\w ]|_", " ").str.strip_chars()


def one_begins_other(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    return first.str.starts_with(second) | second.str.starts_with(first)


def count_alike(*columns: str) -> pl.Expr:
    """For each row, the number of rows that equal it in these columns. Counting hashes is twice as quick as text."""
    return pl.len().over(pl.struct(columns).hash())


def _without_town(words: pl.Series, regions: pl.Series) -> pl.Series:
    """A name may end with the merchant's own town, and perhaps a state: JOES DINER ALBANY OR."""
    written = regions.drop_nulls().unique()
    plain = written.to_frame("town").select(" " + spaced(pl.col("town").str.to_uppercase())).to_series()
    names = pl.DataFrame({"words": words, "town": regions.replace_strict(written, plain, default=None)})
    name, town = pl.col("words"), pl.col("town")
    without_state = name.str.replace(r" [A-Z]{2}$", "")
    shortened = (pl.when(text.str.ends_with(town)).then(text.str.strip_suffix(town)) for text in (name, without_state))
    return names.select(pl.coalesce(*shortened, name)).to_series()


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
    return regions.replace_strict(written.filter(is_place), plain.filter(is_place).rank("dense"), default=None).cast(
        pl.UInt32
    )


def namesakes_by_chance(names: pl.DataFrame) -> pl.Series:
    """How many others in its `place` would have each name, if first words and the rest were paired at random.

    The number is high for GOLDEN DRAGON CAFE where many names begin with GOLDEN and many end in DRAGON CAFE.
    """
    halves = names["words"].str.splitn(" ", 2).struct.rename_fields(["first", "rest"]).struct.unnest()
    parts = halves.select(pl.all().hash()).with_columns(names["place"], has_rest=halves["rest"].is_not_null())
    parts = parts.with_columns(same=count_alike("place", "first", "rest"))
    same_first, same_rest = (count_alike("place", half) - pl.col("same") for half in ("first", "rest"))
    expected = same_first.cast(pl.Float64) * same_rest / pl.len().over("place")
    return parts.select(pl.when("has_rest").then(expected).otherwise(0.0)).to_series()
