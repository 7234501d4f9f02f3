"""Time and memory of every command, function and format, beside a floor or a peer. Run it on a quiet machine."""

import tempfile
from pathlib import Path

from benchmarks.inputs import SHAPES, SHEET_ROWS, made, simulated
from benchmarks.timing import METHOD, Rows, cpc, in_python, peer, row, sections
from benchmarks.writing import write_report

SIZES = {"small": 2_000, "usual": 20_000, "ten times": 200_000}  # consumers of issuer, at 70 rows each
FRAMES = {"polars": "rows", "Arrow": "rows.to_arrow()", "pandas": "rows.to_pandas()"}


def commands(folder: Path) -> Rows:
    yield row("--help", cpc("--help", repeats=3), "its limit", 0.3, 1)
    yield row("scenarios", cpc("scenarios"))
    for size, consumers in SIZES.items():
        world, profile, repeats = folder / size, folder / f"{size}.json", 1 if size == "ten times" else 3
        yield row(f"simulate, {size}", made_in := simulated("issuer", consumers, world))
        found, weekly = (cpc("detect", world, "--method", name, repeats=repeats) for name in ("scan", "llr-weekly"))
        yield row(f"detect, {size}", found, "llr-weekly", weekly.seconds, 3)
        reported = cpc("detect", world, "--out", folder / "report")
        yield row(f"detect --out, {size}", reported, "detect and 2 s", found.seconds + 2, 1)
        yield row(f"queue, {size}", cpc("queue", world), "detect", found.seconds)
        profiled = cpc("profile", world, "--out", profile, repeats=repeats)
        yield row(f"profile, {size}", profiled, "detect", found.seconds, 1)
        yield row(f"calibrate, {size}", cpc("calibrate", profile, "--out", folder / "twin.toml"), "a minute", 60, 1)
        sized = ("issuer", "--set", f"consumers.count={consumers}")
        screened = cpc("screen", *sized, "--method", "scan", "--worlds", 2, "--no-false-alerts")
        yield row(
            f"screen, two worlds, {size}", screened, "simulate and detect, twice", 2 * (made_in.seconds + found.seconds)
        )
        replayed = cpc("replay", *sized, "--policy", "thompson", "--worlds", 1)
        yield row(f"replay, one world, {size}", replayed, "detect", found.seconds, 20)


def functions(folder: Path) -> Rows:
    def calls(size: str) -> dict[str, str]:
        sized, world = f"overrides={{'consumers.count': {SIZES[size]}}}", repr(str(folder / size))
        return {
            "simulate": f"simulate('issuer', {sized})",
            **{name: f"{name}({world})" for name in ("detect", "queue", "profile")},
            "calibrate": f"calibrate({str(folder / size) + '.json'!r})",
            "screen": f"screen('issuer', 'scan', worlds=2, false_alerts=False, {sized})",
            "replay": f"replay('issuer', 'thompson', worlds=1, {sized})",
        }

    yield row("cpc.scenarios", in_python("scenarios()", "scenarios()"))
    for size in SIZES:
        for name, call in calls(size).items():
            warm_up = calls("small")["simulate" if name in ("simulate", "calibrate", "screen") else "detect"]
            yield row(f"cpc.{name}, {size}", in_python(call, warm_up))


def floors(folder: Path) -> Rows:
    world = folder / "world"
    for name, consumers, most in (("dunning", 500_000, 2), ("issuer", 1_270_000, 3)):
        cost = simulated(name, consumers, world, repeats=3)
        floor = min(float(peer("write", world).output) for _ in range(2))
        yield row(f"simulate {name}, 89M rows", cost, "only writing its rows", floor, most)
    simulated("dunning", 56_200, world)
    text = made("in_time_order", world, folder / "rows.csv")
    typed = peer("read_csv", text, 3).seconds
    yield row("loading 10M CSV rows", peer("load_csv", text, 3), "DuckDB's typed read_csv", typed, 1.5)


def screening() -> Rows:
    worlds = 20
    one, two = (
        cpc("screen", "issuer", "--method", "scan", "--worlds", worlds, "--no-false-alerts", "--threads", threads)
        for threads in (1, 2)
    )
    bare = peer("loop", worlds)
    yield row(f"screen, {worlds} worlds, one worker", one, "a loop of simulate and detect", bare.seconds, 1.1)
    yield row("the same, two workers", two, "one worker", one.seconds, round(1 / 1.7, 2))


def formats(folder: Path) -> Rows:
    for size, consumers in SIZES.items():
        for suffix in ("parquet", "csv", "csv.gz", "jsonl"):
            path = made("in_time_order", folder / size, folder / f"rows.{suffix}")
            yield row(f"detect {suffix}, {size}", cpc("detect", path), "only reading it", peer("read", path).seconds)
        for name, frame in FRAMES.items():
            setup = f"import polars; rows = polars.read_parquet({str(folder / 'rows.parquet')!r}); rows = {frame}"
            yield row(f"cpc.detect, {name} frame, {size}", in_python("detect(rows)", "detect(rows[:50_000])", setup))
        for suffix in ("csv", "jsonl"):
            yield row(
                f"simulate --format {suffix}, {size}",
                simulated("issuer", consumers, folder / "world", "--format", suffix),
            )
    for size, label in (("small", "small"), ("usual", f"{SHEET_ROWS:,} rows")):
        path = made("in_time_order", folder / size, folder / "rows.xlsx")
        yield row(f"detect xlsx, {label}", cpc("detect", path), "only reading it", peer("read_sheet", path).seconds)


def shapes(folder: Path) -> Rows:
    for name in SHAPES:
        path = made("shape", name, folder / "rows.parquet")
        yield row(name, cpc("detect", path), "llr-weekly", cpc("detect", path, "--method", "llr-weekly").seconds)


def refusals(folder: Path) -> Rows:
    (bad := folder / "bad").mkdir()
    made("past_limits", bad)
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
        parts = sections(
            {
                "Commands, on `issuer` with 0.14M, 1.4M and 14M rows": commands(folder),
                "Python functions, once their libraries are loaded": functions(folder),
                "Large inputs": floors(folder),
                "Screening": screening(),
                "Formats": formats(folder),
                "Awkward shapes: `detect` on 5M rows": shapes(folder),
                "Input past a limit, refused under a 2 GB memory cap": refusals(folder),
            }
        )
    write_report("speed", "Speed and memory", METHOD, *parts)


if __name__ == "__main__":
    main()
