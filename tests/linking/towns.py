"""Purchases at named merchants, for tests of linking."""

from datetime import datetime

import numpy as np
import polars as pl

from cpc.engine.base import Compute
from cpc.engine.opening import open_engine
from cpc.ingest.standard import with_day_numbers
from cpc.linking.links import find_links

DAYS = 100


def purchases(merchant, name=None, cards=range(40), days=(0, DAYS), rows=200, region="Salem", category="5411"):
    """Rows at one id, from its regular customers."""
    rng = np.random.default_rng(list(merchant.encode()))
    when = np.datetime64(datetime(2026, 1, 1), "us") + rng.integers(*days, rows) * np.timedelta64(1, "D")
    frame = pl.DataFrame({"card": rng.choice(cards, rows), "timestamp": when})
    labels = {"merchant": merchant, "name": name, "region": region, "category": category}
    return frame.with_columns(fraud=False, **{key: pl.lit(value, pl.String) for key, value in labels.items()})


def town(*shops, by_name=False):
    """These shops among unrelated ones. With `by_name`, the export has only names, in the merchant column."""
    names = ["Ashby Books", "Fenwick Deli", "Harlow Vets", "Kestrel Tyres", "Orchid Salon", "Quill Gifts"]
    others = [purchases(f"other{n}", name, range(2_000), rows=600, category="7230") for n, name in enumerate(names)]
    rows = pl.concat([*shops, *others])
    return rows.select("card", "timestamp", "fraud", merchant="name") if by_name else rows


def links_of(rows, **compute):
    with open_engine(Compute(**compute)) as engine:
        engine.register("purchases", rows)
        engine.define("transactions", with_day_numbers("purchases"))
        return find_links(engine)


def shops_in(links):
    """The sets of ids that are one shop."""
    return {frozenset(ids) for ids in links.group_by("shop").agg("merchant")["merchant"] if len(ids) > 1}


def members(links, column):
    return {key: set(ids) for key, ids in links.drop_nulls(column).group_by(column).agg("merchant").rows()}
