"""A leak's dates as a card network wants them: days with purchases, and how far each end may be off."""

from typing import Any

import numpy as np

from cpc.detection.scan.causes.leak import captured
from cpc.detection.scan.data.portfolio import Portfolio
from cpc.detection.scan.model.hazards import Fit, SiteCause
from cpc.detection.scan.model.likelihood import quantiles
from cpc.tables import Array

_RANGE = (0.05, 0.95)
_MAY_BE_OPEN = 0.3  # the probability from which a leak is marked as still open
_GONE_QUIET = 5  # a site that has missed this many of its usual trading days has stopped


def is_still_open(fit: Fit, portfolio: Portfolio) -> bool:
    assert fit.posterior is not None
    trading = _trading_ticks(fit)
    missed = (portfolio.today - trading[-1]) * len(trading) / (np.ptp(trading) + 1)
    reaches_today = fit.posterior.likelihood.grid.windows[:, 1] >= portfolio.today
    return bool(fit.posterior.windows[reaches_today].sum() > _MAY_BE_OPEN and missed < _GONE_QUIET)


def leak_dates(fit: Fit, portfolio: Portfolio) -> dict[str, Any]:
    assert fit.posterior is not None
    trading, windows = _trading_ticks(fit), fit.posterior.likelihood.grid.windows
    starts, ends = (quantiles(ticks, fit.posterior.windows, _RANGE) for ticks in windows.T)
    start = _on_or_after(trading, fit.start)
    end = max(_on_or_before(trading, fit.end), start)
    ticks = {
        "window_start": start,
        "window_end": end,
        "start_earliest": min(_on_or_after(trading, starts[0]), start),
        "start_latest": int(np.clip(_on_or_after(trading, starts[1]), start, end)),
        "end_earliest": int(np.clip(_on_or_before(trading, ends[0]), start, end)),
        "end_latest": max(_on_or_before(trading, ends[1]), end),
    }
    dates = {name: portfolio.timeline.date(tick) for name, tick in ticks.items()}
    return dates | {"still_open": is_still_open(fit, portfolio)}


def _trading_ticks(fit: Fit) -> Array:
    """Those with a purchase that the leak could have captured."""
    assert isinstance(fit.cause, SiteCause)
    return np.flatnonzero(np.bincount(captured(fit.covered(fit.cause.visits), fit.capture).tick))


def _on_or_after(trading: Array, tick: int) -> int:
    return int(trading[min(int(np.searchsorted(trading, tick)), len(trading) - 1)])


def _on_or_before(trading: Array, tick: int) -> int:
    return int(trading[max(int(np.searchsorted(trading, tick, "right")) - 1, 0)])
