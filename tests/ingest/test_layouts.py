"""One world, written in seeded random mixes of layouts, gives the clean rows or a refusal."""

import gzip
import random

import polars as pl
import pytest

import cpc
from tests.ingest.exports import TIME, assert_same, cells, label, workbook

NAMES = {
    "card": ["card", "Card Number", "PAN", "cc_num"],
    "merchant": ["merchant", "Merchant ID", "MID"],
    "timestamp": ["timestamp", "Transaction Date", "date"],
    "amount": ["amount", "Amt", "Transaction Amount"],
    "fraud": ["fraud", "Is Fraud?", "fraud_flag"],
}
CARD, MERCHANT, AMOUNT = map(pl.col, ("card", "merchant", "amount"))
SPELLINGS = {
    "card": [CARD, CARD.str.replace(r"(\d{4})(\d{4})(\d{4})", "$1-$2-$3-"), "'" + CARD, CARD + " "],
    "merchant": [MERCHANT, '="' + MERCHANT + '"', " " + MERCHANT],
    "timestamp": [TIME.dt.strftime(form) for form in ("%F %T", "%FT%T+01:00", "%d %b %Y %H:%M", "%d/%m/%Y %H:%M")],
    "amount": [AMOUNT, AMOUNT.cast(str), AMOUNT.cast(str).str.replace(".", ",", literal=True), "$" + AMOUNT.cast(str)],
    "fraud": [pl.col("fraud"), label("Y", "N"), label("1", "0"), label("yes", None)],
}
DAMAGE = [
    ("merchant", MERCHANT.cast(int)),
    ("merchant", "M" + MERCHANT),
    ("card", CARD.str.head(15) + "0"),
    ("card", CARD.cast(float).map_elements("{:.5E}".format, pl.String)),
    ("card", CARD.str.head(6) + "******" + CARD.str.tail(4)),
    ("timestamp", TIME.dt.strftime("%m/%d/%Y %H:%M")),
    ("timestamp", TIME.dt.strftime("%y%m%d%H%M")),
    ("timestamp", TIME.dt.epoch("s")),
    ("amount", -AMOUNT),
    ("fraud", label("1", "-1")),
]


def write_part(rng, rows, path, damage):
    columns = {role: rng.choice(ways) for role, ways in SPELLINGS.items()} | dict(damage)
    order = rng.sample(list(columns), len(columns))
    rows = rows.select(columns[role].alias(rng.choice(NAMES[role])) for role in order)
    rows = rows.sample(fraction=1, shuffle=rng.random() < 0.5, seed=1)
    kind = rng.choice(["csv", "csv", "csv.gz", "parquet", "xlsx"])
    path = path.with_suffix(f".{kind}")
    if kind == "parquet":
        rows.write_parquet(path)
    elif kind == "xlsx":
        workbook(path, {"rows": [["Card activity"], [], *cells(rows)]})
    else:
        text = rng.choice(["", "Card activity\n\n"]) + rows.write_csv(separator=rng.choice(",;\t|"))
        content = text.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_layouts(load, export, tmp_path, seed):
    rng, rows = random.Random(seed), export.filter(CARD < "4532010090")
    cuts = [0, *sorted(rng.sample(range(300, len(rows) - 300, 300), rng.randint(1, 3))), len(rows)]
    damaged = rng.randrange(len(cuts) - 1) if seed % 2 else None
    for number in range(len(cuts) - 1):
        part = rows[max(cuts[number] - rng.choice([0, 0, 150]), 0) : cuts[number + 1]]
        write_part(rng, part, tmp_path / str(number), [rng.choice(DAMAGE)] if number == damaged else [])
    try:
        loaded, _ = load(tmp_path)
    except cpc.CpcError as error:
        assert damaged is not None or "day first or month first" in str(error), error
    else:
        assert_same(loaded, rows)
