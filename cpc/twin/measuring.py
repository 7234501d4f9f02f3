"""Simulates worlds from some parameters, and measures them as a profile measures real data."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from cpc.engine.tasks import available_cores, on_threads
from cpc.ingest.standard import engine_on
from cpc.seeds import derive
from cpc.simulation.plan import plan_world
from cpc.simulation.world import generate_world
from cpc.tables import Array
from cpc.twin.building import plain_scenario, sample_scenario
from cpc.twin.distance import sizes_at_ranks_of
from cpc.twin.document import Curves, Figures, Profile, Signature
from cpc.twin.fraud import Fraud
from cpc.twin.parameters import Parameters
from cpc.twin.signature import Counts, TrialScores, failure_signature
from cpc.twin.skimmer import typical_skimmer
from cpc.twin.spending import habit_figures, spending_figures
from cpc.twin.tallies import Tallies

_FEW = 3  # made-up cards need no protection, so a figure may rest on this few
_PILOT_ROWS, _PILOT_CARDS_PER_REGION = 120_000, 10
_MOST_MEASURED_ROWS = 1_500_000
# Fraud is counted in enough worlds for so many victims, which leaves a standard error of 4%, but for the limits.
_VICTIMS, _MOST_COUNTED, _MOST_ROWS = 600, 12, 3_000_000
_FOLLOW_VICTIMS = ("victims_per_1000_cards", "lone_frauds_per_1000_cards", "bursts_per_1000_cards")
_FOLLOW_FRAUDS = ("frauds_per_1000_transactions",)
_TINY = 1e-9
_MOST_AT_ONCE = 4  # worlds, which bounds the memory


class Trials(NamedTuple):
    """How the simple methods fare in one world."""

    counts: Counts
    scores: TrialScores
    signature: Signature


@dataclass(frozen=True)
class Measured:
    """Some parameters, and what their worlds gave."""

    parameters: Parameters
    figures: Figures  # the mean over the worlds
    curves: Curves  # of the first world
    trials: list[Trials]  # one for each world, if they were asked for


def measure(parameters: Parameters, seed: int, worlds: int, with_trials: bool = False) -> Measured:
    """Of so many worlds, or fewer if they are large. Without trials, they leave out the columns that move no figure.

    The fraud rate needs more worlds than the other figures, and is far quicker to count. So it is counted in further
    worlds too, and corrected by how the measured ones differ from them all.
    """
    profile, plain = parameters.profile, plain_scenario(parameters)
    scenario = sample_scenario(parameters) if with_trials else plain
    worlds = _affordable(profile, worlds, _MOST_MEASURED_ROWS)
    at_once = min(available_cores(), worlds, _MOST_AT_ONCE)

    def measured_world(number: int) -> tuple[Measured, Array]:
        rows = generate_world(scenario, derive(seed, number)).transactions
        return _measured(parameters, rows, available_cores() // at_once, with_trials), _fraud_counts(rows)

    def counted_world(number: int) -> Array:
        return _fraud_counts(generate_world(plain, derive(seed, number)).transactions)

    each, counts = zip(*on_threads(at_once, measured_world, range(worlds)), strict=True)
    further = list(on_threads(at_once, counted_world, range(worlds, counted_worlds(profile))))
    means = pl.DataFrame([world.figures for world in each], infer_schema_length=None, strict=False).mean()
    figures = means.row(0, named=True)
    ratios = (np.mean([*counts, *further], axis=0) + _TINY) / (np.mean(counts, axis=0) + _TINY)
    for ratio, names in zip(ratios, (_FOLLOW_VICTIMS, _FOLLOW_FRAUDS), strict=True):
        figures |= {name: figures[name] * ratio for name in names if name in figures}
    return replace(each[0], figures=figures, trials=[one for world in each for one in world.trials])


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


def _fraud_counts(rows: pl.DataFrame) -> Array:
    victims = rows["card"].filter(rows["fraud"])
    return np.array([victims.n_unique(), len(victims)])


def _measured(parameters: Parameters, rows: pl.DataFrame, threads: int, with_trials: bool) -> Measured:
    profile, trials = parameters.profile, []
    with closing(engine_on(rows, threads)) as engine:
        tallies = Tallies.of(engine, "transactions")
        figures, curves = spending_figures(tallies, _FEW)
        # Merchants that cheat are counted apart only if the profile counted them apart.
        least_at_rogues = _FEW if "rogue_frauds_per_1000_cards" in profile.figures else np.inf
        figures |= Fraud.read(engine, tallies.cards).figures(_FEW, least_at_rogues)
        if with_trials and profile.signature:
            counts, days = Counts.of(engine, tallies.merchants), int(profile.figures["days"])
            scores = TrialScores.of(counts, typical_skimmer(days, profile.curves), days)
            trials.append(Trials(counts, scores, failure_signature(counts)))
            figures |= scores.rates()
    return Measured(parameters, _zero_rates(profile) | figures | sizes_at_ranks_of(profile, curves), curves, trials)


def _zero_rates(profile: Profile) -> Figures:
    """A rate that is too small to measure is about zero. Any other figure that is missing says nothing."""
    return {name: 0.0 for name in profile.figures if "_per_1000_" in name}
