"""Whole processes, timed on two threads."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from benchmarks.writing import ROOT


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def python(*arguments: object, repeats: int = 1, status: int = 0, cap_gb: int | None = None) -> Cost:
    """The quickest of some runs. `cap_gb` limits the process's data segment."""
    costs = []
    command = [*["prlimit", f"--data={(cap_gb or 0) << 30}"] * bool(cap_gb), sys.executable, *map(str, arguments)]
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=ROOT, stdout=output, stderr=errors, env=os.environ | {"POLARS_MAX_THREADS": "2"}
            )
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


def in_python(statement: str) -> Cost:
    """A call to the API in a process that has made it once already."""
    cost = python(
        "-c",
        f"import cpc, time\n{statement}\nstarted = "
        f"time.perf_counter()\n{statement}\nprint(time.perf_counter() - started)",
    )
    return Cost(float(cost.output), cost.megabytes, "")
