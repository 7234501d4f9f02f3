"""Adds the innocent merchant that misleads the simple methods in the source, if the twin has none like it.

One merchant with a dozen unlucky or cheated customers can outscore a small breach. A profile may not describe it, but
its trial rates show the effect, so the twin is given a merchant that has the same effect.
"""

import itertools

import numpy as np

from cpc.seeds import stream
from cpc.tables import scalar
from cpc.twin.distance import distance, trial_figures
from cpc.twin.document import Figures
from cpc.twin.measuring import Measured
from cpc.twin.parameters import InnocentMerchant

_VICTIMS = (4, 6, 8, 11, 15, 20, 28, 40, 56)
_SHARES_HIT = (0.06, 0.15, 0.35, 0.8)  # of its customers
_WEEKS = (1, 4, np.inf)
_MOST_OF_ALL_VICTIMS = 0.5
_COST_OF_VICTIMS = 0.2  # of its share of all victims, since it takes them from the measured kinds of fraud
_WORTH_ADDING = 0.8  # it must bring the distance between the trial rates down to this share
_MOST_TRAFFIC = 0.1


def misleading_merchant(twin: Measured) -> InnocentMerchant | None:
    """The best of a grid, each tried by adding its victims to one world's counts."""
    profile = twin.parameters.profile
    targets = trial_figures(profile)
    if not targets:
        return None
    counts, days, cards = twin.trials[0].counts, int(profile.figures["days"]), profile.figures["cards"]
    best, least = None, _WORTH_ADDING * distance(targets, twin.figures)
    for victims, hit, length in itertools.product(_VICTIMS, _SHARES_HIT, _WEEKS):
        if victims > _MOST_OF_ALL_VICTIMS * profile.victims:
            break
        weeks = int(min(length, max(days // 7, 1)))
        first_week = (days // 7 - weeks) // 2
        merchants = counts.merchants_giving(victims, hit, weeks)
        scores = counts.breached(merchants, hit, range(first_week, first_week + weeks), stream(0, "innocent")).scores()
        found = distance(targets, _mean([world.scores.rates(scores.to_numpy()) for world in twin.trials]))
        found += _COST_OF_VICTIMS * victims / profile.victims
        if found < least:
            purchases = scalar(counts.whole["transactions"][merchants].mean())
            visits_each = max(purchases * 7 * weeks / days / counts.customers_in(weeks)[merchants].mean(), 1)
            share = min(purchases / scalar(counts.whole["transactions"].sum()), _MOST_TRAFFIC)
            rate = 1 - (1 - hit) ** (1 / visits_each)
            best, least = InnocentMerchant(share, 7 * weeks, rate, 1_000 * victims / cards), found
    return best


def _mean(worlds: list[Figures]) -> Figures:
    return {name: sum(world[name] for world in worlds) / len(worlds) for name in worlds[0]}
