"""Each way to account for some victims: a leak, a standing risk, or a wave."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cpc.detection.scan.evidence import LEAST_LEAK, LEAST_RIVAL, NO_EVIDENCE, Outcome, weigh
from cpc.detection.scan.hypotheses import DELAYS, DUMPS, NO_PERIODS, Periods, leak_windows
from cpc.detection.scan.scene import Scene, Visitors
from cpc.detection.scan.visits import Visits
from cpc.tables import Array

_USUAL_LEAK_TICKS = 30
_SECOND_LEAK, _LEAST_PAUSE = 12, 7  # the log likelihood that a second window must gain, and the ticks between
_MAY_BE_OPEN = 0.3  # the probability from which a leak is marked as still open


@dataclass(frozen=True)
class Fit:
    """An explanation's log odds, and its likeliest hypothesis."""

    log_odds: float
    visits: Visits
    scale: float
    start: int
    end: int
    outcome: Outcome
    shops: Array = field(default_factory=lambda: np.empty(0, int))  # merchant sites, the worst hit first
    still_open: bool = False
    is_refined: bool = False

    @cached_property
    def exposed(self) -> tuple[Array, Array]:
        return self.visits.first_within(self.start, self.end)

    @cached_property
    def first_spells(self) -> Array:
        """One place in `exposed` for each card."""
        return np.unique(self.visits.spells.card[self.exposed[0]], return_index=True)[1]

    def zones(self, length: int) -> list[tuple[Array, Array]]:
        """For each exposed spell: the time before the raised risk, during it, and after it."""
        after_visit = self.exposed[1] + 1
        origin = self.exposed[1] * self.outcome.since_visit
        start, stop = (np.maximum(origin + edge, after_visit) for edge in self.outcome[1:])
        return [(after_visit, start), (start, stop), (stop, np.full(len(stop), length))]

    def victims(self, scene: Scene) -> Array:
        """Which of the exposed met fraud during the raised risk."""
        return scene.exposure(self.exposed[0], *self.zones(scene.spells.length)[1], self.scale)[0]


@dataclass(frozen=True)
class Effect:
    """What accepting an explanation does: it multiplies some spells' `weight` or `risk`."""

    target: str
    members: Array
    factors: Array


class Explanation(ABC):
    site: int | None = None

    @abstractmethod
    def fit(self, scene: Scene) -> Fit: ...

    def effect(self, scene: Scene, fit: Fit) -> Effect:
        """Victims keep only the share of their weight that the usual risk accounts for."""
        members, factors = fit.exposed[0], np.ones(len(fit.exposed[0]))
        for start, stop in fit.zones(scene.spells.length):
            struck, expected = scene.exposure(members, start, stop, fit.scale)
            if observed := scene.spells.weight[members[struck]].sum():
                factors[struck] = min(
                    (scene.usual_victims(observed, expected.sum(), start, stop) + 0.2) / (observed + 0.2), 1
                )
        return Effect("weight", members[factors < 1], factors[factors < 1])


