"""What the issuer learns of the fraud, and the cards that it closes."""

from dataclasses import dataclass

import numpy as np

from cpc.compiled import kernel
from cpc.scenario.settings import Issuer
from cpc.simulation.clock import NEVER
from cpc.simulation.delays import draw_delays
from cpc.simulation.frauds import CAUSES, Frauds
from cpc.tables import DAY_SECONDS, Array

MAX_CARDS_PER_CONSUMER = 8


@dataclass(frozen=True)
class Outcome:
    """The fraud that took place, in order of consumer and time, and when cards were replaced."""

    frauds: Frauds
    reported: Array  # NEVER for fraud that is unreported when the data ends
    reissued_consumer: Array
    reissued_at: Array
    refused: Frauds  # thieves' attempts on cards that had been closed

    def card_count_before(self, consumer: Array, second: Array) -> Array:
        """How many of each consumer's cards had been closed by then."""
        closings = self.reissued_consumer << 32 | self.reissued_at
        consumer = consumer.astype(np.int64)
        return np.searchsorted(closings, consumer << 32 | second, "right") - np.searchsorted(closings, consumer << 32)


def report_delays(issuer: Issuer, count: int, rng: np.random.Generator) -> Array:
    return draw_delays(issuer.report_delay_days, issuer.report_delay_shape, issuer.report_delay_curve, count, rng)


def report_times(frauds: Frauds, issuer: Issuer, rng: np.random.Generator) -> Array:
    episodes = frauds.episode.max(initial=-1) + 1
    claimed = frauds.claimable & (rng.random(len(frauds)) >= issuer.missed_purchases)
    noticed = np.full(episodes, NEVER)
    np.minimum.at(noticed, frauds.episode[claimed], frauds.second[claimed])
    noticed += (report_delays(issuer, episodes, rng) * DAY_SECONDS).astype(int)
    detected = (rng.random(episodes) < issuer.detected)[frauds.episode] | (frauds.cause == CAUSES.index("false-claim"))
    return np.where(detected & claimed, np.maximum(noticed[frauds.episode], frauds.second), NEVER)


def settle(frauds: Frauds, issuer: Issuer, end: int, rng: np.random.Generator) -> Outcome:
    # One purchase is fraud at most once; where causes coincide, the earlier part (a breach) keeps it.
    added = frauds.row < 0
    kept = np.concatenate(
        [np.flatnonzero(~added)[np.unique(frauds.row[~added], return_index=True)[1]], np.flatnonzero(added)]
    )
    frauds = frauds[kept[np.lexsort((frauds.second[kept], frauds.consumer[kept]))]]
    reported = report_times(frauds, issuer, rng)
    reported[reported >= end] = NEVER
    if not issuer.reissue:
        return Outcome(frauds, reported, np.empty(0, np.int64), np.empty(0, np.int64), Frauds.joined([]))
    alive, closes_at = _close_cards(frauds.consumer, frauds.second, frauds.stolen_at.astype(np.int64), reported, NEVER)
    closing = closes_at < NEVER
    refused = frauds[~alive & (frauds.row < 0)]
    return Outcome(frauds[alive], reported[alive], frauds.consumer[closing], closes_at[closing], refused)


@kernel
def _close_cards(consumer: Array, second: Array, stolen_at: Array, reported: Array, never: int) -> tuple[Array, Array]:
    """Which frauds find their card still open, and the closing time that each card's earliest report sets."""
    alive, closes_at = np.empty(len(consumer), np.bool_), np.empty(len(consumer), np.int64)
    pending, last_closed, cards = -1, -never, 1
    for fraud in range(len(consumer)):
        if fraud and consumer[fraud] != consumer[fraud - 1]:
            pending, last_closed, cards = -1, -never, 1
        if pending >= 0 and second[fraud] >= closes_at[pending]:
            pending, last_closed, cards = -1, closes_at[pending], cards + 1
        alive[fraud], closes_at[fraud] = stolen_at[fraud] >= last_closed, never
        if alive[fraud] and reported[fraud] < never and cards < MAX_CARDS_PER_CONSUMER:
            pending = fraud if pending < 0 else pending
            closes_at[pending] = min(closes_at[pending], reported[fraud] + 1)
    return alive, closes_at
