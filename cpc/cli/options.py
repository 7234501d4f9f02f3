"""Options that a command passes on to its function under the same name, and those that several commands share."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cpc import defaults

Command = Callable[..., None]
Passed = tuple[Any, Any]  # an annotation and a default

Input = Annotated[str, Argument(metavar="INPUT", help="A file, a glob, a folder of files, or a simulated world.")]
ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A TOML file, or the name of a built-in scenario.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write report.html and the tables here.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a scenario's setting.")]


def passes_on(**options: Passed) -> Callable[[Command], Command]:
    """A decorator that shows a command's **options to typer as these."""

    def decorate(command: Command) -> Command:
        parameters = list(inspect.signature(command).parameters.values())[:-1]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in options.items()
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def preset(default: Any, text: str, metavar: str | None = None) -> Passed:
    return Annotated[type(default), Option(metavar=metavar, help=text)], default


def switch(flag: str, text: str) -> Passed:
    return Annotated[bool, Option(flag, help=text)], False


def optional(metavar: str, text: str, kind: Any = str, **settings: Any) -> Passed:
    return Annotated[kind | None, Option(metavar=metavar, help=text, **settings)], None


def under(heading: str, options: dict[str, Passed]) -> dict[str, Passed]:
    """These options, listed under a heading of their own in the help."""
    for annotation, _ in options.values():
        annotation.__metadata__[0].rich_help_panel = heading
    return options


def _limit_threads(threads: int | None) -> int | None:
    """polars and BLAS size their pools when they are imported. The matrices here are too small to gain from BLAS's."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if threads and 1 <= threads <= 1024:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    return threads


SEED = preset(0, "The same seed gives the same result.")
AS_OF = optional("DATE", "Use only what was known on this date.")
REISSUE_COST = preset(defaults.REISSUE_COST, "The cost of replacing a card.")
POLICY = preset(defaults.POLICY, "How to choose; docs/review.md lists the policies.", "NAME|FILE")
CHECKS = {
    "budget": preset(defaults.BUDGET, "The most checks a day."),
    "least_chance": preset(defaults.LEAST_CHANCE, "The probability of a leak below which a check doesn't pay."),
}
_COMPUTE = {
    "engine": optional("NAME", "duckdb (the default) or spark."),
    "master": optional("URL", "The Spark cluster. Without it, Spark runs on this machine."),
    "threads": optional("N", "Cores to use; all by default.", int, callback=_limit_threads),
    "memory_limit": optional("SIZE", "Such as 1GB. Queries spill to disk beyond it; in screen, it caps a plug-in."),
}
COMPUTE = under("Where it runs", _COMPUTE)
_COLUMNS = {
    "card": optional("COL", "The card's column; several are separated by commas."),
    "merchant": optional("COL", "The merchant's id."),
    "name": optional("COL", "The merchant's name, by which its ids are linked."),
    "time": optional("COL", "The date or timestamp; several are separated by commas."),
    "fraud": optional("COL", "The fraud flag."),
    "fraud_value": optional("TEXT", "The label that means fraud; all others then mean no fraud."),
    "reason": optional("COL", "A dispute's reason or reason code; disputes that are not fraud are left out."),
    "amount": optional("COL", "The amount, or none."),
    "currency": optional("COL", "The amount's currency."),
    "reported_at": optional("COL", "When the fraud was reported."),
    "transaction_id": optional("COL", "The transaction's id."),
    "terminal": optional("COL", "The terminal within a merchant."),
    "group": optional("COL", "A chain, processor or vendor that merchants share. Repeat it for more.", list[str]),
    "status": optional("COL", "The card's status; closed cards are never listed for reissue."),
    "closed_value": optional("TEXT", "The statuses that mean closed, separated by commas."),
    "outcome": optional("COL", "The response code or outcome; declined attempts lose no money."),
    "declined_value": optional("TEXT", "The outcomes that mean declined, separated by commas."),
    "transaction_type": optional("COL", "The type, which tells refunds and reversals from purchases."),
    "refund_value": optional("TEXT", "The types that mean a refund or a reversal, separated by commas."),
    "reference": optional("COL", "The card network's reference number, by which claims may name a transaction."),
    "entry_mode": optional("COL", "How the card was read: words, or ISO 8583 codes."),
    "category": optional("COL", "The merchant's category."),
    "region": optional("COL", "The merchant's city or region."),
    "online": optional("COL", "Whether a purchase was made online."),
    "date_format": optional("FORMAT", "day-first, month-first, a format such as %d/%m/%Y, or 'hours since DATE'."),
    "decimal_mark": optional("MARK", "The amounts' decimal mark: a point or a comma."),
}
_READING = {
    "fraud_reports": optional("FILE", "Claims, by transaction id or by card and date."),
    "claims_columns": optional(
        "KEY=VALUE", "A column or format of the claims, such as time=Posted. Repeat it for more.", list[str]
    ),
    "claims_where": optional("SQL", "Keep only the claims that meet this condition."),
    "where": optional("SQL", "Keep only the rows that meet this condition."),
    "columns": optional("FILE", "Use a saved column mapping."),
    "save_columns": optional("FILE", "Save the column mapping."),
}
_LINKS = {
    "save_links": optional("FILE", "Save which ids are one shop or brand, as .csv or .xlsx, to check and correct."),
    "links": optional("FILE", "Use these links, as saved by --save-links and corrected."),
    "no_links": switch("--no-links", "Take each merchant id alone: no linked ids, brands or facilitators."),
}
INPUT = {
    **under("Reading the input", _READING),
    **under("Linking a shop's ids", _LINKS),
    **under("Columns, where cpc doesn't recognise them", _COLUMNS),
    **COMPUTE,
}
