"""Runs jobs in worker processes, and watches their time and memory."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from cpc.engine.base import Compute
from cpc.engine.opening import open_mapper
from cpc.errors import CpcError
from cpc.scratch import scratch_folder
from cpc.screening.trial import Job, Trial

_POLL_SECONDS = 0.05
_SECONDS_PER_MILLION_ROWS, _LEAST_SECONDS = 10, 20
_BYTES_PER_ROW, _LEAST_BYTES = 400, 3e9
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Limits:
    """Per call of a plug-in. Where the user set none, they grow with the world."""

    seconds: float | None
    bytes: float | None
    scratch: Path | None = None

    def for_rows(self, rows: float) -> tuple[float, float]:
        seconds = self.seconds or max(_LEAST_SECONDS, _SECONDS_PER_MILLION_ROWS * rows / 1e6)
        return seconds, self.bytes or _LEAST_BYTES + _BYTES_PER_ROW * rows


class Worker:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.closed = limits, False
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, job: Job) -> list[Trial]:
        """A trial for each method. After one is stopped, the rest go on in a new process."""
        trials: list[Trial] = []
        while len(trials) < len(job.methods) and not self.closed:
            trials += self._attempt(replace(job, methods=job.methods[len(trials) :]))
        return trials

    def _attempt(self, job: Job) -> Iterator[Trial]:
        process, replies = self._started()
        self._send(cloudpickle.dumps(job))
        seconds, memory = self.limits.for_rows(job.background.rows if job.background else job.scenario.expected_rows)
        for method in job.methods:
            began, cause = None, None
            while cause is None:
                try:
                    kind, content = replies.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    # Built-in methods are not on the clock: their first call compiles.
                    if began and method.source and time.monotonic() - began > seconds:
                        cause = f"timed out after {seconds:g} s (--timeout)"
                    elif began and method.source and _memory_of(process) > memory:
                        cause = f"ran out of memory, past {memory / 1e9:.1f} GB (--memory-limit)"
                    continue
                if kind == "trial":
                    yield content
                    break
                if kind == "refused":
                    raise CpcError(content)
                if kind == "ended" and began is None:
                    raise CpcError(
                        f"A worker stopped before {method.name} began (exit code {process.wait()}). "
                        "If memory ran out, lower --threads."
                    )
                began, cause = time.monotonic(), f"crashed (exit code {process.wait()})" if kind == "ended" else None
            else:
                self._stop()
                yield {"error": f"{method.name} {cause}", "stopped": True}
                return

    def _started(self) -> tuple[subprocess.Popen[bytes], queue.Queue[tuple[str, Any]]]:
        if self.process is None:
            # Its temporary files go where they are removed even if it is killed.
            scratch = {"TMPDIR": str(self.limits.scratch)} if self.limits.scratch else {}
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD | scratch,
                start_new_session=True,
            )
            self.replies: queue.Queue[tuple[str, Any]] = queue.Queue()
            threading.Thread(target=_listen, args=(self.process.stdout, self.replies), daemon=True).start()
            self._send(pickle.dumps(sys.path))
        return self.process, self.replies

    def _send(self, message: bytes) -> None:
        if self.process and self.process.stdin:
            with suppress(OSError, ValueError):  # a dead worker is reported by the listener
                self.process.stdin.write(message)
                self.process.stdin.flush()

    def _stop(self) -> None:
        process, self.process = self.process, None
        if process:
            with suppress(psutil.Error, OSError), process:
                children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
                process.kill()
                for child in children:
                    child.kill()

    def close(self) -> None:
        self.closed = True
        self._stop()


def _listen(stream: IO[bytes], replies: queue.Queue[tuple[str, Any]]) -> None:
    with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(stream))
    replies.put(("ended", None))


def _memory_of(process: subprocess.Popen[bytes]) -> int:
    """With its children's: on Windows, a virtual environment's python.exe only launches the real one."""
    with suppress(psutil.Error):
        launched = psutil.Process(process.pid)
        return sum(member.memory_info().rss for member in (launched, *launched.children(recursive=True)))
    return 0


@dataclass(frozen=True)
class Runner:
    run: Callable[[Iterable[Job]], Iterator[list[Trial]]]  # results come in the jobs' order
    scratch: Path


@contextmanager
def open_runner(compute: Compute, timeout: float | None) -> Iterator[Runner]:
    memory = compute.memory_bytes
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        mapper, idle = stack.enter_context(open_mapper(compute)), queue.LifoQueue[Worker]()
        for _ in range(compute.cores):
            idle.put(stack.enter_context(closing(Worker(Limits(timeout, memory, scratch)))))

        def on_idle_worker(job: Job) -> list[Trial]:
            worker = idle.get()
            try:
                return worker.run(job)
            finally:
                idle.put(worker)

        task = on_idle_worker if compute.engine == "duckdb" else partial(_on_new_worker, Limits(timeout, memory))
        yield Runner(partial(mapper, task), scratch)


def _on_new_worker(limits: Limits, job: Job) -> list[Trial]:
    with closing(Worker(limits)) as worker:
        return worker.run(job)
