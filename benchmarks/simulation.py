"""Time and memory of `simulate`, beside only writing the same rows. Run it on a quiet machine."""

import tempfile
from pathlib import Path

from benchmarks.inputs import simulated
from benchmarks.timing import METHOD, Cost, Rows, peer, row, sections
from benchmarks.writing import table, verdict, write_report

MOST_MEGABYTES = 500
# Consumers for about 45M rows, which outweigh the second that Python takes to start, and the highest ratio allowed.
LARGE = {"dunning": (250_000, 2), "issuer": (635_000, 3), "credit-union": (370_000, 3)}
SIZES = {"1.5M rows": 12_000, "15M rows": 120_000}  # consumers of credit-union


def beside_writing(world: Path, costs: dict[str, Cost]) -> Rows:
    for name, (consumers, most) in LARGE.items():
        job = f"simulate {name}, 45M rows"
        costs[job] = simulated(name, consumers, world, repeats=3)
        floor = min(float(peer("write", world).output) for _ in range(2))
        yield row(job, costs[job], "only writing its rows", floor, most)


def exported(world: Path, costs: dict[str, Cost]) -> Rows:
    for size, consumers in SIZES.items():
        costs[f"simulate credit-union, {size}"] = plain = simulated("credit-union", consumers, world)
        yield row(f"simulate, {size}", plain)
        costs[f"the same with --export, {size}"] = export = simulated("credit-union", consumers, world, "--export")
        as_csv = simulated("credit-union", consumers, world, "--format", "csv")
        yield row(f"simulate --export, {size}", export, "--format csv", as_csv.seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        world, costs = Path(name, "world"), {}
        simulated("credit-union", 2_000, world)  # the first run compiles
        parts = sections(
            {"Large worlds": beside_writing(world, costs), "`credit-union` as an export": exported(world, costs)}
        )
    memory = [[job, f"{cost.megabytes:,.0f}", verdict(cost.megabytes < MOST_MEGABYTES)] for job, cost in costs.items()]
    parts.append("## Memory\n\n" + table(["job", ">MB", f"under {MOST_MEGABYTES}"], memory))
    write_report("simulation", "Speed and memory of `simulate`", METHOD, *parts)


if __name__ == "__main__":
    main()
