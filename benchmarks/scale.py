"""`detect` on 89M rows, beside the simplest peer queries. Run it on a quiet machine."""

import json
import tempfile
from pathlib import Path

from benchmarks.inputs import made, simulated
from benchmarks.timing import METHOD, Rows, cpc, peer, row, sections
from benchmarks.writing import verdict, write_report

EXPLOIT = ("--exploit-start", "2014-01-20", "--exploit-end", "2014-02-19")


def beside_peers(folder: Path) -> Rows:
    simulated("dunning", 500_000, folder / "world")
    rows = made("in_time_order", folder / "world", folder / "rows.parquet")
    weeks, whole = peer("merchant_weeks", rows, 2), cpc("detect", rows, "--json", repeats=3)
    yield row("detect", whole, f"the merchant-week query ({weeks.megabytes:,.0f} MB)", weeks.seconds, 0.5)
    capped = cpc("detect", rows, "--json", "--memory-limit", "1GB")
    same = verdict(json.loads(capped.output) == json.loads(whole.output))
    yield row(f"detect --memory-limit 1GB (the same answer: {same})", capped)
    told = cpc("detect", rows, "--method", "llr", *EXPLOIT, repeats=3)
    yield row("detect --method llr", told, "a hand-written query", peer("dunnings_table", rows, 3).seconds, 1)
    yield row("profile", cpc("profile", rows, "--out", folder / "profile.json"), "detect", whole.seconds, 1)
    rows = made("with_long_ids", rows, folder / "long.parquet")
    weeks = peer("merchant_weeks", rows)
    yield row("detect, with 16-digit ids", cpc("detect", rows), "the merchant-week query", weeks.seconds)


def realistic(folder: Path) -> Rows:
    for name, consumers, most in (("issuer", 1_270_000, 0.5), ("credit-union", 740_000, 1)):
        simulated(name, consumers, folder / "world")
        rows = f"{folder}/world/transactions/*.parquet"
        if name == "credit-union":
            rows = made("with_text_ids", rows, folder / "text.parquet")
        weeks = peer("merchant_weeks", rows)
        yield row(f"detect {name}", cpc("detect", rows), "the merchant-week query", weeks.seconds, most)


def as_text(folder: Path) -> Rows:
    simulated("issuer", 200_000, folder / "world")
    text = made("in_time_order", folder / "world", folder / "rows.csv")
    floor = peer("read_any_csv", text).seconds + cpc("detect", folder / "world").seconds
    yield row("detect, 14M rows", cpc("detect", text), "DuckDB's read_csv, and detect on Parquet", floor, 1.1)
    simulated("issuer", 1_270_000, folder / "world", "--format", "csv")
    yield row("detect, 89M rows", cpc("detect", folder / "world"))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        parts = sections(
            {
                "89M rows of `dunning`, in one file in time order": beside_peers(Path(name)),
                "89M rows with towns and terminals; `credit-union` has text ids and names": realistic(Path(name)),
                "`issuer` as CSV": as_text(Path(name)),
            }
        )
    write_report("scale", "Large inputs on one machine", METHOD, *parts)


if __name__ == "__main__":
    main()
