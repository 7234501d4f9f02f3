"""From the id or name in a tip to a site. A near match is offered, never taken."""

import numpy as np
import polars as pl
lazy from rapidfuzz import fuzz, process, utils

from cpc.detection import wording
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import FROM_NAMES, NONE, Sites
from cpc.errors import CpcError, require

_OFFERED = 5
_COMPARED = 200  # the nearest spellings, from which different merchants are offered
_NEARLY_AS_NEAR = 10  # points of likeness, out of 100


def find_site(asked: str, portfolio: Portfolio) -> int:
    """An id comes before a name or a group. The site covers every id that is linked to the one meant."""
    sites, asked = portfolio.sites, asked.strip()
    require(bool(asked), "--at is empty. Give a merchant's id or name.")
    if (site := sites.find(asked)) is not None:
        return site
    spellings = _spellings(portfolio)
    key = pl.select(_plain(pl.lit(asked))).item()
    matches = spellings.filter(_plain(pl.col("spelling")) == key)["site"].unique(maintain_order=True).to_list()
    if key and matches:
        return _only_one(matches, asked, sites)
    nearest = process.extract(
        asked, spellings["spelling"].to_list(), scorer=fuzz.WRatio, processor=utils.default_process, limit=_COMPARED
    )
    rows = [row for _, score, row in nearest if score >= nearest[0][1] - _NEARLY_AS_NEAR]
    offered = spellings["site"].gather(rows).unique(maintain_order=True).to_list()
    raise CpcError(
        f"No merchant in the data has the id or name '{asked}'. The nearest are: {_offer(offered[:_OFFERED], sites)}. "
        "Pass one's id or name to --at."
    )


def _only_one(matches: list[int], asked: str, sites: Sites) -> int:
    """Where the name is a brand's and also that of some of its merchants, it means the brand."""
    brands = [site for site in matches if sites.table["level"][site] in FROM_NAMES]
    if len(matches) == 1:
        return matches[0]
    if len(brands) == 1:
        return brands[0]
    more = f"; and {len(matches) - _OFFERED:,} more" if len(matches) > _OFFERED else ""
    raise CpcError(
        f"'{asked}' could be any of these: {_offer(matches[:_OFFERED], sites)}{more}. Pass one's id to --at."
    )


def _spellings(portfolio: Portfolio) -> pl.DataFrame:
    """Every `spelling` by which a `site` may be asked for, the busiest sites first."""
    sites, engine = portfolio.sites, portfolio.queries.engine
    ids = sites.merchants.select(pl.col("merchant").cast(pl.String), site=sites.whole[sites.merchants["shop"]])
    parts = [ids.select("site", spelling="merchant")]
    if "name" in portfolio.queries.columns:
        names = engine.query("SELECT DISTINCT merchant, name FROM transactions", "Reading merchants' names")
        parts.append(names.cast(pl.String).join(ids, on="merchant").select("site", spelling="name"))
    table = sites.table.with_columns(site=np.arange(len(sites)))
    merchants = table.filter(pl.col("site").is_in(ids["site"].implode()))
    groups = table.filter(kind="group").with_columns(title=pl.col("level").replace(sites.group_columns))
    parts += [
        merchants.select("site", spelling="name"),
        merchants.select("site", spelling=pl.format("{}, {}", "name", "region")),
        groups.select("site", spelling="group_name"),
        groups.select("site", spelling=pl.format("{} {}", "title", "group_name")),
    ]
    spellings = pl.concat(parts, how="vertical_relaxed").drop_nulls().unique().filter(pl.col("site") != NONE)
    rows = sites.table["n"].gather(spellings["site"])
    return spellings.with_columns(n=rows).sort("n", "spelling", "site", descending=[True, False, False])


def _plain(text: pl.Expr) -> pl.Expr:
    """Without case, spaces, punctuation, or the leading zeros that a spreadsheet drops."""
    return text.str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]", "").str.replace(r"^0+(\d+)$", "${1}")


def _offer(offered: list[int], sites: Sites) -> str:
    labels = []
    for row in sites.table[offered].iter_rows(named=True):
        if row["kind"] == "group":
            labels.append(f"{sites.group_columns[row['level']]} {row['group_name']}")
        else:
            labels.append(wording.merchant_label(row | {"merchant": str(row["merchant"])}))
    return "; ".join(labels)
