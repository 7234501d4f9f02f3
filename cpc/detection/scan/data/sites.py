"""The places that can leak: shops, their terminals and their groups. A site is a set of units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cpc.tables import Array

NONE = -1  # kernels test for a negative number instead, since numba's cache would miss a change here
FROM_NAMES = ("brand", "facilitator")  # the levels of groups that need no column
_SMALL = 2  # a group's small shops have at most this many times the purchases of its mean shop
_DILUTED = 0.7  # they are looked at apart only where they have less than this share of the group's purchases


@dataclass(frozen=True)
class Sites:
    """Sites of one level don't overlap. Those that do, such as a shop and its group, are on different levels.

    The `kind` of a site is one of:
        shop      a merchant id, with any others that are certainly the same merchant
        linked    several shops that are probably one, such as the old id and the new
        terminal  one of a shop's terminals
        group     a brand, a facilitator or a value of a group column; each of these has its own level
    """

    table: pl.DataFrame  # kind, level, merchant, name, region, terminal, group, group_name, n, first, last, share
    of_unit: dict[str, Array]  # per level: each unit's site, or NONE
    merchants: pl.DataFrame  # merchant, shop, n: a row for each id
    unit_rows: Array  # per unit: its purchases
    small_of_unit: dict[str, Array]  # per level of groups: each unit's site if it is at a small shop, or NONE
    link_chance: Array  # per shop: the probability that it belongs with the busiest shop of its linked site
    group_columns: dict[str, str]  # per level of groups: what it is called in the results

    @classmethod
    def of(cls, units: pl.DataFrame, links: pl.DataFrame, group_columns: dict[str, str]) -> Sites:
        """`links` is as `find_links` gives it, and `group_columns` has the title of each of the units' columns."""
        units = _with_levels(_with_links(units, links), list(group_columns))
        levels = {"shop": ["same_as"], "linked": ["linked"], "terminal": ["same_as", "terminal"]}
        groups = {name: name for name in FROM_NAMES} | group_columns
        tables, of_unit, count = [], {}, 0
        for level, keys in (levels | {name: [name] for name in groups}).items():
            members = units.drop_nulls(keys)
            if members.is_empty():
                continue
            table = _summarised(members, keys)
            of_unit[level] = np.full(len(units), NONE, np.int32)
            numbers = count + np.arange(len(table))
            of_unit[level][table["units"].explode()] = np.repeat(numbers, table["units"].list.len())
            tables.append(_labelled(table, level, level in groups))
            count += len(table)
        units = units.with_columns(shop=of_unit["shop"])
        link_chance = np.ones(len(tables[0]))
        link_chance[of_unit["shop"]] = units["probability"].to_numpy()
        merchants = units.group_by("merchant", maintain_order=True).agg(pl.first("shop"), pl.sum("n"))
        small = {level: _at_small_shops(units, of_unit[level]) for level in groups if level in of_unit}
        table = _with_shares(pl.concat(tables))
        return cls(table, of_unit, merchants, units["n"].to_numpy(), small, link_chance, groups)

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> Array:
        return self.table[name].to_numpy()

    def kind(self, site: int) -> str:
        return str(self.table["kind"][site])

    def are(self, kind: str) -> Array:
        """Per site: whether it is of this kind."""
        return (self.table["kind"] == kind).to_numpy()

    def units_of(self, site: int) -> Array:
        return np.flatnonzero(self.of_unit[self.table["level"][site]] == site)

    @cached_property
    def shops(self) -> pl.DataFrame:
        """Shops come first among the sites, so a `shop` is also a site."""
        return self.table.filter(kind="shop").with_columns(shop=pl.int_range(pl.len(), dtype=pl.Int32))

    @cached_property
    def whole(self) -> Array:
        """Per shop: the linked site that it is part of, or else itself."""
        linked = self.site_of_shop("linked")
        return np.where(linked != NONE, linked, np.arange(len(linked)))

    def site_of_shop(self, level: str) -> Array:
        """Per shop: the site of this level that has most of its purchases, or NONE."""
        found = np.full(len(self.shops), NONE)
        if level in self.of_unit:
            units = pl.DataFrame({"shop": self.of_unit["shop"], "site": self.of_unit[level], "n": self.unit_rows})
            pairs = units.filter(pl.col("site") != NONE).group_by("shop", "site").agg(pl.sum("n"))
            usual = pairs.sort("n", "site").unique("shop", keep="last")
            found[usual["shop"]] = usual["site"]
        return found

    @property
    def regions(self) -> Array:
        """For each shop, a number for its region, or NONE."""
        return (self.shops["region"].rank("dense").cast(pl.Int32) - 1).fill_null(NONE).to_numpy()

    def labels(self, sites: Array | list[int]) -> pl.DataFrame:
        """Each site's busiest id and commonest name."""
        return self.table[np.asarray(sites, int)].select(pl.col("merchant", "name").cast(pl.String))

    def shops_of(self, merchants: list[str]) -> Array:
        """Each id's shop, or NONE."""
        wanted = pl.DataFrame({"merchant": merchants}, {"merchant": pl.String})
        found = wanted.join(self._ids, on="merchant", how="left", maintain_order="left")
        return found["shop"].fill_null(NONE).to_numpy()

    def ids_of(self, shops: Array) -> list[str]:
        """All the ids of these shops, in their order. A shop's busiest comes first."""
        found = pl.DataFrame({"shop": shops}, {"shop": pl.Int32}).with_row_index("place").join(self._ids, on="shop")
        return found.sort("place", "n", "merchant", descending=[False, True, False])["merchant"].to_list()

    def find(self, merchant: str) -> int | None:
        """The site that holds this id and all that are linked to it."""
        (shop,) = self.shops_of([merchant])
        return None if shop == NONE else int(self.whole[shop])

    def find_terminal(self, merchant: str, terminal: str) -> int | None:
        """None also where it is its shop's only terminal, and so no site of its own."""
        (shop,) = self.shops_of([merchant])
        found = np.flatnonzero((self.shop_of_site == shop) & self.table["terminal"].eq_missing(terminal).to_numpy())
        return int(found[0]) if len(found) else None

    def find_group(self, group: str, column: str | None = None, merchant: str | None = None) -> int | None:
        """The group with this value or name, in this column if one is given. A column's group comes before a brand.

        A brand's commonest name can change as the data grows, so failing that it is found by one of its merchants.
        """
        levels = [level for level, title in self.group_columns.items() if title == column] or list(self.group_columns)
        is_named = (pl.col("group") == group) | (pl.col("group_name") == group)
        found = self.table.with_row_index("site").filter(is_named, pl.col("level").is_in(levels))
        if len(found):
            return int(found.sort(pl.col("level").is_in(FROM_NAMES), "site")["site"][0])
        (shop,) = self.shops_of([merchant]) if merchant and column in FROM_NAMES else (NONE,)
        site = NONE if shop == NONE else int(self.site_of_shop(levels[0])[shop])
        return None if site == NONE else site

    @cached_property
    def shop_of_site(self) -> Array:
        """Per site: a terminal's shop, a shop itself, and NONE for the others."""
        found = np.full(len(self) + 1, NONE)  # the last entry takes the units with no terminal
        for level in {"shop", "terminal"} & set(self.of_unit):
            found[self.of_unit[level]] = self.of_unit["shop"]
        return found[:-1]

    @cached_property
    def _ids(self) -> pl.DataFrame:
        return self.merchants.cast({"merchant": pl.String})


