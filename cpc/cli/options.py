"""Options that several commands share."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]

Input = Annotated[str, Argument(metavar="INPUT", help="A file, a glob, a folder of files, or a simulated world.")]
ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A TOML file, or the name of a built-in scenario.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write report.html and the tables here.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a scenario's setting.")]
AsOf = Annotated[str | None, Option(metavar="DATE", help="Use only what was known on this date.")]
Budget = Annotated[int, Option(help="The most checks a day.")]

_COMPUTE = {
    "engine": ("NAME", "duckdb (the default) or spark."),
    "master": ("URL", "The Spark cluster. Without it, Spark runs on this machine."),
    "threads": ("N", "Cores to use; all by default."),
    "memory_limit": ("SIZE", "Such as 1GB. Queries spill to disk beyond it; in screen, it caps a plug-in."),
}
_INPUT = {
    "card": ("COL", "The card's column; several are separated by commas."),
    "merchant": ("COL", "The merchant's id."),
    "name": ("COL", "The merchant's name, for display."),
    "time": ("COL", "The date or timestamp; several are separated by commas."),
    "fraud": ("COL", "The fraud flag."),
    "fraud_value": ("TEXT", "The label that means fraud; all others then mean no fraud."),
    "amount": ("COL", "The amount, or none."),
    "currency": ("COL", "The amount's currency."),
    "reported_at": ("COL", "When the fraud was reported."),
    "transaction_id": ("COL", "The transaction's id."),
    "terminal": ("COL", "The terminal within a merchant."),
    "group": ("COL", "A chain, processor or vendor that many merchants share."),
    "status": ("COL", "The card's status; closed cards are never listed for reissue."),
    "date_format": ("FORMAT", "day-first, month-first, or a format such as %d/%m/%Y."),
    "decimal_mark": ("MARK", "The amounts' decimal mark: a point or a comma."),
    "fraud_reports": ("FILE", "Claims, by transaction id or by card and date."),
    "where": ("SQL", "Keep only the rows that meet this condition."),
    "columns": ("FILE", "Use a saved column mapping."),
    "save_columns": ("FILE", "Save the column mapping."),
}


def _adding(shared: dict[str, tuple[str, str]]) -> Callable[[Command], Command]:
    """A decorator that shows a command's **options to typer as these."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        for name, (metavar, text) in shared.items():
            option = Option(
                "--" + name.replace("_", "-"),
                metavar=metavar,
                help=text,
                callback=_limit_threads if name == "threads" else None,
            )
            kind: Any = Annotated[int | None, option] if name == "threads" else Annotated[str | None, option]
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return decorate


def _limit_threads(threads: int | None) -> int | None:
    """polars and BLAS size their pools when they are imported. The matrices here are too small to gain from BLAS's."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if threads and 1 <= threads <= 1024:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    return threads


with_compute, with_input = _adding(_COMPUTE), _adding(_INPUT | _COMPUTE)
