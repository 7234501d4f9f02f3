"""All built-in methods, BreachRadar and the boosted trees on the whole suite, and the best two on faint breaches."""

import pickle

import polars as pl

import cpc
from benchmarks.writing import ROOT, SEED, table, verdict, write_report
from cpc.api.screening import Screening
from cpc.detection.methods import BUILT_IN
from cpc.detection.protocol import Method
from cpc.report import tables
from cpc.scenario.catalogue import trap_names
from cpc.scenario.loading import load_scenario
from cpc.scenario.settings import Scenario

WORLDS, FAINT_WORLDS, TRAINING_WORLDS, TUNING_WORLDS = 4, 20, 220, 44
MOST_CARDS = 6_000
MOST_INNOCENT_ALERTS = 0.02
SUITE = ("dunning", "issuer", "skimmer", *trap_names())
FAINT = {"skimmer": 12, "pump-skimmer": 7, "web-skimmer": 10}  # the victims in each


def capped(name: str) -> Scenario:
    scenario = load_scenario(name)
    return load_scenario(scenario, {"consumers.count": min(scenario.consumers.count, MOST_CARDS)})


def faint_scenarios() -> list[Scenario]:
    return [capped(name).with_victims(victims) for name, victims in FAINT.items()]


def train() -> Screening:
    """The trees learn from every scenario that they are scored on, and from faint breaches most of all."""
    teachers = [capped(name) for name in SUITE]
    for factor in (0.8, 1, 1.3, 1.7):
        teachers += [capped(name).with_victims(victims * factor) for name, victims in FAINT.items()]
    return cpc.screen(
        capped("skimmer"),
        ROOT / "examples" / "boosted.py",
        worlds=1,
        seed=SEED,
        vary=True,
        train_on=teachers,
        training_worlds=TRAINING_WORLDS,
        tuning_worlds=TUNING_WORLDS,
        false_alerts=False,
    )


def main(trained: Screening) -> None:
    boosted = trained.tuned["boosted"]
    methods = [*BUILT_IN, ROOT / "benchmarks" / "breachradar.py", boosted]
    faint = cpc.screen(faint_scenarios(), ["scan", boosted], worlds=FAINT_WORLDS, vary=True, seed=SEED)
    suite = cpc.screen([capped(name) for name in SUITE], methods, worlds=WORLDS, seed=SEED, false_alerts=False)
    (ROOT / "reports" / "leaderboard.html").write_text(suite.report(), encoding="utf-8")
    behind = suite.results.filter("clearly_behind", method="scan")["scenario"]
    write_report(
        "leaderboard",
        "Leaderboard and failure map",
        f"Each of {len(SUITE)} scenarios has {WORLDS} worlds of at most {MOST_CARDS:,} cards. So few worlds show where "
        "a method breaks, and not small differences. [leaderboard.html](leaderboard.html) draws the map, and gives "
        "every measure with its interval. `boosted` is [examples/boosted.py](../examples/boosted.py). `llr-told` is "
        "there for reference only: it is told the true dates of the fraud.",
        "## All scenarios together",
        "The mean over scenarios of the map below, the share of breaches alerted, and the share of worlds with an "
        f"alert on an innocent merchant. For `scan`, the target for that share is {MOST_INNOCENT_ALERTS:.0%} at most.",
        _overall(suite.results),
        "## Failure map",
        "The share of worlds in which the source ranks first; average precision where there are several breaches.",
        table(*tables.failure_map_table(suite.leaderboard)),
        f"Scenarios in which another method is clearly ahead of `scan`: {', '.join(behind) or 'none'}.",
        "## Faint breaches",
        f"{FAINT_WORLDS} worlds each, with `--vary`. The gap is the leader's top-1 rate less the method's, on the same "
        "worlds. Intervals are 95%. False alerts are those in the same worlds without their breach.",
        _faint(faint),
        "## How the trees were tuned",
        f"They learned from {TRAINING_WORLDS} worlds, drawn with `--vary` from the scenarios above. The best of "
        f"{len(trained.tuning)} settings was chosen on {TUNING_WORLDS} more. None of those worlds is scored above.",
        table(*tables.tuning_table(trained.leaderboard)),
        "The features that the chosen trees rely on most. `llr_21_days` is the excess of victims in a merchant's worst "
        "21 days. Most of these scenarios leak for just that long, so the trees have an advantage here that they "
        "would not have on other data.",
        _importance(boosted),
    )


def _importance(boosted: Method) -> str:
    model = pickle.loads(boosted.run.model)
    gains = model.feature_importance("gain")
    ranked = sorted(zip(gains / gains.sum(), model.feature_name(), strict=True), reverse=True)
    return table(["feature", ">share of the gain"], [[f"`{name}`", f"{share:.0%}"] for share, name in ranked[:5]])


def _overall(results: pl.DataFrame) -> str:
    headline = pl.when(ordered_by="top1").then("top1").otherwise("average_precision")
    means = results.group_by("method").agg(headline.mean(), pl.mean("alerted", "innocent_alert"))
    rows = []
    for method, rate, alerted, innocent in means.sort("top1", "method", descending=True).rows():
        met = verdict(innocent <= MOST_INNOCENT_ALERTS) if method == "scan" else ""
        shares = [tables.number(share, ".1%") for share in (alerted, innocent)]
        rows.append([method, f"{rate:.2f}", *shares, met])
    return table(["method", ">mean", ">breaches alerted", ">innocent alerts", "target"], rows)


def _faint(result: Screening) -> str:
    rows = [
        [
            row["scenario"],
            tables.mean(row["victims"], ".1f"),
            row["method"],
            tables.ranged(row["top1"]),
            tables.ranged(row["behind_leader"]),
            *(tables.mean(row[name], ".0%") for name in ("alerted", "innocent_alert", "false_alerts")),
        ]
        for row in result.leaderboard.results
    ]
    return table(
        ["scenario", ">victims", "method", ">top-1", ">gap", ">alerted", ">innocent alerts", ">false alerts"], rows
    )


if __name__ == "__main__":
    main(train())
