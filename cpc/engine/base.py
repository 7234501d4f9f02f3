"""What every engine offers. SQL is written in DuckDB's dialect."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import polars as pl
lazy import duckdb
lazy from pydantic import ByteSize, TypeAdapter, ValidationError

from cpc.engine.tasks import available_cores
from cpc.errors import CpcError, require, suggestion

ENGINES = ("duckdb", "spark")


@dataclass(frozen=True)
class Compute:
    """Where work runs, and with how much. It never changes a result."""

    engine: str = "duckdb"
    threads: int | None = None
    memory_limit: str | None = None
    master: str | None = None

    def __post_init__(self) -> None:
        require(self.engine in ENGINES, f"Unknown --engine '{self.engine}'. {suggestion(self.engine, ENGINES)}")
        require(self.threads is None or 1 <= self.threads <= 1024, f"--threads is {self.threads}; give 1 to 1024.")
        require(self.master is None or self.engine == "spark", "--master names a Spark cluster. Add --engine spark.")

    @property
    def cores(self) -> int:
        return self.threads or available_cores()

    @property
    def memory_bytes(self) -> int | None:
        try:
            return int(TypeAdapter(ByteSize).validate_python(self.memory_limit)) if self.memory_limit else None
        except ValidationError:
            raise CpcError(f"--memory-limit is '{self.memory_limit}'. Give a size such as 2GB.") from None


class QueryError(CpcError):
    def __init__(self, step: str, cause: str) -> None:
        self.step, self.cause = step, " ".join(cause.split("\n\nLINE")[0].split())[:600].replace(" Error:", ":")
        super().__init__(f"{step} failed: {self.cause}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.step, self.cause)


class Engine(ABC):
    compute: Compute
    titles: Mapping[str, str] = MappingProxyType({})  # what the input calls the columns of its transactions
    links: pl.DataFrame | None = None  # between merchant ids, where the user gave them or switched linking off

    @abstractmethod
    def query(self, sql: str, step: str = "A query") -> pl.DataFrame: ...

    @abstractmethod
    def confined_query(self, sql: str, step: str, tables: Sequence[str], views: dict[str, str]) -> pl.DataFrame:
        """One untrusted SELECT, which can read only these tables, and these views of them."""

    @abstractmethod
    def define(self, name: str, sql: str, keep: bool = False) -> None:
        """Name a query. With `keep`, its rows are computed once and held."""

    @abstractmethod
    def register(self, name: str, frame: Any) -> None: ...

    @abstractmethod
    def register_parquet(self, name: str, paths: Sequence[Path]) -> None:
        """Name the rows of files with one schema. A further column, `file_index`, is each row's place in `paths`."""

    @abstractmethod
    def scratch(self) -> Path:
        """A private folder that is removed when the engine closes."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def local_frame(self, relation: str) -> pl.LazyFrame:
        """All of a relation's rows, for Python code on this machine."""

    def expect_input(self, size: int) -> None:  # noqa: B027
        """Be told the input's size in bytes, which decides whether kept rows are held in memory or on disk."""

    @property
    def reader(self) -> Engine:
        """The engine that parses text files for this one."""
        return self

    def adopt(self, name: str) -> None:  # noqa: B027
        """Take over a relation from the `reader`."""

    def hand_over(self, name: str) -> None:  # noqa: B027
        """Give a relation to the `reader`."""

    def sample(self, relation: str, rows: int, step: str) -> pl.DataFrame:
        """The first rows of a user's relation, whatever types its columns have."""
        return self.query(f"SELECT * FROM {relation} LIMIT {rows}", step)

    def columns(self, relation: str) -> list[str]:
        return self.query(f"SELECT * FROM {relation} LIMIT 0").columns

    def count(self, relation: str, condition: str = "true") -> int:
        return int(self.query(f"SELECT count(*) AS n FROM {relation} WHERE {condition}").item())


def is_spark_frame(source: object) -> bool:
    return type(source).__module__.startswith("pyspark")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def select_list(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{value} AS {identifier(name)}" for name, value in columns.items())


def literal(value: object) -> str:
    return str(duckdb.ConstantExpression(value))


def literals(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))