def _with_links(units: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """`whole` is the id that stands for all that are linked. An id that the links don't list stands alone."""
    merchant, nothing = pl.col("merchant"), pl.lit(None, pl.String)
    if links.is_empty():
        return units.with_columns(same_as=merchant, whole=merchant, probability=1.0, brand=nothing, facilitator=nothing)
    links = links.cast(dict.fromkeys(("merchant", "same_as", "shop"), units["merchant"].dtype))
    links = links.select("merchant", "same_as", "probability", *FROM_NAMES, whole="shop", title="name", place="region")
    return units.join(links, on="merchant", how="left", maintain_order="left").with_columns(
        pl.col("same_as", "whole").fill_null(merchant),
        pl.col("probability").fill_null(1.0),
        name=pl.coalesce("title", pl.col("name").cast(pl.String)),
        region=pl.coalesce("place", pl.col("region").cast(pl.String)),
    )


def _with_levels(units: pl.DataFrame, group_columns: list[str]) -> pl.DataFrame:
    """The key of each level, which is null where the site would hold the same purchases as a shop."""

    def has_several(members: str, key: str) -> pl.Expr:
        return pl.col(members).drop_nulls().n_unique().over(key) > 1

    linked = pl.lit(None)
    if (units["whole"] != units["same_as"]).any():
        linked = pl.when(has_several("same_as", "whole")).then("whole")
    units = units.with_columns(linked=linked, id_rows=pl.sum("n").over("merchant"))
    if units["terminal"].count():
        units = units.with_columns(terminal=pl.when(has_several("terminal", "same_as")).then("terminal"))
    for name in (*FROM_NAMES, *group_columns):
        if units[name].count():
            # A purchase with no value belongs to the shop's usual group.
            usual = pl.col(name).get((pl.col("n") * pl.col(name).is_not_null()).arg_max()).over("same_as")
            units = units.with_columns(pl.col(name).fill_null(usual))
            units = units.with_columns(pl.when(has_several("whole", name)).then(name))
    return units


def _at_small_shops(units: pl.DataFrame, group: Array) -> Array:
    """Each unit's `group`, or NONE unless its shop is a small one whose purchases the large ones would drown."""
    rows = pl.col("n")
    mean_shop = rows.sum().over("group") / pl.col("whole").n_unique().over("group")
    marked = units.select("n", "whole", group=group).with_columns(
        is_small=rows.sum().over("group", "whole") <= _SMALL * mean_shop
    )
    is_diluted = (rows * pl.col("is_small")).sum().over("group") < _DILUTED * rows.sum().over("group")
    return np.where(marked.select(pl.col("is_small") & is_diluted).to_series().to_numpy(), group, NONE)


def _summarised(members: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A row per site, with its busiest id, that id's place, and the name that has the most purchases."""
    name_rows = pl.sum("n").over(*keys, "name") if members["name"].count() else pl.col("n")
    return (
        members.with_columns(name_rows=name_rows * pl.col("name").is_not_null())
        .group_by(*keys[:-1], key=keys[-1], maintain_order=True)
        .agg(
            pl.col("merchant", "region").get(pl.col("id_rows").arg_max()),
            pl.col("name").get(pl.col("name_rows").arg_max()),
            pl.sum("n"),
            pl.min("first"),
            pl.max("last"),
            units="number",
        )
    )


def _labelled(table: pl.DataFrame, level: str, is_group: bool) -> pl.DataFrame:
    key, nothing = pl.col("key").cast(pl.String), pl.lit(None, pl.String)
    group = pl.coalesce(pl.col("name").cast(pl.String), key) if level in FROM_NAMES else key
    return table.select(
        "merchant",
        pl.col("name", "region").cast(pl.String),
        "n",
        "first",
        "last",
        kind=pl.lit("group" if is_group else level),
        level=pl.lit(level),
        terminal=key if level == "terminal" else nothing,
        group=group if is_group else nothing,
        group_name=key if is_group else nothing,
    )


def _with_shares(table: pl.DataFrame) -> pl.DataFrame:
    """A site's share of its level's prior grows with the root of its traffic: thieves prefer large ones a little.

    A site that was made from names gets the share that one shop of its size would have, so that a chance likeness of
    two names can't take a level's whole prior. For the same reason, purchases in no group count as one more group.
    """
    rows, level = pl.col("n"), pl.col("level")
    weight, is_shop = rows.sqrt(), level == "shop"
    ungrouped = (rows.filter(is_shop).sum() - rows.sum().over(level)).sqrt()
    total = (
        pl.when(level.is_in(["shop", "linked", *FROM_NAMES]))
        .then(weight.filter(is_shop).sum())
        .when(level == "terminal")
        .then(weight.sum().over(level))
        .otherwise(weight.sum().over(level) + ungrouped)
    )
    return table.with_columns(share=weight / total)
