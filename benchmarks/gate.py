"""The quality gate: `scan` on small worlds of every trap, with and without the breach, against fixed limits.

The tests run it. `make report-gate` also runs it with each part of `scan` switched off, which must fail it.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from benchmarks.ablations import PARTS
from benchmarks.writing import table, verdict, write_report
from cpc.detection.methods import find_method
from cpc.detection.protocol import Method
from cpc.scenario.loading import load_scenario
from cpc.screening.nuisance import varied
from cpc.screening.worlds import Trial, WorldSpec
from cpc.seeds import derive

WORLDS, MOST_CARDS = 4, 10_000
SEED = 0

# In the built-in traps one part of scan can stand in for another. Each of these worlds needs one part alone.
VARIANTS = {
    "niche in one town": ("niche-merchant", {"merchants.regions": 1}),
    "a chain of small shops": (
        "chain-breach",
        {"merchants.size_curve": [[0, 1]], "breaches.shops": 1, "breaches.used": 0.03, "breaches.victims": 70},
    ),
    "a faint pump skimmer": ("pump-skimmer", {"breaches.victims": 8}),
    "one of 60 terminals": (
        "terminal-skimmer",
        {
            "merchants.regions": 1,
            "merchants.terminals": 60,
            "merchants.categories.least_terminals": 60,
            "breaches.used": 0.6,
            "breaches.victims": 18,
        },
    ),
}
# Each of these worlds tries several breaches and takes as long as several others, so they have half as many.
SEVERAL_BREACHES = {"credit-union", "many-breaches"}
# The trap of these lies in the breach. Without it they are plain worlds, of which the others have plenty.
ONLY_THE_BREACH = {
    *("fast-breach", "giant", "many-breaches", "open-leak", "slow-leak", "terminal-skimmer", "twice-exposed"),
    *("neighbours", "a faint pump skimmer", "one of 60 terminals", "web-skimmer"),
}


@dataclass(frozen=True)
class Limits:
    """Floors on the worlds in which a breach ranks first and is alerted, and a ceiling on runs that alert an innocent.

    A world with several breaches counts as the share of them that is alerted.
    """

    first: float
    alerted: float
    innocent: int = 2  # of a scenario's runs


# Limits come from rates on other seeds than the gate's, and leave room for chance. Raise them as `scan` improves.
LIMITS = {
    "dunning": Limits(3, 3),
    "credit-union": Limits(2, 1, 1),
    "bin-attack": Limits(3, 3),
    "busy-cards": Limits(3, 3),
    "card-testing": Limits(3, 3),
    "cash-out": Limits(3, 2),
    "chain-breach": Limits(2, 1),
    "changed-id": Limits(3, 3),
    "fast-breach": Limits(3, 3),
    "first-day-cheat": Limits(3, 3),
    "giant": Limits(3, 3),
    "late-reports": Limits(3, 2),
    "many-breaches": Limits(2, 1.2, 1),
    "neighbours": Limits(3, 3),
    "niche-merchant": Limits(3, 3),
    "no-breach": Limits(0, 0, 1),
    "open-leak": Limits(3, 3),
    "processor-breach": Limits(2, 1),
    "pump-skimmer": Limits(3, 2),
    "regional-wave": Limits(3, 3),
    "rogue-merchant": Limits(3, 3),
    "slow-card-testing": Limits(3, 2),
    "slow-leak": Limits(3, 3),
    "small-issuer": Limits(2, 0),
    "terminal-skimmer": Limits(3, 1),
    "tiny-merchant": Limits(3, 1),
    "twice-exposed": Limits(3, 2.5),
    "web-skimmer": Limits(3, 2),
    "niche in one town": Limits(3, 3),
    "a chain of small shops": Limits(3, 3),
    "a faint pump skimmer": Limits(2, 2),
    "one of 60 terminals": Limits(3, 2),
}
OVERALL = Limits(107, 96, 3)


@dataclass(frozen=True)
class Tally:
    first: float = 0
    alerted: float = 0
    innocent: float = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.first + other.first, self.alerted + other.alerted, self.innocent + other.innocent)

    def faults(self, limits: Limits) -> Iterator[str]:
        if self.first < limits.first:
            yield f"first in {self.first:.3g} worlds, under {limits.first:g}"
        if self.alerted < limits.alerted:
            yield f"alerted in {self.alerted:.3g} worlds, under {limits.alerted:g}"
        if self.innocent > limits.innocent:
            yield f"an innocent alert in {self.innocent:g} runs, over {limits.innocent}"


def tally(case: str, method: Method, seed: int = SEED) -> Tally:
    scenario = load_scenario(*VARIANTS.get(case, (case, {})))
    scenario = load_scenario(scenario, {"consumers.count": min(scenario.consumers.count, MOST_CARDS)})
    total = Tally()
    for world in range(WORLDS // 2 if case in SEVERAL_BREACHES else WORLDS):
        world_seed = derive(seed, "gate", case, world)
        spec = WorldSpec(varied(scenario, world_seed), world_seed)
        trial = _trial(spec, method)
        innocent = trial["innocent_alert"]
        if scenario.breach_count and case not in ONLY_THE_BREACH and world == 0:
            innocent += _trial(replace(spec, breached=False), method)["innocent_alert"]
        total += Tally(trial.get("top1", 0), trial.get("alerted", 0), innocent)
    return total


def _trial(spec: WorldSpec, method: Method) -> Trial:
    with closing(spec.load()) as world:
        return world.judge(method, 1)


def overall(tallies: dict[str, Tally]) -> Tally:
    return sum(tallies.values(), Tally())


def first_fault(method: Method, likeliest: str) -> str | None:
    """The gate, starting with its `likeliest` case to fail, and stopping as soon as one has."""
    tallies = {}
    for name in dict.fromkeys([likeliest, *LIMITS]):
        tallies[name] = tally(name, method)
        for fault in tallies[name].faults(LIMITS[name]):
            return f"{name}: {fault}"
    return next((f"overall: {fault}" for fault in overall(tallies).faults(OVERALL)), None)


def _row(name: str, found: Tally, limits: Limits) -> list[str]:
    figures = [f"{found.first:.3g} ({limits.first:g})", f"{found.alerted:.3g} ({limits.alerted:g})"]
    return [name, *figures, f"{found.innocent:g} ({limits.innocent})", verdict(not any(found.faults(limits)))]


def main() -> None:
    scan = find_method("scan")
    tallies = {name: tally(name, scan) for name in LIMITS}
    whole = [*(_row(name, tallies[name], LIMITS[name]) for name in LIMITS), _row("overall", overall(tallies), OVERALL)]
    without = []
    for name, part in PARTS.items():
        fault = first_fault(part.scan_without_it, part.likeliest_case)
        without.append([name, fault or "none", verdict(fault is not None)])
        print(*without[-1], flush=True)
    write_report(
        "gate",
        "The quality gate",
        f"{WORLDS} worlds per scenario, or half as many where each has several breaches, of at most "
        f"{MOST_CARDS:,} cards, with nuisance settings drawn as by `--vary`. "
        "Unless its trap lies in the breach, the first world is also run without it. Floors and ceilings are in "
        "brackets.",
        table(["scenario", ">ranked first", ">alerted", ">runs with an innocent alert", ""], whole),
        "## With one part of `scan` switched off",
        table(["part", "the gate's first fault", "it fails"], without),
    )


if __name__ == "__main__":
    main()
