"""Floors and hand-written peers, each run as a process of its own: python -m benchmarks.peers NAME PATH."""

import os
import sys
import tempfile
from pathlib import Path


def _sql(query: str, path: str) -> None:
    import duckdb

    duckdb.connect(config={"threads": 2}).execute(query, {"path": path})


def read(path: str) -> None:
    _sql("SELECT max(COLUMNS('card|merchant|timestamp|fraud')) FROM query_table($path)", path)


def read_sheet(path: str) -> None:
    import polars as pl

    pl.read_excel(path)


def read_csv(path: str) -> None:
    types = "{card: 'VARCHAR', merchant: 'VARCHAR', timestamp: 'TIMESTAMP', fraud: 'BOOLEAN'}"
    _sql(f"CREATE TABLE t AS FROM read_csv($path, columns = {types}, header = true)", path)


def read_any_csv(path: str) -> None:
    _sql("CREATE TABLE t AS FROM read_csv($path)", path)


def load_csv(path: str) -> None:
    """cpc's own input layer, with no method after it."""
    from cpc.api.inputs import open_input

    with open_input(path, {"threads": 2}):
        pass


def merchant_weeks(path: str) -> None:
    """The first step of the published methods."""
    _sql(
        """CREATE TABLE weeks AS
           WITH t AS NOT MATERIALIZED (FROM read_parquet($path)),
                f AS (SELECT card, min(timestamp) AS first_fraud FROM t WHERE fraud GROUP BY card)
           SELECT merchant, date_trunc('week', timestamp) AS week, count(DISTINCT card) AS cards,
                  count(DISTINCT card) FILTER (first_fraud IS NOT NULL) AS victims
           FROM t LEFT JOIN f USING (card) WHERE first_fraud IS NULL OR timestamp < first_fraud GROUP BY ALL""",
        path,
    )


def dunnings_table(path: str) -> None:
    _sql(
        """CREATE TABLE counts AS
           WITH t AS NOT MATERIALIZED (FROM read_parquet($path)),
                cards AS (
                    SELECT card, bool_or(fraud AND timestamp >= '2014-01-20' AND timestamp < '2014-02-20') AS victim
                    FROM t GROUP BY card
                ),
                pairs AS (SELECT DISTINCT card, merchant FROM t WHERE timestamp < '2014-01-20')
           SELECT merchant, count(*) AS shoppers, count_if(victim) AS victims,
                  (SELECT count(*) FROM cards) AS all_cards, (SELECT count_if(victim) FROM cards) AS all_victims
           FROM pairs JOIN cards USING (card) GROUP BY merchant""",
        path,
    )


def loop(worlds: str) -> None:
    """What `screen` does for one method, written by hand, on one thread."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import cpc

    for seed in range(int(worlds)):
        world = cpc.simulate("issuer", seed=seed)
        rows, breach = world.transactions.collect(), world.truth.breaches.row(0, named=True)
        cpc.detect(rows, threads=1)
        cpc.detect(rows, threads=1, method="llr", **{name: breach[name] for name in ("exploit_start", "exploit_end")})


def write(world: str) -> None:
    """Only writing a world's rows as LZ4 Parquet, on two threads. It prints its own time, without the reading."""
    import time
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    blocks = [pl.read_parquet(path) for path in sorted(Path(world, "transactions").iterdir())]
    with tempfile.TemporaryDirectory(dir=Path(world).parent) as folder, ThreadPoolExecutor(2) as pool:
        started = time.perf_counter()
        list(
            pool.map(
                lambda n: blocks[n].write_parquet(f"{folder}/{n}", compression="lz4", row_group_size=1 << 20),
                range(len(blocks)),
            )
        )
        print(time.perf_counter() - started)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
