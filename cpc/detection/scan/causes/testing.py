"""Card testing: thieves try a stolen card at one merchant, and the small charge goes undisputed.

The visit is then a sign of the coming fraud and not its source. So testing explains a visit and adds no hazard: its
victims are still there for the leak that they came from to explain. Its evidence is a leak's, with two differences.
It is weighed beside no other cause, and a victim counts for more the less likely its holder was to shop there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpc.detection.scan.causes.leak import DELAY_SPREADS, MEDIAN_DELAYS, captured, possible_captures
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.delays import AfterVisit
from cpc.detection.scan.model.exposure import NEVER, Exposure
from cpc.detection.scan.model.hazards import Fit, Model, SiteCause
from cpc.detection.scan.model.intervals import RiskIntervals
from cpc.detection.scan.model.kinds import averaged, fit_kinds
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.settings import PRIORS
from cpc.tables import Array

_MEAN_LEADS = 0.7 * 1.7 ** np.arange(6)
_USUAL_LEAD, _LEAD_SPREAD = 2, 1  # from a test to the fraud: lognormal, as the priors of a leak are
_SMALL = 0.25  # of what the merchant usually charges
_MOST_OF_THE_TIME = 0.6
_LULL = 21  # a test is at a merchant that the card has not used for this many ticks


class _Prior(NamedTuple):
    """The chance that a test site has this sign, and is used throughout the data, or else only for a while."""

    throughout: float
    for_a_while: float


_SMALL_AMOUNTS = _Prior(0.3, 0.1)
_NO_SIGN = _Prior(0.6, 0.0002)  # for a while and with no sign, it is far more often a fast breach


def testing_grid(leaks: grids.Grid, reported: Array) -> grids.Grid:
    """A leak's windows, and one for the whole period. The priors of the two sorts each sum to one."""
    whole = [0, len(reported) - 1]
    windows, place = np.unique(np.vstack([leaks.windows, whole]), axis=0, return_inverse=True)
    prior = np.bincount(place, np.append(leaks.window_prior, 0))
    prior[place[-1]] = 1
    # Thieves wait at random, or keep to a schedule.
    at_random = grids.lognormal_weights(_MEAN_LEADS, _USUAL_LEAD, _LEAD_SPREAD) / 2
    scheduled = replace(PRIORS, dump_share=0.5, delay=_USUAL_LEAD, delay_spread=_LEAD_SPREAD)
    leads = (
        AfterVisit.exponential(_MEAN_LEADS, at_random, reported),
        grids.visit_delays(MEDIAN_DELAYS[:5], DELAY_SPREADS, reported, scheduled),
    )
    return grids.Grid(windows, prior, leads, *grids.intensities(0.001, median=0.1, spread=2.5))


@dataclass(eq=False)
class Testing(SiteCause):
    kind = "testing"
    adds_hazard = False

    grid: grids.Grid
    prior: float
    affinity: Array  # per episode: how many times as likely as others its card was to shop here
    intervals: RiskIntervals

    def fit(self, model: Model) -> Fit:
        so_far = model.hazard * self.affinity
        is_whole = np.ptp(self.grid.windows, axis=1) == model.intervals.length - 1
        # A merchant that traded only for a while can't show that the pattern goes on throughout.
        is_whole &= len(self.visits) > 0 and np.ptp(self.visits.tick) > _MOST_OF_THE_TIME * model.intervals.length
        fits = {}
        for prior, chance, likelihood in self._hypotheses:
            fit = fit_kinds(self, likelihood, model, so_far=so_far, window_factors=np.where(is_whole, *prior))
            fits[fit] = self.prior * chance
        return replace(averaged(fits), shops=self.visits.shops)

    def beside(self, sources: Sequence[Fit], tests: Fit) -> Testing:
        """The same, allowing that the cards which these causes exposed may tend to shop here anyway.

        Otherwise two shops with the same customers would pass for a leak and the place where its cards are tested.
        """
        intervals, source = self.intervals, np.zeros(self.intervals.card.max() + 1, int)
        for number, fit in enumerate(sources, 1):
            source[intervals.card[fit.exposure.interval[fit.exposed]]] = number
        then = self.visits.where((tests.start <= self.visits.tick) & (self.visits.tick <= tests.end))
        shared = np.where(source[intervals.victims] > 0, affinity(then, source, intervals), 0)
        return replace(self, affinity=np.maximum(self.affinity, shared))

    @cached_property
    def _hypotheses(self) -> list[tuple[_Prior, float, Likelihood]]:
        """For each sign that tests may show and each entry mode that they may be made in: priors and likelihood."""
        visits, found = self.visits, []
        signs = {_NO_SIGN: np.ones(len(visits), bool), _SMALL_AMOUNTS: _is_small(visits)}
        for prior, has_sign in signs.items():
            for capture, chance in possible_captures(visits.mode[has_sign]).items():
                rows = Exposure.of(captured(visits.where(has_sign), capture), self.intervals)
                rows = rows.where((rows.previous == NEVER) | (rows.tick - rows.previous > _LULL))
                each_counts = replace(rows, previous=np.full_like(rows.previous, NEVER))
                found.append((prior, chance, Likelihood(each_counts, self.grid)))
        return found


def affinity(visits: Visits, class_of_card: Array, intervals: RiskIntervals) -> Array:
    """Per episode: how many times as often as others the clean cards of its card's class made these visits."""
    is_honest = ~np.isin(visits.card, intervals.victims)
    share = np.bincount(class_of_card, intervals.activity[: len(class_of_card)])
    seen = np.bincount(class_of_card[visits.card[is_honest]], minlength=len(share))
    return ((seen + 1) / (seen.sum() * share / share.sum() + 1))[class_of_card[intervals.victims]]


def _is_small(visits: Visits) -> Array:
    """A small sum on the same day as a usual one, such as a fuel pump's pre-authorisation, is the holder's."""
    amounts = visits.amount[visits.amount > 0]
    is_small = visits.amount < _SMALL * (np.median(amounts) if len(amounts) else 0)
    day = visits.card.astype(np.int64) << 32 | visits.tick
    return is_small & ~np.isin(day, day[~is_small])
