"""`cpc monitor` against its targets: one case per breach, few false cases, early cases, advice that pays, and cost."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import duckdb

from benchmarks.monitor_walks import LAST_RUN, PEERS, QUIET_STEPS, Breach, Quarter, Season, walk_quarter, walk_season
from benchmarks.writing import ROOT, SEED, table, verdict, write_report
from cpc.intervals import mean_interval
from cpc.report.tables import ranged
from cpc.seeds import derive

CONSUMERS, QUARTERS, SEASONS, EVERY = 4_000, 18, 10, 7
MOST_FALSE_QUARTERS, LEAST_LEAD_DAYS, MOST_TIME, MOST_MEGABYTES = 0.1, 10, 0.5, 1_500
NEVER = LAST_RUN + timedelta(EVERY)  # a breach that a method misses counts as found at the next run


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float
    result: dict


def cases(quarters: list[Quarter], seasons: list[Season]) -> list[str]:
    breaches = [breach for season in seasons for breach in season.breaches]
    rows = []
    for kind in dict.fromkeys(breach.kind for breach in breaches):
        counts = [len(breach.announced) for breach in breaches if breach.kind == kind]
        rows.append([kind, len(counts), counts.count(1), sum(count > 1 for count in counts), counts.count(0)])
    twice, alarms = sum(row[3] for row in rows), sum(quarter.opened_a_case for quarter in quarters)
    steps = ", ".join(f"{days} from {least:.0%}" for least, days in QUIET_STEPS.items())
    return [
        "## Cases",
        table(["breach", ">number", ">one case", ">several cases", ">no case"], rows),
        f"No breach is announced twice: {verdict(not twice)}. In these {len(seasons)} worlds, cases at innocent "
        f"merchants number {sum(season.false_cases for season in seasons)}.",
        f"Of {len(quarters)} quarters with no breach, {alarms} opened a case. The target is at most "
        f"{MOST_FALSE_QUARTERS:.0%}: {verdict(alarms <= MOST_FALSE_QUARTERS * len(quarters))}. The days between runs "
        f"there depend on the best suspect's probability ({steps}), which gave "
        f"{mean(quarter.runs for quarter in quarters):.0f} runs a quarter. An alert that came and went between two "
        "runs is not counted.",
    ]


def timing(quarters: list[Quarter], seasons: list[Season]) -> list[str]:
    breaches = [breach for season in seasons for breach in season.breaches if breach.first_claim]
    allowed = max(sum(quarter.opened_a_case for quarter in quarters), int(MOST_FALSE_QUARTERS * len(quarters)))
    ours = [min(breach.announced, default=NEVER) for breach in breaches]
    found = {"cpc monitor": ours}
    for method in PEERS:
        threshold = sorted((quarter.highest[method] for quarter in quarters), reverse=True)[allowed]
        found[method] = [_first_above(breach, method, threshold) for breach in breaches]
    leads = {
        name: median((day - own).days for day, own in zip(days, ours, strict=True)) for name, days in found.items()
    }
    rows = [
        [
            name,
            sum(day < NEVER for day in days),
            f"{median((day - breach.first_claim).days for day, breach in zip(days, breaches, strict=True)):g}",
            f"{leads[name]:g}" if name in PEERS else "",
        ]
        for name, days in found.items()
    ]
    best = min(PEERS, key=lambda name: (leads[name], found[name].count(NEVER)))
    return [
        "## How soon a case opens",
        f"Each published method alerts above the score that it passes in {allowed} of the quarters with no breach, and "
        f"finds a breach when any of its merchants passes that score. A breach that is not found by {LAST_RUN} counts "
        "as found at the next run, so the lead over a method that misses most breaches is only the time left in the "
        "walk. The best possible is the day of the breach's first claim.",
        table(
            ["method", f">found, of {len(breaches)}", ">median days after the first claim", ">days behind cpc"], rows
        ),
        f"The median case opens {leads[best]:g} days before that of the best published method, {best}. The target is "
        f"{LEAST_LEAD_DAYS}: {verdict(leads[best] >= LEAST_LEAD_DAYS)}.",
    ]


def _first_above(breach: Breach, method: str, threshold: float) -> date:
    return min((day for day, scores in breach.peer_scores.items() if scores[method] > threshold), default=NEVER)


def savings(seasons: list[Season]) -> list[str]:
    rows = [
        [name, ranged(mean_interval(season.savings[name] for season in seasons), ",.0f")] for name in seasons[0].savings
    ]
    gains = {
        name: mean_interval(season.savings["advice"] - season.savings.get(name, 0) for season in seasons)
        for name in ("every customer", "every card at risk", "none")
    }
    return [
        "## What reissuing saves",
        "The saving is the breaches' fraud that new cards prevent, less 9 for each card. `advice` reissues a card when "
        "it is first marked `reissue`. There are two ways to reissue every exposed card, both on the same runs. `every "
        "customer` takes all cards used at a case's merchants in its window. `every card at risk` takes those that cpc "
        "lists, to reissue or to watch, so it knows which terminals and entry modes leaked. The best possible knows "
        "the future: on the day of the first run, it reissues just the cards that would go on to lose more than 9.",
        table(["reissue", ">net saving per world (95% interval)"], [*rows, ["none", 0]]),
        "The target is that the advice saves more than each alternative. The gains are paired by world. Each "
        "verdict goes by the mean, so where the interval includes 0, these worlds don't settle it.",
        table(
            ["the advice, against", ">gain (95% interval)", "target"],
            [[name, ranged(gain, ",.0f"), verdict(gain["mean"] > 0)] for name, gain in gains.items()],
        ),
    ]


def cost_of(*arguments: object) -> Cost:
    command = [sys.executable, "-m", "cpc", *map(str, arguments), "--threads", "1", "--json"]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed.")
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.load(output))


def a_days_cost(scenario: str, consumers: int, as_parquet: bool) -> list[object]:
    """The book is brought up to the day before the last, and then the last file arrives."""
    with tempfile.TemporaryDirectory() as scratch:
        world, daily, book = (Path(scratch, name) for name in ("world", "daily", "book"))
        size = f"consumers.count={consumers}"
        if as_parquet:
            cost_of("simulate", scenario, "--set", size, "--seed", SEED, "--out", world)
            _split_by_day(world / "transactions", daily)
            reading = [daily]
        else:
            cost_of("simulate", scenario, "--set", size, "--seed", SEED, "--out", world, "--export")
            shutil.copytree(world / "transactions", daily)
            reading = [daily, "--fraud-reports", world / "claims.csv"]
        last = max(path for path in daily.rglob("*") if path.is_file())
        held_back = last.rename(Path(scratch, "last"))
        first = cost_of("monitor", *reading, "--book", book)
        held_back.rename(last)
        day, whole = cost_of("monitor", *reading, "--book", book), cost_of("detect", *reading)
    alerts = {(row["merchant"], row["fraud_cards"]) for row in whole.result["suspects"] if row["alert"]}
    open_cases = {(row["merchant"], row["fraud_cards"]) for row in day.result["cases"] if row["status"] == "open"}
    ratio = day.cpu_seconds / whole.cpu_seconds
    return [
        f"`{scenario}`, daily {'Parquet' if as_parquet else 'CSV'} files",
        f"{whole.result['input']['rows'] / 1e6:.1f}M",
        *(f"{cost.cpu_seconds:.1f} s, {cost.megabytes:,.0f} MB" for cost in (first, day, whole)),
        f"{ratio:.2f}: {verdict(ratio <= MOST_TIME and day.megabytes < MOST_MEGABYTES)}",
        verdict(alerts == open_cases),
    ]


def _split_by_day(transactions: Path, folder: Path) -> None:
    with duckdb.connect(config={"threads": 1}) as connection:
        rows = connection.read_parquet(str(transactions / "*.parquet"))
        rows.select('*, CAST("timestamp" AS DATE) AS export').write_parquet(str(folder), partition_by=["export"])


def costs() -> list[str]:
    rows = [a_days_cost("credit-union", 20_000, as_parquet=False), a_days_cost("dunning", 60_000, as_parquet=True)]
    headers = ["input", ">rows", ">first run", ">a day's run", ">detect", "day / detect", "the same suspects"]
    return [
        "## The cost of a day's run",
        f"CPU seconds and peak memory of whole processes on one thread. The target, which is set for 89M rows, is at "
        f"most {MOST_TIME:g} of a full `detect`, in under {MOST_MEGABYTES:,} MB. These inputs are smaller. A day's "
        "run saves the reading of old files, but it scans all the purchases again, as `detect` does.",
        table(headers, rows),
    ]


def main() -> None:
    quarters = [walk_quarter(derive(SEED, "quarter", number), CONSUMERS) for number in range(QUARTERS)]
    seasons = [walk_season(derive(SEED, "season", n), CONSUMERS, EVERY, n % 2 == 1) for n in range(SEASONS)]
    method = (
        f"`credit-union` worlds with {CONSUMERS:,} consumers. In the {SEASONS} worlds with breaches, every method runs "
        f"every {EVERY} days on what was known that day, and the advice to reissue is followed. In half of them, each "
        "new case gets its true verdict at once."
    )
    parts = [*cases(quarters, seasons), *timing(quarters, seasons), *savings(seasons), *costs()]
    write_report("monitor", "Monitoring day by day", method, *parts)


if __name__ == "__main__":
    main()
