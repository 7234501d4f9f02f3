"""Time and memory of every command, function and format, beside a floor or a peer. Run it on a quiet machine."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import SHAPES
from benchmarks.timing import Cost, cpc, in_python, peer, python
from benchmarks.writing import SEED, table, verdict, write_report

HEADERS = ["job", ">s", ">MB", "beside", ">its s", ">ratio", "target"]
SIZES = {"small": 2_000, "usual": 20_000, "ten times": 200_000}  # consumers of issuer, at 70 rows each
Rows = Iterator[list[str]]


def row(job: str, cost: Cost, beside: str = "", seconds: float | None = None, most: float | None = None) -> list[str]:
    ratio = cost.seconds / seconds if seconds else 0
    compared = [beside, f"{seconds:.2f}", f"{ratio:.2f}"] if seconds else [""] * 3
    return [
        job,
        f"{cost.seconds:.2f}",
        f"{cost.megabytes:,.0f}",
        *compared,
        f"{most:g}: {verdict(ratio <= most)}" if most else "",
    ]


def simulated(name: str, consumers: int, out: Path, *more: str, repeats: int = 1) -> Cost:
    costs = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        costs.append(
            cpc(
                "simulate",
                name,
                "--out",
                out,
                "--set",
                f"consumers.count={consumers}",
                "--seed",
                SEED,
                "--threads",
                2,
                *more,
            )
        )
    return min(costs, key=lambda cost: cost.seconds)


def made(*arguments: object) -> Path:
    python("-m", "benchmarks.inputs", *arguments)
    return Path(str(arguments[-1]))


def large(folder: Path) -> Rows:
    world = folder / "world"
    for name, consumers, most in (("issuer", 1_270_000, 3), ("dunning", 50_000, None), ("dunning", 500_000, 2)):
        cost = simulated(name, consumers, world, repeats=2)
        yield row(
            f"simulate {name}, {consumers:,} consumers",
            cost,
            "only writing its rows",
            float(peer("write", world).output),
            most,
        )
        if consumers == 50_000:
            yield row(
                "detect, 9M rows in time order",
                tenth := cpc("detect", made("in_time_order", world, folder / "rows.parquet")),
            )
    rows = made("in_time_order", world, folder / "rows.parquet")
    weeks, whole = peer("merchant_weeks", rows), cpc("detect", rows, "--json", repeats=2)
    yield row(
        "detect, 89M rows in time order",
        whole,
        f"the merchant-week query ({weeks.megabytes:,.0f} MB)",
        weeks.seconds,
        0.5,
    )
    yield row("the same", whole, "ten times the 9M rows", 10 * tenth.seconds, 1)
    capped = cpc("detect", rows, "--json", "--memory-limit", "1GB")
    yield row(
        "the same under --memory-limit 1GB: "
        f"{'the same' if json.loads(capped.output) == json.loads(whole.output) else 'ANOTHER'} answer",
        capped,
    )
    told = cpc(
        "detect", rows, "--method", "llr", "--exploit-start", "2014-01-20", "--exploit-end", "2014-02-19", repeats=2
    )
    yield row("detect --method llr, 89M rows", told, "a hand-written query", peer("dunnings_table", rows, 2).seconds, 1)
    yield row("profile, 89M rows", cpc("profile", rows, "--out", folder / "profile.json"), "detect", whole.seconds, 1)
    simulated("dunning", 56_200, world)
    text = made("in_time_order", world, folder / "rows.csv")
    yield row(
        "loading 10M CSV rows",
        peer("load_csv", text, 2),
        "DuckDB's typed read_csv",
        peer("read_csv", text, 2).seconds,
        1.5,
    )


def commands(folder: Path) -> Rows:
    yield row("--help", cpc("--help", repeats=3), "its limit", 0.3, 1)
    yield row("scenarios", cpc("scenarios"))
    for size, consumers in SIZES.items():
        world, profile, usual = folder / size, folder / f"{size}.json", size == "usual"
        yield row(f"simulate, {size}", simulated("issuer", consumers, world))
        found = cpc("detect", world, repeats=1 + 2 * usual)
        yield row(
            f"detect, {size}",
            found,
            "llr-weekly",
            cpc("detect", world, "--method", "llr-weekly", repeats=1 + 2 * usual).seconds,
            3,
        )
        yield row(f"queue, {size}", cpc("queue", world), "detect", found.seconds)
        yield row(f"profile, {size}", cpc("profile", world, "--out", profile), "detect", found.seconds, 1)
        yield row(f"calibrate, {size}", cpc("calibrate", profile, "--out", folder / "twin.toml"), "a minute", 60, 1)
        if size != "ten times":
            yield row(
                f"detect --out, {size}",
                cpc("detect", world, "--out", folder / "report"),
                "detect and 2 s",
                found.seconds + 2,
                1,
            )
            for call in (
                f"simulate('issuer', overrides={{'consumers.count': {consumers}}})",
                *(f"{name}({str(world)!r})" for name in ("detect", "queue", "profile")),
            ):
                yield row(f"cpc.{call.split('(')[0]}() when warm, {size}", in_python(f"cpc.{call}"))
    simulated("many-breaches", 20_000, world := folder / "many")
    yield row(
        "replay of many-breaches, one policy",
        cpc("replay", "many-breaches", "--policy", "thompson", "--worlds", 1),
        "detect",
        cpc("detect", world).seconds,
        20,
    )


def screening() -> Rows:
    worlds = 30
    one, two = (
        cpc("screen", "issuer", "--method", "scan", "--worlds", worlds, "--no-false-alerts", "--threads", threads)
        for threads in (1, 2)
    )
    bare = python(
        "-c",
        f"""import os; os.environ["POLARS_MAX_THREADS"] = "1"; import cpc
