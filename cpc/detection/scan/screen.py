"""A rough score for every site, from victims' visits and each site's traffic."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from numba import njit

from cpc.detection.scan.evidence import LEAST_LEAK
from cpc.detection.scan.sites import NONE, Sites
from cpc.detection.scan.spells import Spells
from cpc.detection.scan.survey import Survey
from cpc.detection.scan.visits import Visits
from cpc.engine.tasks import on_threads
from cpc.tables import Array, scalar

SLICE_ROWS = 14_000_000  # victims' visits held at a time
_LENGTHS = np.array([1, 4, 8, 16, 32, 64, 128])
_EDGES = np.array([0, 6, 13, 22, 35, 60, 110, 210])  # ticks after a window's end; the first bin is the window itself


class Screen:
    def __init__(self, survey: Survey, sites: Sites, spells: Spells) -> None:
        self.survey, self.sites, self.spells = survey, sites, spells
        until = np.zeros(len(survey.cards), np.int32)
        np.maximum.at(until, spells.card[spells.victim], spells.leaves[spells.victim])
        cards = survey.cards.with_columns(until=until).filter(pl.col("until") > pl.col("first"))
        before = (pl.col("until") - pl.col("first")) / (pl.col("last") + 1 - pl.col("first"))
        self.slices = max(1, math.ceil(cards.select((pl.col("n") * before).sum()).item() / SLICE_ROWS))
        self.victims = cards.select("card", "number", "until")

    def scores(self, wanted: Array) -> Array:
        """For each wanted site, the best log likelihood ratio on a coarse grid plus the log prior."""
        spells, sites = self.spells, self.sites
        # The chance that a visit is by a card whose fraud comes before each tick.
        daily_rows = scalar(self.survey.cards["n"].sum()) / (self.survey.today + 1)
        chance = np.cumsum(np.bincount(spells.leaves + 1, spells.weight * spells.rate, spells.length + 1)) / daily_rows
        traffic = sites.column("n") / np.maximum(
            np.minimum(sites.column("last"), self.survey.today) - sites.column("first") + 1, 7
        )
        scores, cores = np.zeros(len(sites)), self.survey.engine.compute.cores
        for visits in self._held if self.slices == 1 else self._visits():
            arrays = (visits.offsets, visits.tick, visits.spell, visits.previous)
            shares = [
                (
                    arrays,
                    (spells.leaves, spells.weight, spells.following),
                    chance,
                    traffic * wanted,
                    core,
                    cores,
                    scores,
                )
                for core in range(cores)
            ]
            list(on_threads(cores, lambda share: _score(*share), shares))
        return np.round(scores + sites.column("prior"), 6)

    @cached_property
    def _held(self) -> list[Visits]:
        return list(self._visits())

    def _visits(self) -> Iterator[Visits]:
        of_unit, survey = self.sites.of_unit, self.survey
        owner = np.where(of_unit.get("group", NONE) != NONE, of_unit.get("group", NONE), of_unit["merchant"])
        for part in range(self.slices):
            units = survey.unit_keys(np.flatnonzero(owner % self.slices == part))
            rows = survey.rows(self.victims, units, f"{survey.timeline.sql} < c.until")
            spell = self.spells.at(rows.card, rows.tick)
            for site in of_unit.values():
                yield Visits.ordered(site[rows.unit], rows.tick, spell, len(self.sites), self.spells)


@njit(cache=True, nogil=True, error_model="numpy")
def _score(visits: tuple, spells: tuple, chance: Array, traffic: Array, core: int, cores: int, scores: Array) -> None:
    offsets, tick, spell, previous = visits
    leaves, weights, following = spells
    length = len(chance) - 1
    bin_of = np.searchsorted(_EDGES, np.arange(-_LENGTHS[-1], length + 1))
    observed, expected = np.zeros(len(_EDGES) + 1), np.zeros(len(_EDGES))
    for site in range(core, len(traffic), cores):
        here = slice(offsets[site], offsets[site + 1])
        if here.start == here.stop or traffic[site] == 0:
            continue
        ticks, before = tick[here], previous[here]
        later = following[spell[here]]
        struck, weight = leaves[spell[here]], weights[spell[here]]
        struck_again, weight_again = leaves[later], weights[later] * (later >= 0)
        for days in _LENGTHS:
            step, row, start = max(days // 2, 1), 0, 0
            while row < len(ticks):
                start = max(start, (ticks[row] - days + step) // step * step)  # skip windows with no visit
                end, stop, distinct = start + days - 1, row, 0
                observed[:] = 0
                while stop < len(ticks) and ticks[stop] <= end:
                    is_first = before[stop] < start
                    observed[bin_of[struck[stop] - end + _LENGTHS[-1]]] += weight[stop] * is_first
                    if weight_again[stop] > 0:
                        observed[bin_of[struck_again[stop] - end + _LENGTHS[-1]]] += weight_again[stop] * is_first
                    distinct, stop = distinct + is_first, stop + 1
                fresh = (distinct + 1) / (stop - row + 1)
                visitors = traffic[site] * (min(end + 1, length) - start) * fresh
                # A first visit comes halfway through the window, or earlier where customers return often.
                expected[0] = visitors * (chance[min(end + 1, length)] - chance[start]) * (1 - fresh**2 / 2)
                for edge in range(1, len(_EDGES)):
                    opens, closes = min(end + 1 + _EDGES[edge - 1], length), min(end + 1 + _EDGES[edge], length)
                    expected[edge] = visitors * (chance[closes] - chance[opens])
                scores[site] = _best_run(observed, expected, scores[site])
                start += step
                while row < len(ticks) and ticks[row] < start:
                    row += 1


@njit(cache=True, nogil=True, error_model="numpy")
def _best_run(observed: Array, expected: Array, best: float) -> float:
    for first in range(len(expected)):
        seen, due = 0.0, 0.05  # a site's traffic is known only on average, so a tiny expectation is not believed
        for last in range(first, len(expected) * (observed[first] > 0)):
            seen, due = seen + observed[last], due + expected[last]
            if seen > 1.4 * due and (seen - due) ** 2 > 2 * due * best:  # the chi-square bounds the ratio
                rise = max(seen / due, LEAST_LEAK)
                best = max(best, seen * math.log(rise) - due * (rise - 1))
    return best
