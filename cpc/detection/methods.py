"""Every method, built in or plugged in, as one `Method`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from cpc.decoding import read_text
from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Method, Ranking, Settings, ranked
from cpc.detection.scores import SCORES
from cpc.engine.base import Engine
from cpc.errors import CpcError, suggestion
from cpc.plugins import blamed_on, fingerprint, from_source, installed
lazy from cpc.detection.scan.method import scan

Scorer = Callable[[pl.LazyFrame], pl.DataFrame]
MethodSource = str | Path | Scorer
BUILT_IN = ("scan", *SCORES)


def find_method(source: MethodSource) -> Method:
    if callable(source):
        name = getattr(source, "__name__", type(source).__name__)
        return Method(name, partial(_run_python, name, source), fingerprint(source))
    name, path = str(source), Path(source)
    if name == "scan":
        return SCAN
    if name in SCORES:
        return Method(name, partial(_run_score, name))
    if path.suffix.lower() in (".sql", ".py"):
        code = read_text(path)
        run = _run_sql if path.suffix.lower() == ".sql" else _run_file
        return Method(path.stem, partial(run, path, code), code)
    entries = installed("cpc.methods")
    if name not in entries:
        raise CpcError(
            f"Unknown method '{name}'. {suggestion(name, [*BUILT_IN, *entries])} A .sql or .py file works too."
        )
    with blamed_on(name):
        scorer = entries[name].load()
    return Method(name, partial(_run_python, name, scorer), fingerprint(scorer))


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


def _run_sql(path: Path, sql: str, engine: Engine, settings: Settings) -> Ranking:
    return Ranking(ranked(engine.confined_query(sql, path.name, "transactions", exposure_views(settings)), path.name))


def _run_file(path: Path, code: str, engine: Engine, settings: Settings) -> Ranking:
    return _run_python(path.name, from_source(code, path, "score"), engine, settings)


def _run_python(name: str, scorer: Scorer, engine: Engine, settings: Settings) -> Ranking:
    transactions = engine.local_frame("transactions")
    with blamed_on(name):
        return Ranking(ranked(scorer(transactions), name))
