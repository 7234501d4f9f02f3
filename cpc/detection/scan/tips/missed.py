"""How large a leak could have been missed: an upper limit, from the likelihood of the cards that stayed clean."""

import math

import numpy as np

from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.grids import Grid
from cpc.detection.scan.model.hazards import Model
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.unsearched import EveryHypothesis
from cpc.detection.tips import Missed
from cpc.tables import Array

_RULED_OUT = math.log(20)  # a size is ruled out where the data is 20 times as likely at another, or with no leak
_INTENSITIES = np.geomspace(1e-5, 8, 100)
_SEEN = 0.75  # a leak can be judged once this share of its fraud should be known


def largest_missed(exposure: Exposure, windows: Array, grid: Grid, model: Model, portfolio: Portfolio) -> Missed:
    """The worst case among these windows. Those that are too recent to judge are left out, but for the first."""
    horizon = max(_last_tick_seen(grid, model), windows[0, 1])
    unseen_after = portfolio.timeline.date(horizon) if windows[:, 1].max() > horizon else None
    windows = windows[windows[:, 1] <= horizon]
    grid = Grid(windows, np.ones(len(windows)), grid.delays, _INTENSITIES, np.ones(len(_INTENSITIES)))
    gains = EveryHypothesis(Likelihood(exposure, grid), model).gains

    # Per window and intensity, the log likelihood ratio averaged over the delays.
    delay_prior = grid.log_prior - np.logaddexp.reduce(grid.log_prior, axis=0)
    by_size = np.logaddexp.reduce(gains + delay_prior[:, :, None], axis=0)
    is_possible = by_size > np.maximum(by_size.max(axis=1, keepdims=True), 0) - _RULED_OUT
    shares = -np.expm1(-np.where(is_possible, _INTENSITIES, _INTENSITIES[0]).max(axis=1))
    first_visits = np.where(exposure.is_later, 0, exposure.weight)
    cards = np.array([round(float(first_visits[exposure.within(*window)].sum())) for window in windows])
    worst = int((shares * cards).argmax())
    victims = math.ceil(shares[worst] * cards[worst])
    first, last = (portfolio.timeline.date(tick) for tick in windows[worst])
    share = round(victims / int(cards[worst]), 4) if victims else 1.0
    return Missed(victims, int(cards[worst]), share, (last - first).days + 1, unseen_after)


def _last_tick_seen(grid: Grid, model: Model) -> int:
    after_visit, length = grid.delays[0], model.intervals.length
    visit = np.arange(length)
    known = after_visit.known(visit, visit + 1, np.full(length, length)) @ after_visit.prior / after_visit.prior.sum()
    return int(np.flatnonzero(known >= _SEEN).max(initial=0))
