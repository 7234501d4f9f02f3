"""Starts the engine that the user chose."""

from contextlib import closing

from cpc.engine.base import Compute, Engine


def open_engine(compute: Compute) -> closing[Engine]:
    if compute.engine == "spark":
        from cpc.engine.spark import SparkEngine

        return closing(SparkEngine(compute))
    from cpc.engine.duck import DuckEngine

    return closing(DuckEngine(compute))
