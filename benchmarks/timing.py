"""Whole processes, timed on two threads."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.writing import ROOT, table, verdict

_SETTINGS = {"POLARS_MAX_THREADS": "2", "SPARK_LOCAL_IP": "127.0.0.1"}
_HEADERS = ["job", ">s", ">MB", "beside", ">its s", ">ratio", "target"]
METHOD = """Whole processes on two threads, once numba's cache is filled. MB is the peak resident memory of the \
largest process. A target is the highest ratio allowed."""

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def python(*arguments: object, repeats: int = 1, status: int = 0, cap_gb: int | None = None) -> Cost:
    """The quickest of some runs. `cap_gb` limits the process's data segment."""
    costs = []
    command = [sys.executable, *map(str, arguments)]
    if cap_gb:
        command = ["prlimit", f"--data={cap_gb << 30}", *command]
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=errors, env=os.environ | _SETTINGS)
            _, ended, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            output.seek(0), errors.seek(0)
            if os.waitstatus_to_exitcode(ended) != status:
                raise RuntimeError(f"{command} failed: {errors.read()}")
            costs.append(Cost(seconds, usage.ru_maxrss / 1024, output.read()))
    return min(costs, key=lambda cost: cost.seconds)


def cpc(*arguments: object, **options: int) -> Cost:
    return python("-m", "cpc", *arguments, **options)


def peer(name: str, path: object, repeats: int = 1) -> Cost:
    return python("-m", "benchmarks.peers", name, path, repeats=repeats)


def in_python(call: str, warm_up: str, setup: str = "") -> Cost:
    """A call to the API, in a process that has already made a small one of the same kind."""
    timed = f"started = time.perf_counter(); cpc.{call}; print(time.perf_counter() - started)"
    cost = python("-c", "\n".join(["import cpc, time", setup, f"cpc.{warm_up}", timed]))
    return Cost(float(cost.output), cost.megabytes, "")


def row(job: str, cost: Cost, beside: str = "", seconds: float | None = None, most: float | None = None) -> list[str]:
    ratio = cost.seconds / seconds if seconds else 0
    compared = [beside, f"{seconds:.2f}", f"{ratio:.2f}"] if seconds else [""] * 3
    target = f"{most:g}: {verdict(round(ratio, 2) <= most)}" if most else ""
    print(*(line := [job, f"{cost.seconds:.2f}", f"{cost.megabytes:,.0f}", *compared, target]), flush=True)
    return line


def sections(titled: dict[str, Rows]) -> list[str]:
    return [f"## {title}\n\n{table(_HEADERS, rows)}" for title, rows in titled.items()]
