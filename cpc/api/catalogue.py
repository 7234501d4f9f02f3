"""cpc.scenarios"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cpc.api.results import Result, run_record
from cpc.scenario.catalogue import builtin_description, builtin_names, builtin_text
from cpc.scenario.loading import load_scenario, to_toml


@dataclass(frozen=True)
class Catalogue(Result):
    scenarios: pl.DataFrame  # name, description
    text: str | None  # the TOML of the one that was asked for

    def _content(self) -> dict[str, Any]:
        return {"scenarios": self.scenarios.to_dicts(), "text": self.text}


def scenarios(name: str | None = None, *, complete: bool = False) -> Catalogue:
    """List the built-in scenarios, or give one as TOML: its own file, or with `complete` every setting."""
    text = None if name is None else builtin_text(name)
    if name and complete:
        text = to_toml(load_scenario(name))
    names = [name] if name else builtin_names()
    table = pl.DataFrame({"name": names, "description": [builtin_description(name) for name in names]})
    return Catalogue(run_record("duckdb", {"name": name}), table, text)
