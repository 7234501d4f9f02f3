"""A rough score for every site, from victims' visits and each site's traffic."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from cpc.compiled import kernel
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
        # A chain's shops share a slice. Where there are several, the engine holds them, and reads the data only once.
        chain = sites.of_unit.get("group", NONE)
        units = survey.unit_keys.with_columns(
            part=np.where(chain != NONE, chain, sites.of_unit["merchant"]) % self.slices
        )
        before_fraud = f"{survey.timeline.sql} < c.until"
        visits = survey.select_rows(cards.select("card", "number", "until"), units, before_fraud, ", u.part")
        survey.engine.define("scan_victims_visits", visits, keep=self.slices > 1)
        self.held = list(self._visits()) if self.slices == 1 else None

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
        for visits in self.held or self._visits():
            arrays = (visits.offsets, visits.tick, visits.spell, visits.previous)
            struck = (spells.leaves, spells.weight, spells.following)
            score = partial(_score, arrays, struck, chance, traffic * wanted, scores, cores)
            list(on_threads(cores, score, range(cores)))
        return np.round(scores + sites.column("prior"), 6)

    def _visits(self) -> Iterator[Visits]:
        for part in range(self.slices):
            rows = self.survey.rows(f"SELECT card, unit, tick FROM scan_victims_visits WHERE part = {part}")
            spell = self.spells.at(rows.card, rows.tick)
            for site in self.sites.of_unit.values():
                yield Visits.ordered(site[rows.unit], rows.tick, spell, len(self.sites), self.spells)


@kernel
def _score(visits: tuple, spells: tuple, chance: Array, traffic: Array, scores: Array, cores: int, core: int) -> None:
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


@kernel
def _best_run(observed: Array, expected: Array, best: float) -> float:
    for first in range(len(expected)):
        seen, due = 0.0, 0.05  # a site's traffic is known only on average, so a tiny expectation is not believed
        for last in range(first, len(expected) * (observed[first] > 0)):
            seen, due = seen + observed[last], due + expected[last]
            if seen > 1.4 * due and (seen - due) ** 2 > 2 * due * best:  # the chi-square bounds the ratio
                rise = max(seen / due, LEAST_LEAK)
                best = max(best, seen * math.log(rise) - due * (rise - 1))
    return best
