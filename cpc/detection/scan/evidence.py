"""The evidence that a set of cards met more fraud than the others, for every leak window at one site."""

import math
from typing import NamedTuple

import numpy as np

from cpc.compiled import kernel
from cpc.detection.scan.hypotheses import Periods
from cpc.detection.scan.spells import MOST_SPELLS, Baseline, Spells
from cpc.detection.scan.visits import Visits
from cpc.tables import Array

NO_EVIDENCE = -30.0
LEAST_LEAK, LEAST_RIVAL = 2.0, 1.2  # the smallest rises in risk that count
# The prior on the log of the rise is normal: 4 to 70 times is usual.
LOG_RISE_MEAN, LOG_RISE_VARIANCE = 2.8, 2.0


class Outcome(NamedTuple):
    """When exposed cards met the raised risk: from `start` up to `stop`, on the calendar or since each one's visit."""

    since_visit: bool
    start: int
    stop: int


class Evidence(NamedTuple):
    log_factors: Array  # per window, averaged over the outcomes
    outcomes: Array  # per window, the likeliest

    def outcome(self, window: int) -> Outcome:
        since_visit, start, stop = map(int, self.outcomes[window])
        return Outcome(bool(since_visit), start, stop)


def weigh(
    visits: Visits,
    spells: Spells,
    baseline: Baseline,
    scale: float,
    windows: Array,
    periods: tuple[Periods, Periods],
    anchors: Array | None = None,
    least: float = LEAST_LEAK,
) -> Evidence:
    """`periods` are dumps, counted from each window's anchor (by default its end), and delays since the visit.

    `scale` is how many cards without fraud each sampled one stands for.
    """
    return Evidence(
        *_weigh(
            (visits.tick, visits.spell, visits.previous),
            (spells.enters, spells.leaves, spells.risk, spells.weight, spells.following, spells.card_has_fraud),
            (baseline.hazard, baseline.cumulative, baseline.all_observed, baseline.all_expected),
            np.column_stack([windows, windows[:, 1] if anchors is None else anchors]).astype(np.int64),
            (*periods[0], *periods[1]),
            float(scale),
            least,
        )
    )


@kernel
def log_factor(observed: float, expected: float, all_observed: float, all_expected: float, least: float) -> float:
    """The log Bayes factor for a rise of `least` times or more, by Laplace's approximation.

    It is conditional on all fraud in the period, so neither a bad month nor the breach's own size biases it.
    """
    if (
        observed < 0.5
        or not 0 < expected < 0.999 * all_expected
        or observed * all_expected <= 1.05 * expected * all_observed
    ):
        return NO_EVIDENCE
    share, others = expected / all_expected, max(all_observed - observed, 0) + 0.5
    rise = max(observed * (1 - share) / (share * others), least)
    log_rise, information = math.log(rise), observed * others / (observed + others)
    ratio = observed * log_rise - max(all_observed, observed) * math.log1p((rise - 1) * share)
    surprise = (log_rise - LOG_RISE_MEAN) ** 2 / (LOG_RISE_VARIANCE + 1 / information)
    return max(ratio - 0.5 * (surprise + math.log1p(LOG_RISE_VARIANCE * information)), NO_EVIDENCE)


@kernel
def _exposures(
    visits: tuple, spells: tuple, cumulative: Array, delays: Array, scale: float, first: int, last: int
) -> tuple:
    """What each visit from `first` to `last` adds, worked out once for all the windows that hold it.

    Most cards stay at risk to the end with no fraud, and add just their `plain` risk. The others have a row per
    spell in `special`: since, until, risk, weight, then the victims and the expected victims before each delay.
    """
    tick, spell, _ = visits
    enters, leaves, risks, weights, following, has_fraud = spells
    plain, rows = np.zeros(len(tick)), np.zeros(len(tick) + 1, np.int64)
    special, count = np.empty((MOST_SPELLS * (last - first), 4 + 2 * len(delays))), 0
    for row in range(first, last):
        visit, visitor = tick[row], spell[row]
        for _ in range(MOST_SPELLS):
            risk = risks[visitor] * (1 if has_fraud[visitor] else scale)
            since, until = max(visit + 1, enters[visitor]), leaves[visitor] + 1
            if until == len(cumulative) - 1 and since == visit + 1 and weights[visitor] == 0:
                plain[row] = risk
            elif since < until:
                special[count, 0], special[count, 1], special[count, 2], special[count, 3] = (
                    since,
                    until,
                    risk,
                    weights[visitor],
                )
                for edge, delay in enumerate(delays):
                    special[count, 4 + edge] = weights[visitor] * (until <= visit + delay)
                    special[count, 4 + len(delays) + edge] = risk * cumulative[min(max(visit + delay, since), until)]
                count += 1
            visitor = following[visitor]
            if visitor < 0:
                break
        rows[row + 1] = count
    return plain, rows, special


