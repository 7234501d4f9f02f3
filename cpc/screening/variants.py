"""The scenarios of one run: each one named, at each value of a sweep."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpc.errors import require
from cpc.scenario.catalogue import trap_names
from cpc.scenario.loading import ScenarioSource, load_scenario
from cpc.scenario.settings import Scenario
from cpc.simulation.world import check_fits_memory

SUITE, CONTROL = "traps", "skimmer"
MAX_VARIANTS = 1_000


@dataclass(frozen=True, eq=False)
class Variant:
    scenario: Scenario
    swept: dict[str, Any]

    @property
    def name(self) -> str:
        return self.scenario.name

    @property
    def breach_count(self) -> int:
        return self.scenario.breach_count

    @property
    def cards(self) -> int:
        return self.scenario.consumers.count

    @property
    def victims_asked(self) -> float | None:
        """In all, if every breach is placed by its victims."""
        total = 0.0
        for breach in self.scenario.breaches:
            if breach.false_lead:
                continue
            if breach.victims is None:
                return None
            total += np.geomspace(breach.victims, breach.victims_up_to or breach.victims, breach.count).sum()
        return round(float(total), 1) or None

    @property
    def label(self) -> str:
        return " ".join([self.scenario.name, *(f"{key}={value}" for key, value in self.swept.items())])


def variants_of(
    sources: Sequence[ScenarioSource],
    overrides: Mapping[str, Any],
    victims: float | None,
    sweep: Mapping[str, Sequence[Any]],
) -> list[Variant]:
    sources = list(
        dict.fromkeys(
            name for source in sources for name in ([CONTROL, *trap_names()] if source == SUITE else [source])
        )
    )
    count = len(sources) * math.prod(map(len, sweep.values()))
    require(count <= MAX_VARIANTS, f"That makes {count:,} scenarios; the limit is {MAX_VARIANTS:,}.")
    variants, names = [], list[str]()
    for source in sources:
        name = load_scenario(source, overrides).name
        names.append(
            str(source) if name in names and not isinstance(source, Scenario) else name + "'" * names.count(name)
        )
        for values in itertools.product(*sweep.values()):
            swept = dict(zip(sweep, values, strict=True))
            changes = {**overrides, **swept, "name": names[-1]}
            sized = changes.pop("victims", victims)
            scenario = load_scenario(source, changes)
            if sized is not None:
                require(
                    isinstance(sized, int | float) and 0 < sized < 1e9, f"victims is {sized}; give a number above 0."
                )
                scenario = scenario.with_victims(sized)
            check_fits_memory(scenario)
            variants.append(Variant(scenario, swept))
    return variants
