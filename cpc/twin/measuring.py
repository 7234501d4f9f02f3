"""Simulates worlds from some parameters, and measures them as a profile measures real data."""

import math
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.engine.tasks import available_cores, on_threads
from cpc.ingest.standard import engine_on
from cpc.seeds import derive
from cpc.simulation.plan import plan_world
from cpc.simulation.world import generate_world
from cpc.twin.building import plain_scenario, sample_scenario
from cpc.twin.counts import Counts
from cpc.twin.distance import sizes_at_ranks_of
from cpc.twin.document import Curves, Figures, Profile
from cpc.twin.fraud import Fraud
from cpc.twin.parameters import Parameters
from cpc.twin.skimmer import typical_skimmer
from cpc.twin.spending import habit_figures, spending_figures
from cpc.twin.tallies import Tallies
from cpc.twin.trial_rates import TrialScores

_FEW = 3  # made-up cards need no protection, so a figure may rest on this few
_PILOT_ROWS, _PILOT_CARDS_PER_REGION = 120_000, 10
_MOST_MEASURED_ROWS = 1_500_000
# Fraud is counted in enough worlds for so many victims, which leaves a standard error of 4%, but for the limits.
_VICTIMS, _MOST_COUNTED, _MOST_ROWS = 600, 12, 3_000_000
_FOLLOW_VICTIMS = ("victims_per_1000_cards", "lone_frauds_per_1000_cards", "bursts_per_1000_cards")
_FOLLOW_FRAUDS = ("frauds_per_1000_transactions",)
_TINY = 1e-9
_TRIAL_WORLDS = 10
_MOST_AT_ONCE = 4  # worlds, which bounds the memory


class Trials(NamedTuple):
    """How the simple methods fare in one world."""

    counts: Counts
    scores: TrialScores


@dataclass(frozen=True)
class Measured:
    """Some parameters, and what their worlds gave."""

    parameters: Parameters
    figures: Figures  # the mean over the worlds
    curves: Curves  # of the first world
    trials: list[Trials]  # one for each world, if they were asked for


class _World(NamedTuple):
    """What was measured in one world."""

    fraud_counts: tuple[int, int]  # victims and frauds
    figures: Figures | None
    curves: Curves
    trials: Trials | None


def measure(parameters: Parameters, seed: int, worlds: int, with_trials: bool = False) -> Measured:
    """The figures of so many worlds, or of fewer if they are large.

    The fraud rate and the trial rates vary more between worlds than the other figures do, and are quicker to measure,
    so further worlds are simulated for them alone. Only a twin's final check, `with_trials`, shows all its columns.
    """
    profile, plain = parameters.profile, plain_scenario(parameters)
    in_full = _affordable(profile, worlds, _MOST_MEASURED_ROWS)
    tried = _affordable(profile, _TRIAL_WORLDS, _MOST_ROWS) if with_trials and profile.signature else 0
    at_once = min(available_cores(), _affordable(profile, _MOST_AT_ONCE, _MOST_MEASURED_ROWS))
    threads = available_cores() // at_once

    def world(number: int) -> _World:
        scenario = sample_scenario(parameters) if with_trials and number < in_full else plain
        rows = generate_world(scenario, derive(seed, number)).transactions
        victims = rows["card"].filter(rows["fraud"])
        figures, curves = _figures(profile, rows, threads) if number < in_full else (None, {})
        trials = _trials(profile, rows, threads) if number < tried else None
        return _World((victims.n_unique(), len(victims)), figures, curves, trials)

    each = list(on_threads(at_once, world, range(max(in_full, tried, counted_worlds(profile)))))
    figures = mean_figures([one.figures for one in each if one.figures is not None])
    counts = np.array([one.fraud_counts for one in each]) + _TINY
    corrections = counts.mean(axis=0) / counts[:in_full].mean(axis=0)
    for correction, names in zip(corrections, (_FOLLOW_VICTIMS, _FOLLOW_FRAUDS), strict=True):
        figures |= {name: figures[name] * correction for name in names if name in figures}
    trials = [one.trials for one in each if one.trials is not None]
    figures |= mean_figures([one.scores.rates() for one in trials])
    return Measured(parameters, figures, each[0].curves, trials)


def mean_figures(worlds: list[Figures]) -> Figures:
    """Each figure's mean over the worlds that have it."""
    names = dict.fromkeys(name for world in worlds for name in world)
    return {name: fmean(world[name] for world in worlds if name in world) for name in names}


def counted_worlds(profile: Profile) -> int:
    """Those in which the fraud rate is counted."""
    return _affordable(profile, min(math.ceil(_VICTIMS / (profile.victims or _VICTIMS)), _MOST_COUNTED), _MOST_ROWS)


def pilot_habits(parameters: Parameters, seed: int) -> Figures:
    """The figures of habit alone, from the honest purchases of a few consumers. It takes milliseconds."""
    value = parameters.values
    cards = max(_PILOT_ROWS / value["purchases_per_consumer"], _PILOT_CARDS_PER_REGION * value["regions"])
    scenario = plain_scenario(parameters, min(cards / value["consumers"], 1))
    purchases = plan_world(scenario, seed).population.pilot()
    card = np.repeat(np.arange(purchases.consumers), np.diff(purchases.offsets))
    pairs, counts = np.unique(card << 32 | purchases.merchant, return_counts=True)
    return habit_figures(pl.DataFrame({"card": pairs >> 32, "merchant": pairs & 0xFFFFFFFF, "transactions": counts}))


def _affordable(profile: Profile, worlds: int, most_rows: int) -> int:
    rows = profile.figures["cards"] * profile.figures["transactions_per_card"]
    return max(min(worlds, int(most_rows / rows)), 1)


def _figures(profile: Profile, rows: pl.DataFrame, threads: int) -> tuple[Figures, Curves]:
    with closing(engine_on(rows, threads)) as engine:
        tallies = Tallies.of(engine, "transactions")
        figures, curves = spending_figures(tallies, _FEW)
        # Merchants that cheat are counted apart only if the profile counted them apart.
        least_at_rogues = _FEW if "rogue_frauds_per_1000_cards" in profile.figures else np.inf
        figures |= Fraud.read(engine, tallies.cards).figures(_FEW, least_at_rogues)
    return _zero_rates(profile) | figures | sizes_at_ranks_of(profile, curves), curves


def _trials(profile: Profile, rows: pl.DataFrame, threads: int) -> Trials:
    merchants = rows.drop_nulls("merchant").group_by("merchant").agg(transactions=pl.len())
    merchants = merchants.sort("transactions", "merchant", descending=True).with_row_index("number")
    with closing(engine_on(rows.select("card", "merchant", "timestamp", "fraud"), threads)) as engine:
        counts = Counts.of(engine, merchants)
    days = int(profile.figures["days"])
    return Trials(counts, TrialScores.of(counts, typical_skimmer(days, profile.curves), days))


def _zero_rates(profile: Profile) -> Figures:
    """A rate that is too small to measure is about zero. Any other figure that is missing says nothing."""
    return {name: 0.0 for name in profile.figures if "_per_1000_" in name}
