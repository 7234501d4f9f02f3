"""Brands, from the words with which shops' names begin."""

import polars as pl

from cpc.linking.spelling import count_alike, namesakes_by_chance

# Words with which unrelated businesses begin their names. A brand that starts with one needs its next word too.
_COMMON_WORDS = """
    A ALL AMERICAN ATM AUTO BAY BEST BIG BLACK BLUE BRITISH BURGER CAFE CAPITAL CENTRAL CITY CLUB COFFEE CORNER COUNTY
    DE DIRECT DOLLAR DR EAST EASY EL EURO EXPRESS FAMILY FAST FIRST FOOD FRESH GLOBAL GOLD GOLDEN GOOD GRAND GREAT GREEN
    HAPPY HIGH HILL HOLIDAY HOME HOTEL HOUSE INTERNATIONAL JUST KING LA LAKE LE LITTLE LOS LUCKY MAIN MARKET MR MY
    NATIONAL NEW NORTH OF OFFICE OLD ONE ONLINE PARK PAY PIZZA POS PREMIER PRO QUICK RED RESTAURANT RIVER ROYAL SAINT
    SAN SHOP SILVER SMART SOUTH SPORT ST STAR STORE SUN SUNNY SUPER TOP TOWN UK UNION UNITED UNIVERSITY US VALLEY
    VILLAGE WEST WHITE WORLD
"""
_MOST_WORDS = 3
_TIMES_CHANCE = 5  # a brand has this many times the namesakes that chance would give it
_LEAST_SHOPS_TO_JUDGE = 5
_LEAST_MAIN_TRADES = 0.6  # the share of a brand's shops in its two commonest categories, such as groceries and fuel
_MOST_SHARE_OF_SHOPS = 0.9  # a word that nearly every name begins with is the export's own prefix


def find_brands(shops: pl.DataFrame) -> pl.Series:
    """For each shop, busiest first: its brand, spelled as in the brand's busiest name, or null.

    A brand is the shortest start of a name that several shops share and that is not a coincidence.
    """
    names = shops.select("number", "category", "store", words=_brand_words())
    names = names.filter(shops["facilitator"].is_null(), pl.col("words") != "")
    common, found = _common_words(names), []
    for count in range(1, _MOST_WORDS + 1):
        names = names.with_columns(label=pl.col("words").str.extract(rf"^\S+( \S+){{0,{count - 1}}}", 0))
        names = names.with_columns(key=_key(pl.col("label")))
        if count == 1:
            names = _with_variants_joined(names, common)
        by_chance = namesakes_by_chance(names.select(words="label", place=0)) if count > 1 else pl.lit(0.0)
        names = names.with_columns(by_chance=by_chance).filter(count_alike("key") > 1)
        keys = _brand_keys(names, len(shops), count)
        is_brand = pl.col("key").is_in(keys.filter(~keys.is_in(common.implode())).implode())
        found.append(names.filter(is_brand).select("number", "key", "label"))
        names = names.filter(~is_brand)
    brands = pl.concat(found).sort("number").select("number", brand=pl.first("label").over("key"))
    return shops.select("number").join(brands, on="number", how="left", maintain_order="left")["brand"]


def _brand_words() -> pl.Expr:
    """The words with initials run together (W M MORRISON), and without the store number and what follows it."""
    joined = pl.col("words").str.replace(r"^(\w) (\w)\b(?: (\w)\b)?", "$1$2$3")
    return joined.str.replace(r" \d{2}.*|(\p{L}{3})\d{2}.*", "$1")


def _common_words(names: pl.DataFrame) -> pl.Series:
    """The listed words, and those that stand later in names more often than first, as towns and trades do."""
    words = names["words"].str.split(" ")
    first = words.list.first().value_counts(name="first").filter(pl.col("first") > 1)
    all_words = words.explode()
    everywhere = all_words.filter(all_words.is_in(first["words"].implode())).value_counts(name="everywhere")
    learned = first.join(everywhere, on="words").filter(pl.col("everywhere") > 2 * pl.col("first") + 1)["words"]
    common = pl.concat([learned, pl.Series("words", _COMMON_WORDS.split())])
    return common.to_frame().select(_key(pl.col("words"))).to_series()


def _key(words: pl.Expr) -> pl.Expr:
    """SAINSBURY and SAINSBURYS are one brand."""
    letters = words.str.replace_all(" ", "", literal=True)
    return pl.when(letters.str.len_chars() > 4).then(letters.str.strip_suffix("S")).otherwise(letters)


def _with_variants_joined(names: pl.DataFrame, common: pl.Series) -> pl.DataFrame:
    """Give WALMART the key of WAL MART, and MORRISONS that of WM MORRISONS, where most of that key's names go on so."""
    shared = names.filter(~pl.col("key").is_in(common.implode()))
    shared = shared.select("key", "label", second=pl.col("words").str.extract(r" (\S+)"))
    shared = shared.with_columns(
        joined=_key(pl.col("label") + pl.col("second")), second=_key(pl.col("second")), shops=count_alike("key")
    )
    usual = shared.filter(2 * count_alike("key", "joined") > pl.col("shops")).drop_nulls()
    after_initials = usual.filter(pl.col("key").str.len_chars() <= 2, pl.col("shops") >= _LEAST_SHOPS_TO_JUDGE)
    variants = pl.concat([usual.select("key", variant="joined"), after_initials.select("key", variant="second")])
    variants = variants.filter(pl.col("variant").is_in(shared["key"].implode())).group_by("variant").agg(pl.min("key"))
    two_words = pl.col("words").str.extract(r"^\S+( \S+)?", 0)
    return names.with_columns(
        key=pl.col("key").replace(variants["variant"], variants["key"]),
        label=pl.when(pl.col("key").is_in(after_initials["key"].implode())).then(two_words).otherwise("label"),
    )


def _brand_keys(names: pl.DataFrame, shops: int, words: int) -> pl.Series:
    """The keys that are brands: more than coincidence, and shared by shops of one trade or with store numbers."""
    trades = names.group_by("key", "category").agg(
        shops=pl.len(), numbered=pl.col("store").count(), by_chance=pl.max("by_chance")
    )
    keys = trades.group_by("key").agg(
        pl.sum("shops", "numbered"),
        pl.max("by_chance"),
        main_trade=pl.max("shops"),
        main_trades=pl.col("shops").top_k(2).sum(),
    )
    count = pl.col("shops")
    is_one_trade = 2 * pl.col("main_trade") > count
    if words == 1:  # a rare first word is better evidence than a common one with its next
        is_one_trade = (count < _LEAST_SHOPS_TO_JUDGE) | (pl.col("main_trades") >= _LEAST_MAIN_TRADES * count)
    return keys.filter(
        is_one_trade | (2 * pl.col("numbered") > count),
        count > 1 + _TIMES_CHANCE * pl.col("by_chance"),
        pl.col("key").str.len_chars() > 1,
        pl.col("key").str.contains(r"\p{L}|^\d$"),
        count <= _MOST_SHARE_OF_SHOPS * shops,
    )["key"]
