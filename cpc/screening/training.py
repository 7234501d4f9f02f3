"""Methods that learn: the worlds that they are shown with their truth, and the models that they make of them."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from cpc.detection.protocol import Method
from cpc.detection.user_methods import PythonMethod, transactions_frame
from cpc.errors import CpcError
from cpc.progress import tracked
from cpc.screening.runner import Runner
from cpc.screening.trial import HeldWorld
from cpc.screening.workers import Limits, Stopped, Worker
from cpc.screening.worlds import LoadedWorld, WorldSpec


@dataclass(frozen=True)
class TrainingWorld:
    """A world with its truth, as a method's `fit` is given it. No method is scored on these worlds.

    Attributes:
        scenario: the name of its scenario.
        transactions: the table that `score` would get. None if the method has `features`.
        features: what the method's `features` returned for this world, or None if it has none.
        breaches: a row for each, with `merchants` (the ids that leaked), `leak_start`, `leak_end` and `victims`.
        exposed: `breach`, `card` and `timestamp` of each card's first purchase in a leak.
        frauds: each fraud's `card`, `merchant`, `timestamp`, `cause` and `breach`, and whether it was `reported`.
    """

    scenario: str
    transactions: pl.LazyFrame | None
    features: pl.DataFrame | None
    breaches: pl.DataFrame
    exposed: pl.DataFrame
    frauds: pl.DataFrame

    @property
    def leaked(self) -> list[int]:
        """The ids of all merchants that leaked."""
        return [merchant for merchants in self.breaches["merchants"] for merchant in merchants]


@dataclass(frozen=True)
class Learner:
    method: Method
    has_features: bool


def collect_worlds(
    runner: Runner, learners: Sequence[Learner], specs: Sequence[WorldSpec]
) -> dict[str, list[TrainingWorld] | CpcError]:
    """Each learner's training worlds, or the first error of its `features`. A world is made once for them all."""
    task = partial(_worlds_for_learners, runner.limits, learners, runner.pool.scratch)
    worlds: dict[str, list[TrainingWorld]] = {learner.method.name: [] for learner in learners}
    errors: dict[str, CpcError] = {}
    while_needed = itertools.takewhile(lambda _: len(errors) < len(learners), specs)
    for by_learner in tracked(runner.pool.map(task, while_needed), "Making training worlds", len(specs)):
        for name, world in by_learner.items():
            if isinstance(world, CpcError):
                errors.setdefault(name, world)
            else:
                worlds[name].append(world)
    return {**worlds, **errors}


def fit_models(
    runner: Runner, points: Sequence[Method], worlds: list[TrainingWorld], rows: float
) -> list[bytes | CpcError]:
    """A pickled model for each of a grid's points, or what went wrong. A world has about this many `rows`."""
    task = partial(_fit, runner.limits.for_rows(rows, len(worlds)), worlds)
    return list(tracked(runner.pool.map(task, points), "Training", len(points)))


def _fit(limits: Limits, worlds: list[TrainingWorld], worker: Worker, method: Method) -> bytes | CpcError:
    assert isinstance(method.run, PythonMethod)
    try:
        return worker.call(method.run.fit, worlds, limits=limits)
    except CpcError as error:
        return error
    except Stopped as cause:
        return CpcError(f"{method.run.label} {cause} in fit")


def _worlds_for_learners(
    limits: Limits, learners: Sequence[Learner], scratch: Path, worker: Worker, spec: WorldSpec
) -> Mapping[str, TrainingWorld | CpcError]:
    held, worlds = HeldWorld(worker, spec, limits), {}
    path = scratch / f"training-{hashlib.sha256(spec.key.encode()).hexdigest()[:24]}.parquet"
    for learner in learners:
        world = held.call(_training_world, learner.method, spec.scenario.name, None if learner.has_features else path)
        worlds[learner.method.name] = world if isinstance(world, TrainingWorld) else CpcError(world["error"])
    return worlds


def _training_world(world: LoadedWorld, method: Method, scenario: str, path: Path | None) -> TrainingWorld:
    """With the method's features, or else with the transactions, which are saved at `path`."""
    assert isinstance(method.run, PythonMethod)
    truth = world.breaches, world.exposed, world.frauds
    if path is None:
        return TrainingWorld(scenario, None, method.run.features(world.engine), *truth)
    if not path.exists():
        transactions_frame(world.engine).sink_parquet(path, compression="lz4")
    return TrainingWorld(scenario, pl.scan_parquet(path, glob=False), None, *truth)
