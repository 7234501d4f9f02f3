"""The same SQL steps and tasks on Spark."""

import itertools
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl
lazy from py4j.protocol import Py4JError
lazy from pyspark.errors import PySparkException
lazy from pyspark.sql import SparkSession, functions
lazy from pyspark.sql.utils import is_remote
lazy from sqlglot.errors import SqlglotError

from cpc.engine.base import Compute, Engine, QueryError, is_spark_frame, literal
from cpc.engine.duck import DuckEngine, check_one_select, file_list
from cpc.errors import CpcError, require
lazy from cpc.engine.dialect import check_confined, for_spark

_LEAST_DRIVER_MIB = 4_096
_SESSION = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "64m",  # sending a list of cards is cheaper than shuffling the rows
}


class SparkEngine(Engine):
    """Joins the running session, or starts one that lasts until the process ends. Its own views are named apart."""

    def __init__(self, compute: Compute) -> None:
        require(
            all(map(find_spec, ("pyspark", "sqlglot", "pyarrow", "pandas"))),
            'Spark needs the spark extra. In the project\'s folder, run: pip install ".[spark]"',
        )
        require(
            not _uses_spark_connect(compute),
            "Spark Connect is not supported, since cpc sends tasks to the executors and shares files with them. "
            "Run cpc on the cluster in a classic session, without SPARK_REMOTE, or save the rows as Parquet.",
        )
        java_home = os.environ.get("JAVA_HOME")
        java = shutil.which("java", path=Path(java_home, "bin") if java_home else None)
        require(
            java is not None,
            "Spark needs Java 17 or later. Install it (such as openjdk-17-jre-headless), or set JAVA_HOME.",
        )
        self.compute, self.session = compute, _session(compute)
        self._reader = DuckEngine(replace(compute, engine="duckdb", master=None))
        self._prefix, self._views = f"cpc_{uuid.uuid4().hex[:8]}_", set[str]()
        self._settings = {key: self.session.conf.get(key) for key in _SESSION}
        for key, value in _SESSION.items():
            self.session.conf.set(key, value)

    @property
    def reader(self) -> Engine:
        return self._reader

    def adopt(self, name: str) -> None:
        path = self.scratch() / f"{name}-{uuid.uuid4().hex}.parquet"
        self._reader.execute(f"COPY {name} TO {literal(str(path))}", "Handing the rows to Spark")
        self._name(name, self.session.read.parquet(str(path)))

    def hand_over(self, name: str) -> None:
        self._reader.define(name, f"FROM read_parquet({file_list(self._written(name))})")

    def query(self, sql: str, step: str = "A query") -> pl.DataFrame:
        with _explained(step):
            return pl.DataFrame(self._frame(sql).toArrow())

    def confined_query(self, sql: str, step: str, tables: Sequence[str], views: dict[str, str]) -> pl.DataFrame:
        check_one_select(sql, step)
        with _explained(step):
            check_confined(sql, step, {*tables, *views})
        for name, view in views.items():
            self.define(name, view)
        return self.query(sql, step)

    def define(self, name: str, sql: str, keep: bool = False) -> None:
        with _explained(f"The step '{name}'"):
            self._name(name, self._frame(sql).persist() if keep else self._frame(sql))

    def register(self, name: str, frame: Any) -> None:
        with _explained("Reading the data frame"):
            if not is_spark_frame(frame):
                table = pl.DataFrame(frame).cast({pl.Enum: pl.String, pl.Categorical: pl.String, pl.UInt32: pl.Int64})
                path = self.scratch() / f"{name}-{uuid.uuid4().hex}.parquet"
                table.write_parquet(path)
                frame = self.session.read.parquet(str(path))
            self._name(name, frame)

    def register_parquet(self, name: str, paths: Sequence[Path]) -> None:
        with _explained(f"Reading {paths[0]}"):
            frame = self.session.read.parquet(*(str(path.absolute()) for path in paths))
            places = functions.lit([os.path.abspath(path) for path in paths])
            # The path is a URI, in which a plus is not a space.
            source = functions.expr(
                "url_decode(replace(regexp_replace(_metadata.file_path, '^file:/+', '/'), '+', '%2B'))"
            )
            self._name(name, frame.withColumn("file_index", functions.array_position(places, source) - 1))

    def local_frame(self, relation: str) -> pl.LazyFrame:
        """Executors write the rows to shared storage; the driver reads only what the caller asks for."""
        return pl.scan_parquet(self._written(relation), glob=False)

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Results in order, a few tasks per core at a time."""
        context, waiting = self.session.sparkContext, iter(items)
        while batch := list(itertools.islice(waiting, 4 * context.defaultParallelism)):
            with _explained("A task on Spark"):
                results = context.parallelize(batch, len(batch)).map(partial(_attempt, task)).collect()
            for result in results:
                if isinstance(result, CpcError):
                    raise result
                yield result

    def scratch(self) -> Path:
        return self._reader.scratch()

    def close(self) -> None:
        try:
            for name in self._views:
                self.session.catalog.dropTempView(self._prefix + name)
            for key, value in self._settings.items():
                self.session.conf.set(key, value)
        finally:
            self._reader.close()

    def _written(self, relation: str) -> list[Path]:
        folder = self.scratch() / uuid.uuid4().hex
        with _explained(f"Writing {relation}"):
            self._frame(f"SELECT * FROM {relation}").write.parquet(str(folder))
        return sorted(folder.glob("*.parquet"))

    def _name(self, name: str, frame: Any) -> None:
        frame.createOrReplaceTempView(self._prefix + name)
        self._views.add(name)

    def _frame(self, sql: str) -> Any:
        return self.session.sql(for_spark(sql, self._prefix, self._views))


def _attempt(task: Callable[[Any], Any], item: Any) -> Any:
    try:
        return task(item)
    except CpcError as error:
        return error


def _uses_spark_connect(compute: Compute) -> bool:
    """Whether a Connect session is running, or pyspark would start one."""
    is_asked_for = "SPARK_REMOTE" in os.environ or os.environ.get("SPARK_API_MODE", "").lower() == "connect"
    return is_remote() or is_asked_for or (compute.master or "").startswith("sc://")


def _session(compute: Compute) -> Any:
    if running := SparkSession.getActiveSession():
        if compute.master and (master := running.conf.get("spark.master")) != compute.master:
            raise CpcError(f"A Spark session is already running at {master}. Stop it, or leave out master.")
        return running
    master = compute.master or f"local[{compute.cores}]"
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.maxResultSize": "0",
        "spark.driver.memory": f"{max((compute.memory_bytes or 0) >> 20, _LEAST_DRIVER_MIB)}m",
    }
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings |= {
            "spark.driver.host": "127.0.0.1",
            "spark.sql.shuffle.partitions": str(2 * compute.cores),
        }
    with _explained(f"Starting Spark at {master} (it needs Java 17 or later)"):
        return SparkSession.builder.master(master).appName("cpc").config(map=settings).getOrCreate()


@contextmanager
def _explained(step: str) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError, SqlglotError) as error:
        raise QueryError(step, str(error).split("\n\tat ")[0].split("JVM stacktrace")[0]) from None
