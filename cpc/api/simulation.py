"""cpc.simulate"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc import defaults
from cpc.api.inputs import ComputeOptions, compute_from
from cpc.api.results import Result, run_record
from cpc.engine.opening import open_mapper
from cpc.errors import require
from cpc.output import check_folder, check_names, staged, write_text
from cpc.scenario.loading import ScenarioSource, load_scenario
from cpc.scenario.settings import Scenario
from cpc.simulation.export import CARDS_FILE, CLAIMS_FILE, scan_export, write_export
from cpc.simulation.truth import Truth
from cpc.simulation.world import check_fits_disk, generate_world, scan_world, write_world
lazy from cpc.report.world import world_page
lazy from cpc.screening.world_summary import summarise_world


@dataclass(frozen=True)
class Simulation(Result):
    """A simulated world.

    Attributes:
        scenario: Every setting, with the overrides applied.
        transactions: The rows that an issuer would see.
        truth: What really happened, as the frames `breaches`, `exposed`, `frauds`, `roles` and `shops`.
        rows: The number of transactions.
    """

    scenario: Scenario
    transactions: pl.LazyFrame
    truth: Truth
    rows: int

    @property
    def frauds(self) -> int:
        """The number of fraudulent transactions that were reported."""
        return int(self.truth.frauds["reported"].sum())

    def report(self) -> str:
        """An HTML page that draws the world."""
        return world_page(
            self.scenario,
            self.rows,
            self.frauds,
            summarise_world(self.scenario, self.transactions, self.truth),
            self.run,
        )

    def _content(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario.name,
            "rows": self.rows,
            "frauds": self.frauds,
            "breaches": len(self.truth.breaches),
        }


def simulate(
    scenario: ScenarioSource,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    format: str = defaults.FILE_FORMAT,
    export: bool = False,
    report: bool = False,
    **options: Unpack[ComputeOptions],
) -> Simulation:
    """Simulate one world of cards, merchants and fraud.

    Args:
        scenario: The name of a built-in scenario, or the path of a TOML file.
        out: The folder to write the world to. Without it, the world is held in memory.
        seed: The same scenario and seed give the same rows.
        overrides: Settings to change, such as `{"consumers.count": 50_000}`.
        format: Of the transactions' files: "parquet", "csv" or "jsonl".
        export: Write it as an analyst would get it: a CSV file per day, with claims.csv and cards.csv.
        report: Also draw the world in `out`/report.html.
        **options: `engine`, `master`, `threads` and `memory_limit`, as in docs/scale.md.

    Raises:
        CpcError: If a setting is wrong, or the world would not fit in memory or on the disk.
    """
    if export:
        require(out is not None, "export writes files. Give a folder as `out`.")
        require(format in (defaults.FILE_FORMAT, "csv"), f"--export writes CSV files. Leave out --format {format}.")
        format, overrides = "csv", {**(overrides or {}), "payments.transaction_ids": True}  # claims refer to them
    settings, compute = load_scenario(scenario, overrides), compute_from(options)
    recorded = {"scenario": settings.model_dump(mode="json", exclude_none=True), "format": format, "export": export}
    run = run_record(compute.engine, recorded, seed)
    if out is None:
        world = generate_world(settings, seed)
        return Simulation(run, settings, world.transactions.lazy(), world.truth, len(world.transactions))
    out = Path(out)
    check_folder(out, "simulate")
    check_fits_disk(settings, out, format)
    strangers = [path.relative_to(out).as_posix() for path in (out / "transactions").glob(f"*.{format}")]
    extras = {"report.html": report, CLAIMS_FILE: export, CARDS_FILE: export}
    check_names(out, ["world.json", *(name for name, wanted in extras.items() if wanted), *strangers])

    def scan(folder: Path) -> pl.LazyFrame:
        return scan_export(folder) if export else scan_world(folder, format)

    with staged(out, "simulate") as folder, open_mapper(compute) as mapper:
        if export:
            rows, truth = write_export(settings, seed, folder, mapper)
        else:
            rows, truth = write_world(settings, seed, folder, format, mapper)
        result = Simulation(run, settings, scan(folder), truth, rows)
        write_text(folder / "world.json", result.to_json())
        if report:
            write_text(folder / "report.html", result.report())
    return replace(result, transactions=scan(out))
