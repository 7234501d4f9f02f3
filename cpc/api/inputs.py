"""The options that every function with an input shares, and opening that input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypedDict

from cpc.engine.base import Compute, Engine, is_spark_frame
from cpc.engine.opening import open_engine
from cpc.errors import CpcError, require, suggestion
from cpc.ingest.as_of import define_transactions
from cpc.ingest.intake import Intake
from cpc.ingest.options import Columns, Reading
from cpc.ingest.transactions import load_transactions
from cpc.text import mask_card_numbers

Source = Any  # a path or glob, or a polars, pandas, Arrow or Spark frame


class ComputeOptions(TypedDict, total=False):
    engine: str | None
    threads: int | None
    memory_limit: str | None
    master: str | None


class InputOptions(ComputeOptions, total=False):
    card: str | None
    merchant: str | None
    name: str | None
    time: str | None
    fraud: str | None
    amount: str | None
    currency: str | None
    reported_at: str | None
    transaction_id: str | None
    terminal: str | None
    group: str | None
    status: str | None
    entry_mode: str | None
    fraud_value: str | None
    date_format: str | None
    decimal_mark: str | None
    columns: str | Path | None
    save_columns: str | Path | None
    fraud_reports: Source
    where: str | None


@dataclass(frozen=True)
class Opened:
    """An engine in which the relation `loaded` is defined."""

    engine: Engine
    intake: Intake
    columns: Columns
    settings: dict[str, Any]


def compute_from(options: ComputeOptions, known: type = ComputeOptions, source: Source = None) -> Compute:
    for key in options:
        if key not in known.__annotations__:
            raise TypeError(f"Unknown option '{key}'. {suggestion(key, known.__annotations__)}")
    engine = options.get("engine") or ("spark" if is_spark_frame(source) else "duckdb")
    require(engine == "spark" or not is_spark_frame(source), "A Spark DataFrame is read by Spark. Pass engine='spark'.")
    return Compute(engine, options.get("threads"), options.get("memory_limit"), options.get("master"))


@contextmanager
def open_input(source: Source, options: InputOptions) -> Iterator[Opened]:
    compute = compute_from(options, InputOptions, source)
    named: dict[str, Any] = {key: value for key, value in options.items() if key in Columns.__dataclass_fields__}
    columns = Columns(**named)
    if saved := options.get("columns"):
        columns = columns.over(Columns.load(saved))
    reading = Reading(columns, options.get("fraud_reports"), options.get("where"))
    with open_engine(compute) as engine:
        intake = load_transactions(engine, source, reading)
        define_transactions(engine, "loaded")
        if path := options.get("save_columns"):
            intake.mapping(reading).save(path)
        settings = {"input": described(source), **columns.given(), "fraud_reports": described(reading.fraud_reports)}
        yield Opened(engine, intake, columns, settings | {"where": reading.where and mask_card_numbers(reading.where)})


def described(source: Source) -> str | None:
    if source is None:
        return None
    return mask_card_numbers(str(source)) if isinstance(source, str | Path) else "a data frame"


def as_list(one_or_many: Any) -> list[Any]:
    return list(one_or_many) if isinstance(one_or_many, list | tuple) else [one_or_many]


def as_date(value: date | str | None, option: str) -> date | None:
    if not isinstance(value, str):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value.strip())
    except ValueError:
        raise CpcError(f"{option} is '{value}'. Write the date as YYYY-MM-DD.") from None
