"""Groups of cards that shop alike, such as towns, at several sizes. A fraud wave is a rise within one of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.compiled import kernel
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.tables import Array

_SAMPLE_ROWS = 600_000
_MAX_PARTS = 500
_RESOLUTION = 4.0  # a community's cards use its merchants at least this many times as much as chance
_LEAST_LIFT = 1.1
_LEAST_MODULARITY = 0.15  # cards that shop at random reach less
_ROUNDS = 6


@dataclass(frozen=True)
class Communities:
    of_card: Array  # the card's smallest community, or NONE
    of_merchant: Array  # per shop
    members: Array  # per community, which of the smallest ones it joins

    @property
    def widest_of_card(self) -> Array:
        """Each card's largest community, or NONE. Larger ones come later."""
        widest = (self.members * np.arange(len(self.members))[:, None]).max(axis=0, initial=0)
        return np.append(widest, NONE)[self.of_card]

    @classmethod
    def of(cls, portfolio: Portfolio) -> Communities:
        cards, merchants = portfolio.cards, portfolio.sites.merchants.select("merchant", "shop")
        sample = cards.filter(pl.col("n").clip(upper_bound=1_000).cum_sum() <= _SAMPLE_ROWS)
        pairs = portfolio.queries.habits(portfolio.timeline, sample).join(merchants, on="merchant")
        if len(merchants) > len(portfolio.sites.shops):
            pairs = pairs.unique(["card", "shop"])
        card, shop = pairs["card"].to_numpy(), pairs["shop"].to_numpy()
        of_merchant, members = partition(card, shop, len(sample), len(portfolio.sites.shops))
        of_card = np.full(len(cards), NONE)
        if len(members):
            community = of_merchant[merchants["shop"].to_numpy()]
            placed = merchants.with_columns(community=community).filter(community != NONE)
            homes = portfolio.queries.homes(placed).join(cards, on="card")
            of_card[homes["number"].to_numpy()] = homes["community"].to_numpy()
        of_card = _without_chance_groups(of_card, cards["n"].to_numpy())
        return cls(of_card, of_merchant, members)


def _without_chance_groups(of_card: Array, purchases: Array) -> Array:
    """Cards with few purchases fall together by chance. Victims' cards are closed early, so such groups look risky."""
    is_light = purchases < np.quantile(purchases, 0.25)
    share = np.bincount(of_card + 1, is_light) / np.maximum(np.bincount(of_card + 1), 1)
    return np.where(share[of_card + 1] > 0.5, NONE, of_card)


def partition(card: Array, merchant: Array, cards: int, merchants: int) -> tuple[Array, Array]:
    """Label propagation finds small parts; joining the most alike, two at a time, gives the larger communities."""
    nothing = np.full(merchants, NONE), np.zeros((0, 0), bool)
    if not len(card):
        return nothing
    by_card, by_merchant = _neighbours(card, merchant, cards), _neighbours(merchant, card, merchants)
    part = np.arange(merchants)
    for round_number in range(_ROUNDS):
        if round_number == _ROUNDS - 2:  # the last rounds share out the smallest parts' members
            largest = np.argsort(-np.bincount(part[part != NONE], np.diff(by_merchant[0])[part != NONE]), kind="stable")
            renumbered = np.full(merchants + 1, NONE)
            renumbered[largest[:_MAX_PARTS]] = np.arange(min(len(largest), _MAX_PARTS))
            part = renumbered[part]
        home = _adopt(*by_card, part, np.diff(by_merchant[0]), merchants)
        part = _adopt(*by_merchant, home, np.diff(by_card[0]), merchants)
    placed = (home[card] != NONE) & (part[merchant] != NONE)
    if not placed.any():
        return nothing
    used, pair = np.unique([home[card[placed]], part[merchant[placed]]], return_inverse=True)
    links = np.bincount(pair[0] * len(used) + pair[1], minlength=len(used) ** 2).reshape(len(used), -1)
    smallest, members = _join(links / len(card))
    if len(members) < 2:
        return nothing
    lookup = np.full(merchants + 1, NONE)
    lookup[used] = smallest
    # A merchant that draws from everywhere says nothing of where a card belongs.
    home, part = lookup[home][card], lookup[part]
    own = np.bincount(merchant, home == part[merchant], merchants)
    by_chance = np.diff(by_merchant[0]) * np.bincount(home + 1, minlength=members.shape[1] + 1)[part + 1] / len(card)
    return np.where(own > 1.5 * by_chance, part, NONE), members


def _neighbours(own: Array, other: Array, count: int) -> tuple[Array, Array]:
    keys = np.sort(own.astype(np.int64) << 32 | other)
    return np.searchsorted(keys, np.arange(count + 1) << 32), (keys & 0xFFFFFFFF).astype(np.int32)


@kernel
def _adopt(offsets: Array, others: Array, labels: Array, degrees: Array, count: int) -> Array:
    """Each node takes the label that it has the most links to, beyond what chance would give."""
    mass, links = np.zeros(count + 1), np.zeros(count + 1)
    for node, label in enumerate(labels):
        mass[label] += degrees[node] * _RESOLUTION / len(others)
    adopted = np.full(len(offsets) - 1, -1)
    for node in range(len(adopted)):
        own, best = others[offsets[node] : offsets[node + 1]], -np.inf
        for other in own:
            links[labels[other]] += 1
        for other in own:
            label = labels[other]
            gain = links[label] - len(own) * mass[label]
            if links[label] > 0 and label >= 0 and gain > best:
                adopted[node], best = label, gain
            links[label] = 0
    return adopted


def _join(links: Array) -> tuple[Array, Array]:
    """Each part's smallest community, and all communities as sets of those. Parts join while they beat chance."""
    bought, sold = links.sum(axis=1) + 1e-12, links.sum(axis=0) + 1e-12
    beyond_chance = links - np.outer(bought, sold)
    links, owner = links + links.T, np.arange(len(links))
    np.fill_diagonal(links, 0)
    lift = (links / (np.outer(bought, sold) + np.outer(sold, bought))).astype(np.float32)

    def join_above(least: float) -> Iterator[Array]:
        while lift.flat[best := lift.argmax()] >= least:
            kept, gone = divmod(best, len(lift))
            bought[kept], sold[kept] = bought[kept] + bought[gone], sold[kept] + sold[gone]
            links[kept] += links[gone]
            links[kept, [kept, gone]] = 0
            links[:, kept] = links[kept]
            lift[kept] = lift[:, kept] = links[kept] / (bought[kept] * sold + sold[kept] * bought)
            links[gone] = links[:, gone] = lift[gone] = lift[:, gone] = 0
            owner[owner == gone] = kept
            yield owner == kept

    list(join_above(_RESOLUTION))
    _, first_part, smallest = np.unique(owner, return_index=True, return_inverse=True)
    larger = [parts[first_part] for parts in join_above(_LEAST_LIFT) if not parts.all()]
    if beyond_chance[owner[:, None] == owner].sum() < _LEAST_MODULARITY:
        return smallest, np.zeros((0, 0), bool)
    return smallest, np.vstack([np.eye(len(first_part), dtype=bool), *larger])
