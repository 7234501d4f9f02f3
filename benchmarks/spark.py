"""What a Spark run shuffles and collects, from which a larger job can be sized."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import made, simulated
from benchmarks.timing import python
from benchmarks.writing import table, write_report

CONSUMERS = (20_000, 200_000, 600_000)
MASTER = "local-cluster[2,1,4096]"
METHOD = f"""`issuer` worlds in time order, on `{MASTER}`: two executor processes of one core and 4 GB each. Bytes and \
task time come from Spark's event log, and memory is each process's peak."""
COLUMNS = ["rows, M", "s", "task s", "shuffled, MB", "to the driver, MB", "driver's Python, MB", "its Java heap, MB"]


def measure(rows: str, log: str) -> None:
    """Run in a process of its own, so that its peak memory is this run's."""
    from pyspark.sql import SparkSession

    import cpc

    settings = {
        "eventLog.enabled": "true",
        "eventLog.dir": log,
        "eventLog.compress": "false",
        "ui.enabled": "false",
        "driver.host": "127.0.0.1",
        "driver.memory": "4g",
        "executor.memory": "4g",
        "sql.shuffle.partitions": "4",
    }
    builder = SparkSession.builder.master(MASTER).config(map={f"spark.{key}": value for key, value in settings.items()})
    with builder.getOrCreate() as session:
        started = time.perf_counter()
        count = cpc.detect(rows, engine="spark").intake.rows
        seconds = time.perf_counter() - started
        pools = session._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
        heap = sum(pool.getPeakUsage().getUsed() for pool in pools if "Old" in pool.getName())
    lines = (line for path in Path(log).rglob("events*") for line in path.read_text().splitlines())
    tasks = [event["Task Metrics"] for event in map(json.loads, lines) if "Task Metrics" in event]
    totals = (
        sum(task["Executor Run Time"] for task in tasks) / 1e3,
        sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks) / 1e6,
        sum(task["Result Size"] for task in tasks) / 1e6,
    )
    print([count / 1e6, seconds, *totals, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, heap / 1e6])


def main() -> None:
    runs = []
    for consumers in CONSUMERS:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as log:
            simulated("issuer", consumers, world := Path(folder, "world"))
            rows = made("in_weekly_files", world, Path(folder, "rows"))
            runs.append(json.loads(python("-m", "benchmarks.spark", rows, log).output))
    lines = [[f"{run[0]:.1f}", *(f"{value:,.0f}" for value in run[1:])] for run in runs]
    write_report("spark", "`detect` on Spark", METHOD, table([f">{name}" for name in COLUMNS], lines))


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
