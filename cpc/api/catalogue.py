"""cpc.scenarios"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cpc.api.results import Result, run_record
from cpc.scenario.catalogue import builtin_description, builtin_names, builtin_text
from cpc.scenario.loading import load_scenario, to_toml


@dataclass(frozen=True)
class Catalogue(Result):
    """The built-in scenarios.

    Attributes:
        scenarios: A row for each, with its `name` and `description`.
        text: The TOML of the one that was asked for, or None.
    """

    scenarios: pl.DataFrame
    text: str | None

    def _content(self) -> dict[str, Any]:
        return {"scenarios": self.scenarios.to_dicts(), "text": self.text}


def scenarios(name: str | None = None, *, complete: bool = False) -> Catalogue:
    """List the built-in scenarios, or give one as TOML.

    Args:
        name: The one to give. Without it, all are listed.
        complete: Give every setting, and not only those in the scenario's own file.
    """
    text = None if name is None else builtin_text(name)
    if name and complete:
        text = to_toml(load_scenario(name))
    names = [name] if name else builtin_names()
    table = pl.DataFrame({"name": names, "description": [builtin_description(name) for name in names]})
    return Catalogue(run_record("duckdb", {"name": name}), table, text)
