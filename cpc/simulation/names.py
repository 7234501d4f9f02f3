"""Made-up names of merchants and cities, spelled as untidily as acquirers spell them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.scenario.settings import Scenario
from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.labels import Labels
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.spending import looked_up
from cpc.tables import DAY_SECONDS, Array

_STARTS = """
    AL ASH BAR BEL BRAD BRIN CAL CAR COL DAL DUN EL FAIR FEN GAR GLEN HAL HART HOL KEL KIN LAN LIN MAR MEL MOR NOR
    OAK PEM RAD RED ROS SAL SEL STAN THORN TIL WAL WES WIN
"""
_ENDS = """
    BECK BORO BROOK BURY BY COMBE COTT CREST CROFT DALE DEN FIELD FORD GATE HAM HAVEN HURST LAND LEY LOW MERE MONT
    PORT RIDGE SHAW STEAD TON VALE WICK WOOD
"""
_QUALIFIERS = """
    BAY BIG BLUE CENTRAL CITY CORNER EAST FAMILY FIRST GOLDEN GRAND GREEN HILL LAKE LITTLE MAIN NEW NORTH OLD PARK
    RIVER ROYAL SOUTH STAR SUNNY UNION VALLEY WEST
"""
_BRAND_ENDS = "MART EXPRESS DEPOT STOP MARKET OUTLET PLUS"
_FACILITATORS = ("SQ *", "PAYPAL *", "TST* ", "SUMUP *")
_SHORT_WIDTH = 12
_AT_ONCE = 20_000  # names that are spelled in every way at once, which bounds the memory
_OTHER_SPELLING = 0.3  # the share of a respelled merchant's rows that have its second spelling

_NAME = pl.col("name")
_SPELLINGS = (
    _NAME,
    _NAME.str.to_titlecase(),
    _NAME.str.head(_SHORT_WIDTH),
    _NAME.str.replace(r"[ .]#?", ""),
    _NAME + " LLC",
    _NAME + " " + pl.col("number"),
)


@dataclass(frozen=True)
class Names:
    spellings: pl.Series  # three for each merchant id: its first, its later one, and one that shows now and then
    renamed_at: Array  # per merchant, or NEVER
    respelled: Array  # per merchant

    @classmethod
    def draw(
        cls, scenario: Scenario, clock: Clock, merchants: Merchants, labels: Labels, rng: np.random.Generator
    ) -> Names:
        wanted, count, owners = scenario.identity, len(merchants), labels.owners
        # A shop's first id has its plain name; its other ids may be spelled in any way.
        first = np.where(np.diff(owners, prepend=NONE) > 0, 0, rng.integers(0, len(_SPELLINGS), len(owners)))
        others = (first[:, None] + rng.integers(1, len(_SPELLINGS), (len(owners), 2))) % len(_SPELLINGS)
        wanted_ways = pl.DataFrame({"owner": np.repeat(owners, 3), "way": np.column_stack([first, others]).ravel()})
        plain = _plain_names(scenario, merchants, rng)
        spelled = pl.coalesce(pl.when(way=number).then(way) for number, way in enumerate(_SPELLINGS))
        shown = (pl.col("prefix") + spelled).str.head(wanted.name_width).str.strip_chars()
        spellings = pl.concat(
            plain[some["owner"]].hstack(some).select(shown).to_series() for some in wanted_ways.iter_slices(_AT_ONCE)
        )
        days = rng.integers(0, scenario.days, count)
        renamed_at = np.where(rng.random(count) < wanted.renamed, clock.first + days * DAY_SECONDS, NEVER)
        return cls(spellings.rechunk(), renamed_at, rng.random(count) < wanted.respelled)

    def of(self, merchant: Array, id_entry: Array, second: Array, rng: np.random.Generator) -> pl.Series:
        entry = 3 * id_entry + (second >= looked_up(self.renamed_at, merchant))
        other = np.flatnonzero(looked_up(self.respelled, merchant))
        other = other[rng.random(len(other)) < _OTHER_SPELLING]
        entry[other] = 3 * id_entry[other] + 2
        return self.spellings.gather(pl.Series(entry.view(np.uint32)))


def city_names(count: int, rng: np.random.Generator) -> pl.Series:
    """All different: beyond the words that there are, they are numbered."""
    words = rng.permutation(_words())
    rounds, which = np.divmod(np.arange(count), len(words))
    return pl.Series(
        [f"{word} {round_ + 1}" if round_ else word for word, round_ in zip(words[which], rounds, strict=True)]
    )


def _words() -> list[str]:
    return [start + end for start in _STARTS.split() for end in _ENDS.split()]


def _plain_names(scenario: Scenario, merchants: Merchants, rng: np.random.Generator) -> pl.DataFrame:
    """Per merchant: a facilitator's prefix or none, the name, and a store number."""

    def any_of(words: list[str] | tuple[str, ...], count: int = len(merchants)) -> pl.Series:
        return pl.Series(words).gather(rng.integers(0, len(words), count))

    chains = max(scenario.merchants.chains, 1)
    brands = any_of(_words(), chains) + " " + any_of(_BRAND_ENDS.split(), chains)
    trades = pl.Series([kind.name.upper() for kind in scenario.merchants.categories] or ["STORE"])
    in_chain = merchants.chain != NONE
    parts = pl.DataFrame(
        {
            "qualifier": any_of(_QUALIFIERS.split()),
            "word": any_of(_words()),
            "trade": trades.gather(merchants.category),
            "brand": brands.gather(np.maximum(merchants.chain, 0)),
            "number": pl.Series(rng.integers(1, 10_000, len(merchants))).cast(pl.String).str.zfill(4),
            "facilitator": any_of(_FACILITATORS),
            "facilitated": ~in_chain & (rng.random(len(merchants)) < scenario.identity.facilitated),
            "in_chain": in_chain,
            "online": merchants.online,
        }
    )
    return parts.select(
        "number",
        prefix=pl.when("facilitated").then("facilitator").otherwise(pl.lit("")),
        name=pl.when("in_chain")
        .then(pl.format("{} #{}", "brand", "number"))
        .when("online")
        .then(pl.format("{}{}.COM", "qualifier", "word"))
        .otherwise(pl.format("{} {} {}", "qualifier", "word", "trade")),
    )
