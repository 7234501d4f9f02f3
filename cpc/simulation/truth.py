"""What really happened in a world. No detector is ever given this."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cpc.simulation.merchants import NONE
from cpc.simulation.plan import Plan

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
}


@dataclass(frozen=True)
class Truth:
    breaches: pl.DataFrame
    exposed: pl.DataFrame
    frauds: pl.DataFrame
    roles: pl.DataFrame  # innocent merchants that are there to mislead

    @classmethod
    def of(cls, places: list[tuple], exposed: pl.DataFrame, frauds: pl.DataFrame, roles: pl.DataFrame) -> "Truth":
        """With each breach's counts of exposed cards and of victims that the issuer knows of."""
        breaches = pl.DataFrame(places, _BREACHES, orient="row")
        for name, cards in (("exposed_cards", exposed), ("victims", frauds.filter("reported"))):
            counts = cards.group_by("breach").agg(pl.col("card").n_unique().cast(pl.Int64).alias(name))
            breaches = breaches.join(counts, on="breach", how="left", maintain_order="left")
            breaches = breaches.with_columns(pl.col(name).fill_null(0))
        return cls(breaches, exposed.join(breaches, on="breach", how="semi", maintain_order="left"), frauds, roles)

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for field in fields(self):
            getattr(self, field.name).write_parquet(folder / f"{field.name}.parquet")


def gather_truth(plan: Plan, exposed: list[pl.DataFrame], frauds: list[pl.DataFrame]) -> Truth:
    scenario, labels, merchants = plan.population.scenario, plan.labels, plan.population.merchants
    breaches = []
    for number, leak in enumerate(plan.leaks):
        first, breach = leak.merchants[0], leak.settings
        if breach.false_lead:
            continue
        terminal = None if leak.terminal is None else labels.terminal[labels.first_terminal[first] + leak.terminal]
        chain = None if merchants.chain[first] == NONE else labels.chain[merchants.chain[first]]
        place = (number, breach.kind, labels.merchant[leak.merchants].tolist(), terminal, chain)
        breaches.append((*place, *leak.dates(scenario.end)))
    first_pinned = len(merchants) - len(scenario.pinned_shares)
    gangs = [plan.gang, *(leak.gang for leak in plan.leaks)]
    roles = {
        "giant": first_pinned + np.arange(len(scenario.merchants.giants)),
        "niche": plan.backdrop.niches,
        "rogue": plan.backdrop.rogues,
        "false-lead": np.array([m for leak in plan.leaks if leak.settings.false_lead for m in leak.merchants], int),
    }
    if scenario.thieves.tested:
        roles["testing"] = np.concatenate([gang.test_merchants for gang in gangs])
    if scenario.background.yearly_rate or any(breach.fraud_rate is None for breach in scenario.breaches):
        roles["cash-out"] = np.concatenate([gang.outlets for gang in gangs])
    listed = [(merchant, role) for role, members in roles.items() for merchant in labels.merchant[np.unique(members)]]
    return Truth.of(
        breaches,
        pl.concat(exposed, rechunk=True),
        pl.concat(frauds, rechunk=True),
        pl.DataFrame(listed, {"merchant": pl.Int32, "role": pl.String}, orient="row"),
    )
