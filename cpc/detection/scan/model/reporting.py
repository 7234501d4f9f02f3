"""How much of each tick's fraud an export shows. Claims come late, and some exports round the dates of fraud."""

import numpy as np

from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.model.intervals import Episodes
from cpc.tables import Array

_LEAST_CLAIMS = 10
_LEAST_SHARE = 0.02  # so that a fraud on the last day is never impossible
_LONGEST_WAIT = 120
_MISSED = 5  # episodes that were due and did not come, from which the claims are taken to have stopped
_HEAPED = 4  # days that frauds are rounded to have at least this many times as much as the others


def reported_share(episodes: Episodes, timeline: Timeline, today: int) -> Array:
    """For each tick, the share of its fraud that has been claimed by now.

    It is above 1 on days to which other days' frauds are dated. Every cause's hazard is multiplied by it, so none gains
    from predicting those days.
    """
    share = np.ones(timeline.length)
    if timeline.in_hours or len(episodes) < _LEAST_CLAIMS:
        return share
    is_dated = ~np.isnan(episodes.report_days)
    if is_dated.sum() >= _LEAST_CLAIMS:
        share = _from_claims(episodes.tick[is_dated], episodes.report_days[is_dated], timeline.length)
    counts = np.bincount(episodes.tick, minlength=timeline.length)
    is_heap = _days_rounded_to(counts, timeline)
    others = np.where(is_heap, 0, counts)
    if others.any():
        share = share * others.sum() / counts.sum()
        unclaimed = slice(_last_claimed_tick(others, share, today) + 1, None)
        usual = others[: unclaimed.start].sum() / share[: unclaimed.start].sum()
        share[unclaimed] = others[unclaimed].sum() / usual / max(len(share[unclaimed]), 1)
    else:
        share[:] = 0
    share[is_heap] = counts[is_heap] / counts.mean()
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


def _days_rounded_to(counts: Array, timeline: Timeline) -> Array:
    """Marks the day of the week or of the month, if any, on which frauds heap up time after time."""
    dates = timeline.dates(np.arange(timeline.length))
    day, weekday = dates.dt.day().to_numpy(), dates.dt.weekday().to_numpy()
    regular_days = [
        (dates == dates.dt.month_end()).to_numpy(),
        *(day == number for number in range(1, 29)),
        *(weekday == number for number in range(1, 8)),
    ]
    is_regular = max(regular_days, key=lambda marked: counts[marked].sum() - _HEAPED * counts.mean() * marked.sum())
    heaps, others = np.sort(counts[is_regular]), counts[~is_regular]
    # One heap alone may be a dump, so the second largest decides.
    if len(heaps) > 1 and heaps[-2] >= _HEAPED * (others.mean() + np.sqrt(others.mean())) and heaps[-2] >= _HEAPED:
        return is_regular
    return np.zeros(len(counts), bool)


def _last_claimed_tick(counts: Array, share: Array, today: int) -> int:
    """Claims may stop before the purchases do, or run on after them. Later ticks hold at most some stray rows."""
    last_fraud = int(np.flatnonzero(counts)[-1])
    if last_fraud <= today:
        weekly = np.bincount(np.arange(last_fraud + 1) // 7, counts[: last_fraud + 1])
        due = np.median(weekly) / 7 * share[last_fraud + 1 :].sum()
        return last_fraud if due >= _MISSED else today
    # The log likelihood ratio of the usual rate against a scatter, for the ticks from today up to each later one.
    usual = max(counts[: today + 1].sum(), 1) / share[: today + 1].sum()
    later = slice(today + 1, None)
    gain = -counts[later] * np.log(_LEAST_SHARE) - usual * share[later] * (1 - _LEAST_SHARE)
    return today + int(np.argmax(np.append(0, np.cumsum(gain))))
