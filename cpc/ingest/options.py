"""How to read an input, where it can't be told from the input itself."""

import tomllib
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from cpc.decoding import read_text
from cpc.errors import CpcError, require, suggestion
from cpc.output import write_file

_SIGNATURE = "# cpc column mapping"


@dataclass(frozen=True)
class Columns:
    """Column names and value spellings. `card` and `time` may name several columns, separated by commas."""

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
    fraud_value: str | None = None
    date_format: str | None = None
    decimal_mark: str | None = None

    def __post_init__(self) -> None:
        require(self.decimal_mark in (None, ".", ","), f"--decimal-mark is '{self.decimal_mark}'; give '.' or ','.")

    def given(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def over(self, saved: "Columns") -> "Columns":
        return replace(saved, **self.given())

    @classmethod
    def load(cls, path: str | Path) -> "Columns":
        try:
            settings = tomllib.loads(read_text(Path(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise CpcError(f"{path} is not valid TOML: {error}. --save-columns writes an example.") from None
        require(settings.pop("format_version", 1) == 1, f"{path} is from a newer cpc. Upgrade cpc.")
        known = [field.name for field in fields(cls)]
        settings = {key.replace("-", "_"): value for key, value in settings.items()}
        for key in settings:
            require(key in known, f"{path}: unknown key '{key}'. {suggestion(key, known)}")
        return cls(**{k: ",".join(map(str, v)) if isinstance(v, list) else str(v) for k, v in settings.items()})

    def save(self, path: str | Path) -> None:
        import tomli_w

        write_file(Path(path), f"{_SIGNATURE}\n{tomli_w.dumps({'format_version': 1} | self.given())}", _SIGNATURE)


@dataclass(frozen=True)
class Reading:
    columns: Columns = Columns()
    fraud_reports: str | Path | None = None
    where: str | None = None
