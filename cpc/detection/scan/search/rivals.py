"""Which causes could explain the same victims."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpc.detection.scan.model.hazards import Cause
from cpc.tables import Array

_SHARED = 0.15  # of the smaller one's victims, from which two causes are rivals


class Peak(NamedTuple):
    """A cause at its most convincing, before others took its victims."""

    log_odds: float
    episodes: Array
    blame: Array  # the chance that it caused each


class Rivals:
    """An index from each episode to the causes that could explain it, so that finding rivals takes no search."""

    def __init__(self, peaks: dict[Cause, Peak]) -> None:
        self.peaks, self.causes = peaks, list(peaks)

    def of(self, cause: Cause) -> list[Cause]:
        """The causes that share this one's victims, the most convincing first."""
        if cause not in self.peaks:
            return []
        own = self.peaks[cause]
        episode, owner, blame = self._by_episode
        first, stop = np.searchsorted(episode, own.episodes), np.searchsorted(episode, own.episodes, "right")
        counts = stop - first
        rows = np.arange(counts.sum()) + np.repeat(stop - np.cumsum(counts), counts)  # each range from first to stop
        shared = np.bincount(owner[rows], blame[rows] * np.repeat(own.blame, counts), len(self.causes))
        numbers = np.flatnonzero(shared > _SHARED * np.minimum(own.blame.sum(), self._victims))
        rivals = [self.causes[number] for number in numbers if self.causes[number] is not cause]
        return sorted(rivals, key=lambda rival: -self.peaks[rival].log_odds)

    @cached_property
    def _by_episode(self) -> tuple[Array, Array, Array]:
        """A row for each cause and each of its episodes, in order of episode: the episode, cause's number and blame."""
        peaks = self.peaks.values()
        episode = np.concatenate([peak.episodes for peak in peaks])
        owner = np.repeat(np.arange(len(peaks)), [len(peak.episodes) for peak in peaks])
        order = np.argsort(episode, kind="stable")
        return episode[order], owner[order], np.concatenate([peak.blame for peak in peaks])[order]

    @cached_property
    def _victims(self) -> Array:
        return np.array([peak.blame.sum() for peak in self.peaks.values()])
