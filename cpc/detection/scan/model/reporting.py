"""Claims come late, so the last weeks of an export show only part of their fraud."""

import numpy as np

from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.model.intervals import Episodes
from cpc.tables import Array

_LEAST_CLAIMS = 10
_LEAST_SHARE = 0.02  # so that a fraud on the last day is never impossible
_LONGEST_WAIT = 120


def reported_share(episodes: Episodes, timeline: Timeline, today: int) -> Array:
    """For each tick, the share of its fraud that has been claimed by now."""
    share = np.ones(timeline.length)
    if timeline.in_hours or len(episodes) < _LEAST_CLAIMS:
        return share
    is_dated = ~np.isnan(episodes.report_days)
    if is_dated.sum() >= _LEAST_CLAIMS:
        share = _from_claims(episodes.tick[is_dated], episodes.report_days[is_dated], timeline.length)
    # Fraud that stops dead before the data does, where five episodes were due, has not been claimed yet.
    quiet_from = episodes.tick.max() + 1
    weekly = np.bincount(episodes.tick // 7)
    if np.median(weekly) / 7 * share[quiet_from:].sum() >= 5:
        share[quiet_from:] = 0
    share[today + 1 :] = 0  # only a scatter of rows is there
    return np.maximum(share, _LEAST_SHARE)


def _from_claims(tick: Array, wait: Array, length: int) -> Array:
    """Lynden-Bell's estimate of the wait's distribution, which allows for recent frauds' showing only short waits."""
    wait = np.clip(wait, 0, _LONGEST_WAIT).astype(int)
    now = max(length - 1, int(np.quantile(tick + wait, 0.99)))  # the claims may run on after the purchases
    longest_visible = np.clip(now - tick, wait, _LONGEST_WAIT)
    claims = np.bincount(wait, minlength=_LONGEST_WAIT + 1)
    out_of_sight = np.bincount(longest_visible + 1, minlength=_LONGEST_WAIT + 2)[:-1]
    comparable = np.cumsum(claims - out_of_sight)  # claims that waited at most this long, and could have waited so long
    shorter = 1 - claims / (comparable + 1)
    within = np.append(np.cumprod(shorter[::-1])[::-1][1:], 1)
    return within[np.minimum(now - np.arange(length), _LONGEST_WAIT)]
