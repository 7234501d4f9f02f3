"""Whole worlds: held in memory, or streamed to a folder block by block."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from cpc.engine.tasks import Mapper
from cpc.errors import require, suggestion
from cpc.progress import tracked
from cpc.scenario.settings import Payments, Scenario
from cpc.simulation.block import generate_block
from cpc.simulation.plan import Plan, plan_world
from cpc.simulation.truth import Truth, gather_truth

MAX_ROWS = 20_000_000_000
MAX_ROWS_IN_MEMORY = 50_000_000
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
# Upper estimates of a row's size on disk: with Dunning's four columns, with issuer's, and with every column.
_BYTES_PER_ROW = {"parquet": (11, 22, 36), "csv": (47, 85, 170), "jsonl": (85, 200, 400)}
# Text is typed by name: a guess from the first rows would take the response code 00 for a number.
_TEXT_TYPES = {
    **dict.fromkeys(("card", "merchant", "terminal", "chain", "region", "processor", "transaction_id"), pl.Int64),
    **dict.fromkeys(("fraud", "online"), pl.Boolean),
    "amount": pl.Float64,
}


@dataclass(frozen=True)
class World:
    transactions: pl.DataFrame
    truth: Truth


def generate_world(scenario: Scenario, seed: int, breached: bool = True) -> World:
    check_fits_memory(scenario)
    plan = plan_world(scenario, seed, breached)
    blocks = [generate_block(plan, number) for number in range(plan.population.blocks)]
    truth = gather_truth(plan, [block.exposed for block in blocks], [block.frauds for block in blocks])
    return World(pl.concat(block.transactions for block in blocks), truth)


def check_fits_memory(scenario: Scenario) -> None:
    require(
        scenario.expected_rows <= MAX_ROWS_IN_MEMORY,
        f"{scenario.name} has about {scenario.expected_rows:,.0f} rows, and a world held in memory is limited to "
        f"{MAX_ROWS_IN_MEMORY:,}. Lower consumers.count, or write it with `cpc simulate --out`.",
    )


def check_fits_disk(scenario: Scenario, folder: Path, file_format: str) -> None:
    require(
        file_format in _BYTES_PER_ROW, f"Unknown --format '{file_format}'. {suggestion(file_format, _BYTES_PER_ROW)}"
    )
    rows = scenario.expected_rows
    require(
        rows <= MAX_ROWS,
        f"{scenario.name} has about {rows:,.0f} rows; the limit is {MAX_ROWS:,}. Lower consumers.count.",
    )
    plain, usual, widest = _BYTES_PER_ROW[file_format]
    if scenario.identity.names or scenario.payments != Payments():
        needed = rows * widest
    else:
        needed = rows * (usual if scenario.merchants.categories else plain)
    free = shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    require(
        needed <= free,
        f"{scenario.name} needs about {needed / 1e9:,.2f} GB for {rows:,.0f} rows, and {folder} has "
        f"{free / 1e9:,.2f} GB free. Lower consumers.count, or choose another --out.",
    )


def write_world(scenario: Scenario, seed: int, folder: Path, file_format: str, run: Mapper) -> tuple[int, Truth]:
    """Write the transactions and the truth; return the number of rows, and the truth."""
    plan = plan_world(scenario, seed)
    # Once glibc has freed a block this large it reuses smaller ones, which saves a page fault on each page of rows.
    np.empty(30_000_000, np.uint8)
    (folder / "transactions").mkdir()
    blocks = range(plan.population.blocks)
    written = run(partial(_write_block, plan, folder.absolute() / "transactions", file_format), blocks)
    rows, exposed, frauds = zip(*tracked(written, "Simulating", len(blocks)), strict=True)
    truth = gather_truth(plan, list(exposed), list(frauds))
    truth.write(folder / "truth")
    return sum(rows), truth


def scan_world(folder: Path, file_format: str) -> pl.LazyFrame:
    paths = sorted((folder / "transactions").glob(f"part-*.{file_format}"))
    if file_format == "parquet":
        return pl.scan_parquet(paths, glob=False)
    return scan_text(paths, file_format)


def scan_text(paths: list[Path], file_format: str) -> pl.LazyFrame:
    if file_format == "csv":
        text = pl.scan_csv(paths, glob=False, infer_schema=False, schema_overrides=_TEXT_TYPES)
    else:
        text = pl.scan_ndjson(paths, infer_schema_length=100_000)
    return text.with_columns(pl.col("^(timestamp|reported_at)$").cast(pl.String).str.to_datetime(TIME_FORMAT))


def _write_block(plan: Plan, folder: Path, file_format: str, number: int) -> tuple[int, pl.DataFrame, pl.DataFrame]:
    block, path = generate_block(plan, number), folder / f"part-{number:05}.{file_format}"
    if file_format == "parquet":
        block.transactions.write_parquet(path, compression="lz4", row_group_size=1 << 20)
    elif file_format == "csv":
        block.transactions.write_csv(path, datetime_format=TIME_FORMAT)
    else:
        block.transactions.write_ndjson(path)
    return len(block.transactions), block.exposed, block.frauds
