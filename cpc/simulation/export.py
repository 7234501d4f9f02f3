"""A world as an analyst would get it: a CSV file per day with no fraud column, a file of claims and one of cards."""

import math
import shutil
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from cpc.engine.tasks import Mapper
from cpc.errors import require
from cpc.output import as_cell
from cpc.progress import tracked
from cpc.scenario.settings import Scenario
from cpc.seeds import stream
from cpc.simulation.block import generate_block
from cpc.simulation.cards import Cards
from cpc.simulation.claims import FRAUD_REASONS, claims_on
from cpc.simulation.clock import NEVER, Clock
from cpc.simulation.plan import Plan, plan_world
from cpc.simulation.truth import Truth, gather_truth
from cpc.simulation.world import TIME_FORMAT, scan_text
from cpc.tables import Array

CLAIMS_FILE, CARDS_FILE = "claims.csv", "cards.csv"
MAX_EXPORT_ROWS = 100_000_000  # the temporary files grow in number with the square of the rows
_TEST_BIN = 400_000
# Rows are put in order of time, and then written, this many at once, which bounds the memory.
_SPAN_ROWS, _WRITTEN_ROWS = 300_000, 50_000


def write_export(scenario: Scenario, seed: int, folder: Path, run: Mapper) -> tuple[int, Truth]:
    """Blocks hold consumers and files hold days, so each block is cut into spans of time, which are then gathered."""
    require(
        scenario.expected_rows <= MAX_EXPORT_ROWS,
        f"{scenario.name} has about {scenario.expected_rows:,.0f} rows, and --export is limited to "
        f"{MAX_EXPORT_ROWS:,}. Lower consumers.count, or leave out --export.",
    )
    plan, parts = _for_spreadsheets(plan_world(scenario, seed)), folder.absolute() / "parts"
    clock, blocks = plan.population.clock, range(plan.population.blocks)
    spans = range(math.ceil(scenario.expected_rows / _SPAN_ROWS))
    for name in (*spans, "claims", "cards"):
        (parts / str(name)).mkdir(parents=True)
    later_spans = clock.timestamps(np.linspace(clock.first, clock.end, len(spans) + 1)[1:-1].astype(np.int64))
    written = run(partial(_write_parts, plan, parts, later_spans), blocks)
    rows, exposed, frauds = zip(*tracked(written, "Simulating", len(blocks)), strict=True)

    (folder / "transactions").mkdir()
    header = _read(parts / "0").clear()
    for day in pl.date_range(scenario.start, scenario.end, eager=True):
        (folder / "transactions" / f"{day}.csv").write_bytes(header.write_csv().encode())
    for span in tracked(spans, "Writing daily files", len(spans)):
        _append_to_days(_read(parts / str(span)), folder / "transactions")
        shutil.rmtree(parts / str(span))
    claims = _scan(parts / "claims").sort("reported_at", "transaction_id").with_row_index("claim_id", 1)
    claims.sink_csv(folder / CLAIMS_FILE, datetime_format=TIME_FORMAT)
    _scan(parts / "cards").sink_csv(folder / CARDS_FILE)
    shutil.rmtree(parts)

    truth = gather_truth(plan, list(exposed), list(frauds))
    truth = replace(truth, exposed=_with_card_numbers(truth.exposed), frauds=_with_card_numbers(truth.frauds))
    truth.write(folder / "truth")
    return sum(rows), truth


def scan_export(folder: Path) -> pl.LazyFrame:
    """The daily files, with `fraud` and `reported_at` from the claims."""
    claims = pl.scan_csv(folder / CLAIMS_FILE, glob=False, infer_schema=False).filter(
        pl.col("reason").is_in(FRAUD_REASONS)
    )
    claims = claims.select(pl.col("transaction_id").cast(pl.Int64), pl.col("reported_at").str.to_datetime(TIME_FORMAT))
    rows = scan_text(sorted((folder / "transactions").glob("????-??-??.csv")), "csv")
    joined = rows.join(claims, on="transaction_id", how="left", maintain_order="left")
    return joined.with_columns(fraud=pl.col("reported_at").is_not_null())