@kernel
def _weigh(
    visits: tuple, spells: tuple, baseline: tuple, windows: Array, periods: tuple, scale: float, least: float
) -> tuple[Array, Array]:
    tick, _, previous = visits
    hazard, cumulative, all_observed, all_expected = baseline
    dump_edges, dump_prior, delay_edges, delay_prior = periods
    length, delays, last_end = len(hazard), len(delay_edges), 0
    for number in range(len(windows)):
        last_end = max(last_end, windows[number, 1])
    first_at = np.zeros(length + 2, np.int64)  # the first row at or after each tick
    for visit in tick:
        first_at[visit + 1] += 1
    for day in range(length + 1):
        first_at[day + 1] += first_at[day]
    plain, rows, special = _exposures(
        visits, spells, cumulative, delay_edges, scale, first_at[windows[0, 0]], first_at[last_end + 1]
    )

    log_factors, outcomes = np.full(len(windows), NO_EVIDENCE), np.zeros((len(windows), 3), np.int64)
    risk_change, struck = np.zeros(length + 1), np.zeros(length + 1)
    # For each family of periods, the victims and the expected victims before each edge.
    by_dump, by_delay = np.zeros(2 * len(dump_edges)), np.zeros(2 * delays)
    found, visit = 0.0, 0
    for number in range(len(windows)):
        start, end, anchor = windows[number, 0], windows[number, 1], windows[number, 2]
        if number == 0 or start != windows[number - 1, 0]:  # otherwise this window extends the last one
            found, visit = 0.0, start
            risk_change[:], struck[:], by_delay[:] = 0, 0, 0
        while visit <= end:
            risk = 0.0
            for row in range(first_at[visit], first_at[visit + 1]):
                if previous[row] < start:
                    risk += plain[row]
                    for part in range(rows[row], rows[row + 1]):
                        since, until = int(special[part, 0]), int(special[part, 1])
                        risk_change[since] += special[part, 2]
                        risk_change[until] -= special[part, 2]
                        struck[until - 1] += special[part, 3]
                        found += special[part, 3]
                        for place in range(2 * delays):
                            by_delay[place] += special[part, 4 + place]
            risk_change[visit + 1] += risk
            for edge, delay in enumerate(delay_edges):
                by_delay[delays + edge] += risk * cumulative[min(visit + delay, length)]
            visit += 1
        if found < 0.5:
            continue

        day, at_risk, victims_so_far, expected_so_far = start, 0.0, 0.0, 0.0
        for edge, gap in enumerate(dump_edges):
            while day < min(anchor + gap, length):
                at_risk += risk_change[day]
                victims_so_far, expected_so_far = victims_so_far + struck[day], expected_so_far + at_risk * hazard[day]
                day += 1
            by_dump[edge], by_dump[len(dump_edges) + edge] = victims_so_far, expected_so_far

        best, total = NO_EVIDENCE, 1.0
        for family in range(2):
            edges, log_prior, sums = (
                (delay_edges, delay_prior, by_delay) if family else (dump_edges, dump_prior, by_dump)
            )
            earliest, latest = (start, end) if family else (anchor, anchor)
            for first in range(len(edges)):
                opens = min(earliest + edges[first], length)
                term = NO_EVIDENCE
                for last in range(first + 1, len(edges)):
                    if earliest + edges[last - 1] < length:  # periods that run past the data's end are all alike
                        closes = min(latest + edges[last], length)
                        term = log_factor(
                            sums[last] - sums[first],
                            sums[len(edges) + last] - sums[len(edges) + first],
                            all_observed[closes] - all_observed[opens],
                            all_expected[closes] - all_expected[opens],
                            least,
                        )
                    weighted = term + log_prior[first, last]
                    if weighted > best:
                        best, total = weighted, total * math.exp(best - weighted) + 1
                        shift = 0 if family else anchor
                        outcomes[number, 0], outcomes[number, 1] = family, shift + edges[first]
                        outcomes[number, 2] = shift + edges[last]
                    elif term > NO_EVIDENCE and weighted > best - 15:
                        total += math.exp(weighted - best)
        log_factors[number] = best + math.log(total)
    return log_factors, outcomes
