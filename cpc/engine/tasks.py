"""Independent tasks on local threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

_GRACE_SECONDS = 2  # for running tasks to finish writing, before their folder is removed
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(threads: int, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order. Few tasks are queued at a time, so that an interruption or a failure stops the rest."""
    pool, running = ThreadPoolExecutor(threads), deque[Future[Any]]()
    try:
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > 4 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in running if future.running()], timeout=_GRACE_SECONDS)
