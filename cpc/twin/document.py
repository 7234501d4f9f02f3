"""The profile file: what it may hold, and how it is checked when read."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from cpc.errors import CpcError, require
from cpc.output import read_text

KIND, FORMAT_VERSION = "cpc-profile", 1
LEAST_CARDS = 20
_DIGITS = 3

Figures = dict[str, float]
Curves = dict[str, list[tuple[float, float]]]


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    portfolio_cards: float  # the figures may describe a sample of these
    breaches_set_aside: int
    figures: Figures
    curves: Curves
    segments: list[Figures]
    signature: dict[str, dict[str, Figures]]  # method, merchant size, quantile

    def to_document(self) -> dict[str, Any]:
        content = self.model_dump(mode="json")
        return content | {"checksum": hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]}

    @classmethod
    def load(cls, path: Path) -> "Profile":
        again = "Make it again with `cpc profile`."
        try:
            document = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise CpcError(f"{path} is damaged, or is not JSON ({error}). {again}") from None
        require(isinstance(document, dict) and document.get("kind") == KIND, f"{path} is not a cpc profile. {again}")
        version = document.get("format_version")
        require(
            version == FORMAT_VERSION,
            f"{path} has format_version {version}, and this cpc reads {FORMAT_VERSION}. Upgrade cpc.",
        )
        try:
            profile = cls.model_validate(document)
        except ValidationError as error:
            problem = error.errors()[0]
            raise CpcError(
                f"{path} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}. {again}"
            ) from None
        require(
            profile.to_document()["checksum"] == document.get("checksum"),
            f"{path} was edited: its figures don't match its checksum. {again} To change a figure, edit the twin.",
        )
        return profile


def rounded(value: Any) -> Any:
    """Every number to three significant digits, too few to show one card's part in it."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.{_DIGITS}g}")
