"""The local engine."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from cpc.engine.base import Compute, Engine, QueryError, identifier, literal, literals, select_list
from cpc.errors import require
from cpc.scratch import scratch_folder

LARGE_INPUT = 400_000_000  # bytes of text; the uncompressed tables of a smaller input take about a gigabyte
_SCRATCH_DATABASE = "STORAGE_VERSION 'latest', RECOVERY_MODE no_wal_writes"  # it need not survive a crash
_PLAIN_TYPE = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN|BLOB|DATE|TIMESTAMP.*")


class _Stream:
    """Shows DuckDB only the Arrow C stream of a frame, which needs no pyarrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__()


class DuckEngine(Engine):
    def __init__(self, compute: Compute) -> None:
        self.compute = compute
        self._held = ExitStack()
        self._scratch = self._held.enter_context(scratch_folder())
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "threads": compute.cores,
            "temp_directory": str(self.scratch() / "spill"),
        }
        if compute.cores <= 8:  # grouping by array index is much quicker, but each thread holds a whole array
            settings["perfect_ht_threshold"] = 20
        if compute.memory_limit:
            settings["memory_limit"] = compute.memory_limit
        with _explained("--memory-limit (a size such as 1GB)"):
            self.connection = duckdb.connect(config=settings)
        self.connection.execute("SET TimeZone = 'UTC'")
        with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets, where there is no bar anyway
            self.connection.execute("SET enable_progress_bar = false")
        # Every step joins the small table on the right. A poor estimate could have DuckDB hash the transactions.
        self.connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")

    def query(self, sql: str, step: str = "A query") -> pl.DataFrame:
        with _explained(step):
            return pl.DataFrame(self.connection.sql(sql))

    def execute(self, sql: str, step: str) -> None:
        with _explained(step):
            self.connection.execute(sql)

    def confined_query(self, sql: str, step: str, tables: Sequence[str], views: dict[str, str]) -> pl.DataFrame:
        check_one_select(sql, step)
        with closing(DuckEngine(self.compute)) as cell:
            for table in tables:
                cell.register(table, self.connection.sql(f"FROM {table}"))
            for name, view in views.items():
                cell.define(name, view)
            cell.execute(
                "RESET disabled_optimizers; SET enable_external_access = false; SET lock_configuration = true", step
            )
            return cell.query(sql, step)

    def define(self, name: str, sql: str, keep: bool = False) -> None:
        self.execute(f"CREATE OR REPLACE {'TABLE' if keep else 'VIEW'} {name} AS {sql}", f"The step '{name}'")

    def expect_input(self, size: int) -> None:
        """Later tables go to a database file. DuckDB compresses those, so they take a tenth of the memory."""
        if size > LARGE_INPUT:
            path, step = literal(str(self.scratch() / "kept.duckdb")), "Making room for the input"
            self.execute(f"ATTACH IF NOT EXISTS {path} AS kept ({_SCRATCH_DATABASE})", step)
            self.execute("SET search_path = 'kept,memory'", step)

    def register(self, name: str, frame: Any) -> None:
        if isinstance(frame, pl.DataFrame):
            frame = frame.cast({pl.Null: pl.String})  # DuckDB refuses polars' columns of only nulls
        is_pandas = type(frame).__module__.startswith("pandas")
        with _explained("Reading the data frame"):
            self.connection.register("incoming", frame if is_pandas else _Stream(frame))
        self.define(name, "FROM incoming", keep=True)
        self.connection.unregister("incoming")

    def register_in_place(self, name: str, frame: pl.DataFrame) -> None:
        """Queries read the frame where it is. That saves a copy, and leaves DuckDB without statistics of it."""
        self.connection.register(name, _Stream(frame.cast({pl.Null: pl.String}).rechunk()))

    def register_parquet(self, name: str, paths: Sequence[Path]) -> None:
        read = "FROM read_parquet({}, hive_partitioning = false)".format
        sql = f"SELECT *, file_index {read(file_list(paths))}"
        if "file_index" in map(str.lower, self.query(f"DESCRIBE {read(file_list(paths[:1]))}")["column_name"]):
            # The files' own column hides DuckDB's.
            each = (f"SELECT * REPLACE ({n} AS file_index) {read(file_list([path]))}" for n, path in enumerate(paths))
            sql = " UNION ALL ".join(each)
        self.define(name, sql)

    def columns(self, relation: str) -> list[str]:
        return self.query(f"DESCRIBE SELECT * FROM {relation}")["column_name"].to_list()

    def sample(self, relation: str, rows: int, step: str) -> pl.DataFrame:
        columns = {}
        for name, kind in self.query(f"DESCRIBE {relation}", step).select("column_name", "column_type").rows():
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
                columns[name] = "[0]"  # no role can use it
            else:
                columns[name] = (
                    identifier(name) if _PLAIN_TYPE.fullmatch(kind) else f"CAST({identifier(name)} AS VARCHAR)"
                )
        return self.query(f"SELECT {select_list(columns)} FROM {relation} LIMIT {rows}", step)

    def local_frame(self, relation: str) -> pl.LazyFrame:
        return self.query(f"FROM {relation}").lazy()

    def scratch(self) -> Path:
        return self._scratch

    def close(self) -> None:
        with self._held:
            self.connection.close()


def file_list(paths: Sequence[Path]) -> str:
    """Paths as a DuckDB list. It would read a name with brackets or a star as a pattern."""
    return f"[{literals(glob.escape(str(path.absolute())) for path in paths)}]"


def check_one_select(sql: str, step: str) -> None:
    with _explained(step):
        statements = duckdb.extract_statements(sql)
    is_select = len(statements) == 1 and statements[0].type == duckdb.StatementType.SELECT
    require(is_select, f"{step} must be exactly one SELECT statement.")


@contextmanager
def _explained(step: str) -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except (duckdb.Error, pl.exceptions.ComputeError) as error:  # a streamed result fails inside polars
        raise QueryError(step, str(error)) from None
    except RuntimeError as error:
        if "interrupted" in str(error).lower():
            raise KeyboardInterrupt from error
        raise
