"""`cpc check` on true tips and false ones, in worlds whose leak is too faint for a search to be sure of."""

from collections import defaultdict
from contextlib import closing

import polars as pl

from benchmarks.writing import SEED, table, verdict, write_report
from cpc.detection.methods import SCAN
from cpc.detection.protocol import Settings
from cpc.detection.scan.tips.method import check_tip
from cpc.detection.tips import Answer, Tip
from cpc.ingest.as_of import define_transactions
from cpc.scenario.loading import load_scenario
from cpc.screening.worlds import LoadedWorld, WorldSpec
from cpc.seeds import derive

WORLDS, CARDS, VICTIMS = 30, 5_000, 5
_MOST_FALSE_ALERTS, _LEAST_COVERED = 0.05, 0.95

Outcomes = dict[str, list[bool]]


def try_tips(world: LoadedWorld, seed: int, used: float, outcomes: Outcomes) -> None:
    """`used` is the share of the exposed cards that thieves use."""
    engine, breach = world.engine, world.breaches.row(0, named=True)
    define_transactions(engine, "loaded")
    guilty, dates = str(breach["merchants"][0]), {"first_day": breach["leak_start"], "last_day": breach["leak_end"]}

    def ask(tip: Tip) -> tuple[Answer, dict]:
        answer = check_tip(engine, Settings(details=False), tip)
        return answer, answer.ranking.suspects.row(0, named=True)

    alerts = SCAN.run(engine, Settings(details=False)).suspects.filter("alert")
    outcomes["`detect`, with no tip: the leak is alerted"].append(guilty in alerts["merchants"].explode())
    outcomes["true tip, no dates: alerted"].append(ask(Tip(guilty))[1]["alert"])
    answer, suspect = ask(Tip(guilty, **dates))
    outcomes["true tip with dates: alerted"].append(suspect["alert"])
    if answer.missed:
        outcomes["covered"].append(answer.missed.share >= used)

    # An innocent merchant is drawn by a purchase in the leak's days, so that large ones are asked about most.
    purchases = engine.query(
        f"""SELECT card, merchant FROM transactions WHERE NOT fraud AND merchant <> {guilty}
            AND CAST(timestamp AS DATE) BETWEEN '{breach["leak_start"]}' AND '{breach["leak_end"]}'"""
    ).sort("card", "merchant")
    for number, merchant in enumerate(purchases["merchant"].sample(4, seed=seed)):
        outcomes["false"].append(ask(Tip(str(merchant), **(dates if number % 2 else {})))[1]["alert"])

    exposed = world.exposed["card"].unique().cast(pl.String)
    outcomes["list of the exposed cards: its merchant is named"].append(
        guilty in (ask(Tip(cards=exposed))[1]["merchants"] or [])
    )
    busy = purchases["card"].sample(len(exposed), seed=seed).unique().cast(pl.String)
    outcomes["unrelated"].append(ask(Tip(cards=busy))[0].common_point is not None)


def measure(worlds: int, seed: int) -> Outcomes:
    scenario = load_scenario("issuer", {"consumers.count": CARDS, "breaches.victims": VICTIMS})
    outcomes: Outcomes = defaultdict(list)
    for number in range(worlds):
        own_seed = derive(seed, "tips", number)
        with closing(WorldSpec(scenario, own_seed).load()) as world:
            try_tips(world, own_seed % 2**32, scenario.breaches[0].used, outcomes)
    return outcomes


def main() -> None:
    outcomes = measure(WORLDS, SEED)
    limits = {
        "false": ("false tip, half with dates: alerted", 0, _MOST_FALSE_ALERTS),
        "unrelated": ("list of unrelated busy cards: a merchant is named", 0, _MOST_FALSE_ALERTS),
        "covered": ("true tip not alerted: the leak is within what could have been missed", _LEAST_COVERED, 1),
    }
    rows = []
    for name, found in outcomes.items():
        title, least, most = limits.get(name, (name, 0, 1))
        target = ""
        if name in limits:
            bound = f"at least {least:.0%}" if least else f"at most {most:.0%}"
            target = f"{bound}: {verdict(least <= sum(found) / len(found) <= most)}"
        rows.append([title, f"{sum(found)} of {len(found)}", target])
    write_report(
        "check",
        "Checking tips",
        f"{WORLDS} `issuer` worlds of {CARDS:,} cards, each with one leak placed to give about {VICTIMS} victims. "
        "False tips name an innocent merchant of the same world, drawn in proportion to its purchases.",
        table(["question", ">outcome", "target"], rows),
    )


if __name__ == "__main__":
    main()
