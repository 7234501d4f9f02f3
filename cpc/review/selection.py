"""Today's checks: the same code for an analyst's queue and for a replay."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from cpc.bandits.protocol import Options, Policy
from cpc.errors import require
from cpc.review.leads import Lead
from cpc.seeds import stream

_DITHER = 0.3  # the standard deviation of the noise on log rank


@dataclass(frozen=True)
class Desk:
    budget: int
    least_chance: float  # of a breach, for a check to pay
    seed: int

    def __post_init__(self) -> None:
        require(0 <= self.budget <= 10_000, f"--budget is {self.budget}; give 0 to 10,000.")
        require(0 <= self.least_chance < 1, f"--least-chance is {self.least_chance}; give a chance from 0 to below 1.")

    def choose(self, leads: list[Lead], policy: Policy, today: date) -> list[Lead]:
        """The noise is seeded by the date, so the list holds still within a day."""
        rng = stream(self.seed, "queue", today)
        waiting, chosen = _dithered(leads, rng), list[Lead]()
        taken: Counter[object] = Counter()
        # One chain or town gets at most half the list, unless its alerts are all that is left to check.
        for flood_allowed in (False, True):
            while len(chosen) < self.budget:
                offered = [
                    lead
                    for lead in waiting
                    if (
                        lead.suspect["alert"]
                        if flood_allowed
                        else all(taken[near] < max(self.budget // 2, 1) for near in lead.neighbourhoods)
                    )
                ]
                index = (
                    policy.choose(Options([lead.option for lead in offered], self.least_chance), rng)
                    if offered
                    else None
                )
                if index is None:
                    break
                chosen.append(offered[index])
                taken.update(offered[index].neighbourhoods)
                waiting = [lead for lead in waiting if lead is not offered[index]]
        return chosen


def _dithered(leads: list[Lead], rng: np.random.Generator) -> list[Lead]:
    """Near misses swap places, and guesses, by log rank plus noise. Alerts stay on top."""
    alerts = [lead for lead in leads if lead.suspect["alert"]]
    rest = [lead for lead in leads if not lead.suspect["alert"]]
    order = np.argsort(np.log(np.arange(len(rest)) + 1) + rng.normal(0, _DITHER, len(rest)))
    moved = (
        replace(rest[old], option=replace(rest[old].option, guess=rest[new].option.guess))
        for new, old in enumerate(order)
    )
    return [*alerts, *moved]
