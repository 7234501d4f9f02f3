"""Fits a scenario to a profile: simulate, measure in the same way, correct, and again."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.engine.tasks import available_cores, on_threads
from cpc.progress import advance
from cpc.scenario.settings import Scenario
from cpc.seeds import derive
from cpc.twin.blueprint import trial_scenario, twin_scenario
from cpc.twin.document import Curves, Figures, Patterns, Profile, Signature
from cpc.twin.fraud import fraud_figures
from cpc.twin.habits import best_start, habit_slopes, simulated, stepped
from cpc.twin.knobs import Knobs
from cpc.twin.signature import failure_signature
from cpc.twin.spending import spending_figures
from cpc.twin.tallies import Tallies

TOLERANCE = 0.1
_PACES = (1, 1, 1, 1, 1, 1, *(1.5 / number for number in range(2, 10)))  # slowing averages out each world's luck
_SLOPE_ROUNDS, _COUNT_ROUNDS = 8, 5
_ROWS_PER_ROUND, _MOST_WORLDS = 4_000_000, 4
_CHECKS, _SIGNED_CHECKS = 4, 3  # the former in rounds' worth of worlds
_FEW = 3  # made-up cards need no protection, so a figure may rest on this few


@dataclass(frozen=True)
class Twin:
    scenario: Scenario
    figures: pl.DataFrame  # figure, target, achieved, error, matched
    curves: pl.DataFrame  # curve, x, value, data
    signature: pl.DataFrame  # method, merchants, quantile, target, achieved
    patterns: Patterns


def fit_twin(profile: Profile, seed: int) -> Twin:
    advance("Calibrating", 0, len(_PACES) + 1)
    rows = profile.figures["cards"] * profile.figures["transactions_per_card"]
    worlds = int(np.clip(_ROWS_PER_ROUND // rows, 1, _MOST_WORLDS))
    knobs = start = best_start(Knobs.first_guess(profile), seed)
    for number, pace in enumerate(_PACES):
        if number < _SLOPE_ROUNDS:
            slopes = habit_slopes(knobs, derive(seed, "slopes", number))
        figures, curves, _ = _measured(knobs, derive(seed, "round", number), worlds if pace < 1 else 1)
        knobs = stepped(knobs.corrected(figures, curves, pace), start, slopes, figures, pace, number >= _COUNT_ROUNDS)
        advance("Calibrating", number + 1, len(_PACES) + 1)
    # The fit is judged on worlds that it has not seen.
    figures, curves, signatures = _measured(knobs, derive(seed, "check"), _CHECKS * worlds, _SIGNED_CHECKS)
    return Twin(
        twin_scenario(knobs),
        _compared(profile.figures, {name: figures.get(name, 0) for name in profile.figures}),
        _curve_table({"target": profile.curves, "twin": curves}),
        _signature_table(profile, signatures),
        profile.patterns,
    )


def _measured(knobs: Knobs, seed: int, worlds: int, signed: int = 0) -> tuple[Figures, Curves, list[Signature]]:
    """The mean figures of some worlds, the first one's curves, and the signatures of the first `signed`."""
    scenario, at_once = trial_scenario(knobs), min(available_cores(), worlds, _MOST_WORLDS)

    def measure(number: int) -> tuple[Figures, Curves, Signature]:
        with simulated(scenario, derive(seed, number), available_cores() // at_once) as engine:
            tallies = Tallies.of(engine, "transactions")
            figures, curves = spending_figures(tallies, tallies.habits(), _FEW)
            figures |= fraud_figures(engine, tallies.cards, tallies.merchants, _FEW)[0]
            return figures, curves, failure_signature(engine) if number < signed else {}

    figures, curves, signatures = zip(*on_threads(at_once, measure, range(worlds)), strict=True)
    means = pl.DataFrame(figures, infer_schema_length=None, strict=False).mean().row(0, named=True)
    return means, curves[0], list(signatures[:signed])


def _compared(wanted: Figures, achieved: Figures) -> pl.DataFrame:
    """A target of zero is matched within 0.01."""
    table = pl.DataFrame({"figure": list(wanted), "target": list(wanted.values()), "achieved": list(achieved.values())})
    error = ((pl.col("achieved") - pl.col("target")) / pl.col("target").abs().replace(0, 0.1)).round(4)
    return table.with_columns(pl.col("achieved").round_sig_figs(4), error=error, matched=error.abs() <= TOLERANCE)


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
