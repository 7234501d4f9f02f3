"""cpc.replay"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import ComputeOptions, as_list, compute_from
from cpc.api.results import ReportedResult, run_record
from cpc.bandits.policies import POLICIES, PolicySource, find_policy
from cpc.engine.opening import open_mapper
from cpc.errors import require
from cpc.progress import tracked
from cpc.review.choosing import Chooser
from cpc.review.replays import conclusion, replay_world, summarise
from cpc.review.walk import ORACLE, Costs
from cpc.scenario.loading import ScenarioSource, load_scenario
from cpc.screening.experiment import MAX_WORLDS
from cpc.simulation.world import check_fits_memory
lazy from cpc.report.replays import replay_page


@dataclass(frozen=True)
class Replay(ReportedResult):
    """The result of `replay`. docs/review.md describes the measures.

    Attributes:
        rows: The measures of each policy, best first, and then those of the oracle.
    """

    command = "replay"

    rows: list[dict[str, Any]]

    @property
    def results(self) -> pl.DataFrame:
        """One row per policy. Each measure is a struct of mean, low and high."""
        return pl.DataFrame(self.rows[:-1], infer_schema_length=None)

    @property
    def conclusion(self) -> str:
        """Which policy saves the most, in a sentence or two."""
        return conclusion(self.rows)

    def report(self) -> str:
        return replay_page(self.conclusion, self.rows, self.run)

    def _content(self) -> dict[str, Any]:
        return {"conclusion": self.conclusion, "results": self.rows[:-1], "oracle": self.rows[-1]}


def replay(
    scenario: ScenarioSource,
    policies: PolicySource | Sequence[PolicySource] = defaults.REPLAYED_POLICIES,
    *,
    worlds: int = defaults.REPLAYED_WORLDS,
    budget: int = defaults.BUDGET,
    check_cost: float = defaults.CHECK_COST,
    reissue_cost: float = defaults.REISSUE_COST,
    typical_loss: float = defaults.LOSS_PER_FRAUD,
    least_chance: float = defaults.LEAST_CHANCE,
    every: int = defaults.SCORING_DAYS,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    **options: Unpack[ComputeOptions],
) -> Replay:
    """Walk simulated worlds through the review queue, and count what each policy saves.

    Args:
        scenario: A built-in scenario's name, or a TOML file.
        policies: The policies to compare: names, .py files or classes. "all" stands for every built-in one.
        worlds: How many worlds to simulate.
        budget: The most checks a day.
        check_cost: The cost of one check.
        reissue_cost: The cost of replacing one card.
        typical_loss: The loss on one fraud, where the world has no amounts.
        least_chance: The probability of a leak below which a check doesn't pay.
        every: The days between two scorings of the data.
        seed: The same seed gives the same result.
        overrides: Settings of the scenario to change, such as {"consumers.count": 5000}.
        out: A folder for the report.
        **options: Where it runs: `engine`, `threads`, `memory_limit` and `master`.
    """
    settings, compute = load_scenario(scenario, overrides), compute_from(options)
    check_fits_memory(settings)
    chosen = [
        find_policy(source)
        for source in dict.fromkeys(
            name for given in as_list(policies) for name in (POLICIES if given == "all" else [given])
        )
    ]
    names = [policy.name for policy in chosen]
    require(len({*names, ORACLE}) == len(names) + 1 > 1, f"Give policies of different names, none of them '{ORACLE}'.")
    require(1 <= worlds <= MAX_WORLDS, f"--worlds is {worlds}; give 1 to {MAX_WORLDS:,}.")
    chooser, costs = Chooser(budget, least_chance, seed), Costs(check_cost, reissue_cost, typical_loss, every)
    Replay.check_out(out)
    with open_mapper(compute) as mapper:
        walked = list(
            tracked(mapper(partial(replay_world, settings, chosen, chooser, costs), range(worlds)), "Replaying", worlds)
        )
    record = {
        "scenario": settings.name,
        "set": dict(overrides or {}),
        "policies": names,
        "worlds": worlds,
        "budget": budget,
    }
    result = Replay(
        run_record(compute.engine, record | {"least_chance": least_chance, "costs": asdict(costs)}, seed),
        summarise(walked),
    )
    if out is not None:
        result.write(out)
    return result
