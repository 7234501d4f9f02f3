"""A rough score for every site, from victims' visits and each site's traffic alone."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.compiled import kernel
from cpc.detection.entry_modes import AT_THE_TILL, EVERYTHING, NARROW, Capture, FraudKind
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.data.sites import NONE
from cpc.detection.scan.model.background import running_total
from cpc.detection.scan.model.hazards import Model
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.engine.tasks import on_threads
from cpc.tables import Array, scalar

_LENGTHS = np.array([1, 4, 8, 16, 32, 64, 128])
_EDGES = np.array([0, 6, 13, 22, 35, 60, 110, 210])  # ticks after a window's end; the first bin is the window itself
# The bin of a fraud that comes so many ticks after a window's end, from the longest window's start on.
_BIN_OF = np.searchsorted(_EDGES, np.arange(-_LENGTHS[-1], 2**12))
_LEAST_RISE = 2.0
_USUAL_STEP = 8
_WITH_PLACES = 1.3  # where a gang spends can add this much to the evidence, and the rough score doesn't see it
_NEVER = -(2**14)


class _Visits(NamedTuple):
    """Victims' visits in order of site and tick. Site i has those from offsets[i] up to offsets[i + 1]."""

    offsets: Array
    tick: Array
    interval: Array
    previous: Array  # the tick of the card's visit before


class Prefilter:
    def __init__(self, portfolio: Portfolio, intervals: RiskIntervals, most_rows: int) -> None:
        self.portfolio, self.intervals = portfolio, intervals
        until = np.zeros(len(portfolio.cards), np.int32)
        np.maximum.at(until, intervals.victims, intervals.episodes.tick)
        cards = portfolio.cards.with_columns(until=until).filter(pl.col("until") > pl.col("first"))
        before = (pl.col("until") - pl.col("first")) / (pl.col("last") + 1 - pl.col("first"))
        self.parts = max(1, math.ceil(cards.select((pl.col("n") * before).sum()).item() / most_rows))
        # A site's purchases must be in one part, so each level of groups is shared out in its own way.
        sites = portfolio.sites
        self._levels_by_split = defaultdict(list)
        units = portfolio.unit_keys.with_columns(part_shop=sites.whole[sites.of_unit["shop"]] % self.parts)
        for level, site in sites.of_unit.items():
            split = f"part_{level}" if level in sites.group_columns and self.parts > 1 else "part_shop"
            self._levels_by_split[split].append(level)
            if split != "part_shop":
                units = units.with_columns(pl.Series(split, np.where(site != NONE, site % self.parts, NONE)))
        portfolio.queries.hold_victims_purchases(
            portfolio.timeline, cards.select("card", "number", "until"), units, self.parts
        )
        self._held = list(self._visits()) if self.parts == 1 else None

    def scores(self, model: Model, wanted: Array) -> Array:
        """For each wanted site, the best log likelihood ratio on a coarse grid."""
        portfolio, intervals, sites = self.portfolio, self.intervals, self.portfolio.sites
        daily_rows = scalar(portfolio.cards["n"].sum()) / (portfolio.today + 1)
        life = np.maximum(np.minimum(sites.column("last"), portfolio.today) - sites.column("first") + 1, 7)
        scores, cores = np.zeros(len(sites)), portfolio.queries.engine.compute.cores
        for capture, visits, rows in self._held or self._visits():
            # A narrow capture is scored on the kind of fraud that it suits.
            counts = np.isin(intervals.episodes.kind, [capture.suits, FraudKind.UNKNOWN]) if capture.suits else True
            weight = np.zeros(len(intervals))
            weight[intervals.episodes.interval] = counts * model.background.hazard / model.hazard
            # The chance that a visit is by a card whose fraud comes before each tick.
            chance = running_total(np.bincount(intervals.leaves, weight * intervals.activity, intervals.length))
            later = intervals.following
            victims = (intervals.leaves, weight, intervals.leaves[later], np.where(later >= 0, weight[later], 0))
            found = np.zeros(len(sites))
            score = partial(_score, tuple(visits), victims, chance / daily_rows, rows / life * wanted, found, cores)
            list(on_threads(cores, score, range(cores)))
            has_places = capture.suits is not None and len(model.places.place) > 0
            scores = np.maximum(scores, found * _WITH_PLACES if has_places else found)
        return scores

    def _visits(self) -> Iterator[tuple[Capture, _Visits, Array]]:
        """For each part, level of site and capture: the victims' visits, and all the rows that each site has."""
        for split, levels in self._levels_by_split.items():
            for purchases in self.portfolio.queries.victims_purchases(split, self.parts):
                yield from self._by_site(purchases, levels)

    def _by_site(self, purchases: pl.DataFrame, levels: list[str]) -> Iterator[tuple[Capture, _Visits, Array]]:
        sites, units = self.portfolio.sites, self.portfolio.units
        card, unit, tick = (column.to_numpy(writable=True) for column in purchases)
        interval = self.intervals.at(card, tick.astype(np.int32))
        # A group is scored twice: on all its shops, and on its small ones alone.
        merchants = [sites.of_unit[level] for level in levels if level not in sites.group_columns]
        group_levels = [level for level in levels if level in sites.group_columns]
        groups = [layer[level] for level in group_levels for layer in (sites.of_unit, sites.small_of_unit)]
        for capture in (EVERYTHING, *NARROW, AT_THE_TILL):
            layers = groups if capture is AT_THE_TILL else merchants + groups
            is_captured = np.isin(units["mode"].to_numpy(), list(capture.modes))
            for site_of_unit in layers if is_captured.any() else ():
                site = np.where(is_captured, site_of_unit, NONE)
                keys = _sort_keys(site[unit], tick, interval)
                keys.sort()
                rows = np.bincount(site + 1, units["n"].to_numpy(), len(sites) + 1)[1:]
                yield capture, _Visits(*_unpacked(keys, len(sites), self.intervals.card)), rows


