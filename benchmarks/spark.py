"""What a Spark run shuffles and collects, from which a larger job can be sized."""

import json
import resource
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession

import cpc
from benchmarks.timing import cpc as command
from benchmarks.writing import SEED, table, write_report


def task_totals(log: Path) -> tuple[int, int]:
    """Bytes shuffled, and bytes sent to the driver, by all tasks in Spark's event log."""
    events = (
        json.loads(line)
        for path in log.rglob("*")
        if path.is_file() and path.name[0] != "."
        for line in path.read_text().splitlines()
    )
    tasks = [event["Task Metrics"] for event in events if event["Event"] == "SparkListenerTaskEnd"]
    return sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks), sum(
        task["Result Size"] for task in tasks
    )


def measured(consumers: int, folder: Path) -> list[str]:
    command("simulate", "issuer", "--out", folder / "world", "--set", f"consumers.count={consumers}", "--seed", SEED)
    (log := folder / str(consumers)).mkdir()
    settings = {
        "eventLog.enabled": "true",
        "eventLog.dir": str(log),
        "eventLog.compress": "false",
        "ui.enabled": "false",
    }
    settings |= {
        "driver.host": "127.0.0.1",
        "driver.memory": "4g",
        "sql.shuffle.partitions": "4",
        "ui.showConsoleProgress": "false",
    }
    session = (
        SparkSession.builder.master("local[2]")
        .config(map={f"spark.{key}": value for key, value in settings.items()})
        .getOrCreate()
    )
    started = time.perf_counter()
    rows = cpc.detect(folder / "world", engine="spark").intake.rows
    seconds = time.perf_counter() - started
    session.stop()
    driver = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [f"{rows:,}", f"{seconds:.0f}", *(f"{size / 1e6:,.0f}" for size in task_totals(log)), f"{driver:,.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        runs = [measured(consumers, Path(name)) for consumers in (20_000, 100_000)]
    headers = [">rows", ">s", ">shuffled, MB", ">sent to the driver, MB", ">Python driver's peak, MB"]
    write_report(
        "spark", "`detect` on Spark", "`issuer` worlds on `local[2]`, from Spark's own event log.", table(headers, runs)
    )
