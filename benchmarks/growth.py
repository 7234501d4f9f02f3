"""`detect` on ten times the rows, and on ten times the leaks. Run it on a quiet machine."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.inputs import made, simulated
from benchmarks.timing import METHOD, Rows, cpc, row, sections
from benchmarks.writing import write_report

CONSUMERS, ROWS_EACH, DISK_PER_ROW = (500_000, 5_000_000), 178, 25


def many_leaks(folder: Path) -> Rows:
    fewer = ()
    for count in (200, 2_000):
        settings = ("merchants.count=30000", "breaches.victims_up_to=40", f"breaches.count={count}")
        simulated("many-breaches", 200_000, folder / "world", *(f"--set={setting}" for setting in settings))
        cost = cpc("detect", folder / "world", "--json")
        alerts = sum(suspect["alert"] for suspect in json.loads(cost.output)["suspects"])
        yield row(f"{count:,} leaks, {alerts:,} alerts", cost, *fewer)
        fewer = ("200 leaks", cost.seconds, 12)


def many_rows(folder: Path) -> Rows:
    per_consumer = None
    for consumers in CONSUMERS:
        shutil.rmtree(folder / "weeks", ignore_errors=True)
        if consumers * ROWS_EACH * DISK_PER_ROW > shutil.disk_usage(folder).free:
            return
        simulated("dunning", consumers, folder / "world")
        cost = cpc("detect", made("in_weekly_files", folder / "world", folder / "weeks"), "--json")
        result = json.loads(cost.output)
        alerts = ", ".join(suspect["merchant"] for suspect in result["suspects"] if suspect["alert"])
        job = f"{result['input']['rows'] / 1e6:.0f}M rows; alerted: merchant {alerts or 'none'}"
        linear = ("linear growth from the row above", per_consumer * consumers, 1.2) if per_consumer else ()
        yield row(job, cost, *linear)
        per_consumer = cost.seconds / consumers


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        parts = sections(
            {
                "`dunning` in weekly files in time order": many_rows(Path(name)),
                "Many leaks at once, in 14M rows": many_leaks(Path(name)),
            }
        )
    write_report("growth", "Ten times the size", METHOD, *parts)


if __name__ == "__main__":
    main()
