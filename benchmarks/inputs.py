"""Inputs for timing, made in a process of their own so that their memory counts against nothing else."""

import shutil
import sys
from pathlib import Path

import duckdb

from benchmarks.timing import Cost, cpc, python
from benchmarks.writing import SEED

ROWS, SHEET_ROWS = 5_000_000, 500_000
# Each awkward shape: its card, merchant, days, and the chance that a row is fraud. u, v and w are uniform on 0 to 1.
SHAPES = {
    "ordinary": ("u * 5e4", "pow(v, 3) * 5e3", 90, 1e-4),
    "a million merchants": ("u * 5e4", "v * 1e6", 90, 1e-4),
    "one merchant with half the traffic": ("u * 5e4", "greatest(v - 0.5, 0) * 1e4", 90, 1e-4),
    "one card with a million rows": ("greatest(u - 0.2, 0) * 5e4", "pow(v, 3) * 5e3", 90, 1e-4),
    "three years": ("u * 2e4", "pow(v, 3) * 5e3", 1095, 1e-4),
    "30% of cards victims": ("u * 5e4", "pow(v, 3) * 5e3", 90, 3.6e-3),
}


def simulated(name: str, consumers: int, out: Path, *more: str, repeats: int = 1) -> Cost:
    costs, settings = [], ("--set", f"consumers.count={consumers}", "--seed", SEED, "--threads", 2)
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        costs.append(cpc("simulate", name, "--out", out, *settings, *more))
    return min(costs, key=lambda cost: cost.seconds)


def made(maker: str, *arguments: object) -> Path:
    """Run one of the makers below. Its last argument is what it writes."""
    python("-m", "benchmarks.inputs", maker, *arguments)
    return Path(str(arguments[-1]))


def shape(name: str, path: str) -> None:
    card, merchant, days, fraud = SHAPES[name]
    u, v, w, x = (f"hash(i + {part * ROWS}) / 2.0 ** 64" for part in range(4))
    duckdb.sql(f"""COPY (
        SELECT ({card})::INT AS card, ({merchant})::INT AS merchant,
               TIMESTAMP '2024-01-01' + to_seconds((w * {days} * 86399)::BIGINT) AS timestamp, x < {fraud} AS fraud
        FROM (SELECT {u} AS u, {v} AS v, {w} AS w, {x} AS x FROM range({ROWS}) r(i))) TO '{path}'""")


def in_time_order(world: str, path: str) -> None:
    """One file, in the format of its suffix."""
    rows = f"FROM '{world}/transactions/*.parquet' ORDER BY timestamp"
    if path.endswith(".xlsx"):
        import polars as pl

        pl.DataFrame(duckdb.sql(f"{rows} LIMIT {SHEET_ROWS}")).write_excel(path)
    else:
        options = "(FORMAT json)" if path.endswith(".jsonl") else ""
        duckdb.sql(f"COPY ({rows}) TO '{path}' {options}")


def in_weekly_files(world: str, folder: str) -> None:
    """In time order too, without one great sort."""
    Path(folder).mkdir()
    rows, week = f"FROM '{world}/transactions/*.parquet'", "date_trunc('week', timestamp)"
    for (start,) in duckdb.sql(f"SELECT DISTINCT {week} {rows}").fetchall():
        within = f"timestamp >= '{start}' AND timestamp < TIMESTAMP '{start}' + INTERVAL 7 DAYS"
        duckdb.sql(f"COPY ({rows} WHERE {within} ORDER BY timestamp) TO '{folder}/{start:%Y-%m-%d}.parquet'")


def with_long_ids(rows: str, path: str) -> None:
    """Real ids are not small consecutive numbers, which DuckDB groups more quickly."""
    ids = ", ".join(f"(4e15::BIGINT + hash({name}) % 1e15::BIGINT)::BIGINT AS {name}" for name in ("card", "merchant"))
    duckdb.sql(f"COPY (SELECT * REPLACE ({ids}) FROM '{rows}') TO '{path}'")


def with_text_ids(rows: str, path: str) -> None:
    """As in a real export: 16 digits for a card, 15 for a merchant and 8 for a terminal."""
    widths = {"card": 16, "merchant": 15, "terminal": 8}
    ids = ", ".join(f"lpad({name}::VARCHAR, {width}, '0') AS {name}" for name, width in widths.items())
    duckdb.sql(f"COPY (SELECT * REPLACE ({ids}) FROM '{rows}') TO '{path}'")


def past_limits(folder: str) -> None:
    import gzip

    header = "card,merchant,timestamp,fraud\n"
    Path(folder, "a 50 MB line.csv").write_text("a," * 25_000_000)
    Path(folder, "5,000 columns.csv").write_text(",".join(f"c{number}" for number in range(5_000)) + "\n")
    Path(folder, "400 MB packed into 2.csv.gz").write_bytes(gzip.compress(header.encode() + b"0" * 400_000_000, 1))
    Path(folder, "JSON nested 100,000 deep.json").write_text('{"a":' * 100_000 + "1" + "}" * 100_000)
    Path(folder, "30 years.csv").write_text(
        header + "".join(f"{n % 9},{n % 7},{1990 + n % 30}-01-01,{int(n < 9)}\n" for n in range(300))
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
