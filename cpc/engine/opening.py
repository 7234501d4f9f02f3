"""Starts the engine that the user chose."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from cpc.engine.base import Compute, Engine
from cpc.engine.tasks import Mapper, on_threads


def open_engine(compute: Compute) -> closing[Engine]:
    if compute.engine == "spark":
        from cpc.engine.spark import SparkEngine

        return closing(SparkEngine(compute))
    from cpc.engine.duck import DuckEngine

    return closing(DuckEngine(compute))


@contextmanager
def open_mapper(compute: Compute) -> Iterator[Mapper]:
    """For work that needs no SQL."""
    if compute.engine == "spark":
        from cpc.engine.spark import SparkEngine

        with closing(SparkEngine(compute)) as engine:
            yield engine.map
    else:
        yield partial(on_threads, compute.cores)
