"""The built-in scenario files."""

import tomllib
from pathlib import Path

from cpc.errors import CpcError, suggestion

_PACKAGED = Path(__file__).with_name("builtin")
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "scenarios"


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def trap_names() -> list[str]:
    """The scenarios that each show one way to fool a detector."""
    return [name for name in builtin_names() if builtin_description(name).startswith("Trap:")]


def builtin_text(name: str) -> str:
    if name not in builtin_names():
        raise CpcError(f"'{name}' is neither a file nor a built-in scenario. {suggestion(name, builtin_names())}")
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def builtin_description(name: str) -> str:
    return str(tomllib.loads(builtin_text(name))["description"])