@kernel
def _sort_keys(site: Array, tick: Array, interval: Array) -> Array:
    """24 bits of site, 12 of tick and 27 of interval, for the rows that have all three."""
    keys, count = np.empty(len(site), np.int64), 0
    for row in range(len(site)):
        if site[row] >= 0 and interval[row] >= 0:
            keys[count] = np.int64(site[row]) << 39 | np.int64(tick[row]) << 27 | np.int64(interval[row])
            count += 1
    return keys[:count]


@kernel
def _unpacked(keys: Array, sites: int, card_of: Array) -> tuple[Array, Array, Array, Array]:
    offsets = np.zeros(sites + 1, np.int64)
    tick, previous = np.empty(len(keys), np.int16), np.empty(len(keys), np.int16)
    interval, count = np.empty(len(keys), np.int32), 0
    last_site, last_tick = np.full(len(card_of), -1, np.int32), np.zeros(len(card_of), np.int16)
    for row, key in enumerate(keys):
        if row and key == keys[row - 1]:
            continue
        site, tick[count], interval[count] = key >> 39, key >> 27 & (2**12 - 1), key & (2**27 - 1)
        card = card_of[interval[count]]
        previous[count] = last_tick[card] if last_site[card] == site else _NEVER
        last_site[card], last_tick[card] = site, tick[count]
        offsets[site + 1] += 1
        count += 1
    for site in range(sites):
        offsets[site + 1] += offsets[site]
    return offsets, tick[:count], interval[:count], previous[:count]


@kernel
def _score(visits: tuple, victims: tuple, chance: Array, traffic: Array, scores: Array, cores: int, core: int) -> None:
    """For each window, victims are binned by how long after it their fraud came, and so are those expected."""
    offsets, tick, interval, previous = visits
    first_ticks, first_weights, second_ticks, second_weights = victims  # per interval: its fraud, and the card's next
    length = len(chance) - 1
    observed, expected = np.zeros(len(_EDGES) + 1), np.zeros(len(_EDGES))
    for site in range(core, len(traffic), cores):
        here = slice(offsets[site], offsets[site + 1])
        if here.start == here.stop or traffic[site] == 0:
            continue
        ticks, before = tick[here], previous[here]
        fraud_at, weight = _taken(first_ticks, interval[here]), _taken(first_weights, interval[here])
        again_at, weight_again = _taken(second_ticks, interval[here]), _taken(second_weights, interval[here])
        for days in _LENGTHS:
            step, row, start = max(days // 2, 1), 0, 0
            price = max(math.log(_USUAL_STEP / step), 0) / 2  # short windows are many, and so more often lucky
            while row < len(ticks):
                start = max(start, (ticks[row] - days + step) // step * step)  # skip windows with no visit
                end, stop, distinct = start + days - 1, row, 0
                observed.fill(0)
                while stop < len(ticks) and ticks[stop] <= end:
                    is_first = before[stop] < start  # multiplied and not tested, which is far quicker here
                    observed[_BIN_OF[fraud_at[stop] - end + _LENGTHS[-1]]] += weight[stop] * is_first
                    if weight_again[stop] > 0:
                        observed[_BIN_OF[again_at[stop] - end + _LENGTHS[-1]]] += weight_again[stop] * is_first
                    distinct, stop = distinct + is_first, stop + 1
                fresh = (distinct + 1) / (stop - row + 1)
                visitors = traffic[site] * (min(end + 1, length) - start) * fresh
                # A first visit comes halfway through the window, or earlier where customers return often.
                expected[0] = visitors * (chance[min(end + 1, length)] - chance[start]) * (1 - fresh**2 / 2)
                for edge in range(1, len(_EDGES)):
                    opens, closes = min(end + 1 + _EDGES[edge - 1], length), min(end + 1 + _EDGES[edge], length)
                    expected[edge] = visitors * (chance[closes] - chance[opens])
                scores[site] = _best_run(observed, expected, scores[site] + price) - price
                start += step
                while row < len(ticks) and ticks[row] < start:
                    row += 1


@kernel
def _taken(values: Array, rows: Array) -> Array:
    """values[rows], which numba takes a second longer to compile."""
    taken = np.empty(len(rows), values.dtype)
    for place in range(len(rows)):
        taken[place] = values[rows[place]]
    return taken


@kernel
def _best_run(observed: Array, expected: Array, best: float) -> float:
    """The highest Poisson log likelihood ratio of any run of bins, or `best` if that is higher."""
    for first in range(len(expected)):
        if observed[first] == 0:
            continue
        seen, due = 0.0, 0.05  # a site's traffic is known only on average, so a tiny expectation is not believed
        for last in range(first, len(expected)):
            seen, due = seen + observed[last], due + expected[last]
            if seen > 1.4 * due and (seen - due) ** 2 > 2 * due * best:  # the chi-square bounds the ratio
                rise = max(seen / due, _LEAST_RISE)
                best = max(best, seen * math.log(rise) - due * (rise - 1))
    return best
