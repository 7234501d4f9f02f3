"""Many worlds' walks, summed up per policy."""

from contextlib import closing
from typing import Any

from cpc.bandits.policies import NamedPolicy
from cpc.intervals import mean_interval
from cpc.review.choosing import Chooser
from cpc.review.walk import ORACLE, Costs, Outcome, Walk
from cpc.scenario.settings import Scenario
from cpc.seeds import derive
from cpc.simulation.world import generate_world
from cpc.text import counted

Row = dict[str, Any]


def replay_world(
    scenario: Scenario, policies: list[NamedPolicy], chooser: Chooser, costs: Costs, number: int
) -> dict[str, Outcome]:
    seed = derive(chooser.seed, "world", number)
    walk = Walk(scenario, generate_world(scenario, seed), Chooser(chooser.budget, chooser.least_chance, seed), costs)
    with closing(walk.engine):
        return {policy.name: walk.under(policy) for policy in policies} | {ORACLE: walk.under_oracle()}


def summarise(worlds: list[dict[str, Any]]) -> list[Row]:
    """Best first, the oracle last. Regret, and the gains over greedy and random, are paired by world."""

    def gap(one: str, other: str) -> Row | None:
        if one == other != ORACLE or other not in worlds[0]:
            return None
        return mean_interval(world[one]["net_saving"] - world[other]["net_saving"] for world in worlds)

    rows = [
        {"policy": policy, "worlds": len(worlds)}
        | {
            name: mean_interval((world[policy][name] for world in worlds), nonnegative=name != "net_saving")
            for name in worlds[0][policy]
        }
        | {"regret": gap(ORACLE, policy), "over_greedy": gap(policy, "greedy"), "over_random": gap(policy, "random")}
        for policy in worlds[0]
    ]
    return sorted(rows, key=lambda row: (row["policy"] == ORACLE, -row["net_saving"]["mean"]))


def conclusion(rows: list[Row]) -> str:
    best = rows[0]
    if best["net_saving"]["mean"] <= 0:
        return "No policy saves more than it costs here."
    sentence = (
        f"{best['policy']} saves the most: {best['net_saving']['mean']:,.0f} net per world, over "
        f"{counted(best['worlds'], 'world')}."
    )
    if best["over_greedy"] and best["worlds"] > 1:
        sentence += (
            " It clearly beats greedy." if best["over_greedy"]["low"] > 0 else " It can't be told apart from greedy."
        )
    return sentence
