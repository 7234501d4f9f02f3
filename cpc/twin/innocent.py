"""Adds the innocent merchant that misleads the simple methods in the source, if the twin has none like it.

One merchant with a dozen unlucky or cheated customers can outscore a small breach. A profile may not describe it, but
its trial rates show the effect, so the twin is given a merchant that has the same effect.
"""

import itertools
import math
from contextlib import closing
from dataclasses import replace

from cpc.ingest.standard import engine_on
from cpc.seeds import derive, stream
from cpc.simulation.world import generate_world
from cpc.tables import scalar
from cpc.twin.building import plain_scenario
from cpc.twin.counts import TrialMerchants
from cpc.twin.distance import distance, trial_figures
from cpc.twin.document import Figures
from cpc.twin.measuring import Measured, mean_figures
from cpc.twin.parameters import InnocentMerchant, Parameters
lazy from cpc.detection.scan.overview import overview

_VICTIMS = (4, 6, 8, 11, 15, 20, 28, 40, 56)
_SHARES_HIT = (0.06, 0.15, 0.35, 0.8)  # of its customers
_WEEKS = (1, 4, math.inf)
_MOST_OF_ALL_VICTIMS = 0.5
_COST_OF_VICTIMS = 0.2  # of its share of all victims, since it takes them from the measured kinds of fraud
_WORTH_ADDING = 0.8  # it must bring the distance between the trial rates down to this share
_MOST_TRAFFIC = 0.1
_SCANNED_WORLDS = 2


def misleading_merchant(twin: Measured, seed: int) -> InnocentMerchant | None:
    """The one that brings the twin's trial rates nearest to the profile's, among those that `scan` sees through.

    The profile left out whatever `scan` alerted on, so the source's merchant was no alert, and the twin's can't be.
    """
    targets = trial_figures(twin.parameters.profile)
    if not targets:
        return None
    period = max(int(twin.parameters.profile.figures["days"]) // 7, 1)
    lengths = sorted({int(min(weeks, period)) for weeks in _WEEKS})
    middles = [range((period - weeks) // 2, (period + weeks) // 2) for weeks in lengths]
    nearest = [min(tried) for weeks in middles if (tried := _tried(twin, targets, weeks))]
    worth_adding = _WORTH_ADDING * distance(targets, twin.figures)
    for cost, merchant in sorted(nearest):
        if cost < worth_adding and not _raises_an_alert(replace(twin.parameters, innocent=merchant), seed):
            return merchant
    return None


def _tried(twin: Measured, targets: Figures, weeks: range) -> list[tuple[float, InnocentMerchant]]:
    """A grid of merchants that mislead in these weeks, each with the distance that its victims would leave."""
    profile, counts, tried = twin.parameters.profile, twin.trials[0].counts, []
    days, cards = profile.figures["days"], profile.figures["cards"]
    customers, length = counts.customers_in(weeks), 7 * len(weeks)
    possible = [victims for victims in _VICTIMS if victims <= _MOST_OF_ALL_VICTIMS * profile.victims]
    for victims, hit in itertools.product(possible, _SHARES_HIT):
        merchants = TrialMerchants.nearest(customers, victims / hit)
        scores = counts.breached(merchants, hit, weeks, stream(0, "innocent")).scores()
        rates = mean_figures([world.scores.rates(scores.to_numpy()) for world in twin.trials])
        cost = distance(targets, rates) + _COST_OF_VICTIMS * victims / profile.victims

        purchases = scalar(counts.whole["transactions"][merchants.rows].mean())
        visits_each = max(purchases * length / days / merchants.customers.mean(), 1)
        share = min(purchases / scalar(counts.whole["transactions"].sum()), _MOST_TRAFFIC)
        rate = 1 - (1 - hit) ** (1 / visits_each)
        tried.append((cost, InnocentMerchant(share, length, rate, 1_000 * victims / cards)))
    return tried


def _raises_an_alert(parameters: Parameters, seed: int) -> bool:
    for number in range(_SCANNED_WORLDS):
        world = generate_world(plain_scenario(parameters), derive(seed, "alerts", number))
        with closing(engine_on(world.transactions)) as engine:
            if overview(engine).breaches:
                return True
    return False
