"""Worker processes, so that a method that hangs, crashes or runs out of memory takes nothing else with it.

loky starts the processes and carries the calls. This adds the limits on time and memory.
"""

import os
import queue
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from cpc.engine.base import Compute
from cpc.engine.opening import open_mapper
from cpc.scratch import scratch_folder
from cpc.screening.provenance import file_digest, own_modules

_POLL_SECONDS = 0.2
_IDLE_SHARE = 0.02  # a process that gets less than this share of a core is waiting, not working
_SECONDS_PER_MILLION_ROWS, _LEAST_SECONDS = 10, 20
_BYTES_PER_ROW, _LEAST_BYTES = 400, 3e9
_KEPT_SECONDS = 120  # a process outlives its run for this long, since starting one takes seconds
_ENVIRONMENT = {
    **dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONSAFEPATH": "1",  # a file in the current folder must not stand in for a library
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take a loaded world for a leak, and replace the process
}


class Stopped(Exception):
    """A call was cut short, and its process is gone. The message says why, as in "timed out after 20 s"."""


@dataclass(frozen=True)
class Limits:
    """For one call of a user's code. Where the user set none, they grow with the world."""

    seconds: float | None
    bytes: float | None
    allows_for_load: bool = False  # time spent waiting for a free core doesn't count

    def for_rows(self, rows: float, worlds: int = 1) -> Limits:
        """For a call on so many worlds, with this many rows in each."""
        seconds = self.seconds or max(_LEAST_SECONDS, _SECONDS_PER_MILLION_ROWS * rows / 1e6)
        memory = self.bytes or _LEAST_BYTES + _BYTES_PER_ROW * rows * worlds
        return Limits(seconds * worlds, memory, allows_for_load=self.seconds is None)

    def is_overdue(self, elapsed: float, cpu_seconds: float) -> bool:
        if self.seconds is None or elapsed <= self.seconds:
            return False
        return not self.allows_for_load or cpu_seconds > self.seconds or cpu_seconds < _IDLE_SHARE * elapsed


NO_LIMITS = Limits(None, None)


class Worker:
    """One process, which starts with the first call and again after it was stopped."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._process: psutil.Process | None = None
        self._is_closed = False
        self._started_with = _surroundings()
        self._modules: dict[str, str | None] = {}
        self.scratch: Path | None = None

    def call[T](self, function: Callable[..., T], *arguments: Any, limits: Limits = NO_LIMITS) -> T:
        """What the function returns or raises in the process. Raises `Stopped` if it passes a limit or crashes."""
        if self._is_closed:
            raise CancelledError
        try:
            if self._executor is None:
                self._executor = ProcessPoolExecutor(1, initializer=_set_up, initargs=(os.getpid(),), env=_ENVIRONMENT)
            executor = self._executor
            if self._process is None:
                self._process = psutil.Process(executor.submit(_begin_run, self.scratch).result())
            process, started, cpu_before = self._process, time.monotonic(), _cpu_seconds(self._process)
            future = executor.submit(function, *arguments)
            while not wait([future], _POLL_SECONDS).done:
                if limits.is_overdue(time.monotonic() - started, _cpu_seconds(process) - cpu_before):
                    raise Stopped(f"timed out after {limits.seconds:g} s (--timeout)")
                if limits.bytes and memory_of(process) > limits.bytes:
                    raise Stopped(f"ran out of memory, past {limits.bytes / 1e9:.1f} GB (--memory-limit)")
            return future.result()
        except BrokenProcessPool as error:
            self._stop()
            raise Stopped(f"ended its process ({_cause_of(error)})") from None
        except Stopped:
            self._stop()
            raise

    def end_run(self, forget: Callable[[], None]) -> None:
        """Have the process let go of the run's data, and note which of the user's files it has imported."""
        if self._process is not None:
            with suppress(Stopped):
                self.call(forget)
                self._modules = self.call(own_modules)
        self._process = None

    @property
    def is_up_to_date(self) -> bool:
        """Whether a new process would run the same code."""
        is_unedited = all(file_digest(file) == digest for file, digest in self._modules.items())
        return is_unedited and self._started_with == _surroundings()

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _stop(self) -> None:
        executor, self._executor, self._process = self._executor, None, None
        if executor:
            executor.shutdown(kill_workers=True)


def memory_of(process: psutil.Process) -> int:
    """With that of every process that it started."""
    with suppress(psutil.Error):
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
    return 0


def _cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        times = process.cpu_times()
        return times.user + times.system
    return 0


def _surroundings() -> object:
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return list(sys.path), Path.cwd(), environment


def _cause_of(error: BrokenProcessPool) -> str:
    """loky's long message lists the exit code, as in "{SIGSEGV(-11)}"."""
    _, has_code, rest = str(error).partition("{")
    return f"exit code {rest.partition('}')[0]}" if has_code else " ".join(str(error).split())[:200]


def _set_up(parent: int) -> None:
    os.dup2(2, 1)  # a method's prints must not mix with the result on stdout
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent stops this process
    threading.Thread(target=_leave_with, args=(psutil.Process(parent),), daemon=True).start()


def _leave_with(parent: psutil.Process) -> None:
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _begin_run(scratch: Path | None) -> int:
    """Temporary files go where they are removed even if the process is killed."""
    tempfile.tempdir = str(scratch) if scratch else None
    return os.getpid()


class _KeptWorkers:
    """The workers of the last run, for the next one in a notebook or script."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timers: dict[Worker, threading.Timer] = {}

    def take(self) -> Worker:
        with self._lock:
            while self._timers:
                worker, timer = self._timers.popitem()
                timer.cancel()
                if worker.is_up_to_date:
                    return worker
                worker.close()
        return Worker()

    def keep(self, worker: Worker) -> None:
        timer = threading.Timer(_KEPT_SECONDS, self._expire, (worker,))
        timer.daemon = True
        with self._lock:
            self._timers[worker] = timer
        timer.start()

    def _expire(self, worker: Worker) -> None:
        with self._lock:
            if self._timers.pop(worker, None):
                worker.close()


_kept = _KeptWorkers()


@dataclass(frozen=True)
class Pool:
    """`map(task, items)` calls `task(worker, item)` for each item, and gives the results in order."""

    map: Callable[[Callable[[Worker, Any], Any], Iterable[Any]], Iterator[Any]]
    scratch: Path


@contextmanager
def open_pool(compute: Compute, forget: Callable[[], None]) -> Iterator[Pool]:
    """`forget` is called in each worker once the run is over."""
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        mapper = stack.enter_context(open_mapper(compute))
        if compute.engine == "spark":
            yield Pool(lambda task, items: mapper(partial(_on_new_worker, task), items), scratch)
            return
        workers, idle = [_kept.take() for _ in range(compute.cores)], queue.LifoQueue[Worker]()
        for worker in reversed(workers):
            worker.scratch = scratch
            idle.put(worker)

        def on_idle_worker(task: Callable[[Worker, Any], Any], item: Any) -> Any:
            worker = idle.get()
            try:
                return task(worker, item)
            finally:
                idle.put(worker)

        try:
            yield Pool(lambda task, items: mapper(partial(on_idle_worker, task), items), scratch)
        except BaseException:
            for worker in workers:
                worker.close()
            raise
        for worker in reversed(workers):
            worker.end_run(forget)
            _kept.keep(worker)


def _on_new_worker(task: Callable[[Worker, Any], Any], item: Any) -> Any:
    with closing(Worker()) as worker:
        return task(worker, item)
