"""The profile file: what it may hold, and how it is checked when read."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from cpc.decoding import read_text
from cpc.errors import CpcError, check_version, require

KIND, FORMAT_VERSION = "cpc-profile", 2
LEAST_CARDS = 20
LEAST_MERCHANTS = 3
LARGEST_MERCHANTS = 10  # these appear only as their sum
NOTED_COLUMNS = ("name", "region", "category", "online", "reported_at")  # a twin shows those that its source has
_DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl", ".gz", ".zip")

Figures = dict[str, float]
Curves = dict[str, list[tuple[float, float]]]
Patterns = dict[str, Figures]
Signature = dict[str, dict[str, Figures]]  # by method, merchant size and quantile
TrialRates = dict[str, Figures]  # by method and size of breach


class Profile(BaseModel):
    """Aggregates of a portfolio. docs/twin.md describes each part."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    portfolio_cards: float  # the figures may describe a sample of these
    portfolio_merchants: float
    breaches_set_aside: int
    figures: Figures
    curves: Curves
    patterns: Patterns
    signature: Signature
    trial_rates: TrialRates = {}
    columns: list[str] | None = None  # version 1 didn't say

    @property
    def victims(self) -> float:
        """Among the cards that the figures describe; 0 if they were too few to show."""
        return self.figures.get("victims_per_1000_cards", 0) * self.figures["cards"] / 1_000

    def to_document(self) -> dict[str, Any]:
        content = self.model_dump(mode="json")
        return content | {"checksum": _checksum(content)}

    @classmethod
    def load(cls, path: Path) -> Profile:
        again = "Make it again with `cpc profile`."
        require(
            not path.is_dir() and path.suffix.lower() not in _DATA_SUFFIXES,
            f"{path} looks like transactions, not a profile. First run `cpc profile {path} --out profile.json`.",
        )
        try:
            document = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise CpcError(f"{path} is damaged, or is not JSON ({error}). {again}") from None
        require(isinstance(document, dict) and document.get("kind") == KIND, f"{path} is not a cpc profile. {again}")
        is_version_1 = document.get("format_version") == 1
        if not is_version_1:
            check_version(document.get("format_version"), FORMAT_VERSION, path)
        try:
            profile = (_Version1 if is_version_1 else cls).model_validate(document)
        except ValidationError as error:
            problem = error.errors()[0]
            raise CpcError(
                f"{path} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}. {again}"
            ) from None
        content = profile.model_dump(mode="json", exclude_unset=is_version_1)
        require(
            _checksum(content) == document.get("checksum"),
            f"{path} was edited: its figures don't match its checksum. {again} To change a figure, edit the twin.",
        )
        return profile


class _Version1(Profile):
    segments: list[Figures]  # nothing reads these, but the checksum covers them


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def merchant_count(count: int) -> Figures:
    """Withheld where it would show that a pattern is the work of one or two merchants."""
    return {"merchants": count} if count >= LEAST_MERCHANTS else {}


def rounded(value: Any, digits: int = 3) -> Any:
    """Every number to a few significant digits, too few to show one card's part in it."""
    if isinstance(value, dict):
        return {key: rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item, digits) for item in value]
    return float(f"{value:.{digits}g}")
