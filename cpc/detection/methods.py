"""Every method, built in or plugged in, as one `Method`."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from cpc.decoding import read_text
from cpc.detection.candidate import Candidate, Grid
from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Method, Ranking, Settings, ranked
from cpc.detection.scores import SCORES
from cpc.detection.user_methods import PythonMethod, SqlMethod, candidate_in_file
from cpc.engine.base import Engine
from cpc.errors import CpcError, require, suggestion
from cpc.plugins import blamed_on, fingerprint, installed
lazy from cpc.detection.scan.method import scan

MethodSource = str | Path | Callable[..., Any] | Candidate | Method
BUILT_IN = ("scan", *SCORES)
_SQL_START = re.compile(r"\s*(\(|--|/\*|(select|with|from)\b\s*[\s*(\"'])", re.IGNORECASE)


def find_method(source: MethodSource, name: str | None = None) -> Method:
    """A method from its name, its file, its SQL or its function. `name` replaces the one that it would go by."""
    require(
        callable(source) or isinstance(source, str | Path | Candidate | Method),
        f"A method is {source!r:.60}. Give a name such as 'scan', SQL text, a .sql or .py file, or a function.",
    )
    if isinstance(source, Method):
        method = source
    else:
        method = _method_of(source if isinstance(source, Candidate) else Candidate(source), name)
    return method if name is None else replace(method, name=name)


def _method_of(candidate: Candidate, name: str | None) -> Method:
    score, grid = candidate.score, candidate.grid
    if callable(score):
        name = name or getattr(score, "__name__", type(score).__name__)
        functions = [function for function in (score, candidate.fit, candidate.features) if function]
        source = "".join(map(fingerprint, functions)) + repr(grid)
        return Method(name, PythonMethod(name, partial(replace, candidate)), source)
    text, path = str(score), Path(score)
    if text in BUILT_IN:
        require(not grid, f"{text} is built in, and has no parameters for a grid.")
        return SCAN if text == "scan" else Method(text, partial(_run_score, text))
    is_file = path.suffix.lower() in (".sql", ".py") and "\n" not in text
    if not is_file and _SQL_START.match(text):
        return Method(name or "sql", SqlMethod.of(name or "The SQL", text, grid), text + repr(grid))
    if not is_file:
        return _method_of(_installed_method(text, grid), name or text)
    code = read_text(path)
    if path.suffix.lower() == ".sql":
        return Method(path.stem, SqlMethod.of(path.name, code, grid), code + repr(grid))
    return Method(path.stem, PythonMethod(path.name, partial(candidate_in_file, path, code, grid)), code + repr(grid))


def _installed_method(name: str, grid: Grid) -> Candidate:
    entries = installed("cpc.methods")
    if "," in name and all(part.strip() in BUILT_IN for part in name.split(",")):
        raise CpcError(f"'{name[:60]}' names several methods. Repeat --method for each, or in Python give a list.")
    if name not in entries:
        raise CpcError(
            f"Unknown method '{name[:60]}'. {suggestion(name, [*BUILT_IN, *entries])} "
            "A .sql or .py file works too, and so does the text of a SELECT."
        )
    with blamed_on(name):
        loaded = entries[name].load()
    candidate = loaded if isinstance(loaded, Candidate) else Candidate(loaded)
    return replace(candidate, grid={**candidate.grid, **grid})


def run_method(method: Method, engine: Engine, settings: Settings) -> Ranking:
    """The method's best suspects and all its alerts, with their names."""
    ranking = method.run(engine, settings)
    last_rank = settings.top + int(ranking.suspects["known"].sum())  # known breaches take no suspect's place
    suspects = ranking.suspects.filter((pl.col("rank") <= last_rank) | pl.col("alert") | pl.col("known"))
    if "name" in engine.columns("transactions") and not suspects["name"].count():
        names = engine.query("""
            SELECT CAST(merchant AS VARCHAR) AS merchant, CAST(max(name) AS VARCHAR) AS name
            FROM transactions GROUP BY transactions.merchant""")
        suspects = suspects.update(names, on="merchant")
    return replace(ranking, suspects=suspects)


def _run_scan(engine: Engine, settings: Settings) -> Ranking:
    return scan(engine, settings)


SCAN = Method("scan", _run_scan)


def _run_score(name: str, engine: Engine, settings: Settings) -> Ranking:
    for view, sql in exposure_views(settings).items():
        engine.define(view, sql, keep=view == "first_frauds")
    return Ranking(ranked(engine.query(SCORES[name].sql, name), name))
