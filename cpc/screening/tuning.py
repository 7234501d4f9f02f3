"""Settles each method before it is scored: trains those that learn, and picks the best point of each grid.

Training, tuning and scoring have worlds of their own, so a large grid earns no lead by luck.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cpc.detection.candidate import grid_points
from cpc.detection.protocol import Method
from cpc.detection.user_methods import Needs, PythonMethod, SqlMethod
from cpc.errors import CpcError, require
from cpc.screening.runner import Request, Runner
from cpc.screening.training import Learner, collect_worlds, fit_models
from cpc.screening.trial import Job
from cpc.screening.workers import Limits, Stopped, Worker
from cpc.screening.worlds import Trial, WorldSpec


@dataclass
class Point:
    """One combination of a method's parameters."""

    parameters: dict[str, Any]
    method: Method
    error: str | None = None  # why it could not be trained
    trials: list[Trial] = field(default_factory=list)

    def mean(self, measure: str) -> float | None:
        """Over the tuning worlds. A failure is a miss."""
        return round(float(np.mean([trial.get(measure, 0) for trial in self.trials])), 6) if self.trials else None

    @property
    def failures(self) -> list[str]:
        return [self.error] if self.error else [trial["error"] for trial in self.trials if "error" in trial]


@dataclass(frozen=True)
class Tuning:
    """The methods in the order given, ready to be scored unless they are among the `errors`."""

    methods: list[Method]
    errors: dict[str, str]
    tuned: dict[str, Method]  # those that had a grid or learned
    rows: list[dict[str, Any]]  # one for each point of each grid


def tune(
    runner: Runner, methods: Sequence[Method], training: Sequence[WorldSpec], tuning: Sequence[WorldSpec], top_k: int
) -> Tuning:
    own = [method for method in methods if isinstance(method.run, SqlMethod | PythonMethod)]
    answers = runner.pool.map(partial(_ask_needs, runner.limits), own)
    errors, needs = {}, {}
    for method, answer in zip(own, answers, strict=True):
        if isinstance(answer, CpcError):
            errors[method.name] = str(answer)
        elif answer.grid or answer.learns:
            needs[method.name] = answer
    unsettled = [method for method in own if method.name in needs]
    points = {method.name: _points(method, needs[method.name]) for method in unsettled}

    if learners := [Learner(one, needs[one.name].has_features) for one in unsettled if needs[one.name].learns]:
        _train(runner, learners, points, training)
    _try_points(runner, points, tuning, top_k)

    tuned, rows = {}, []
    for name, own_points in points.items():
        # Average precision moves with every rank, so it tells points apart on fewer worlds than the top-1 rate does.
        best = max(own_points, key=lambda point: (not point.error, point.mean("average_precision") or 0))
        if best.error:
            errors[name] = best.error
        else:
            tuned[name] = _chosen(best, name)
        if needs[name].grid:
            rows += [_row(name, point, point is best and not best.error) for point in own_points]
    return Tuning([tuned.get(method.name, method) for method in methods], errors, tuned, rows)


def _ask_needs(limits: Limits, worker: Worker, method: Method) -> Needs | CpcError:
    """A Python file has to run before it can say, so this takes place in a worker."""
    assert isinstance(method.run, SqlMethod | PythonMethod)
    if isinstance(method.run, SqlMethod):
        return method.run.needs()
    try:
        worker.call(_import_libraries)
        return worker.call(method.run.needs, limits=limits.for_rows(0))
    except CpcError as error:
        return error
    except Stopped as cause:
        return CpcError(f"{method.name} {cause}")


def _import_libraries() -> None:
    """Calling this imports cpc in a new worker, which must not count against a method's time."""


def _points(method: Method, needs: Needs) -> list[Point]:
    assert isinstance(method.run, SqlMethod | PythonMethod)
    points = []
    for number, parameters in enumerate(grid_points(needs.grid)):
        run = replace(method.run, parameters=parameters)
        if isinstance(run, PythonMethod):
            run = replace(run, reading_key=method.name)
        points.append(Point(parameters, Method(f"{method.name} #{number}", run, method.source + repr(parameters))))
    return points


def _train(
    runner: Runner, learners: Sequence[Learner], points: Mapping[str, list[Point]], specs: Sequence[WorldSpec]
) -> None:
    require(specs, f"{learners[0].method.name} learns from simulated worlds. Name their scenario with --train-on.")
    for name, worlds in collect_worlds(runner, learners, specs).items():
        if isinstance(worlds, CpcError):
            models: Sequence[bytes | CpcError] = [worlds] * len(points[name])
        else:
            rows = max(spec.rows for spec in specs)
            models = fit_models(runner, [point.method for point in points[name]], worlds, rows)
        for point, model in zip(points[name], models, strict=True):
            assert isinstance(point.method.run, PythonMethod)
            if isinstance(model, CpcError):
                point.error = str(model)
            else:
                source = point.method.source + hashlib.sha256(model).hexdigest()
                point.method = replace(point.method, run=replace(point.method.run, model=model), source=source)


def _try_points(runner: Runner, points: Mapping[str, list[Point]], specs: Sequence[WorldSpec], top_k: int) -> None:
    """Run on the tuning worlds every point that has a rival."""
    rivals = {name: own_points for name, own_points in points.items() if len(own_points) > 1}
    tried = [point for own_points in rivals.values() for point in own_points if not point.error]
    if not tried:
        return
    require(specs, f"{next(iter(rivals))} is tuned on worlds with a breach. Name their scenario with --train-on.")
    methods = tuple(point.method for point in tried)
    requests = [
        Request(Job(spec, methods, top_k), spec.scenario.name, number, "tuning") for number, spec in enumerate(specs)
    ]
    for trials in runner.run(requests, "Tuning"):
        for point in tried:
            point.trials.append(trials[point.method.name])


def _chosen(point: Point, name: str) -> Method:
    run = point.method.run
    if isinstance(run, PythonMethod):
        run = replace(run, reading_key=None)
    return Method(name, run, point.method.source)


def _row(name: str, point: Point, is_chosen: bool) -> dict[str, Any]:
    parameters = {
        key: value if isinstance(value, bool | int | float | str | None) else repr(value)
        for key, value in point.parameters.items()
    }
    return {
        "method": name,
        "parameters": parameters,
        "chosen": is_chosen,
        "worlds": len(point.trials),
        "average_precision": point.mean("average_precision"),
        "top1": point.mean("top1"),
        "failures": len(point.failures),
        "error": next(iter(point.failures), None),
    }
