"""From a name or a TOML file, and overrides, to a checked scenario."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import ValidationError

from cpc.decoding import read_text
from cpc.errors import CpcError, check_version, require, suggestion
from cpc.scenario.catalogue import builtin_names, builtin_text
from cpc.scenario.settings import FORMAT_VERSION, Scenario, Section

ScenarioSource = str | Path | Scenario
_PLACEMENTS = ("share", "size_rank", "victims")


def load_scenario(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
    if isinstance(source, Scenario):
        label, settings = source.name, source.model_dump(mode="json", exclude_none=True)
    else:
        label, settings = str(source), _read(source)
    for key, value in (overrides or {}).items():
        _override(settings, key.split("."), value, key)
    try:
        return Scenario.model_validate(settings)
    except ValidationError as error:
        raise CpcError(f"{label}: {_explain(error)}") from None


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    return {key: _typed(value) for key, value in _split(assignments, "--set", "key.path=value")}


def parse_sweeps(assignments: Sequence[str]) -> dict[str, list[Any]]:
    return {key: list(map(_typed, values.split(","))) for key, values in _split(assignments, "--sweep", "key=a,b,c")}


def _split(assignments: Sequence[str], option: str, form: str) -> Iterator[tuple[str, str]]:
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        require(equals, f"{option} {assignment}: write it as {form}.")
        yield key.strip(), value


def _typed(text: str) -> Any:
    """A value typed on the command line: TOML where it parses, else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return text.strip()


def to_toml(scenario: Scenario, complete: bool = True) -> str:
    settings = scenario.model_dump(exclude_none=True, exclude_defaults=not complete)
    return tomli_w.dumps({"format_version": FORMAT_VERSION} | settings)


def _read(source: str | Path) -> dict[str, Any]:
    path = Path(source)
    is_file = str(source) not in builtin_names() and (path.is_file() or path.suffix == ".toml")
    try:
        settings = tomllib.loads(read_text(path) if is_file else builtin_text(str(source)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CpcError(f"{source} is not valid TOML: {error}. `cpc scenarios dunning` prints an example.") from None
    check_version(settings.get("format_version", FORMAT_VERSION), FORMAT_VERSION, source)
    require(
        settings.keys() - {"format_version", "name", "description"},
        f"{source} holds no settings. `cpc scenarios dunning` prints an example.",
    )
    settings.setdefault("name", path.stem)
    if (base := settings.pop("extends", None)) is None:
        return settings
    require(
        base in builtin_names(), f"{source}: extends must name a built-in. {suggestion(str(base), builtin_names())}"
    )
    return _merged(_read(base), settings)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in base if isinstance(base[key], dict) and isinstance(changes.get(key), dict)}
    return base | changes | {key: _merged(base[key], changes[key]) for key in both}


def _override(node: Any, path: list[str], value: Any, key: str) -> None:
    head, *rest = path
    if isinstance(node, list) and not head.isdigit():
        require(bool(node), f"--set {key}: the scenario has no such entry to change.")
        for item in node:
            _override(item, path, value, key)
    elif isinstance(node, list):
        require(int(head) < len(node), f"--set {key}: there are {len(node)} entries, numbered from 0.")
        if rest:
            _override(node[int(head)], rest, value, key)
        else:
            node[int(head)] = value
    elif not isinstance(node, dict):
        raise CpcError(f"--set {key}: '{head}' lies below a plain value. docs/settings.md lists the settings.")
    elif rest:
        is_list = head in ("breaches", "waves", "niches", "rogues", "gangs", "bin_attacks", "categories")
        _override(node.setdefault(head, [] if is_list else {}), rest, value, key)
    else:
        if head in _PLACEMENTS and "leak_start" in node:  # a new placement replaces the old one
            for placement in (*_PLACEMENTS, "victims_up_to"):
                node.pop(placement, None)
        node[head] = value


def _explain(error: ValidationError) -> str:
    # A misspelt key also makes the right one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        *parents, name = problem["loc"]
        return f"unknown setting '{key}'. {suggestion(str(name), _section_at(parents).model_fields)}"
    if problem["type"] == "missing":
        return f"{key} is required. Add it."
    if problem["type"] == "value_error":
        return f"{key + ': ' if key else ''}{problem['msg'].removeprefix('Value error, ')}."
    return f"{key} is {str(problem['input'])[:60]}, but {problem['msg'].replace('Input', 'it', 1)}."


def _section_at(path: Sequence[str | int]) -> type[Section]:
    section: Any = Scenario
    for name in path:
        section = get_args(section)[0] if isinstance(name, int) else section.model_fields[name].annotation
    return section
