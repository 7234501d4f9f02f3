"""Runs a user's own method, written in SQL or in Python."""

import inspect
import pickle
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import polars as pl
lazy import cloudpickle

from cpc.detection.candidate import Candidate, Grid, checked_grid, grid_points
from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Ranking, Settings, ranked
from cpc.engine.base import Engine, identifier, literal, select_list
from cpc.errors import CpcError, require
from cpc.ingest.own_columns import readable_columns
from cpc.linking.links import every_link
from cpc.plugins import blamed_on, from_source

_GRID_LINE = re.compile(r"^\s*--\s*grid:(.*)$", re.MULTILINE)
# Strings, quoted names and comments are matched too, so that a $ within them is passed over.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|\$(?P<name>[A-Za-z_]\w*)""", re.DOTALL)

_last_read = WeakKeyDictionary[Engine, tuple[str, Any]]()


class Needs(NamedTuple):
    """What has to happen before a method can be scored."""

    grid: Grid
    learns: bool = False
    has_features: bool = False


@dataclass(frozen=True)
class SqlMethod:
    label: str  # for messages
    sql: str
    grid: Grid
    parameters: Mapping[str, Any] | None = None  # once they are chosen

    @classmethod
    def of(cls, label: str, sql: str, grid: Grid) -> SqlMethod:
        """The grid is that of the comments `-- grid: days = [7, 14]`, with `grid` laid over it."""
        try:
            declared = tomllib.loads("\n".join(line.strip() for line in _GRID_LINE.findall(sql)))
        except tomllib.TOMLDecodeError:
            raise CpcError(f"{label}: write each parameter on a line of its own, as -- grid: days = [7, 14]") from None
        grid = checked_grid(declared | dict(grid))
        used = {match["name"] for match in _PARAMETER.finditer(sql) if match["name"]}
        for name in sorted(used - grid.keys()):
            raise CpcError(f"{label} uses ${name}, which has no values. Add a line such as -- grid: {name} = [1, 2]")
        for name in sorted(grid.keys() - used):
            raise CpcError(f"{label} has {name} in its grid, and never uses ${name}.")
        return cls(label, sql, grid)

    def needs(self) -> Needs:
        return Needs(self.grid if self.parameters is None else {})

    def __call__(self, engine: Engine, settings: Settings) -> Ranking:
        values = self.parameters or grid_points(self.grid)[0]

        def bound(match: re.Match[str]) -> str:
            return f"({literal(values[match['name']])})" if match["name"] else match[0]

        sql = _PARAMETER.sub(bound, self.sql)
        engine.define("readable", f"SELECT {select_list(_for_sql(readable_columns(engine)))} FROM transactions")
        views = {"transactions": "SELECT * FROM readable", **exposure_views(settings)}
        tables = ["readable"]
        if re.search(r"(?i)\blinks\b", sql):  # finding them takes a pass over the rows
            engine.register("links", every_link(engine))
            tables.append("links")
        scores = engine.confined_query(sql, self.label, tables, views)
        return Ranking(ranked(scores, self.label))


@dataclass(frozen=True)
class PythonMethod:
    label: str  # for messages
    load: Callable[[], Candidate]  # a file's code runs only in the process that uses it
    parameters: Mapping[str, Any] | None = None  # once they are chosen
    model: bytes | None = None  # pickled, once it has learned
    # Methods with one key read a world once between them. They are a grid's points, tried one after another.
    reading_key: str | None = None

    def needs(self) -> Needs:
        if self.parameters is not None:
            return Needs({})
        candidate = self.load()
        functions = [function for function in (candidate.score, candidate.fit) if callable(function)]
        for name in candidate.grid:
            require(
                any(_accepted(function, {name: None}) for function in functions),
                f"{self.label} has {name} in its grid, and its function takes no argument of that name.",
            )
        return Needs(candidate.grid, candidate.fit is not None, candidate.features is not None)

    def features(self, engine: Engine) -> pl.DataFrame:
        return self._read(self.load(), engine)

    def fit(self, worlds: Sequence[Any]) -> bytes:
        fit = self.load().fit
        assert fit is not None
        with blamed_on(self.label):
            return cloudpickle.dumps(fit(worlds, **_accepted(fit, self.parameters or {})))

    def __call__(self, engine: Engine, settings: Settings) -> Ranking:
        candidate = self.load()
        assert callable(candidate.score)
        require(
            candidate.fit is None or self.model is not None,
            f"{self.label} has to learn first. Run cpc.screen with it in Python, and use the method in `result.tuned`.",
        )
        if self.reading_key is None:
            table = self._read(candidate, engine)
        else:
            if _last_read.get(engine, (None,))[0] != self.reading_key:
                _last_read[engine] = self.reading_key, self._read(candidate, engine)
            table = _last_read[engine][1].clone()
        parameters = _accepted(candidate.score, self.parameters or grid_points(candidate.grid)[0])
        parameters |= _links_for(candidate.score, engine)
        with blamed_on(self.label):
            model = [] if self.model is None else [pickle.loads(self.model)]
            return Ranking(ranked(candidate.score(table, *model, **parameters), self.label))

    def _read(self, candidate: Candidate, engine: Engine) -> Any:
        """What `score` is given: the transactions, or their features."""
        transactions = transactions_frame(engine)
        if candidate.features is None:
            return transactions
        links = _links_for(candidate.features, engine)
        with blamed_on(self.label):
            table = candidate.features(transactions, **links)
            table = table.collect() if isinstance(table, pl.LazyFrame) else table
        require(isinstance(table, pl.DataFrame), f"{self.label}: features must return a polars DataFrame.")
        return table


def transactions_frame(engine: Engine) -> pl.LazyFrame:
    """The table that a Python method is given."""
    columns = readable_columns(engine)
    return engine.local_frame("transactions").select(pl.col(column).alias(name) for name, column in columns.items())


def _links_for(function: Callable[..., Any], engine: Engine) -> dict[str, pl.DataFrame]:
    """A function gets the links between merchant ids by having an argument named `links`."""
    return {"links": every_link(engine)} if "links" in inspect.signature(function).parameters else {}


def _for_sql(columns: Mapping[str, str]) -> dict[str, str]:
    """SQL ignores case, so of names that differ only in it, the first stays."""
    first = {name.lower(): name for name in reversed(list(columns))}
    return {name: identifier(column) for name, column in columns.items() if first[name.lower()] == name}


def candidate_in_file(path: Path, code: str, grid: Grid) -> Candidate:
    """A file's `score` is a function, or a Candidate that holds one."""
    defined = from_source(code, path, "score", or_of_type=Candidate)
    candidate = defined if isinstance(defined, Candidate) else Candidate(defined)
    require(callable(candidate.score), f"{path}: the Candidate of a Python file needs a function as its score.")
    return replace(candidate, grid={**candidate.grid, **grid})


def _accepted(function: Callable[..., Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the parameters that the function can be given by keyword."""
    if not parameters:
        return {}
    arguments = inspect.signature(function).parameters
    takes_any = any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values())
    return {name: value for name, value in parameters.items() if takes_any or name in arguments}
