"""A trial is one method's run on one world. A worker's process holds the world, and each run is a call to it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from cpc.detection.protocol import Method
from cpc.errors import CpcError
from cpc.screening.confirmed import OwnData
from cpc.screening.market import read_market
from cpc.screening.provenance import own_modules
from cpc.screening.workers import NO_LIMITS, Limits, Stopped, Worker
from cpc.screening.worlds import LoadedWorld, Trial, WorldSpec

_CHECK_EVERY = 4  # days, when timing the first detection

_loaded: list[LoadedWorld] = []  # in a worker's process: the world that it holds, if any


@dataclass(frozen=True)
class Job:
    """The trials of some methods on one world."""

    world: WorldSpec | OwnData
    methods: tuple[Method, ...]
    top_k: int
    as_of: bool = False  # also time the first detection


class Timeline(NamedTuple):
    leak_start: date | None
    last_day: date
    victims: list[date]  # the day on which each became known


class HeldWorld:
    """A world in a worker's process. It is made again if that process had to be stopped."""

    def __init__(self, worker: Worker, world: WorldSpec | OwnData, limits: Limits) -> None:
        self._worker, self._world, self._limits = worker, world, limits.for_rows(world.rows)
        self._is_loaded = False
        self.timeline = self._load()

    def call[T](self, function: Callable[..., T], method: Method, *arguments: Any) -> T | Trial:
        """`function(world, method, *arguments)`, or a trial that holds the method's error."""
        if not self._is_loaded:
            self._load()
        limits = self._limits if method.is_users else NO_LIMITS  # a built-in method's first call compiles
        try:
            return self._worker.call(_on_loaded_world, function, method, *arguments, limits=limits)
        except CpcError as error:
            return {"error": str(error)}
        except Stopped as cause:
            self._is_loaded = False
            return {"error": f"{method.name} {cause}", "stopped": True}

    def _load(self) -> Timeline:
        try:
            timeline = self._worker.call(_load_world, self._world)
        except Stopped as cause:
            raise CpcError(f"A worker {cause} while making a world. If memory ran out, lower --threads.") from None
        self._is_loaded = True
        return timeline


def run_job(limits: Limits, worker: Worker, job: Job) -> list[Trial]:
    """Each method's measures, or its error."""
    if not job.methods:
        return []
    world, trials = HeldWorld(worker, job.world, limits), []
    for method in job.methods:
        trial = world.call(_judge, method, job.top_k)
        if job.as_of and world.timeline.leak_start and "error" not in trial:
            timing = _time_to_detection(world, method)
            trial = timing if "error" in timing else trial | timing
        trials.append(trial | {"victims": len(world.timeline.victims)})
    return trials


def _time_to_detection(world: HeldWorld, method: Method) -> Trial:
    """From the leak's start until the method first ranks a breached merchant first; if it never does, to the end."""
    start, last_day, victims = world.timeline
    assert start is not None
    days, detected = (last_day - start).days, False
    for day in [*range(_CHECK_EVERY, days, _CHECK_EVERY), days]:
        today = start + timedelta(day)
        known = sum(known_on <= today for known_on in victims)
        if known < 2:  # one victim has nothing in common with another
            continue
        trial = world.call(_judge, method, 1, today)
        if "error" in trial:
            return trial
        if detected := trial["top1"] > 0.5:
            break
    return {"detected": float(detected), "days_to_detection": day, "victims_to_detection": known}


# The functions below run in a worker's process.


def forget_data() -> None:
    _close_world()
    read_market.cache_clear()


def _close_world() -> None:
    while _loaded:
        _loaded.pop().close()


def _load_world(spec: WorldSpec | OwnData) -> Timeline:
    _close_world()
    world = spec.load()
    _loaded.append(world)
    last_day = world.engine.query("SELECT DATE '1970-01-01' + max(day) FROM loaded_days").item()
    leak_start = min(world.breaches["leak_start"].drop_nulls(), default=None)
    return Timeline(leak_start, last_day, world.victims.drop_nulls().to_list())


def _on_loaded_world[T](function: Callable[..., T], *arguments: Any) -> T:
    return function(_loaded[0], *arguments)


def _judge(world: LoadedWorld, method: Method, top_k: int, as_of: date | None = None) -> Trial:
    trial = world.judge(method, top_k, as_of)
    if method.is_users:
        trial["modules"] = own_modules()
    return trial
