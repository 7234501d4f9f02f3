"""Explanations compete for the victims. The best is accepted, the others are weighed again, and so on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cpc.detection.scan.explanations import Effect, Explanation, Fit, Leak, StandingRisk
from cpc.detection.scan.scene import Scene
from cpc.detection.scan.spells import Baseline
from cpc.detection.scan.usage import charges_own_customers, is_card_testing
from cpc.engine.tasks import on_threads
from cpc.tables import Array

MAX_ACCEPTED = 500
_LEAKS_EXPECTED = 0.2  # before any is found
_WORTH_CHECKING, _WITHIN_REACH = -4.0, 12.0  # log odds

Displaced = tuple[int, float, float]  # a site, and its log odds before and after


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
    displaced: list[Displaced] = field(default_factory=list)


class Contest:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.entries: list[Entry] = []
        self.accepted: list[Conclusion] = []
        self.leaks_found = 0  # known ones too

    @property
    def leaks(self) -> list[Conclusion]:
        return [found for found in self.accepted if isinstance(found.explanation, Leak) and not found.misread_as]

    def enter(self, explanations: Sequence[Explanation]) -> None:
        self.entries += [
            Entry(one, *fitted) for one, fitted in zip(explanations, self._fit_all(explanations), strict=True)
        ]

    def run(self) -> None:
        while self.entries and len(self.accepted) < MAX_ACCEPTED:
            best = max(self.entries, key=self.log_odds)
            if best.stale:
                self._refresh([best])
            elif self.log_odds(best) > 0:
                single = self._uncontested()
                if single is None:
                    self._settle(best)
                elif single.stale:
                    self._refresh([single])
                else:
                    self._accept(single)
            elif stale := [entry for entry in self.entries if entry.stale]:
                self._refresh(stale)
            else:
                return

    def log_odds(self, entry: Entry) -> float:
        # One leak says little of others. Where ten were found, as many again are expected.
        leaks = _LEAKS_EXPECTED + self.leaks_found * min((self.leaks_found + 1) / 10, 1)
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

    def apply(self, effect: Effect) -> None:
        _apply(effect, self.scene)
        for entry in self.entries:
            entry.stale = True

    def _fitted(self, explanation: Explanation) -> tuple[Fit, Array]:
        fit = explanation.fit(self.scene)
        return fit, fit.exposed[0][fit.victims(self.scene)]

    def _refresh(self, entries: list[Entry]) -> None:
        for entry, fitted in zip(entries, self._fit_all([entry.explanation for entry in entries]), strict=True):
            (entry.fit, entry.victims), entry.stale = fitted, False

    def _fit_all(self, explanations: Sequence[Explanation]) -> list[tuple[Fit, Array]]:
        cores = self.scene.survey.engine.compute.cores
        if min(cores, len(explanations)) <= 1:
            return list(map(self._fitted, explanations))
        return list(on_threads(cores, self._fitted, explanations))

    def _touched(self, effect: Effect, besides: Entry) -> list[Entry]:
        """Those that stand to lose a tenth of their victims, and have odds worth losing."""
        lost = np.zeros(len(self.scene.spells.weight))
        lost[effect.members] = self.scene.spells.weight[effect.members] * (
            1 - np.minimum(effect.factors, 1 / effect.factors)
        )
        return [
            entry
            for entry in self.entries
            if entry is not besides
            and self.log_odds(entry) > _WORTH_CHECKING
            and lost[entry.victims].sum() > 0.1 * self.scene.spells.weight[entry.victims].sum()
        ]

    def _uncontested(self) -> Entry | None:
        """The best single leak whose victims no better explanation claims. Each one found makes the next likelier."""
        claimed = np.zeros(len(self.scene.spells.weight), bool)
        for entry in sorted(self.entries, key=self.log_odds, reverse=True):
            weights = self.scene.spells.weight[entry.victims]
            if self.log_odds(entry) <= 0:
                break
            if _is_single_leak(entry) and weights[claimed[entry.victims]].sum() <= 0.25 * weights.sum():
                return entry
            claimed[entry.victims] = True
        return None

    def _settle(self, broad: Entry) -> None:
        """Several leaks in one town add up to a wave, and in one chain to a chain's leak. The better account wins."""
        touched = self._touched(broad.explanation.effect(self.scene, broad.fit), broad)
        leaks = sorted(
            (e for e in touched if _is_single_leak(e) and self.log_odds(e) > 0), key=self.log_odds, reverse=True
        )
        # A large innocent shop shares victims with each of several leaks, and outscores them, but is less sharp.
        sharpest = sorted(leaks, key=lambda entry: -self.log_odds(entry) / (len(entry.victims) + 5))
        broad_first = self._trial([broad, *leaks])
        leaks_first = max(
            (self._trial([*order, broad]) for order in (leaks, sharpest)), key=lambda gains: sum(gains.values())
        )
        margin = sum(leaks_first.values()) - sum(broad_first.values())
        if margin <= 1e-6 or not leaks_first.keys() - {broad}:
            share = -float(np.logaddexp(0, -margin))  # the chance that they are true together, in its place
            for entry in leaks_first:
                if entry is not broad and share > entry.log_share:
                    entry.log_share, entry.displaced_fit = share, self._refined(entry)
            self._accept(broad)
            return
        for entry in leaks_first:
            if entry is not broad and entry in self.entries:
                self._refresh([entry])
                self._accept(entry, most=margin + broad_first.get(entry, 0))

    def _trial(self, entries: list[Entry]) -> dict[Entry, float]:
        """The log odds of those that would be accepted, taken in this order. Nothing is changed."""
        scene, gains = self.scene, {}
        before = scene.spells.weight.copy(), scene.spells.risk.copy(), scene.baseline
        for entry in entries:
            fit = entry.explanation.fit(scene)
            if (log_odds := self.log_odds(entry) - entry.fit.log_odds + fit.log_odds) > 0:
                gains[entry] = log_odds
                _apply(entry.explanation.effect(scene, fit), scene)
        scene.spells.weight, scene.spells.risk, scene.baseline = before
        return gains

    def _misread_as(self, entry: Entry, fit: Fit) -> str | None:
        explanation, scene = entry.explanation, self.scene
        if explanation.site is None:
            return None
        if isinstance(explanation, StandingRisk):
            return "testing" if fit.outcome.stop < scene.spells.length else None
        if charges_own_customers(scene, fit):
            return "own-customers"
        likely = [
            e.fit for e in self.entries if e is not entry and isinstance(e.explanation, Leak) and self.log_odds(e) > 0
        ]
        return "testing" if is_card_testing(scene, fit, likely + [found.fit for found in self.leaks]) else None

    def _accept(self, entry: Entry, most: float = math.inf) -> None:
        """Better explanations have been weighed against it already, which left it log odds of at `most` this much."""
        explanation, log_odds = entry.explanation, self.log_odds(entry)
        fit = self._refined(entry)
        misread_as = self._misread_as(entry, fit)
        if misread_as == "testing":  # its victims were stolen elsewhere, so they stay to be explained
            self.entries = [e for e in self.entries if e is not entry and not self._same_place(e, entry)]
            self.accepted.append(Conclusion(explanation, fit, log_odds, misread_as))
            return
        effect = explanation.effect(self.scene, fit)
        before = {  # close rivals are refined now, while their victims still count
            other: (odds, self._refined(other) if odds > log_odds - _WITHIN_REACH else other.fit)
            for other in self._touched(effect, entry)
            if (odds := self.log_odds(other)) <= log_odds
        }
        self.apply(effect)
        if isinstance(explanation, Leak):
            for other in self.entries:
                if isinstance(other.explanation, Leak) and self._same_place(other, entry):
                    other.explanation.taken.append((fit.start, fit.end))
        else:
            self.entries.remove(entry)
        self._refresh(list(before))
        log_odds, displaced = self._share_out(entry, log_odds, before)
        self.accepted.append(Conclusion(explanation, fit, min(log_odds, most), misread_as, displaced))
        self.leaks_found += isinstance(explanation, Leak) and not misread_as

    def _share_out(
        self, winner: Entry, log_odds: float, before: dict[Entry, tuple[float, Fit]]
    ) -> tuple[float, list[Displaced]]:
        """What another explanation has lost by the winner is the odds that it, and not the winner, is the truth.
        A leak at the same place, such as the merchant's terminal, is the same truth and adds to the winner's odds."""
        lost = {other: _log_odds_lost(odds, self.log_odds(other)) for other, (odds, _) in before.items()}
        allies = [
            other
            for other in lost
            if isinstance(winner.explanation, Leak)
            and isinstance(other.explanation, Leak)
            and self._same_place(other, winner)
        ]
        ours = float(np.logaddexp.reduce([log_odds, *(lost.pop(ally) for ally in allies)]))
        against, displaced = float(np.logaddexp.reduce([0, *lost.values()])), []
        for other, odds in lost.items():
            if isinstance(other.explanation, Leak):
                if (share := odds - float(np.logaddexp(ours, against))) > other.log_share:
                    other.log_share, other.displaced_fit = share, before[other][1]
                if before[other][0] > 0 > self.log_odds(other):
                    displaced.append((other.explanation.site, before[other][0], self.log_odds(other)))
        return ours - against, displaced

    def _refined(self, entry: Entry) -> Fit:
        return entry.explanation.refined(self.scene, entry.fit) if isinstance(entry.explanation, Leak) else entry.fit

    def _same_place(self, one: Entry, other: Entry) -> bool:
        if one.explanation.site is None or other.explanation.site is None:
            return False
        shops = [entry.fit.shops if len(entry.fit.shops) else [entry.explanation.site] for entry in (one, other)]
        return bool(np.intersect1d(np.asarray(shops[0]), np.asarray(shops[1])).size)


def _apply(effect: Effect, scene: Scene) -> None:
    getattr(scene.spells, effect.target)[effect.members] *= effect.factors
    scene.baseline = Baseline.of(scene.spells)


def _is_single_leak(entry: Entry) -> bool:
    return type(entry.explanation) is Leak


def _log_odds_lost(before: float, after: float) -> float:
    """log((1 + odds before) / (1 + odds after) - 1)."""
    drop = float(np.logaddexp(0, before) - np.logaddexp(0, after))
    return drop + math.log(-math.expm1(-drop)) if drop > 1e-12 else -math.inf
