"""From a profile to a twin: fit the parameters, keep the nearest candidate, and refuse one that is too far off."""

import itertools
import math
from dataclasses import dataclass

import polars as pl

from cpc.errors import require
from cpc.progress import advance
from cpc.scenario.settings import Scenario
from cpc.seeds import derive
from cpc.twin.building import twin_scenario
from cpc.twin.distance import DECISIVE, distance, targets_of
from cpc.twin.document import Curves, Figures, Patterns, Profile, Signature
from cpc.twin.fitting import ROUNDS, fit, fit_beside
from cpc.twin.innocent import misleading_merchant
from cpc.twin.measuring import Measured, counted_worlds, measure
from cpc.twin.parameters import Parameters
from cpc.twin.signature import failure_signature
from cpc.twin.trial_rates import trial_name

TOLERANCE = 0.1  # a figure further off than this is named
LIMIT = 0.25  # and a decisive one further off than this, beyond chance, refuses the twin
TRIAL_LIMIT = 0.3  # a trial rate further off than this brings a warning; chance alone moves one by about 0.1

_CANDIDATES, _CHECKED_WORLDS = 3, 3


@dataclass(frozen=True)
class Twin:
    """A fitted scenario, and how near it came."""

    scenario: Scenario
    distance: float
    first_guess_distance: float  # on worlds with the same seeds; never less than `distance`
    figures: pl.DataFrame  # figure, target, achieved, error, matched
    curves: pl.DataFrame  # curve, x, value, data
    signature: pl.DataFrame  # method, merchants, quantile, target, achieved
    trial_rates: pl.DataFrame  # method, breach, target, achieved
    patterns: Patterns

    @property
    def trial_misses(self) -> pl.DataFrame:
        """The rows of `trial_rates` in which the twin is far from the profile, from the furthest."""
        gap = (pl.col("target") - pl.col("achieved")).abs().round(2)
        return self.trial_rates.filter(gap > TRIAL_LIMIT).sort(gap, descending=True, maintain_order=True)


def fit_twin(profile: Profile, seed: int) -> Twin:
    """Raises CpcError if the nearest twin found misses a decisive figure."""
    targets, steps = targets_of(profile), itertools.count()

    def progress() -> None:
        advance("Calibrating", next(steps), ROUNDS + _CANDIDATES)

    def checked(parameters: Parameters) -> Measured:
        """Every candidate is judged on the same seeds, which the search has not used."""
        measured = measure(parameters, derive(seed, "check"), _CHECKED_WORLDS, with_trials=True)
        progress()
        return measured

    progress()
    first = Parameters.first_guess(profile)
    fitted, model = fit(first, seed, progress)
    candidates = [checked(first), checked(fitted)]
    if innocent := misleading_merchant(candidates[-1], seed):
        candidates.append(checked(fit_beside(innocent, fitted, model, seed)))
    else:
        progress()
    best = min(candidates, key=lambda candidate: distance(targets, candidate.figures))
    _check_decisive(profile, best.figures)
    return Twin(
        scenario=twin_scenario(best.parameters),
        distance=distance(targets, best.figures),
        first_guess_distance=distance(targets, candidates[0].figures),
        figures=_figure_table(profile.figures, best.figures),
        curves=_curve_table({"target": profile.curves, "twin": best.curves}),
        signature=_signature_table(profile, [failure_signature(world.counts) for world in best.trials]),
        trial_rates=_trial_table(profile, best.figures),
        patterns=profile.patterns,
    )


def _check_decisive(profile: Profile, achieved: Figures) -> None:
    wanted, missed = profile.figures, []
    for name in (name for name in DECISIVE if name in wanted):
        counted = profile.victims if "_per_1000_" in name else wanted["cards"]
        chance = 2 / math.sqrt(counted_worlds(profile) * counted)  # two standard errors of a Poisson count
        if abs(achieved[name] / wanted[name] - 1) > LIMIT + chance:
            missed.append(f"{achieved[name]:,.4g} {name.replace('_', ' ')} where the profile has {wanted[name]:,.4g}")
    require(
        not missed,
        f"The simulator can't reproduce this profile, so no twin was written. The nearest that was found has "
        f"{', and '.join(missed)}. A breach would be easier or harder to find in it than in your data. "
        "Screen on the data itself, with `cpc screen SCENARIO --background INPUT`.",
    )


def _figure_table(wanted: Figures, achieved: Figures) -> pl.DataFrame:
    """A target of zero is matched within 0.01."""
    rows = [(name, float(target), float(achieved.get(name, 0))) for name, target in wanted.items()]
    table = pl.DataFrame(rows, ["figure", "target", "achieved"], orient="row")
    error = ((pl.col("achieved") - pl.col("target")) / pl.col("target").abs().replace(0, 0.1)).round(4)
    return table.with_columns(pl.col("achieved").round_sig_figs(4), error=error, matched=error.abs() <= TOLERANCE)


def _trial_table(profile: Profile, achieved: Figures) -> pl.DataFrame:
    rows = [
        (method, size, target, round(achieved[trial_name(method, size)], 2))
        for method, rates in profile.trial_rates.items()
        for size, target in rates.items()
        if trial_name(method, size) in achieved
    ]
    return pl.DataFrame(rows, {"method": str, "breach": str, "target": float, "achieved": float}, orient="row")


def _curve_table(sources: dict[str, Curves]) -> pl.DataFrame:
    rows = [
        (name, *map(float, point), data)
        for data, curves in sources.items()
        for name, curve in curves.items()
        for point in curve
    ]
    return pl.DataFrame(rows, ["curve", "x", "value", "data"], orient="row")


def _signature_table(profile: Profile, worlds: list[Signature]) -> pl.DataFrame:
    """The twin's side is the median over its worlds."""
    compared = [
        (method, band, quantile, target, [world[method].get(band, {}).get(quantile) for world in worlds])
        for method, bands in profile.signature.items()
        for band, quantiles in bands.items()
        for quantile, target in quantiles.items()
        if method in worlds[0]
    ]
    schema = dict.fromkeys(("method", "merchants", "quantile"), pl.String) | {"target": float, "achieved": list[float]}
    return pl.DataFrame(compared, schema, orient="row").with_columns(pl.col("achieved").list.median().round_sig_figs(3))