class Leak(Explanation):
    site: int

    def __init__(self, visitors: Visitors, scene: Scene) -> None:
        self.visitors, self.site, self.shops = visitors, visitors.site, scene.sites.shops_of(visitors.site)
        self.prior = float(scene.sites.table["prior"][self.site])
        self.taken: list[tuple[int, int]] = []  # windows that are already accounted for

    def fit(self, scene: Scene) -> Fit:
        return self.fit_visits(scene, self.visitors.visits)

    def fit_visits(self, scene: Scene, visits: Visits, window: tuple[int, int] | None = None) -> Fit:
        windows, priors = (np.array([window]), np.zeros(1)) if window else leak_windows(scene.spells.length)
        evidence = weigh(visits, scene.spells, scene.baseline, self.visitors.scale, windows, (DUMPS, DELAYS))
        terms = np.where(self._free(windows), evidence.log_factors + priors, 2 * NO_EVIDENCE)
        best = int(terms.argmax())
        log_odds = self.prior + float(np.logaddexp.reduce(terms))
        start, end = map(int, windows[best])
        return Fit(log_odds, visits, self.visitors.scale, start, end, evidence.outcome(best), self.shops)

    def _free(self, windows: Array) -> Array:
        free = np.ones(len(windows), bool)
        for start, end in self.taken:
            free &= (windows[:, 1] < start - 1) | (windows[:, 0] > end + 1)
        return free

    def refined(self, scene: Scene, fit: Fit) -> Fit:
        """The window and the outcome to the tick, free of the grid, by improving each in turn."""
        length, today = scene.spells.length, scene.survey.today
        if fit.is_refined or fit.outcome.stop == 0:
            return fit

        def weighed(windows: Array, edges: Array | list[int]) -> tuple[Array, Outcome]:
            periods = (
                (NO_PERIODS, Periods.even(edges)) if fit.outcome.since_visit else (Periods.even(edges), NO_PERIODS)
            )
            anchors = np.zeros(len(windows), int)
            evidence = weigh(fit.visits, scene.spells, scene.baseline, fit.scale, windows, periods, anchors)
            return np.where(self._free(windows), evidence.log_factors, -np.inf), evidence.outcome(0)

        def around(tick: int, reach: int, low: int, high: int) -> Array:
            return np.arange(max(min(tick, high) - reach, low), min(tick + reach, high) + 1)

        fit = _better_side_of_any_pause(scene, fit)
        for _ in range(2):
            reach = min(max(7, (fit.end - fit.start) // 2), 30)
            starts, ends = around(fit.start, reach, 0, length - 1), around(fit.end, reach, 0, length - 1)
            windows = np.array([(start, end) for start in starts for end in ends if start <= end])
            # Of windows that hold the same cards, the shortest.
            factors = weighed(windows, list(fit.outcome[1:]))[0] - 1e-6 * (windows[:, 1] - windows[:, 0])
            start, end = map(int, windows[factors.argmax()])
            edges = np.union1d(*(around(edge, 12, 1, length) for edge in fit.outcome[1:]))
            outcome = weighed(np.array([[start, end]]), edges)[1]
            fit = replace(fit, start=start, end=end, outcome=outcome if outcome.stop else fit.outcome)
        # The last weeks' visitors have seen little fraud yet, so the end is weighed with how long leaks tend to last.
        ends = np.arange(max(min(fit.end, today) - 7, fit.start), max(today, fit.start) + 1)
        terms = (
            weighed(np.column_stack([np.full(len(ends), fit.start), ends]), list(fit.outcome[1:]))[0]
            - ends / _USUAL_LEAK_TICKS
        )
        terms[:-1] -= np.log(_USUAL_LEAK_TICKS)
        is_open = terms[-1] > np.logaddexp.reduce(terms) + np.log(_MAY_BE_OPEN)
        return replace(fit, end=int(ends[-1]) if is_open else fit.end, still_open=bool(is_open), is_refined=True)


def _better_side_of_any_pause(scene: Scene, fit: Fit) -> Fit:
    """One window may span two leaks. If the visitors of some stretch within it clearly escaped, it is cut there."""
    members, visited = fit.exposed
    struck, expected = scene.exposure(members, *fit.zones(scene.spells.length)[1], fit.scale)
    observed, expected = (
        np.bincount(visited - fit.start, values, fit.end - fit.start + 1)
        for values in (struck * scene.spells.weight[members], expected)
    )
    rise = max(observed.sum() / (expected.sum() + 1e-9), LEAST_LEAK)
    so_far = np.concatenate([[0], np.cumsum(observed * np.log(rise) - expected * (rise - 1))])
    resumes = int((np.maximum.accumulate(so_far) - so_far).argmax())
    pauses = int(so_far[: resumes + 1].argmax())
    before, after = so_far[pauses], so_far[-1] - so_far[resumes]
    if min(so_far[pauses] - so_far[resumes], before, after) < _SECOND_LEAK or resumes - pauses < _LEAST_PAUSE:
        return fit
    return replace(fit, end=fit.start + pauses - 1) if before > after else replace(fit, start=fit.start + resumes)


class Rival(Explanation):
    """A rise in risk that needs no leak, among a site's customers or in a community."""

    def __init__(
        self,
        visits: Callable[[], Visits],
        scale: float,
        periods: tuple[Periods, Periods],
        prior: float,
        site: int | None,
    ) -> None:
        self.visits, self.scale, self.periods, self.prior, self.site = visits, scale, periods, prior, site

    def fit(self, scene: Scene) -> Fit:
        visits, last = self.visits(), scene.spells.length - 1
        anchor = np.zeros(1, int)
        evidence = weigh(
            visits, scene.spells, scene.baseline, self.scale, np.array([[0, last]]), self.periods, anchor, LEAST_RIVAL
        )
        return Fit(self.prior + float(evidence.log_factors[0]), visits, self.scale, 0, last, evidence.outcome(0))


class Wave(Rival):
    """One community sees more fraud for a time."""


class StandingRisk(Rival):
    """Some cards see more fraud at all times. That is part of their usual risk."""

    def effect(self, scene: Scene, fit: Fit) -> Effect:
        members, start, stop = fit.exposed[0], fit.exposed[1] + 1, scene.spells.length
        struck, expected = scene.exposure(members, start, stop, fit.scale)
        observed = scene.spells.weight[members[struck]].sum()
        rise = (observed + 0.2) / (scene.usual_victims(observed, expected.sum(), start, stop) + 0.2)
        return Effect("risk", members, np.full(len(members), max(rise, 1)))
