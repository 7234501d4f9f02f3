"""The set of causes with the highest posterior, found by adding, dropping and swapping them.

The objective is the sum of the accepted causes' log odds, each taken beside those before it.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cpc.detection.scan.causes.testing import Testing
from cpc.detection.scan.model.hazards import Cause, Fit, Model
from cpc.detection.scan.search.candidates import Candidates
from cpc.detection.scan.search.refinement import refined
from cpc.detection.scan.search.rivals import Peak, Rivals
from cpc.detection.scan.settings import Budget
from cpc.engine.tasks import on_threads

WORTH_WEIGHING = -5.0  # log odds below which a cause is nobody's rival, and is not weighed again
_NEAR = 0.45  # of a cause's log odds: two rivals with this much each could replace it
_UNCHANGED = 0.05  # log odds
_MANY_CAUSES = 50  # beside these, one more hardly moves the background


class _Account(NamedTuple):
    """A model, and the objective that was gained on the way to it."""

    model: Model
    gain: float


class Selection:
    def __init__(self, model: Model, candidates: Candidates, budget: Budget, cores: int) -> None:
        self.model, self.candidates, self.budget, self.cores = model, candidates, budget, cores
        self.latest: dict[Cause, Fit] = {}  # every cause that was entered, as last weighed
        self.margins: dict[Cause, float] = {}  # by how much an accepted cause beat the best set of others
        self._peaks: dict[Cause, Peak] = {}
        self._rivals = Rivals({})
        self._weighed_beside: dict[Cause, float] = {}  # each peak's `_explained`, when its cause was last weighed
        self._shared_background = (0, model.background)  # with the number of causes that it was fitted beside
        self._reviewed: set[tuple[Cause, int]] = set()
        self._empty = model
        # A model remembers its fits, so the same set of causes should be the same object.
        self._model_of = lru_cache(maxsize=8)(self._new_model)

    def enter(self, causes: Sequence[Cause]) -> None:
        """Weigh these causes beside the accepted ones."""
        if not causes:
            return
        # An accepted wave may hide a new leak, which must still get its chance to replace that wave.
        waves = [fit for fit in self.model.accepted if fit.cause.site is None]
        newcomers = [cause for cause in causes if waves and cause.kind == "leak" and cause not in self.latest]
        behind_waves = self._weigh(newcomers, self.without(waves)) if newcomers else []
        self.latest.update(zip(causes, self._weigh(causes, self.model), strict=True))
        self._weighed_beside |= {cause: self._explained(cause) for cause in causes if cause in self._peaks}
        self._rivals = Rivals(self._peaks)
        challenged = {rival for fit in behind_waves if fit.log_odds > 0 for rival in self.rivals_of(fit.cause)}
        self._reviewed -= {(wave.cause, 1) for wave in waves if wave.cause in challenged}

    def _weigh(self, causes: Sequence[Cause], model: Model) -> list[Fit]:
        """Their fits beside this model. Each cause's best so far is kept as its peak."""
        if self.cores > 1 and len(causes) > 1:
            list(on_threads(self.cores, model.fit, causes))
        fits = [model.fit(cause) for cause in causes]
        for cause, fit in zip(causes, fits, strict=True):
            if fit.log_odds > (self._peaks[cause].log_odds if cause in self._peaks else WORTH_WEIGHING):
                self._peaks[cause] = Peak(fit.log_odds, *model.blame(fit))
        return fits

    def accept(self, fit: Fit) -> None:
        self.model = self._model_of((*self.model.accepted, fit))

    def run(self) -> None:
        """Until no cause is worth adding, and each accepted one has been tried against its rivals."""
        while True:
            before = self.model
            self.model = self.with_likely_causes()
            while (fit := self._next_to_review()) is not None:
                self._review(fit)
            if self.model is before:
                return
            self.enter([cause for cause in self.latest if self._is_in_play(cause)])

    def with_likely_causes(self) -> Model:
        """The model with the best cause added, again and again, while any has odds above even."""
        bounds = {cause: fit.log_odds for cause, fit in self.latest.items()}
        return self._add(_Account(self.model, 0), bounds, refine=True).model

    @property
    def is_full(self) -> bool:
        return len(self.model.accepted) >= self.budget.causes

    def rivals_of(self, cause: Cause) -> list[Cause]:
        """The causes that could explain some of the same victims, the most convincing first."""
        return self._rivals.of(cause)

    def closest(self, rivals: list[Cause], log_odds: float) -> list[Cause]:
        """The first few leaks and the first few others that could stand in for a cause with these odds.

        Such a rival once came near those odds, or still has evidence of its own beside that cause.
        """
        rivals = [
            rival
            for rival in rivals
            if self._peaks[rival].log_odds > min(_NEAR * log_odds, log_odds + 2 * WORTH_WEIGHING)
            or self.latest[rival].log_odds > WORTH_WEIGHING
        ]
        leaks, others = ([one for one in rivals if (one.kind == "leak") == is_leak] for is_leak in (True, False))
        return leaks[: self.budget.rivals] + others[: self.budget.rivals // 2]

    def testing_instead_of(self, fit: Fit, others: Model) -> Fit | None:
        """The fit of card testing at the same merchant, on the visits that these other causes don't claim."""
        testing = self.candidates.testing(fit, others)
        return self._empty.fit(testing) if testing else None

    def without(self, dropped: Iterable[Fit]) -> Model:
        gone = set(dropped)
        return self._model_of(tuple(fit for fit in self.model.accepted if fit not in gone))

    def _new_model(self, accepted: tuple[Fit, ...]) -> Model:
        """Among many causes, the background is fitted again only when their number has changed by a twentieth."""
        model = replace(self._empty, accepted=accepted) if accepted else self._empty
        if len(accepted) < _MANY_CAUSES:
            return model
        if abs(len(accepted) - self._shared_background[0]) > len(accepted) / 20:
            self._shared_background = (len(accepted), model.background)
        return replace(model, held_background=self._shared_background[1])

    def _is_in_play(self, cause: Cause) -> bool:
        """It is not far from even odds, or it once was above them and its victims' hazards have changed since."""
        if self.latest[cause].log_odds > WORTH_WEIGHING:
            return True
        was_likely = cause in self._peaks and self._peaks[cause].log_odds > 0
        return was_likely and abs(self._explained(cause) - self._weighed_beside[cause]) > _UNCHANGED

    def _explained(self, cause: Cause) -> float:
        """The log odds that the accepted causes take from this one's peak, roughly."""
        peak, model = self._peaks[cause], self.model
        return float(peak.blame @ np.log1p(model.explained[peak.episodes] / self._empty.hazard[peak.episodes]))

    def _add(self, start: _Account, bounds: dict[Cause, float], refine: bool = False) -> _Account:
        """Accept the best cause while any has odds above even.

        Accepting one hardly ever helps another, so a cause is weighed again only when its last odds lead the rest.
        """
        queue = [(-bound, number, cause) for number, (cause, bound) in enumerate(bounds.items()) if bound > 0]
        heapq.heapify(queue)
        model, gain = start
        while queue and len(model.accepted) < self.budget.causes:
            _, number, cause = heapq.heappop(queue)
            fit = model.fit(cause)
            if fit.log_odds <= 0:
                continue
            if not queue or fit.log_odds >= -queue[0][0]:
                model = self._model_of((*model.accepted, refined(fit, model) if refine else fit))
                gain += fit.log_odds
            heapq.heappush(queue, (-fit.log_odds, number, cause))  # a site can leak twice
        return _Account(model, gain)

    def _best_account(self, base: Model, bounds: dict[Cause, float]) -> _Account:
        """A wave can beat each of several leaks and still lose to them together, so the leaks also get to go first."""
        account = self._add(_Account(base, 0), bounds)
        if all(fit.cause.kind == "leak" for fit in account.model.accepted[len(base.accepted) :]):
            return account
        leaks = self._add(_Account(base, 0), {cause: bound for cause, bound in bounds.items() if cause.kind == "leak"})
        return max(account, self._add(leaks, bounds), key=lambda one: one.gain)

    def _adopt(self, trial: Model) -> None:
        """Trials make do with the coarse grid, and only the one that wins is refined."""
        current = set(self.model.accepted)
        self.model = self._model_of(tuple(fit if fit in current else refined(fit, trial) for fit in trial.accepted))

    def _next_to_review(self) -> Fit | None:
        times: dict[Cause, int] = {}
        for fit in self.model.accepted:
            times[fit.cause] = times.get(fit.cause, 0) + 1
            if fit.cause in self._peaks and (fit.cause, times[fit.cause]) not in self._reviewed:
                self._reviewed.add((fit.cause, times[fit.cause]))
                return fit
        return None

    def _review(self, fit: Fit) -> None:
        """Account for a cause's victims afresh, with it and without it, and keep the better account.

        So several leaks in one town can replace a wave, or a large innocent shop that has the victims of each.
        """
        cause, rivals = fit.cause, self.rivals_of(fit.cause)
        entangled = [other for other in self.model.accepted if other.cause in rivals]
        base = self.without([fit, *entangled])
        kept, variants = [other.cause for other in entangled], cause.variants(fit)
        own = base.fit(cause).log_odds
        others = dict.fromkeys([*kept, *self.closest(rivals, own)], math.inf)
        if entangled or own <= 0:
            with_it = self._best_account(base, {cause: math.inf} | others)
        else:
            with_it = self._add(_Account(self.model, own), others)

        without_it = self._best_account(base, others | dict.fromkeys(variants, math.inf))
        if tested := self._with_testing(fit, base, others):
            without_it = max(without_it, tested, key=lambda account: account.gain)

        newcomers = [one for one in without_it.model.accepted[len(base.accepted) :] if one.cause not in kept]
        if without_it.gain > with_it.gain:
            self._adopt(without_it.model)
            self.enter([variant for variant in variants if any(one.cause is variant for one in newcomers)])
        else:
            self._adopt(with_it.model)
            if not any(is_same_leak(fit, other) for other in newcomers):
                self.margins[cause] = with_it.gain - without_it.gain

    def _with_testing(self, fit: Fit, base: Model, others: dict[Cause, float]) -> _Account | None:
        """The account in which this fit's visits are card tests, and the cards were stolen elsewhere."""
        tests = self.testing_instead_of(fit, self.without([fit]))
        if tests is None or tests.log_odds <= 0:
            return None
        assert isinstance(tests.cause, Testing)
        model, gain = self._add(_Account(self._model_of((*base.accepted, tests)), tests.log_odds), others)
        if sources := model.accepted[len(base.accepted) + 1 :]:
            gain += self._empty.fit(tests.cause.beside(sources, tests)).log_odds - tests.log_odds
        return _Account(model, gain)


def is_same_leak(one: Fit, other: Fit) -> bool:
    """A leak at a merchant, at its terminal and at its group are one truth, told in more or less detail."""
    return one.cause.kind == other.cause.kind == "leak" and bool(np.isin(one.shops, other.shops).any())
