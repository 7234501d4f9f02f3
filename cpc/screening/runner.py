"""Gets trials done: from the journal where it has them, and otherwise on the workers."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from cpc.detection.protocol import Method
from cpc.progress import advance
from cpc.screening.journal import Journal
from cpc.screening.provenance import code_fingerprint
from cpc.screening.trial import Job, run_job
from cpc.screening.workers import Limits, Pool
from cpc.screening.worlds import Trial

_STOPS_TO_GIVE_UP = 2


class Request(NamedTuple):
    """A job, and how the journal describes its trials."""

    job: Job
    scenario: str
    world: int
    purpose: str = "scoring"


@dataclass
class Runner:
    pool: Pool
    limits: Limits
    journal: Journal
    recalled: int = 0  # trials that came from the journal
    _code: str = field(default_factory=code_fingerprint)
    # By scenario and method: how often it was stopped, the last trial that was, and whether any was not.
    _stops: Counter[tuple[str, str]] = field(default_factory=Counter)
    _stopped_trial: dict[tuple[str, str], Trial] = field(default_factory=dict)
    _finished: set[tuple[str, str]] = field(default_factory=set)

    def run(self, requests: Sequence[Request], progress: str | None = None) -> list[dict[str, Trial]]:
        """For each request, its trials by the method's name."""
        done = [self._recall(request) for request in requests]
        pending = [
            (request, trials)
            for request, trials in zip(requests, done, strict=True)
            if len(trials) < len(request.job.methods)
        ]

        def jobs() -> Iterator[Job]:  # made as workers fall free, so that they can leave out a method that hangs
            for request, trials in pending:
                self._give_up(request, trials)
                yield replace(request.job, methods=tuple(_missing(request, trials)))

        if progress and pending:
            advance(progress, 0, len(pending))
        results = self.pool.map(partial(run_job, self.limits), jobs())
        for count, ((request, trials), new) in enumerate(zip(pending, results, strict=True), 1):
            for method, trial in zip(_missing(request, trials), new, strict=True):
                trials[method.name] = trial
                self._record(request, method, trial)
            if progress:
                advance(progress, count, len(pending))
        return done

    def _recall(self, request: Request) -> dict[str, Trial]:
        saved = {method.name: self.journal.recall(self._key(request.job, method)) for method in request.job.methods}
        trials = {name: dict(trial) for name, trial in saved.items() if trial}
        self.recalled += len(trials)
        self._finished |= {(request.scenario, name) for name in trials}
        return trials

    def _give_up(self, request: Request, trials: dict[str, Trial]) -> None:
        """A method that was stopped twice in a scenario, and has never finished there, fails the rest untried."""
        for method in _missing(request, trials):
            entry = request.scenario, method.name
            if self._stops[entry] >= _STOPS_TO_GIVE_UP and entry not in self._finished:
                trials[method.name] = {"error": self._stopped_trial[entry]["error"], "stopped": True}
                self._record(request, method, trials[method.name])

    def _record(self, request: Request, method: Method, trial: Trial) -> None:
        entry = request.scenario, method.name
        if trial.get("stopped"):
            self._stops[entry] += 1
            self._stopped_trial[entry] = trial
        else:
            self._finished.add(entry)
        about = {"scenario": request.scenario, "method": method.name, "world": request.world}
        self.journal.record(self._key(request.job, method), trial | about | {"purpose": request.purpose})

    def _key(self, job: Job, method: Method) -> str:
        parts = self._code, job.world.key, job.top_k, job.as_of, method.name, method.source
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _missing(request: Request, trials: Mapping[str, Any]) -> list[Method]:
    return [method for method in request.job.methods if method.name not in trials]
