"""Each part of `scan` that the gate must guard: the scenario likeliest to miss it, and how to switch it off."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import numpy as np
import polars as pl

from cpc.detection.protocol import Method, Ranking, Settings
from cpc.detection.scan.method import scan
from cpc.detection.scan.settings import BUDGET, PRIORS, Budget
from cpc.engine.base import Engine


@dataclass(frozen=True)
class Part:
    likeliest_case: str
    priors: Mapping[str, float] = field(default_factory=dict)
    patches: Mapping[str, object] = field(default_factory=dict)  # for parts that no prior removes
    budget: Budget = BUDGET

    @property
    def scan_without_it(self) -> Method:
        def run(engine: Engine, settings: Settings) -> Ranking:
            with ExitStack() as stack:
                for target, replacement in self.patches.items():
                    stack.enter_context(patch(f"cpc.detection.scan.{target}", replacement))
                return scan(engine, settings, replace(PRIORS, **self.priors), self.budget)

        return Method("scan", run)


PARTS = {
    "risk from a card's activity": Part("busy-cards", patches={"model.background._regress": lambda even, _: even.risk}),
    "waves in a community": Part("regional-wave", {"waves": 0}),
    "standing risks": Part("niche in one town", {"standing_risks": 0}),
    "card testing": Part("card-testing", {"test_sites": 0}),
    "merchants that cheat their customers": Part(
        "rogue-merchant",
        patches={"causes.own_customers._kind": lambda _: pl.lit("cash-out"), "causes.leak._CHEATING": 0},
    ),
    "explaining away": Part(
        "neighbours",
        patches={"model.hazards.Model.explained": property(lambda model: np.zeros(len(model.own_customers)))},
        budget=Budget(causes=4),  # it would accept hundreds, and take minutes over each world
    ),
    "groups": Part("a chain of small shops", {"group_leaks": 0}),
    "terminals": Part("one of 60 terminals", {"terminal_leaks": 0}),
    "entry modes": Part("a faint pump skimmer", patches={"data.portfolio.read_modes": lambda _: {}}),
}
