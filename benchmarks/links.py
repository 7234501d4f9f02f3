"""Whether `scan`, with no options, finds a leak at its own level: linked ids, a brand or a processor."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks import link_trials as trials
from benchmarks.link_trials import Outcome
from benchmarks.timing import python
from benchmarks.writing import SEED, SHARED, table, verdict, write_report
from cpc.seeds import derive

SPLIT_WORLDS, PROCESSOR_WORLDS, SUBSET_WORLDS, BIRMINGHAM_TRIALS, QUIET_WORLDS = 8, 25, 6, 12, 25
SPLIT_VICTIMS = (10, 20)
NAMES = (250_000, 1_000_000)
_HEADERS = ["", ">worlds", ">first", ">alert", ">several alerts", ">false alert", "target"]


def over_worlds[T](name: str, trial: Callable[[int], T], worlds: int) -> list[T]:
    return [trial(derive(SEED, "links", name, number)) for number in range(worlds)]


def share(found: Sequence[Outcome], test: Callable[[Outcome], object]) -> float:
    return float(np.mean([bool(test(outcome)) for outcome in found]))


def first(found: Sequence[Outcome]) -> float:
    return share(found, lambda one: one.is_first)


def alerted(found: Sequence[Outcome]) -> float:
    return share(found, lambda one: one.alerts)


def row(name: str, found: Sequence[Outcome], target: str = "") -> list[object]:
    shares = [first(found), alerted(found), share(found, lambda one: one.alerts > 1)]
    shares.append(share(found, lambda one: one.false_alerts))
    print(*(line := [name, len(found), *(f"{value:.2f}" for value in shares), target]), flush=True)
    return line


def split_shops() -> list[str]:
    worlds = {
        victims: over_worlds(f"split {victims}", partial(trials.split_shop, victims), SPLIT_WORLDS)
        for victims in SPLIT_VICTIMS
    }
    rows, targets, needed = [], [], {}
    for way in trials.SPLITS:
        found = {victims: [world[way] for world in worlds[victims]] for victims in SPLIT_VICTIMS}
        rows += [row(f"{way}, {victims} victims", found[victims])[:-1] for victims in SPLIT_VICTIMS]
        needed[way] = victims_for_even_odds(found)
        ratio = needed[way] / needed[trials.SPLITS[0]]
        targets.append([way, f"{needed[way]:.1f}", f"{ratio:.2f}", verdict(ratio <= 1.2) if targets else ""])
    return [
        "## A shop under several ids",
        "The web shop of `web-skimmer`. Each world is run whole, and then split in each way.",
        table(_HEADERS[:-1], rows),
        "The victims needed are those at which the mean log odds, drawn as a line through the two sizes, reach zero. "
        "A figure outside those sizes is an extrapolation, in which a small gap in log odds makes a large ratio.",
        table(["", ">victims needed", ">ratio to one id", "at most 1.2"], targets),
    ]


def victims_for_even_odds(found: dict[int, list[Outcome]]) -> float:
    """A leak that is not listed counts with the log odds of the last suspect, which are at least its own."""
    slope, intercept = np.polyfit(list(found), [np.mean([one.score for one in runs]) for runs in found.values()], 1)
    return float(-intercept / slope)


def groups() -> list[str]:
    at_15, at_22 = (
        over_worlds(f"processor {victims}", partial(trials.processor, 1.0, victims), PROCESSOR_WORLDS)
        for victims in (15, 22)
    )
    a_third = over_worlds("a third", partial(trials.processor, 0.33, 30), SUBSET_WORLDS)
    brand = over_worlds("brand", partial(trials.brand, 1.0, 22), SUBSET_WORLDS)
    rows = [
        row("a processor, all shops, 15 victims", at_15, f"first in 0.8: {verdict(first(at_15) >= 0.8)}"),
        row("a processor, all shops, 22 victims", at_22, f"alert in 0.8: {verdict(alerted(at_22) >= 0.8)}"),
        row("a processor, a third of its shops, 30 victims", a_third),
        row("a brand that only names show, 22 victims", brand),
    ]
    return [
        "## Groups",
        "Worlds of `processor-breach`. Only a suspect with several shops counts as naming the leak.",
        table(_HEADERS, rows),
    ]


def false_alerts() -> list[str]:
    rows, every = [], []
    for name in ("credit-union", "processor-breach"):
        found = over_worlds(f"no breach {name}", partial(trials.no_breach, name), QUIET_WORLDS)
        rows.append([f"`{name}`", len(found), sum(bool(one.false_alerts) for one in found)])
        every += found
    rate = share(every, lambda one: one.false_alerts)
    return [
        "## No breach",
        "Worlds of 4,000 cards. Those of `credit-union` have every level: terminals, changing ids and names, brands, "
        "facilitators and processors.",
        table(["scenario", ">worlds", ">with an alert"], rows),
        f"That is {rate:.1%} of worlds. The target, at most 2%, is {verdict(rate <= 0.02)}.",
    ]


def outside_data() -> list[str]:
    if not SHARED.exists():
        return ["## Outside data", f"Skipped, since {SHARED.parent.name}/{SHARED.name} is absent."]
    brand, store, unplanted = (
        over_worlds(trial.__name__, trial, BIRMINGHAM_TRIALS)
        for trial in (trials.birmingham_brand, trials.birmingham_store, trials.birmingham_unplanted)
    )
    as_brand = sum(one.kind == "group" and one.alerts > 0 for one in store)
    found = share(brand, lambda one: one.alerts and one.kind == "group")
    is_quiet = not any(one.false_alerts for one in unplanted)
    rows = [
        row("a whole brand, 25 victims", brand, f"alert as a group in 0.8 ({found:.2f}): {verdict(found >= 0.8)}"),
        row("one store, 10 victims", store, f"never blamed on its brand ({as_brand} times): {verdict(not as_brand)}"),
        row("no leak", unplanted, f"no alert: {verdict(is_quiet)}"),
    ]
    exports = []
    for name, breaches in (("breached", 3), ("clean", 0)):
        alerts, found_once = trials.credit_union(name)
        exports.append([name, breaches, found_once, alerts, verdict(alerts == found_once == breaches)])
    return [
        "## Real merchant names",
        "Leaks planted in Birmingham City Council's purchase-card data for 2014 and 2015, which has names and no ids. "
        "A tenth of the cards also see other fraud.",
        table(_HEADERS, rows),
        "## Exports from another generator",
        "The two credit-union exports. The search of a group's small shops was designed after the third breach was "
        "missed here, so this is a check and not a fresh test.",
        table(["export", ">breaches", ">with one alert", ">alerts", "target"], exports),
    ]


def linking_speed() -> list[str]:
    rows = []
    for count in NAMES:
        cost = python("-c", f"from benchmarks.link_trials import linking_seconds; print(linking_seconds({count}))")
        seconds = float(cost.output)
        is_met = seconds < 10 and cost.megabytes < 1024
        rows.append([f"{count:,}", f"{seconds:.1f}", f"{cost.megabytes:,.0f}", verdict(is_met)])
    return [
        "## The time to link",
        "CPU seconds of `find_links` on distinct names: a third with an order number, a third with a store number. "
        "MB is the peak of the whole process, with the data.",
        table([">names", ">s", ">MB", "under 10 s and 1 GB"], rows),
    ]


def main() -> None:
    speed = linking_speed()  # first, since a child process inherits its parent's peak memory
    parts = [*split_shops(), *groups(), *false_alerts(), *outside_data(), *speed]
    intro = (
        f"`scan` with no options, on seeds that nothing was tuned on. Simulated worlds have {trials.CARDS:,} cards "
        "unless stated, and their nuisance settings are drawn as by `screen --vary`. The victims are those expected; a "
        "world's own number varies around that. Each share is of worlds, and with 25 of them its standard error is up "
        "to 0.1."
    )
    write_report("links", "Leaks at linked ids, brands and processors", intro, *parts)


if __name__ == "__main__":
    main()
