"""The honest purchases at chosen sites."""

from dataclasses import dataclass, replace

import numpy as np

from cpc.detection.scan.data.portfolio import Portfolio
from cpc.tables import Array

_COLUMNS = ("card", "tick", "moment", "unit", "shop", "terminal", "mode", "amount", "weight")


@dataclass(frozen=True, eq=False)
class Visits:
    """One site's purchases, in order of card and tick."""

    site: int
    shops: Array  # the shops that it is, has, or belongs to
    is_sample: bool
    card: Array
    tick: Array
    moment: Array
    unit: Array
    shop: Array
    terminal: Array  # its site, or NONE
    mode: Array
    amount: Array  # NaN where the data has none
    weight: Array  # the cards that this one stands for: above 1 where those without fraud are sampled

    def __len__(self) -> int:
        return len(self.card)

    def where(self, kept: Array) -> Visits:
        return self if kept.all() else self.take(kept)

    def during(self, start: int, end: int) -> Visits:
        """Those from tick `start` to tick `end`, inclusive."""
        return self.where((start <= self.tick) & (self.tick <= end))

    def take(self, rows: Array) -> Visits:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def at(self, shops: Array, terminals: Array | None = None) -> Visits:
        """Those at these shops, or only at these of their terminals."""
        return self.where(np.isin(self.shop, shops) if terminals is None else np.isin(self.terminal, terminals))


def read_visits(portfolio: Portfolio, wanted: list[int], most_rows: float = np.inf) -> list[Visits]:
    """One pass for all these sites. A site with over `most_rows` keeps its victims and a sample of other cards."""
    if not wanted:
        return []
    sites = portfolio.sites
    shares = np.minimum(most_rows / sites.column("n")[wanted], 1)
    units = [sites.units_of(site) for site in wanted]
    unit_shares = np.zeros(len(portfolio.units))
    for own, share in zip(units, shares, strict=True):
        unit_shares[own] = np.maximum(unit_shares[own], share)
    draw = portfolio.cards["draw"].to_numpy(writable=True)
    draw[portfolio.frauds["card"].to_numpy()] = -1
    purchases = portfolio.queries.purchases(
        portfolio.timeline,
        portfolio.cards.select("card", "number", draw=draw),
        portfolio.unit_keys.with_columns(share=unit_shares).filter(unit_shares > 0),
    )
    card, unit, tick, amount, moment = (column.to_numpy() for column in purchases)
    by_unit = np.argsort(unit.astype(np.min_scalar_type(len(unit_shares))), kind="stable")  # a radix sort, if small
    offsets = np.searchsorted(unit[by_unit], np.arange(len(unit_shares) + 1))
    shop_of, mode_of = sites.of_unit["shop"], portfolio.units["mode"].to_numpy()
    terminal_of = sites.of_unit.get("terminal", np.full(len(shop_of), -1, np.int32))

    found = []
    for site, own, share in zip(wanted, units, shares, strict=True):
        rows = np.concatenate([by_unit[offsets[one] : offsets[one + 1]] for one in own])
        rows = rows[draw[card[rows]] < share]
        # The unit breaks ties, so that the engine's order of rows changes nothing.
        rows = rows[np.argsort(card[rows].astype(np.int64) << 37 | tick[rows].astype(np.int64) << 25 | unit[rows])]
        found.append(
            Visits(
                site,
                np.unique(shop_of[own]),
                bool(share < 1),
                card[rows],
                tick[rows].astype(np.int32),
                moment[rows],
                unit[rows],
                shop_of[unit[rows]],
                terminal_of[unit[rows]],
                mode_of[unit[rows]],
                amount[rows],
                np.where(draw[card[rows]] < 0, 1, 1 / share).astype(np.float32),
            )
        )
    return found