for seed in range({worlds}):
    world = cpc.simulate("issuer", seed=seed)
    rows, breach = world.transactions.collect(), world.truth.breaches.row(0, named=True)
    cpc.detect(rows, threads=1)
    cpc.detect(rows, threads=1, method="llr", exploit_start=breach["exploit_start"],
    exploit_end=breach["exploit_end"])""",
    )
    yield row(f"screen, {worlds} worlds, one worker", one, "a loop of simulate and detect", bare.seconds, 1.1)
    yield row("the same, two workers", two, "one worker", one.seconds, round(1 / 1.7, 2))


def formats(folder: Path) -> Rows:
    for size, consumers in SIZES.items():
        if size != "ten times":
            for suffix in ("parquet", "csv", "csv.gz", "jsonl", *["xlsx"] * (consumers <= 2_000)):
                path = made("in_time_order", folder / size, folder / f"rows.{suffix}")
                floor = ("only reading it", peer("read", path).seconds) if suffix != "xlsx" else ()
                yield row(f"detect {suffix}, {size}", cpc("detect", path), *floor)
    for suffix in ("csv", "jsonl"):
        yield row(
            f"simulate --format {suffix}, usual",
            simulated("issuer", SIZES["usual"], folder / "world", "--format", suffix),
        )


def shapes(folder: Path) -> Rows:
    for name in SHAPES:
        path = made("shape", name, folder / "rows.parquet")
        yield row(name, cpc("detect", path), "llr-weekly", cpc("detect", path, "--method", "llr-weekly").seconds)


def refusals(folder: Path) -> Rows:
    (bad := folder / "bad").mkdir()
    made("past_limits", bad, bad)
    for path in sorted(bad.iterdir()):
        yield row(path.name.split(".")[0], cpc("detect", path, status=2, cap_gb=2))
    yield row(
        "a world of 18 billion rows",
        cpc("simulate", "dunning", "--set", "consumers.count=100000000", "--out", folder / "none", status=2, cap_gb=2),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulated("issuer", 2_000, folder / "warm")  # the first run compiles
        cpc("profile", folder / "warm", "--out", folder / "warm.json")
        sections = {
            "Commands and functions, on `issuer` with 0.14M, 1.4M and 14M rows": commands(folder),
            "Large inputs": large(folder),
            "Screening": screening(),
            "Formats": formats(folder),
            "Awkward shapes: `detect` on 5M rows": shapes(folder),
            "Input past a limit, refused under a 2 GB memory cap": refusals(folder),
        }
        parts = [
            f"## {title}\n\n{table(HEADERS, [print(line) or line for line in rows])}"
            for title, rows in sections.items()
        ]
    write_report(
        "speed",
        "Speed and memory",
        "Whole processes on two threads, once numba's cache is filled. "
        "MB is the peak resident memory of the largest process. A target is the highest ratio allowed.",
        *parts,
    )


if __name__ == "__main__":
    main()
