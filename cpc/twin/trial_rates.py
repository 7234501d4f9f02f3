"""Trial rates: how often each simple method would rank a breach of each size first."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.detection.scores import SCORES
from cpc.scenario.settings import Breach
from cpc.seeds import stream
from cpc.tables import Array
from cpc.twin.counts import Counts, TrialMerchants
from cpc.twin.document import Figures, TrialRates

TRIAL_VICTIMS = (5, 10, 20, 40, 80)
_NEARLY = 0.7  # a size is possible if those merchants give this share of its victims


class TrialScores(NamedTuple):
    """Each array's axes are the breach's size, the trial and the method."""

    breached: Array
    innocent: Array  # the highest score of any other merchant
    possible: list[int]  # the sizes for which the portfolio has large enough merchants

    @classmethod
    def of(cls, counts: Counts, breach: Breach, days: int) -> TrialScores:
        """Of breaches like this one, of each size."""
        weeks = weeks_of(days // 5, (breach.leak_end - breach.leak_start).days + 1)
        with_victims = Counts(counts.whole, counts.weekly.filter(pl.col("victims") > 0))
        customers = counts.customers_in(weeks)
        breached, innocent, possible = [], [], []
        for victims in TRIAL_VICTIMS:
            merchants = TrialMerchants.nearest(customers, victims / breach.used)
            breached.append(counts.breached(merchants, breach.used, weeks, stream(0, "trials")).scores().to_numpy())
            innocent.append(with_victims.after_breach_elsewhere(victims).scores().max().to_numpy())
            if np.median(merchants.customers) * breach.used >= _NEARLY * victims:
                possible.append(victims)
        return cls(np.array(breached), np.array(innocent), possible)

    def rates(self, rival: Array | float = -np.inf) -> Figures:
        """How often each method ranks the breach first; beside one more innocent merchant, if its scores are given."""
        first = (self.breached > np.maximum(self.innocent, rival)).mean(axis=1)
        return {
            trial_name(method, f"{victims} victims"): first[size, number]
            for number, method in enumerate(SCORES)
            for size, victims in enumerate(TRIAL_VICTIMS)
        }

    def by_method(self) -> TrialRates:
        """For the possible sizes, in steps of 0.05."""
        rates, sizes = self.rates(), [f"{victims} victims" for victims in self.possible]
        return {method: {size: round(20 * rates[trial_name(method, size)]) / 20 for size in sizes} for method in SCORES}


def trial_name(method: str, size: str) -> str:
    return f"{method} at {size}"


def weeks_of(first_day: int, days: int) -> range:
    first = round(first_day / 7)
    return range(first, first + max(round(days / 7), 1))