def card_numbers(cards: Array) -> Array:
    """Sixteen digits: a BIN that is usual in test data, the card's id in nine digits, and Luhn's check digit."""
    body = _TEST_BIN * 10**9 + cards.astype(np.int64)
    digits = body[:, None] // 10 ** np.arange(15) % 10
    digits[:, ::2] *= 2
    return body * 10 + -(digits // 10 + digits % 10).sum(axis=1) % 10


def _for_spreadsheets(plan: Plan) -> Plan:
    """Categories' names are the user's text, and are also part of merchants' names."""

    def escaped(text: pl.Series) -> pl.Series:
        return text.cast(pl.String).to_frame().select(as_cell()).to_series()

    facts = {name: escaped(fact) if name == "category" else fact for name, fact in plan.facts.items()}
    names = plan.names and replace(plan.names, spellings=escaped(plan.names.spellings))
    return replace(plan, facts=facts, names=names)


def _with_card_numbers(table: pl.DataFrame) -> pl.DataFrame:
    runs = table["card"].rle().struct.unnest()  # a card's rows lie together, so each is worked out once
    return table.with_columns(card=np.repeat(card_numbers(runs["value"].to_numpy()), runs["len"].to_numpy()))


def _write_parts(
    plan: Plan, parts: Path, later_spans: pl.Series, number: int
) -> tuple[int, pl.DataFrame, pl.DataFrame]:
    population, block, name = plan.population, generate_block(plan, number), f"{number:06}.parquet"
    rows = _with_card_numbers(block.transactions)
    claims = claims_on(rows, population.scenario, stream(population.seed, "disputes", number))
    claims.write_parquet(parts / "claims" / name)
    _card_table(block.cards, population.clock).write_parquet(parts / "cards" / name)
    rows = rows.drop("fraud", "reported_at", strict=False)
    order = rows["timestamp"].arg_sort()
    edges = [0, *rows["timestamp"].gather(order).search_sorted(later_spans, "left"), len(rows)]
    for span, (first, last) in enumerate(pairwise(edges)):
        rows[order[first:last]].write_ipc_stream(parts / str(span) / f"{number:06}.arrows")
    return len(rows), block.exposed, block.frauds


def _card_table(cards: Cards, clock: Clock) -> pl.DataFrame:
    closed_on = clock.timestamps(np.minimum(cards.closed_at, clock.end - 1)).dt.date()
    table = pl.DataFrame({"card": card_numbers(cards.numbers), "closed": cards.closed_at < NEVER, "on": closed_on})
    status = pl.when("closed").then(pl.lit("closed")).otherwise(pl.lit("open"))
    return table.select("card", status=status, closed_date=pl.when("closed").then("on")).sort("card")


def _scan(folder: Path) -> pl.LazyFrame:
    return pl.scan_parquet(sorted(folder.iterdir()), glob=False)


def _read(span: Path) -> pl.DataFrame:
    """A span's parts are many and small, and an Arrow stream costs a third of a Parquet file to write and read."""
    return pl.concat(pl.read_ipc_stream(path.read_bytes()) for path in sorted(span.iterdir()))


def _append_to_days(rows: pl.DataFrame, folder: Path) -> None:
    order = rows.select(pl.arg_sort_by("timestamp", "transaction_id")).to_series()
    for first in range(0, len(rows), _WRITTEN_ROWS):
        some = rows[order[first : first + _WRITTEN_ROWS]]
        for (day,), own in some.group_by(pl.col("timestamp").dt.date().alias("day")):
            with (folder / f"{day}.csv").open("ab") as file:
                own.write_csv(file, include_header=False, datetime_format=TIME_FORMAT, float_precision=2)
