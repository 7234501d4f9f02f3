"""Who is at risk, when, and how much. A spell is a card's time up to a fraud episode, or up to the end."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from cpc.compiled import kernel
from cpc.tables import Array

MOST_SPELLS = 3  # that one visit can expose, so that no single card makes a case
_BURST_EDGES = np.array([1, 3, 7, 14, 22])
_QUIET_TICKS = 21
_QUIET_GAPS = 4  # a card that is silent for this many of its usual gaps, and three weeks, is taken as closed
_SMOOTHING = np.bartlett(17)[1:-1]


@dataclass
class Spells:
    """Card i's first spell is spell i. Explanations lower `weight` and raise `risk` as they are accepted."""

    card: Array
    enters: Array  # first tick at risk
    leaves: Array  # last tick at risk, which for a victim is that of the fraud
    following: Array  # the card's next spell, or -1
    victim: Array
    card_has_fraud: Array
    rate: Array  # purchases per tick
    activity_risk: Array  # the risk that its activity alone implies
    risk: Array
    weight: Array  # the part of a victim's fraud that nothing explains yet
    length: int

    @classmethod
    def of(cls, cards: pl.DataFrame, frauds: pl.DataFrame, length: int) -> "Spells":
        count, first, last = len(cards), cards["first"].to_numpy(), cards["last"].to_numpy()
        card, tick = frauds["card"].to_numpy(), frauds["tick"].to_numpy().astype(np.int32)
        honest = cards["n"].to_numpy() - np.bincount(card, minlength=count)
        # Only purchases between the first and the last count, so a history cut short by fraud looks no busier.
        inner, span = np.maximum(honest - 2, 0), last - first + 1.0
        rate = (inner + 2) / (span + 2 * span.sum() / max(inner.sum(), 1))
        closes = np.minimum(last + np.maximum(_QUIET_TICKS, _QUIET_GAPS / rate), length - 1).astype(np.int32)

        gap = _episode_gap(card, tick, rate / cards["n"].sum(), last)
        begins = (np.diff(card, prepend=-1) > 0) | (np.diff(tick, prepend=0) > gap)
        ends = np.append(begins[1:], True)[: len(begins)]
        owner, struck, resumes = card[begins], tick[begins], tick[ends] + gap + 1
        goes_on = resumes <= last[owner]
        later = np.where(goes_on, count + np.cumsum(goes_on) - 1, -1)
        ended = np.where(np.diff(owner, prepend=-1) > 0, owner, np.roll(later, 1))

        cards_of = np.concatenate([np.arange(count, dtype=np.int32), owner[goes_on]])
        enters, leaves = np.concatenate([first, resumes[goes_on]]).astype(np.int32), closes[cards_of]
        following, victim = np.full(len(cards_of), -1, np.int32), np.zeros(len(cards_of), bool)
        leaves[ended], following[ended], victim[ended] = struck, later, True
        even = np.ones(len(victim))
        spells = cls(
            cards_of,
            enters,
            leaves,
            following,
            victim,
            victim[cards_of],
            rate[cards_of],
            even,
            even,
            1.0 * victim,
            length,
        )
        spells.activity_risk = _risk_from_activity(spells)
        spells.risk = spells.activity_risk.copy()
        return spells

    def at(self, card: Array, tick: Array) -> Array:
        """The spell that a visit belongs to, or -1. A visit on the day of a fraud is too late to have caused it."""
        return _spell_at(card, tick, self.victim, self.leaves, self.following)

    def with_later(self, members: Array, visited: Array) -> tuple[Array, Array]:
        """These spells, followed by the same cards' later ones, which the same visits exposed."""
        parts = [(members, visited)]
        for _ in range(MOST_SPELLS - 1):
            later = self.following[parts[-1][0]]
            parts.append((later[later >= 0], parts[-1][1][later >= 0]))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def observed_by_tick(self, members: Array | slice = slice(None)) -> Array:
        return np.bincount(self.leaves[members], self.weight[members], self.length)

    def risk_by_tick(self, members: Array | slice = slice(None), since: Array | int = 0) -> Array:
        risk, stop = self.risk[members], self.leaves[members] + 1
        start = np.minimum(np.maximum(self.enters[members], since), stop)
        changes = np.bincount(start, risk, self.length + 1) - np.bincount(stop, risk, self.length + 1)
        return np.maximum(np.cumsum(changes[:-1]), 0)


@dataclass(frozen=True)
class Baseline:
    """The hazard per unit of risk. Each running sum holds, at t, the total before tick t."""

    hazard: Array
    cumulative: Array
    all_observed: Array
    all_expected: Array

    @classmethod
    def of(cls, spells: Spells) -> "Baseline":
        observed, at_risk = spells.observed_by_tick(), spells.risk_by_tick()
        overall = (observed.sum() + 1e-9) / at_risk.sum()
        nearby, nearby_risk = (np.convolve(values, _SMOOTHING)[7:-7] for values in (observed, at_risk))
        smooth = (nearby + 2) / (nearby_risk + 2 / overall)
        hazard = (observed + 20) / (at_risk + 20 / smooth)  # a tick's own count matters only where it is large
        return cls(
            hazard, *(np.concatenate([[0], np.cumsum(values)]) for values in (hazard, observed, hazard * at_risk))
        )


def _episode_gap(card: Array, tick: Array, share: Array, last: Array) -> int:
    """Frauds closer together than this are one episode: the time for which one fraud makes another far likelier."""
    distinct = (np.diff(card, prepend=-1) > 0) | (np.diff(tick, prepend=0) > 0)
    card, tick = card[distinct], tick[distinct]
    wait = np.where(np.diff(card, append=-1) == 0, np.diff(tick, append=0), 10**6)
    watched = np.minimum(wait, last[card] - tick) + 1
    expected = np.array(
        [share[card] @ np.clip(watched - first, 0, stop - first) for first, stop in pairwise(_BURST_EDGES)]
    ) * len(card)
    observed = np.histogram(wait, _BURST_EDGES - 0.5)[0]
    bursts = observed > 2.5 * expected + 2 * np.sqrt(expected) + 1
    return int(_BURST_EDGES[1:][bursts].max(initial=2)) - 1


def _risk_from_activity(spells: Spells) -> Array:
    """A ridge Poisson regression of fraud on log activity and its square, fitted on cards binned by activity."""
    baseline = Baseline.of(spells)
    exposure = baseline.cumulative[spells.leaves + 1] - baseline.cumulative[spells.enters]
    level = np.log(spells.rate)
    level = np.clip(level - level.mean(), -3, 3)
    bins, centres = np.rint((level + 3) * 20).astype(int), np.linspace(-3, 3, 121)
    observed, expected = (np.bincount(bins, values, len(centres)) for values in (spells.weight, exposure))
    design = np.vander(centres, 3, increasing=True)
    prior, ridge = np.array([0, 0.7, 0]), np.diag([0.01, 6, 100])
    fit = prior.copy()
    for _ in range(12):
        mean = expected * np.exp(design @ fit)
        gradient = design.T @ (observed - mean) - ridge @ (fit - prior)
        fit += np.clip(np.linalg.solve(design.T * mean @ design + ridge, gradient), -0.5, 0.5)
    return np.exp(design @ fit)[bins]


@kernel
def _spell_at(card: Array, tick: Array, victim: Array, leaves: Array, following: Array) -> Array:
    found = np.empty(len(card), np.int32)
    for row in range(len(card)):
        spell = card[row]
        while spell >= 0 and victim[spell] and leaves[spell] <= tick[row]:
            spell = following[spell]
        found[row] = spell
    return found
