"""Starts the engine that the user chose."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from cpc.engine.base import Compute, Engine
from cpc.engine.tasks import Mapper, on_threads
lazy from cpc.engine.duck import DuckEngine
lazy from cpc.engine.spark import SparkEngine


def open_engine(compute: Compute) -> closing[Engine]:
    if compute.engine == "spark":
        return closing(SparkEngine(compute))
    return closing(DuckEngine(compute))


@contextmanager
def open_mapper(compute: Compute) -> Iterator[Mapper]:
    """For work that needs no SQL."""
    if compute.engine == "spark":
        with closing(SparkEngine(compute)) as engine:
            yield engine.map
    else:
        yield partial(on_threads, compute.cores)
