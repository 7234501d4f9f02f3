"""Where and when the cards on a list were all used. Fraud plays no part: being listed is the evidence.

Each card has a chance of being listed by accident, which is the listed share of the cards that are about as busy and
shop in the same community. A place and window that hold k of the n listed cards, where those chances add up to e, score

    k log(k / e) + (n - k) log((n - k) / (n - e))

which is the log likelihood ratio of Kulldorff's scan statistic. The log prior of the place and window is added.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cpc.detection.entry_modes import Capture
from cpc.detection.scan.causes.leak import captured, possible_captures
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.data.visits import Visits, read_visits
from cpc.detection.scan.model.likelihood import window_sums
from cpc.detection.scan.search.rounds import Search
from cpc.tables import Array

_LEAST_COVERED = 0.3  # of the listed cards; a list may mix two or three breaches
_LEAST_SCORE = 3.0  # log odds
_SHORTLISTED = 8  # sites, by each of two rough measures
_ACTIVITY_BANDS = 4
_MOST_EDGES = 400  # ticks at which a window may start or end
_ROUNDS = 3


@dataclass(frozen=True)
class Point:
    visits: Visits  # at the merchants, terminals and entry modes that leaked
    capture: Capture
    terminals: Array | None  # where only some leaked
    log_prior: float
    start: int = 0
    end: int = 0
    listed: int = 0  # k
    expected: float = 0.0  # e
    score: float = -math.inf


class CommonPoints:
    def __init__(self, is_listed: Array, ticks: tuple[int, int], search: Search) -> None:
        """`is_listed` has an entry for each of the portfolio's cards."""
        self.portfolio, self.is_listed, self.ticks = search.portfolio, is_listed, ticks
        self.count = int(is_listed.sum())
        self.chance = _chance_listed(is_listed, search.portfolio, search.communities.of_card)

    def best(self) -> Point | None:
        found = []
        for visits in read_visits(self.portfolio, self._shortlist()):
            visits = visits.during(*self.ticks)
            share = self.portfolio.sites.column("share")[visits.site]
            for capture, chance in possible_captures(visits.mode).items() if len(visits) else ():
                everywhere = Point(captured(visits, capture), capture, None, math.log(share * chance))
                found.append(self._narrowed(self._in_best_window(everywhere)))
        found = [point for point in found if point.listed >= _LEAST_COVERED * self.count]
        best = max(found, key=lambda point: round(point.score, 6), default=None)
        return best if best and best.score > _LEAST_SCORE else None

    def _shortlist(self) -> list[int]:
        """The sites that most listed cards ever used, and those that they used most above the usual."""
        portfolio, sites = self.portfolio, self.portfolio.sites
        cards = portfolio.cards.filter(self.is_listed)
        habits = portfolio.queries.habits(portfolio.timeline, cards)
        habits = habits.filter(pl.col("first_visit") <= self.ticks[1], pl.col("last_visit") >= self.ticks[0])
        shop = sites.shops_of(habits["merchant"].cast(pl.String).to_list())
        card, shop = habits["card"].to_numpy()[shop != NONE], shop[shop != NONE]
        listed = np.zeros(len(sites))
        for level in set(sites.of_unit) - {"terminal"}:
            pairs = np.unique(np.column_stack([sites.site_of_shop(level)[shop], card]), axis=0)
            listed += np.bincount(pairs[pairs[:, 0] != NONE, 0], minlength=len(sites))
        wanted = np.flatnonzero(listed >= max(_LEAST_COVERED * self.count, 2))
        traffic = sites.column("n")[wanted] / portfolio.cards["n"].sum()
        usual = np.array([-np.expm1(-share * cards["n"].to_numpy()).sum() for share in traffic])
        measures = (listed[wanted], listed[wanted] * np.log(listed[wanted] / usual))
        return sorted(
            {int(site) for one in measures for site in wanted[np.argsort(-one, kind="stable")[:_SHORTLISTED]]}
        )

    def _in_best_window(self, point: Point) -> Point:
        """Windows begin and end with a visit by a listed card, since any other tick only adds cards that are not."""
        visits = point.visits
        edges = np.unique(visits.tick[self.is_listed[visits.card]])
        if not len(edges):
            return replace(point, listed=0, score=-math.inf)
        edges = edges[np.unique(np.linspace(0, len(edges) - 1, _MOST_EDGES).round().astype(int))]
        windows = edges[np.column_stack(np.triu_indices(len(edges)))].astype(int)
        previous = np.where(np.diff(visits.card, prepend=-1) == 0, np.roll(visits.tick, 1), -1)
        rows = np.argsort(previous, kind="stable")
        values = np.column_stack([self.is_listed[visits.card], self.chance[visits.card]])[rows]
        listed, expected = window_sums(visits.tick[rows], previous[rows], values, windows).T
        scores = _log_ratio(listed, expected, self.count)
        best, ticks = int(np.round(scores, 6).argmax()), self.ticks[1] - self.ticks[0] + 1
        score = scores[best] + point.log_prior - math.log(ticks * (ticks + 1) / 2)
        start, end = windows[best].tolist()
        return replace(point, start=start, end=end, listed=round(listed[best]), expected=expected[best], score=score)

    def _narrowed(self, whole: Point) -> Point:
        """A group's merchants, or a merchant's terminals, are chosen in turn with the window, each given the other."""
        sites, visits, best = self.portfolio.sites, whole.visits, whole
        is_group = sites.kind(visits.site) == "group"
        members, member = np.unique(sites.whole[visits.shop] if is_group else visits.terminal, return_inverse=True)
        if not whole.listed or len(members) < 2 or NONE in members:
            return whole
        for _ in range(_ROUNDS):
            inside = (best.start <= visits.tick) & (visits.tick <= best.end)
            chosen = self._best_members(member[inside], visits.card[inside], len(members))
            some = visits.where(np.isin(member, chosen))
            terminals = None if is_group or len(chosen) == len(members) else members[chosen]
            log_prior = whole.log_prior - _log_subsets(len(members), len(chosen))
            trial = self._in_best_window(Point(some, whole.capture, terminals, log_prior))
            if trial.score <= best.score:
                break
            best = trial
        return best

    def _best_members(self, member: Array, card: Array, count: int) -> Array:
        """From one window's visits. Members are ranked by the listed share of their cards, and each top few tried."""
        member, card = np.unique(np.column_stack([member, card]), axis=0).T
        listed_share = np.bincount(member, self.is_listed[card], count) / (np.bincount(member, minlength=count) + 0.5)
        order = np.argsort(-listed_share, kind="stable")
        # A card is covered from the place of the best member that it visited. `count` stands for none.
        covered_from = np.full(len(self.is_listed), count)
        np.minimum.at(covered_from, card, np.argsort(order)[member])
        listed = np.bincount(covered_from, self.is_listed, count + 1)[:count].cumsum()
        expected = np.bincount(covered_from, self.chance, count + 1)[:count].cumsum()
        subsets = [_log_subsets(count, size) for size in range(1, count + 1)]
        return order[: int((_log_ratio(listed, expected, self.count) - subsets).argmax()) + 1]


def _chance_listed(is_listed: Array, portfolio: Portfolio, community: Array) -> Array:
    band = ((portfolio.cards["n"].rank("min") - 1) * _ACTIVITY_BANDS // len(is_listed)).to_numpy()
    _, alike = np.unique(community.astype(np.int64) * _ACTIVITY_BANDS + band, return_inverse=True)
    return (np.bincount(alike, is_listed) / np.bincount(alike))[alike]


def _log_ratio(listed: Array, expected: Array, count: int) -> Array:
    def term(observed: Array, usual: Array) -> Array:
        return observed * np.log(np.maximum(observed, 1e-9) / np.maximum(usual, 1e-9))

    return np.where(listed > expected, term(listed, expected) + term(count - listed, count - expected), 0)


def _log_subsets(members: int, size: int) -> float:
    """The log of the number of ways to choose them: each size is as likely, and each subset of that size."""
    if size == members:
        return 0.0
    return math.log(members) + math.lgamma(members + 1) - math.lgamma(size + 1) - math.lgamma(members - size + 1)
