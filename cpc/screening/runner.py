"""Gets trials done: from the journal where it has them, and otherwise on the workers."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from cpc.detection.protocol import Method
from cpc.progress import tracked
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


Pending = tuple[Request, dict[str, Trial]]  # with the trials that it has so far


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
        finished = itertools.chain.from_iterable(map(self._run_batch, self._batches(pending)))
        for _ in tracked(finished, progress, len(pending)) if progress and pending else finished:
            pass
        return done

    def _batches(self, pending: list[Pending]) -> tuple[list[Pending], list[Pending]]:
        """A user's method that has yet to finish in a scenario is tried on a few worlds first, in case it hangs."""
        first, rest, tries = [], [], Counter[str]()
        for request, trials in pending:
            is_untried = any(
                method.is_users and (request.scenario, method.name) not in self._finished
                for method in _missing(request, trials)
            )
            if is_untried and tries[request.scenario] < _STOPS_TO_GIVE_UP:
                tries[request.scenario] += 1
                first.append((request, trials))
            else:
                rest.append((request, trials))
        return first, rest

    def _run_batch(self, batch: list[Pending]) -> Iterator[None]:
        """Fills in each request's missing trials, and yields when it has."""
        for request, trials in batch:
            self._give_up(request, trials)
        jobs = [replace(request.job, methods=tuple(_missing(request, trials))) for request, trials in batch]
        results = self.pool.map(partial(run_job, self.limits), jobs)
        for (request, trials), job, new_trials in zip(batch, jobs, results, strict=True):
            for method, trial in zip(job.methods, new_trials, strict=True):
                trials[method.name] = trial
                self._record(request, method, trial)
            yield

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
