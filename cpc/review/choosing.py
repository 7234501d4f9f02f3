"""Chooses a day's checks from the leads, within a budget."""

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
class Chooser:
    """The noise in its choices is seeded by the date, so a list holds still within a day."""

    budget: int  # checks a day
    least_chance: float  # the probability of a leak at which a check starts to pay
    seed: int

    def __post_init__(self) -> None:
        require(0 <= self.budget <= 10_000, f"--budget is {self.budget}; give 0 to 10,000.")
        require(
            0 <= self.least_chance < 1, f"--least-chance is {self.least_chance}; give a probability from 0 to below 1."
        )

    def choose(self, leads: list[Lead], policy: Policy, today: date) -> list[Lead]:
        """The policy's own choice from all the leads, which is what a replay measures."""
        rng = stream(self.seed, "queue", today)
        return self._extended([], _dithered(leads, rng), policy, rng)

    def choose_strong_first(self, leads: list[Lead], policy: Policy, today: date) -> list[Lead]:
        """Alerts, then near misses. Long shots get only the places that are left once all of those are listed."""
        rng = stream(self.seed, "queue", today)
        alerts = [lead for lead in leads if lead.is_alert]
        near_misses = [lead for lead in leads if not (lead.is_alert or lead.is_long_shot)]
        long_shots = [lead for lead in leads if lead.is_long_shot]
        chosen = self._extended([], alerts, policy, rng)
        chosen.sort(key=lambda lead: -lead.suspect["score"])
        chosen = self._extended(chosen, _dithered(near_misses, rng), policy, rng)
        if len(chosen) < len(alerts) + len(near_misses):
            return chosen
        return self._extended(chosen, _dithered(long_shots, rng), policy, rng)

    def _extended(
        self, chosen: list[Lead], waiting: list[Lead], policy: Policy, rng: np.random.Generator
    ) -> list[Lead]:
        """One group or town gets at most half the list, unless its alerts are all that is left to check."""
        chosen = list(chosen)
        for only_alerts in (False, True):
            while len(chosen) < self.budget:
                offered = [lead for lead in waiting if lead.is_alert] if only_alerts else self._varied(waiting, chosen)
                if not offered:
                    break
                index = policy.choose(Options([lead.option for lead in offered], self.least_chance), rng)
                if index is None:
                    break
                chosen.append(offered[index])
                waiting = [lead for lead in waiting if lead is not offered[index]]
        return chosen

    def _varied(self, waiting: list[Lead], chosen: list[Lead]) -> list[Lead]:
        taken = Counter(place for lead in chosen for place in lead.neighbourhoods)
        most = max(self.budget // 2, 1)
        return [lead for lead in waiting if all(taken[place] < most for place in lead.neighbourhoods)]


def _dithered(leads: list[Lead], rng: np.random.Generator) -> list[Lead]:
    """Sorted by log rank plus noise, each with the guess of the lead whose place it takes. Alerts stay on top."""
    alerts = [lead for lead in leads if lead.is_alert]
    rest = [lead for lead in leads if not lead.is_alert]
    order = np.argsort(np.log(np.arange(len(rest)) + 1) + rng.normal(0, _DITHER, len(rest)))
    moved = (
        replace(rest[old], option=replace(rest[old].option, guess=rest[new].option.guess))
        for new, old in enumerate(order)
    )
    return [*alerts, *moved]
