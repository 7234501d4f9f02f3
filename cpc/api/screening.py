"""cpc.screen"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import ComputeOptions, InputOptions, Source, compute_from, described, open_input
from cpc.api.results import ReportedResult, run_record
from cpc.detection.methods import BUILT_IN, MethodSource
from cpc.detection.protocol import Method
from cpc.errors import require
from cpc.ingest.lists import read_confirmed
from cpc.masking import masked
from cpc.output import write_csv
from cpc.scenario.loading import ScenarioSource
from cpc.screening import arguments, flat
from cpc.screening.background import prepare_background
from cpc.screening.confirmed import prepare_own_data
from cpc.screening.experiment import Design, Experiment, named_methods
from cpc.screening.journal import TRIALS_FILE, Journal
from cpc.screening.leaderboard import Leaderboard
from cpc.screening.runner import Runner
from cpc.screening.trial import forget_data
from cpc.screening.variants import variants_of
from cpc.screening.workers import Limits, open_pool
lazy from cpc.report.screening import screening_page

Scenarios = ScenarioSource | Sequence[ScenarioSource] | None


@dataclass(frozen=True)
class Screening(ReportedResult):
    """The result of `screen`. A notebook shows it as tables and charts.

    Attributes:
        leaderboard: What the JSON holds, as lists of dicts.
        tuned: By name, each method that had a grid or learned, with its chosen parameters and its model. Pass it to
            `detect` or `screen` as any other method.
        journal: Every trial, as trials.jsonl holds them.
    """

    command = "screen"
    files = (TRIALS_FILE, "results.csv")

    leaderboard: Leaderboard
    tuned: dict[str, Method]
    journal: Journal

    @property
    def results(self) -> pl.DataFrame:
        """A row for each method and scenario. A measure has three columns, as `top1`, `top1_low` and `top1_high`.

        The row with `reference` is llr-told: llr, told the true dates of the fraud.
        """
        return flat.results_table(self.leaderboard)

    @property
    def tuning(self) -> pl.DataFrame:
        """A row for each point of each grid: its parameters, how it did on the tuning worlds, and if it was chosen."""
        return flat.tuning_table(self.leaderboard)

    @property
    def conclusions(self) -> list[str]:
        """For each scenario: who leads, whether clearly, and who crashed."""
        return self.leaderboard.conclusions

    def report(self) -> str:
        return screening_page(self.leaderboard, self.run)

    def _repr_html_(self) -> str:
        return screening_page(self.leaderboard, self.run, in_notebook=True)

    def __repr__(self) -> str:
        return "\n".join(self.conclusions)

    def _write_tables(self, folder: Path) -> None:
        self.journal.write(folder / TRIALS_FILE)
        write_csv(masked(self.results), folder / "results.csv")

    def _content(self) -> dict[str, Any]:
        return asdict(self.leaderboard)


def screen(
    scenarios: Scenarios = None,
    methods: MethodSource | Sequence[MethodSource] | Mapping[str, MethodSource] = BUILT_IN,
    *,
    worlds: int | None = None,
    seed: int = 0,
    victims: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    vary: bool = False,
    background: Source = None,
    data: Source = None,
    confirmed: Source = None,
    train_on: Scenarios = None,
    training_worlds: int | None = None,
    tuning_worlds: int | None = None,
    race: bool = False,
    confidence: float = defaults.CONFIDENCE,
    as_of: bool = False,
    false_alerts: bool = True,
    top_k: int = defaults.TOP_K,
    timeout: float | None = None,
    out: str | Path | None = None,
    **options: Unpack[InputOptions],
) -> Screening:
    """Score detection methods on simulated worlds, or on your own data. docs/screening.md describes the measures.

    Args:
        scenarios: Built-in names or TOML files. "traps" stands for the whole suite.
        methods: One method, a list of them, or a dict that names them. Each is a built-in name, SQL text, a .sql or
            .py file, a function, or a `cpc.Candidate` with a grid of parameters or a way to learn.
        worlds: How many to score in each scenario: 20, or at most 400 in a race.
        seed: The same seed gives the same worlds.
        victims: Move each breach to a merchant that gives about this many.
        overrides: Settings to change in every scenario, such as `{"consumers.count": 5000}`.
        sweep: Values to try for settings or for victims, such as `{"victims": [5, 10, 20]}`.
        vary: Draw each world's delays, town sizes and background fraud from wide ranges.
        background: Your transactions, in which the scenarios' breaches are planted.
        data: Your transactions, on which the methods are scored as they are.
        confirmed: The merchants that leaked in `data`: a file or a frame with a column `merchant`, or a list.
        train_on: The scenarios on which methods learn and are tuned. By default, those that are scored.
        training_worlds: How many worlds a method learns from, in all.
        tuning_worlds: On how many worlds a grid's best point is chosen, in all.
        race: Spend worlds only on the methods that may still be best.
        confidence: How sure a race must be to stop.
        as_of: Also measure the days and victims until the source first ranks first.
        false_alerts: Also run the methods that raise alerts on each world without its breaches.
        top_k: The k of the top-k rate.
        timeout: The seconds after which one run of your own method is stopped.
        out: A folder for the report and the tables. A run with the same folder resumes.
        **options: Where it runs, and the columns and formats of `background` or `data`, as in docs/input.md.
    """
    arguments.check_names(options, [*inspect.signature(screen).parameters, *InputOptions.__annotations__])
    arguments.check_numbers(worlds=worlds, training_worlds=training_worlds, tuning_worlds=tuning_worlds, seed=seed)
    arguments.check_numbers(
        victims=victims, confidence=confidence, top_k=top_k, timeout=timeout, threads=options.get("threads")
    )
    arguments.check_numbers(vary=vary, race=race, as_of=as_of, false_alerts=false_alerts)
    arguments.check_path("out", out)
    overrides, sweep = arguments.checked_overrides(overrides), arguments.checked_sweep(sweep)
    variants = variants_of(arguments.checked_scenarios("scenarios", scenarios), overrides, victims, sweep)
    taught_by = variants_of(arguments.checked_scenarios("train_on", train_on), overrides, victims, sweep) or variants
    entered = named_methods(arguments.checked_methods(methods))
    require(
        (data is None) == (confirmed is None),
        "Give both --data (your transactions) and --confirmed (the merchants that leaked in them), or neither.",
    )
    require(variants or data is not None, "Name a scenario, such as issuer, or give --data and --confirmed.")
    require(data is None or background is None, "--data and --background can't be used in one run. Make two.")
    require(victims is None or "victims" not in sweep, "Give --victims or a sweep of victims, not both.")
    if data is None and background is None:
        for name, value in options.items():
            is_given = value is not None if name == "links" else bool(value)  # the links may be a frame
            require(
                not is_given or name in ComputeOptions.__annotations__,
                f"--{name.replace('_', '-')} says how to read --data or --background, and neither was given.",
            )
    require(timeout is None or timeout > 0, f"--timeout is {timeout}; give a number of seconds above 0.")
    if worlds is None:
        worlds = defaults.RACED_WORLDS if race else defaults.SCREENED_WORLDS
    design = Design(
        worlds=int(worlds),
        seed=int(seed),
        top_k=int(top_k),
        as_of=bool(as_of),
        false_alerts=bool(false_alerts and not race),
        race_confidence=confidence if race else None,
        vary=bool(vary),
        training_worlds=training_worlds,
        tuning_worlds=tuning_worlds,
    )
    compute = compute_from(options, InputOptions)
    Screening.check_out(out, background, data, confirmed)
    journal = Journal.open(None if out is None else Path(out))

    settings: dict[str, Any] = {
        "scenarios": list(dict.fromkeys(variant.name for variant in variants)),
        "victims": victims,
        "methods": [method.name for method in entered],
        "set": overrides,
        "sweep": sweep,
        **{key: value for key, value in asdict(design).items() if key != "seed"},
        "train_on": list(dict.fromkeys(variant.name for variant in taught_by)) if train_on else None,
        "background": None,
    }
    every_column = any(method.is_users for method in entered)
    with open_pool(compute, forget_data) as pool:
        runner = Runner(pool, Limits(timeout, compute.memory_bytes), journal)
        experiment = Experiment(variants, taught_by, design, runner)
        if background is not None:
            with open_input(background, options, every_column=every_column, needs_fraud=False) as opened:
                experiment.background = prepare_background(opened.engine, pool.scratch)
                settings["background"] = opened.settings | {"notes": masked(opened.intake.notes())}
        if data is not None:
            with open_input(data, options, confirmed, every_column=every_column) as opened:
                breaches = read_confirmed(confirmed, opened.columns)
                experiment.own_data = prepare_own_data(opened.engine, breaches, pool.scratch)
                settings["data"] = opened.settings | {"notes": masked(opened.intake.notes())}
                settings["confirmed"] = described(confirmed)
        leaderboard, tuning = experiment.run(entered)
    result = Screening(run_record(compute.engine, settings, design.seed), leaderboard, tuning.tuned, journal)
    if out is not None:
        result.write(out)
        journal.finish()
    return result
