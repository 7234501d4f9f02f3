"""The form that each argument of `cpc.screen` must have, so that a slip in a notebook is met with an example."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from cpc.detection.candidate import plain_value
from cpc.errors import CpcError, require, suggestion
from cpc.scenario.settings import Scenario

_WHOLE_NUMBERS = {"worlds": 40, "seed": 1, "top_k": 5, "training_worlds": 40, "tuning_worlds": 20, "threads": 4}
_NUMBERS = {"victims": 10, "confidence": 0.95, "timeout": 60}
_DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl", ".gz", ".zip")
_SWITCHES = ("vary", "race", "as_of", "false_alerts")
_OPTIONAL = ("worlds", "training_worlds", "tuning_worlds", "victims", "timeout", "threads")


def check_numbers(**given: Any) -> None:
    """Each must be a number or a switch, as its name says."""
    for name, value in given.items():
        if name in _SWITCHES:
            _require_form(isinstance(plain_value(value), bool), name, value, "True or False")
        elif value is not None or name not in _OPTIONAL:
            kind, what = (Integral, "a whole number") if name in _WHOLE_NUMBERS else (Real, "a number")
            form = f"{what}, such as {name}={(_WHOLE_NUMBERS | _NUMBERS)[name]}"
            if name == "victims":
                form += ". For several, give sweep={'victims': [5, 10, 20]}"
            _require_form(isinstance(value, kind) and not isinstance(value, bool), name, value, form)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise CpcError(f"screen has no argument '{name}'. {suggestion(name, known)}")


def checked_scenarios(name: str, given: Any) -> list[Any]:
    sources = [] if given is None else list(given) if _is_list(given) else [given]
    for source in sources:
        form = "a built-in name such as 'issuer', the path of a TOML file, or a list of them"
        _require_form(isinstance(source, str | Path | Scenario), name, given, form)
        require(
            isinstance(source, Scenario) or Path(source).suffix.lower() not in _DATA_SUFFIXES,
            f"{source} is not a scenario. To screen on transactions, pass them as --background or --data.",
        )
    return sources


def checked_methods(given: Any) -> list[Any] | Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    return list(given) if isinstance(given, list | tuple) else sorted(given, key=str) if _is_set(given) else [given]


def checked_overrides(given: Any) -> dict[str, Any]:
    given = {} if given is None else given
    _require_form(_has_text_keys(given), "overrides", given, "a dict, such as overrides={'consumers.count': 5000}")
    return {key: plain_value(value) for key, value in given.items()}


def checked_sweep(given: Any) -> dict[str, list[Any]]:
    given, form = {} if given is None else given, "a list for each setting, such as sweep={'victims': [5, 10, 20]}"
    _require_form(_has_text_keys(given) and all(map(_is_list, given.values())), "sweep", given, form)
    sweep: dict[str, list[Any]] = {key: [] for key in given}
    for key, values in given.items():
        for value in map(plain_value, values):
            if value not in sweep[key]:
                sweep[key].append(value)
    _require_form(all(sweep.values()), "sweep", given, form)
    return sweep


def check_path(name: str, given: Any) -> None:
    _require_form(given is None or isinstance(given, str | Path), name, given, f"a folder, such as {name}='results'")


def _require_form(is_right: bool, name: str, value: Any, form: str) -> None:
    require(is_right, f"{name} is {value!r:.80}. Give {form}.")


def _has_text_keys(given: Any) -> bool:
    return isinstance(given, Mapping) and all(isinstance(key, str) for key in given)


def _is_list(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Scenario)


def _is_set(given: Any) -> bool:
    return isinstance(given, set | frozenset)
