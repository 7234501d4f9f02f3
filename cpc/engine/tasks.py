"""Independent tasks on local threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(threads: int, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order. Few tasks are queued at a time, so that an interruption or a failure stops the rest."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
