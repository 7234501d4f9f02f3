"""cpc.screen"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import InputOptions, Source, as_list, compute_from, open_input
from cpc.api.results import ReportedResult, run_record
from cpc.detection.methods import BUILT_IN, MethodSource
from cpc.errors import require
from cpc.masking import masked
from cpc.scenario.loading import ScenarioSource
from cpc.screening.background import prepare_background
from cpc.screening.campaign import Campaign, Rules, contestants
from cpc.screening.journal import TRIALS_FILE, Journal
from cpc.screening.leaderboard import Leaderboard
from cpc.screening.variants import variants_of
from cpc.screening.workers import open_runner
lazy from cpc.report.screening import screening_page


@dataclass(frozen=True)
class Screening(ReportedResult):
    command = "screen"
    files = (TRIALS_FILE,)

    leaderboard: Leaderboard
    journal: Journal

    @property
    def results(self) -> pl.DataFrame:
        """One row per method and scenario. Each measure is a struct of mean, low and high."""
        return pl.DataFrame(self.leaderboard.results, infer_schema_length=None)

    def report(self) -> str:
        return screening_page(self.leaderboard, self.run)

    def __repr__(self) -> str:
        return "\n".join(self.leaderboard.conclusions)

    def _write_tables(self, folder: Path) -> None:
        self.journal.write(folder / TRIALS_FILE)

    def _content(self) -> dict[str, Any]:
        return asdict(self.leaderboard)


def screen(
    scenarios: ScenarioSource | Sequence[ScenarioSource],
    methods: MethodSource | Sequence[MethodSource] = BUILT_IN,
    *,
    worlds: int | None = None,
    seed: int = 0,
    victims: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    vary: bool = False,
    background: Source = None,
    race: bool = False,
    confidence: float = defaults.CONFIDENCE,
    as_of: bool = False,
    false_alerts: bool = True,
    top_k: int = defaults.TOP_K,
    timeout: float | None = None,
    out: str | Path | None = None,
    **options: Unpack[InputOptions],
) -> Screening:
    """Score methods on seeded worlds. docs/screening.md describes the options and the measures."""
    variants = variants_of(as_list(scenarios), overrides or {}, victims, sweep or {})
    entered = contestants(as_list(methods))
    if worlds is None:
        worlds = defaults.RACED_WORLDS if race else defaults.SCREENED_WORLDS
    rules = Rules(worlds, seed, top_k, as_of, false_alerts and not race, confidence if race else None, vary)
    require(timeout is None or timeout > 0, f"--timeout is {timeout}; give a number of seconds above 0.")
    compute, own_data, read = compute_from(options, InputOptions), None, {}
    Screening.check_out(out, background)
    journal = Journal.open(None if out is None else Path(out))
    with open_runner(compute, timeout) as runner:
        if background is not None:
            with open_input(background, options) as opened:
                own_data = prepare_background(opened.engine, runner.scratch)
                read = opened.settings | {"notes": masked(opened.intake.notes())}
        leaderboard = Campaign(variants, entered, rules, own_data, runner, journal).run()
    settings: dict[str, Any] = {
        "scenarios": list(dict.fromkeys(variant.scenario.name for variant in variants)),
        "victims": victims,
    }
    settings |= {
        "methods": [method.name for method in entered],
        "set": dict(overrides or {}),
        "sweep": dict(sweep or {}),
    }
    settings |= {key: value for key, value in asdict(rules).items() if key != "seed"} | {"background": read or None}
    result = Screening(run_record(compute.engine, settings, seed), leaderboard, journal)
    if out is not None:
        result.write(out)
        journal.finish()
    return result
