"""Explanations compete for the victims. The best is accepted, the others are weighed again, and so on."""

import math
from dataclasses import dataclass, field

import numpy as np

from cpc.detection.scan.explanations import Effect, Explanation, Fit, Leak, StandingRisk
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.spells import Baseline
from cpc.detection.scan.usage import charges_own_customers, is_card_testing
from cpc.tables import Array

MAX_ACCEPTED = 500
# The number of leaks expected before any is found, and how much each one found adds to it.
_LEAKS_EXPECTED, _PER_LEAK_FOUND = 0.5, 0.7
_WORTH_CHECKING = -4.0


@dataclass(eq=False)
class Entry:
    """An explanation that is still in the running."""

    explanation: Explanation
    fit: Fit
    victims: Array
    stale: bool = False
    log_share: float = -math.inf  # the chance that it is true in place of one that was accepted
    displaced_fit: Fit | None = None


@dataclass(frozen=True, eq=False)
class Conclusion:
    explanation: Explanation
    fit: Fit
    log_odds: float
    misread_as: str | None = None  # the kind of finding, where the pattern is no leak
    displaced: list[tuple[int, float, float]] = field(default_factory=list)  # site, log odds before and after


class Contest:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.entries: list[Entry] = []
        self.accepted: list[Conclusion] = []
        self.leaks_found = 0

    def enter(self, explanation: Explanation) -> None:
        self.entries.append(Entry(explanation, *self._fitted(explanation)))

    def run(self) -> None:
        while self.entries and len(self.accepted) < MAX_ACCEPTED:
            best = max(self.entries, key=self.log_odds)
            if best.stale:
                self._refresh([best])
            elif self.log_odds(best) > 0:
                self._accept(best if isinstance(best.explanation, Leak) else self._leak_needed_anyway(best) or best)
            elif stale := [entry for entry in self.entries if entry.stale]:
                self._refresh(stale)
            else:
                return

    def log_odds(self, entry: Entry) -> float:
        leaks = _LEAKS_EXPECTED + _PER_LEAK_FOUND * self.leaks_found
        return entry.fit.log_odds + (math.log(leaks) if isinstance(entry.explanation, Leak) else 0)

    def remaining_leaks(self) -> list[Conclusion]:
        """The leaks that were not accepted, each with the odds that it is true after all."""
        remaining = []
        for entry in self.entries:
            if isinstance(entry.explanation, Leak):
                own = self.log_odds(entry)
                instead = entry.log_share - math.log1p(-min(math.exp(entry.log_share), 0.5))
                fit = entry.displaced_fit if entry.displaced_fit and instead > own else entry.fit
                log_odds = min(float(np.logaddexp(own, instead)), -1e-3)
                if log_odds < _WORTH_CHECKING or not self._misread_as(entry, fit):
                    remaining.append(Conclusion(entry.explanation, fit, log_odds))
        return remaining

    def apply(self, effect: Effect, power: int = 1) -> None:
        getattr(self.scene.spells, effect.target)[effect.members] *= effect.factors**power
        self.scene.baseline = Baseline.of(self.scene.spells)
        for entry in self.entries:
            entry.stale = True

    def _fitted(self, explanation: Explanation) -> tuple[Fit, Array]:
        fit = explanation.fit(self.scene)
        return fit, fit.exposed[0][fit.victims(self.scene)]

    def _refresh(self, entries: list[Entry]) -> None:
        for entry in entries:
            (entry.fit, entry.victims), entry.stale = self._fitted(entry.explanation), False

    def _touched(self, effect: Effect, besides: Entry) -> list[Entry]:
        """Those that stand to lose a tenth of their victims, and have odds worth losing."""
        lost = np.zeros(len(self.scene.spells.weight))
        lost[effect.members] = self.scene.spells.weight[effect.members] * (1 - np.minimum(effect.factors, 1 / effect.factors))
        return [
            entry
            for entry in self.entries
            if entry is not besides
            and self.log_odds(entry) > _WORTH_CHECKING
            and lost[entry.victims].sum() > 0.1 * self.scene.spells.weight[entry.victims].sum()
        ]

    def _leak_needed_anyway(self, rival: Entry) -> Entry | None:
        """Several leaks in one town add up to a wave. A leak that stands even if the wave is granted goes first."""
        effect = rival.explanation.effect(self.scene, rival.fit)
        leaks = [e for e in self._touched(effect, rival) if isinstance(e.explanation, Leak) and self.log_odds(e) > 0]
        was_stale = [entry.stale for entry in self.entries]
        self.apply(effect)
        ordered = sorted(leaks, key=self.log_odds, reverse=True)
        needed = next((entry for entry in ordered if entry.explanation.fit(self.scene).log_odds > 0), None)
        self.apply(effect, power=-1)
        for entry, stale in zip(self.entries, was_stale, strict=True):
            entry.stale = stale
        self._refresh([needed] if needed and needed.stale else [])
        return needed

    def _misread_as(self, entry: Entry, fit: Fit) -> str | None:
        explanation, scene = entry.explanation, self.scene
        if explanation.site is None:
            return None
        if isinstance(explanation, StandingRisk):
            return "testing" if fit.outcome.stop < scene.spells.length else None
        if charges_own_customers(scene, fit):
            return "own-customers"
        return "testing" if is_card_testing(scene, fit, self._has_earlier_source(entry, fit)) else None

    def _has_earlier_source(self, entry: Entry, fit: Fit) -> bool:
        """A likely leak elsewhere had exposed most of these victims some days before they came here."""
        struck = fit.victims(self.scene)
        victims, visited = fit.exposed[0][struck], fit.exposed[1][struck]
        others = [e.fit for e in self.entries if e is not entry and isinstance(e.explanation, Leak) and self.log_odds(e) > 0]
        for other in others + [found.fit for found in self.accepted if isinstance(found.explanation, Leak) and not found.misread_as]:
            _, here, there = np.intersect1d(victims, other.exposed[0], return_indices=True)
            # A neighbour of a fast breach has its victims too, but along with most of its other customers.
            elsewhere = np.isin(fit.exposed[0][~struck], other.exposed[0]).sum() / max((~struck).sum(), 1)
            if elsewhere < 0.25 and np.count_nonzero(other.exposed[1][there] + 2 < visited[here]) > 0.7 * len(victims):
                return True
        return False

    def _accept(self, entry: Entry) -> None:
        explanation, log_odds = entry.explanation, self.log_odds(entry)
        fit = explanation.refined(self.scene, entry.fit) if isinstance(explanation, Leak) else entry.fit
        misread_as = self._misread_as(entry, fit)
        if misread_as == "testing":  # its victims were stolen elsewhere, so they stay to be explained
            self.entries = [e for e in self.entries if e is not entry and not self._same_place(e, entry)]
            self.accepted.append(Conclusion(explanation, fit, log_odds, misread_as))
            return
        effect = explanation.effect(self.scene, fit)
        touched = [(other, other.fit, self.log_odds(other)) for other in self._touched(effect, entry)]
        self.apply(effect)
        if isinstance(explanation, Leak):
            for other in self.entries:
                if isinstance(other.explanation, Leak) and self._same_place(other, entry):
                    other.explanation.taken.append((fit.start, fit.end))
        else:
            self.entries.remove(entry)
        self._refresh([other for other, _, _ in touched])

        # What another explanation loses by this one is the odds that it, and not this one, is the truth.
        lost = [_log_odds_lost(before, self.log_odds(other)) for other, _, before in touched]
        allied = [isinstance(explanation, Leak) and isinstance(o.explanation, Leak) and self._same_place(o, entry) for o, _, _ in touched]
        ours = float(np.logaddexp.reduce([log_odds, *(odds for odds, ally in zip(lost, allied, strict=True) if ally)]))
        against = float(np.logaddexp.reduce([0, *(odds for odds, ally in zip(lost, allied, strict=True) if not ally)]))
        displaced = []
        for (other, earlier_fit, before), odds, ally in zip(touched, lost, allied, strict=True):
            if isinstance(other.explanation, Leak) and not ally:
                if (share := odds - float(np.logaddexp(ours, against))) > other.log_share:
                    other.log_share, other.displaced_fit = share, earlier_fit
                if before > 0 > self.log_odds(other):
                    displaced.append((other.explanation.site, before, self.log_odds(other)))
        self.accepted.append(Conclusion(explanation, fit, ours - against, misread_as, displaced))
        self.leaks_found += isinstance(explanation, Leak) and not misread_as

    def _same_place(self, one: Entry, other: Entry) -> bool:
        if one.explanation.site is None or other.explanation.site is None:
            return False
        shops = [entry.fit.shops if len(entry.fit.shops) else [entry.explanation.site] for entry in (one, other)]
        return bool(np.isin(*shops).any())


def _log_odds_lost(before: float, after: float) -> float:
    """log((1 + odds before) / (1 + odds after) - 1)."""
    drop = float(np.logaddexp(0, before) - np.logaddexp(0, after))
    return drop + math.log(-math.expm1(-drop)) if drop > 1e-12 else -math.inf
