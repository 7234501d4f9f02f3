"""The options that every function with an input shares, and opening that input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypedDict

from cpc.engine.base import Compute, Engine, is_spark_frame
from cpc.engine.opening import open_engine
from cpc.errors import CpcError, require, suggestion
from cpc.ingest.as_of import define_transactions
from cpc.ingest.export_rows import Export
from cpc.ingest.intake import Intake
from cpc.ingest.options import Columns, Reading, load_mapping, save_mapping
from cpc.ingest.transactions import load_transactions
from cpc.linking.choice import LinkChoice
from cpc.masking import LongNumbers, knowing, masked
from cpc.progress import notice

Source = Any  # a path or glob, or a polars, pandas, Arrow or Spark frame
Loader = Callable[[Engine, Source, Reading], Any]  # one that does what `load_transactions` does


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
    group: str | Sequence[str] | None
    status: str | None
    entry_mode: str | None
    outcome: str | None
    transaction_type: str | None
    reference: str | None
    reason: str | None
    category: str | None
    region: str | None
    online: str | None
    fraud_value: str | None
    declined_value: str | None
    refund_value: str | None
    closed_value: str | None
    date_format: str | None
    decimal_mark: str | None
    columns: str | Path | None
    save_columns: str | Path | None
    fraud_reports: Source
    claims_columns: Mapping[str, str] | Sequence[str] | str | Path | None
    claims_where: str | None
    where: str | None
    links: Source
    no_links: bool
    save_links: str | Path | None


@dataclass(frozen=True)
class Opened:
    """An engine in which the relation `loaded` is defined."""

    engine: Engine
    intake: Intake
    columns: Columns
    settings: dict[str, Any]
    long_numbers: LongNumbers
    export: Export


def compute_from(options: ComputeOptions, known: type = ComputeOptions, source: Source = None) -> Compute:
    for key in options:
        if key not in known.__annotations__:
            raise TypeError(f"Unknown option '{key}'. {suggestion(key, known.__annotations__)}")
    engine = options.get("engine") or ("spark" if is_spark_frame(source) else "duckdb")
    require(engine == "spark" or not is_spark_frame(source), "A Spark DataFrame is read by Spark. Pass engine='spark'.")
    return Compute(engine, options.get("threads"), options.get("memory_limit"), options.get("master"))


@contextmanager
def open_input(
    source: Source,
    options: InputOptions,
    *other_files: Source,
    load: Loader = load_transactions,
    every_column: bool = False,
    needs_fraud: bool = True,
) -> Iterator[Opened]:
    """`other_files` are those that the run reads for another purpose, even if they lie among the input."""
    compute, reading = compute_from(options, InputOptions, source), _reading(options, other_files)
    reading = replace(reading, every_column=every_column, needs_fraud=needs_fraud)
    linking = LinkChoice.of(options.get("links"), bool(options.get("no_links")), options.get("save_links"))
    with open_engine(compute) as engine:
        intake, numbers, export = load(engine, source, reading)
        define_transactions(engine, "loaded")
        if path := options.get("save_columns"):
            save_mapping(path, reading.columns.over(Columns.of(intake.columns, path)), reading.claims_columns)
        settings: dict[str, Any] = {"input": described(source), **reading.columns.given()}
        settings |= {"fraud_reports": described(reading.fraud_reports), "where": reading.where}
        if reading.claims_where or reading.claims_columns.given():
            settings |= {"claims_columns": reading.claims_columns.given(), "claims_where": reading.claims_where}
        if linking.is_off or linking.source is not None:
            settings |= {"links": described(linking.source), "no_links": linking.is_off}
        with knowing(numbers):
            linking.apply(engine, intake.assumptions)
            for note in intake.notes():
                notice(note)
            yield Opened(engine, intake, reading.columns, masked(settings), numbers, export)


def _reading(options: InputOptions, other_files: Sequence[Source]) -> Reading:
    columns = Columns.of({k: v for k, v in options.items() if k in Columns.__dataclass_fields__ and v is not None}, "")
    claims = _claims_columns(options.get("claims_columns") or {})
    require(
        options.get("fraud_reports") is not None or not (claims.given() or options.get("claims_where")),
        "--claims-columns and --claims-where are for a file of claims. Name it with --fraud-reports.",
    )
    if path := options.get("columns"):
        saved, saved_claims = load_mapping(path)
        columns, claims = columns.over(saved), claims.over(saved_claims)
    other_files = [*other_files, options.get("links"), options.get("save_links")]
    others = tuple(Path(file) for file in other_files if isinstance(file, str | Path))
    return Reading(
        columns, options.get("fraud_reports"), options.get("where"), claims, options.get("claims_where"), others
    )


def _claims_columns(given: Any) -> Columns:
    """From a dict, or from entries that are each KEY=VALUE or a saved mapping's path."""
    if isinstance(given, Mapping):
        return Columns.of(given, "claims_columns")
    columns = Columns()
    for entry in as_list(given):
        key, is_setting, value = str(entry).partition("=")
        named = Columns.of({key: value}, "--claims-columns") if is_setting else load_mapping(entry)[0]
        columns = named.over(columns)
    return columns


def described(source: Source) -> str | None:
    if source is None:
        return None
    return masked(str(source)) if isinstance(source, str | Path) else "a data frame"


def as_list(one_or_many: Any) -> list[Any]:
    return list(one_or_many) if isinstance(one_or_many, list | tuple) else [one_or_many]


def as_date(value: date | str | None, option: str) -> date | None:
    if not isinstance(value, str):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value.strip())
    except ValueError:
        raise CpcError(f"{option} is '{value}'. Write the date as YYYY-MM-DD.") from None
