"""Time and memory of simulating `credit-union`, beside only writing the same rows. Run it on a quiet machine."""

import tempfile
from pathlib import Path

from benchmarks.inputs import simulated
from benchmarks.timing import METHOD, Rows, peer, row, sections
from benchmarks.writing import verdict, write_report

MOST_RATIO, MOST_MEGABYTES = 3, 500
CONSUMERS = {"1.5M rows": 12_000, "15M rows": 120_000, "60M rows": 500_000}
LARGE = "60M rows"  # only here does the work outweigh the second in which Python starts


def as_parquet(world: Path, peaks: list[float]) -> Rows:
    for size, consumers in CONSUMERS.items():
        cost = simulated("credit-union", consumers, world, repeats=3)
        floor = min(float(peer("write", world).output) for _ in range(3))
        peaks.append(cost.megabytes)
        yield row(f"simulate, {size}", cost, "only writing its rows", floor, MOST_RATIO if size == LARGE else None)


def as_export(world: Path, peaks: list[float]) -> Rows:
    for size, consumers in CONSUMERS.items():
        cost = simulated("credit-union", consumers, world, "--export")
        unsorted = simulated("credit-union", consumers, world, "--format", "csv")
        peaks += [cost.megabytes, unsorted.megabytes]
        yield row(f"simulate --export, {size}", cost, "--format csv", unsorted.seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        world, peaks = Path(name, "world"), []
        simulated("credit-union", 2_000, world)  # the first run compiles
        parts = sections({"As Parquet": as_parquet(world, peaks), "As an export": as_export(world, peaks)})
    memory = (
        f"The highest peak is {max(peaks):,.0f} MB. Under {MOST_MEGABYTES}: {verdict(max(peaks) < MOST_MEGABYTES)}."
    )
    write_report("simulation", "Speed and memory of simulating `credit-union`", METHOD, *parts, memory)


if __name__ == "__main__":
    main()
