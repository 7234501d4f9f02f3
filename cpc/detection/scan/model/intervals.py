"""Who is at risk, and when. A risk interval is a card's time up to a fraud episode, or up to the end."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from cpc.compiled import kernel
from cpc.detection.entry_modes import Mode, fraud_kind
from cpc.detection.scan.data.sites import NONE
from cpc.tables import Array

_BURST_EDGES = np.array([1, 3, 7, 14, 22])  # the waits between frauds at which an episode may be cut
_QUIET_TICKS, _QUIET_GAPS = 21, 4  # a card is taken as closed once silent this long, and for this many usual gaps
KIND_OF_MODE = np.array([fraud_kind(mode) for mode in Mode])


@dataclass(frozen=True)
class Episodes:
    """A run of frauds on one card counts once."""

    interval: Array  # the risk interval that it ended
    tick: Array
    moment: Array  # of its first fraud
    kind: Array  # that of its last fraud, since the first is often only a test
    shop: Array  # where its first fraud took place, or NONE
    report_days: Array  # until that fraud was claimed, or NaN
    of_fraud: Array  # per fraud, and not per episode: the episode that it belongs to
    gap: int  # frauds at most this far apart are one episode

    def __len__(self) -> int:
        return len(self.tick)


@dataclass(frozen=True)
class RiskIntervals:
    """Card i's first interval is interval i. A card that is still used after an episode begins another."""

    card: Array
    enters: Array  # the first tick at risk
    leaves: Array  # the last, which for a victim is that of the fraud
    following: Array  # the card's next interval, or NONE
    episode: Array  # the episode that ended it, or NONE
    activity: Array  # the card's purchases per tick
    remote_share: Array  # of its purchases, those made without presenting it
    episodes: Episodes
    length: int

    @classmethod
    def of(cls, cards: pl.DataFrame, frauds: pl.DataFrame, length: int, today: int | None = None) -> RiskIntervals:
        """`frauds` are in order of card and time. They may run on after `today`, when the purchases end."""
        today = length - 1 if today is None else today
        count, first, last = len(cards), cards["first"].to_numpy(), cards["last"].to_numpy()
        card, tick = frauds["card"].to_numpy(), frauds["tick"].to_numpy()
        honest = cards["n"].to_numpy() - np.bincount(card, minlength=count)
        activity = _activity(honest, np.maximum(np.minimum(last, today) - first, 0) + 1.0)
        gap = episode_gap(card, tick, activity / cards["n"].sum(), last)

        begins = (np.diff(card, prepend=-1) > 0) | (np.diff(tick, prepend=0) > gap)
        ends = np.roll(begins, -1)
        victim, resumes = card[begins], tick[ends] + gap + 1
        goes_on = resumes <= last[victim]
        next_interval = np.where(goes_on, count + np.cumsum(goes_on) - 1, NONE)
        is_first_episode = np.diff(victim, prepend=-1) > 0
        ended = np.where(is_first_episode, victim, np.roll(next_interval, 1))

        owner = np.concatenate([np.arange(count), victim[goes_on]]).astype(np.int32)
        enters = np.concatenate([first, resumes[goes_on]]).astype(np.int32)
        silence = np.maximum(_QUIET_TICKS, _QUIET_GAPS / activity)
        silence[victim] = 1 / activity[victim]  # a victim's card is usually closed soon
        leaves = np.where(last + silence < today, last + silence, length - 1)
        if "replaced" in cards.columns:
            leaves = np.fmin(leaves, cards["replaced"].cast(pl.Float64).to_numpy())
        leaves = leaves.astype(np.int32)[owner]
        following, episode = np.full((2, len(owner)), NONE, np.int32)
        leaves[ended], following[ended], episode[ended] = tick[begins], next_interval, np.arange(len(ended))

        episodes = Episodes(
            ended,
            tick[begins],
            frauds["moment"].to_numpy()[begins],
            KIND_OF_MODE[frauds["mode"].to_numpy()[ends]],
            frauds["shop"].fill_null(NONE).to_numpy()[begins],
            frauds["report_days"].cast(pl.Float64).to_numpy()[begins],
            np.cumsum(begins) - 1,
            gap,
        )
        remote = cards["remote"].to_numpy()
        remote_share = (remote + 5 * remote.sum() / max(honest.sum(), 1)) / (honest + 5)
        return cls(owner, enters, leaves, following, episode, activity[owner], remote_share[owner], episodes, length)

    def __len__(self) -> int:
        return len(self.card)

    @property
    def victims(self) -> Array:
        """Each episode's card."""
        return self.card[self.episodes.interval]

    def at(self, card: Array, tick: Array) -> Array:
        """The first interval whose fraud, if any, comes in a later tick than the visit; or NONE."""
        return _interval_at(card, tick, self.episode, self.leaves[self.episodes.interval], self.following)

    def at_moment(self, card: Array, moment: Array) -> Array:
        """The first interval whose fraud, if any, comes after the visit, be it in the same tick; or NONE."""
        return _interval_at(card, moment, self.episode, self.episodes.moment, self.following)


def _activity(purchases: Array, span: Array) -> Array:
    """Only purchases between the first and the last count, so a history cut short by fraud looks no busier."""
    inner = np.maximum(purchases - 2, 0)
    usual_gap = span.sum() / max(inner.sum(), 1)
    return (inner + 2) / (span + 2 * usual_gap)


def episode_gap(card: Array, tick: Array, share: Array, last: Array) -> int:
    """The time for which one fraud makes another far likelier. `share` is each card's part of a tick's purchases."""
    distinct = (np.diff(card, prepend=-1) > 0) | (np.diff(tick, prepend=0) > 0)
    card, tick = card[distinct], tick[distinct]
    wait = np.where(np.diff(card, append=-1) == 0, np.diff(tick, append=0), np.inf)
    watched = np.minimum(wait, last[card] - tick) + 1
    time_in_bin = [np.clip(watched - first, 0, stop - first) for first, stop in pairwise(_BURST_EDGES)]
    expected = np.array(time_in_bin) @ share[card] * len(card)
    observed = np.histogram(wait, _BURST_EDGES - 0.5)[0]
    is_burst = observed > 2.5 * expected + 2 * np.sqrt(expected) + 1
    return int(_BURST_EDGES[1:][is_burst].max(initial=2)) - 1


@kernel
def _interval_at(card: Array, time: Array, episode: Array, fraud_time: Array, following: Array) -> Array:
    found = np.empty(len(card), np.int32)
    for row in range(len(card)):
        interval = card[row]
        while interval >= 0 and episode[interval] >= 0 and fraud_time[episode[interval]] <= time[row]:
            interval = following[interval]
        found[row] = interval
    return found
