"""How to read an input, where it can't be told from the input itself."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

lazy import tomli_w

from cpc.decoding import read_text
from cpc.errors import CpcError, check_version, require, suggestion
from cpc.ingest.values.dates import order_of
from cpc.output import write_file

_FORMAT_VERSION = 1
_SIGNATURE = "# cpc column mapping"


@dataclass(frozen=True)
class Columns:
    """Column names and value spellings. `card`, `time` and `group` may name several, separated by commas."""

    card: str | None = None
    merchant: str | None = None
    name: str | None = None
    time: str | None = None
    fraud: str | None = None
    amount: str | None = None
    currency: str | None = None
    reported_at: str | None = None
    transaction_id: str | None = None
    terminal: str | None = None
    group: str | None = None
    status: str | None = None
    entry_mode: str | None = None
    outcome: str | None = None
    transaction_type: str | None = None
    reference: str | None = None
    category: str | None = None
    region: str | None = None
    online: str | None = None
    reason: str | None = None
    fraud_value: str | None = None
    declined_value: str | None = None
    refund_value: str | None = None
    closed_value: str | None = None
    date_format: str | None = None
    decimal_mark: str | None = None

    def __post_init__(self) -> None:
        require(self.decimal_mark in (None, ".", ","), f"--decimal-mark is '{self.decimal_mark}'; give '.' or ','.")
        order_of(self.date_format)  # refuses a format that is not understood

    def given(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def over(self, saved: Columns) -> Columns:
        return replace(saved, **self.given())

    @classmethod
    def of(cls, settings: Mapping[str, Any], source: object) -> Columns:
        known = [entry.name for entry in fields(cls)]
        settings = {key.strip().replace("-", "_"): value for key, value in settings.items()}
        for key in settings:
            require(key in known, f"{source}: unknown key '{key}'. {suggestion(key, known)}")
        listed = {key: value if isinstance(value, list | tuple) else [value] for key, value in settings.items()}
        return cls(**{key: ",".join(map(str, values)) for key, values in listed.items() if values})


@dataclass(frozen=True)
class Reading:
    columns: Columns = field(default_factory=Columns)
    fraud_reports: Any = None
    where: str | None = None
    claims_columns: Columns = field(default_factory=Columns)
    claims_where: str | None = None
    other_files: tuple[Path, ...] = ()  # that the run reads for another purpose, so never as transactions
    every_column: bool = False  # also load the columns that only a user's method would read
    needs_fraud: bool = True


def load_mapping(path: str | Path) -> tuple[Columns, Columns]:
    """The saved columns of the transactions, and of the claims."""
    try:
        settings = tomllib.loads(read_text(Path(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CpcError(f"{path} is not valid TOML: {error}. --save-columns writes an example.") from None
    check_version(settings.pop("format_version", _FORMAT_VERSION), _FORMAT_VERSION, path)
    claims = settings.pop("claims", {})
    require(isinstance(claims, dict), f"{path}: write the claims' columns under a line [claims].")
    return Columns.of(settings, path), Columns.of(claims, path)


def save_mapping(path: str | Path, columns: Columns, claims: Columns) -> None:
    settings: dict[str, Any] = {"format_version": _FORMAT_VERSION, **columns.given()}
    if claims.given():
        settings["claims"] = claims.given()
    write_file(Path(path), f"{_SIGNATURE}\n{tomli_w.dumps(settings)}", _SIGNATURE)
