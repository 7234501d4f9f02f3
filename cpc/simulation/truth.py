"""What really happened in a world. No detector is ever given this."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cpc.scenario.settings import Scenario
from cpc.simulation.breaches import Leak
from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Plan
from cpc.tables import Array

Place = dict[str, Any]
_BREACHES: dict[str, Any] = {
    "breach": pl.Int64,
    "kind": pl.String,
    "merchants": pl.List(pl.Int32),
    "terminal": pl.Int32,
    "chain": pl.Int32,
    "leak_start": pl.Date,
    "leak_end": pl.Date,
    "exploit_start": pl.Date,
    "exploit_end": pl.Date,
    "terminals": pl.List(pl.Int32),
    "processor": pl.Int32,
    "entry_modes": pl.List(pl.String),
    "fraud": pl.String,
}
SHOPS = pl.Schema({"merchant": pl.Int32(), "shop": pl.Int32()})


@dataclass(frozen=True)
class Truth:
    breaches: pl.DataFrame
    exposed: pl.DataFrame
    frauds: pl.DataFrame
    roles: pl.DataFrame  # innocent merchants that are there to mislead
    shops: pl.DataFrame  # each id of a shop that has several, with the lowest of them as `shop`

    @classmethod
    def of(
        cls, places: list[Place], exposed: pl.DataFrame, frauds: pl.DataFrame, roles: pl.DataFrame, shops: pl.DataFrame
    ) -> Truth:
        """With each breach's counts of exposed cards and of victims that the issuer knows of."""
        breaches = pl.DataFrame(places, _BREACHES)
        for name, cards in (("exposed_cards", exposed), ("victims", frauds.filter("reported"))):
            counts = cards.group_by("breach").agg(pl.col("card").n_unique().cast(pl.Int64).alias(name))
            breaches = breaches.join(counts, on="breach", how="left", maintain_order="left")
            breaches = breaches.with_columns(pl.col(name).fill_null(0))
        exposed = exposed.join(breaches, on="breach", how="semi", maintain_order="left")
        return cls(breaches, exposed, frauds, roles, shops)

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for field in fields(self):
            getattr(self, field.name).write_parquet(folder / f"{field.name}.parquet")


def describe(number: int, leak: Leak, ids: Array, scenario: Scenario) -> Place:
    """A breach's row of the truth, at the merchants with these ids."""
    breach = leak.settings
    dates = zip(("leak_start", "leak_end", "exploit_start", "exploit_end"), leak.dates(scenario), strict=True)
    what = {"kind": breach.kind, "entry_modes": list(breach.entry_modes) or None, "fraud": breach.fraud}
    return {"breach": number, "merchants": ids.tolist(), **what, **dict(dates)}


def gather_truth(plan: Plan, exposed: list[pl.DataFrame], frauds: list[pl.DataFrame]) -> Truth:
    places = [_place(plan, number, leak) for number, leak in enumerate(plan.leaks) if not leak.settings.false_lead]
    exposures, causes = pl.concat(exposed, rechunk=True), pl.concat(frauds, rechunk=True)
    return Truth.of(places, exposures, causes, _roles(plan), _shops(plan))


def _place(plan: Plan, number: int, leak: Leak) -> Place:
    scenario, labels, merchants = plan.population.scenario, plan.labels, plan.population.merchants
    place, first = describe(number, leak, labels.ids_of(leak.merchants), scenario), leak.merchants[0]
    if leak.settings.kind == "terminal":
        terminals = labels.terminals_of(first, leak.settings.terminals).tolist()
        place |= {"terminal": terminals[0], "terminals": terminals}
    if merchants.chain[first] != NONE and leak.settings.kind != "processor":
        place["chain"] = labels.chain[merchants.chain[first]]
    if leak.settings.kind == "processor":
        place["processor"] = labels.processor[merchants.processor[first]]
    return place


def _shops(plan: Plan) -> pl.DataFrame:
    labels = plan.labels
    has_several = np.diff(labels.first_id)[labels.owners] > 1
    shared = pl.DataFrame({"merchant": labels.merchant[has_several], "owner": labels.owners[has_several]})
    return shared.select("merchant", shop=pl.col("merchant").min().over("owner")).sort("shop", "merchant")


def _roles(plan: Plan) -> pl.DataFrame:
    scenario, labels, merchants = plan.population.scenario, plan.labels, plan.population.merchants
    first_pinned = len(merchants) - len(scenario.pinned_shares)
    others = [
        *(outside.gang for outside in plan.background_plan.gangs),
        *(attack.gang for attack in plan.guesses.attacks),
    ]
    gangs = [plan.gang, *(leak.gang for leak in plan.leaks), *others]
    roles = {
        "giant": first_pinned + np.arange(len(scenario.merchants.giants)),
        "niche": plan.background_plan.niches,
        "rogue": plan.background_plan.rogues,
        "false-lead": np.array([m for leak in plan.leaks if leak.settings.false_lead for m in leak.merchants], int),
        "bin-attack": np.array([attack.merchant for attack in plan.guesses.attacks], int),
    }
    if scenario.thieves.tested:
        roles["testing"] = np.concatenate([gang.test_merchants for gang in gangs])
    if others or scenario.background.yearly_rate or any(breach.fraud_rate is None for breach in scenario.breaches):
        roles["cash-out"] = np.concatenate([gang.outlets for gang in gangs])
    listed = [(merchant, role) for role, members in roles.items() for merchant in labels.ids_of(np.unique(members))]
    return pl.DataFrame(listed, {"merchant": pl.Int32, "role": pl.String}, orient="row")
