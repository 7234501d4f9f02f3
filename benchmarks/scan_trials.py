"""Single worlds for benchmarks/scan.py. Each function makes one world, and returns plain figures."""

from contextlib import closing
from dataclasses import fields, replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.writing import SEED
from cpc.detection.methods import find_method
from cpc.detection.protocol import Method, Ranking, Settings
from cpc.detection.scan.method import scan
from cpc.detection.scan.settings import ALERTS_ONLY, PRIORS, Priors
from cpc.engine.base import Engine
from cpc.ingest.as_of import define_transactions
from cpc.ingest.standard import engine_on
from cpc.scenario.loading import load_scenario
from cpc.scenario.settings import Scenario
from cpc.screening.nuisance import varied
from cpc.screening.worlds import LoadedWorld
from cpc.seeds import derive, stream
from cpc.simulation.world import generate_world

PEERS = ("llr", "llr-weekly", "smoothed-ratio")
FEWER_CARDS = 10_000
Trial = dict[str, Any]
_CHANCES = {"all_shops", "dump_share", "by_activity", "usual_pairing", "kind_purity", "few_places"}
_IDLE = {"cleared", "whole_shop"}  # these worlds have no checks, and no shop with several ids
_MONTH = timedelta(30)


def _scenario(name: str, number: int, victims: float | None = None, **overrides: object) -> tuple[Scenario, int]:
    seed, scenario = derive(SEED, "sensitivity", name, number), load_scenario(name, overrides)
    return varied(scenario.with_victims(victims) if victims else scenario, seed), seed


def _scanned(world: LoadedWorld, priors: Priors = PRIORS) -> Trial:
    """The judge's measures, and each suspect's stated probability with whether it is guilty."""
    rankings = []

    def run(engine: Engine, settings: Settings) -> Ranking:
        rankings.append(scan(engine, settings, priors))
        return rankings[-1]

    trial = world.judge(Method("scan", run), 1)
    guilty = world.breaches["merchants"].explode().cast(pl.String).to_list()
    # A breached merchant's later rows are about other dates, and so are neither guilty nor innocent.
    suspects = rankings[0].suspects.unique("merchant", keep="first", maintain_order=True)
    return trial | {"stated": suspects.select("probability", pl.col("merchant").is_in(guilty)).rows()}


def _told_the_mode(peer: str, mode: str, engine: Engine, settings: Settings) -> Ranking:
    """A skimmer's purchases and the fraud that follows share an entry mode, so an analyst would keep only that."""
    engine.define("transactions", f"SELECT * FROM loaded WHERE entry_mode = '{mode}'")
    return find_method(peer).run(engine, settings)


def true_priors(scenario: Scenario) -> Priors:
    """What the scenario's author knows, but for the place and the dates."""
    (breach,) = scenario.breaches
    return replace(
        PRIORS,
        leaks=1,
        terminal_leaks=0.25 if breach.kind == "terminal" else 0,
        group_leaks=0,
        leak_length=(breach.leak_end - breach.leak_start).days + 1,
        leak_length_spread=0.2,
        delay=breach.delay_days * (1 - 1 / (3 * breach.delay_shape)),  # about the median of a gamma
        delay_spread=0.3,
        intensity=breach.used * (0.7 if breach.kind == "terminal" else 1),  # only some of a station's pumps leak
        intensity_spread=0.4,
        dump_share=0,
        by_activity=0,
        usual_pairing=0.98,
        few_places=0.98,
    )


def skimmer(name: str, victims: tuple[float, float], with_scan: bool, number: int) -> dict[str, Trial]:
    """Each method's trial on a world whose expected victims are log-uniform in this range."""
    number += 0 if with_scan else 10_000  # other worlds
    expected = float(np.exp(stream(SEED, "victims", name, number).uniform(*np.log(victims))))
    scenario, seed = _scenario(name, number, expected)
    trials = {}
    with closing(LoadedWorld.of(generate_world(scenario, seed), seed)) as world:
        if with_scan:
            trials = {"scan": _scanned(world), "limit": _scanned(world, true_priors(scenario))}
        for peer in PEERS:
            told = partial(_told_the_mode, peer, scenario.breaches[0].entry_modes[0])
            trials[f"{peer}, told the mode"] = world.judge(Method(peer, told), 1)
            if not with_scan:  # on all rows, none finds the smaller leaks
                trials[f"{peer}, all rows"] = world.judge(find_method(peer), 1)
    size = {"victims": len(world.victims), "expected": expected}
    return {method: trial | size for method, trial in trials.items()}


def trap(name: str, full_size: bool, breached: bool, number: int) -> Trial:
    cards = load_scenario(name).consumers.count
    scenario, seed = _scenario(name, number, **{"consumers.count": cards if full_size else min(cards, FEWER_CARDS)})
    with closing(LoadedWorld.of(generate_world(scenario, seed, breached), seed)) as world:
        return _scanned(world)


def first_under_other_priors(number: int) -> dict[tuple[str, float], float]:
    """Whether a faint skimmer ranks first with each prior halved and doubled. A chance has its odds changed."""
    name, victims = (("pump-skimmer", 5), ("web-skimmer", 9))[number % 2]
    scenario, seed = _scenario(name, number, victims, **{"consumers.count": 4_000})
    with closing(LoadedWorld.of(generate_world(scenario, seed), seed)) as world:
        found = {("none", 1.0): _scanned(world)["top1"]}
        for prior in (field.name for field in fields(Priors) if field.name not in _IDLE):
            for factor in (0.5, 2.0):
                usual = getattr(PRIORS, prior)
                value = usual * factor / (1 - usual + usual * factor) if prior in _CHANCES else usual * factor
                found[prior, factor] = _scanned(world, replace(PRIORS, **{prior: value}))["top1"]
    return found


def forecasts(number: int) -> dict[str, tuple[float, int]]:
    """On the first day of an alert, tried weekly, and a month later: the frauds forecast, and those that followed."""
    name = ("pump-skimmer", "web-skimmer", "skimmer")[number % 3]
    scenario, seed = _scenario(name, number, 40, end=date(2026, 7, 31), **{"consumers.count": 6_000})
    world, start = generate_world(scenario, seed), scenario.breaches[0].leak_start
    guilty = world.truth.breaches["merchants"].explode().cast(pl.String).to_list()
    claims = world.truth.frauds.filter("reported", cause="breach").select(pl.col("card").cast(pl.String), "timestamp")

    def on(day: date) -> tuple[float, int] | None:
        define_transactions(engine, "loaded", day)
        cards = scan(engine, Settings(top=1), budget=ALERTS_ONLY).cards_at_risk.filter(pl.col("merchant").is_in(guilty))
        # A listed card has no fraud known yet, and one with a visit after this day is beyond any forecast.
        followed = claims.filter(pl.col("timestamp").dt.date() <= day + 3 * _MONTH).join(cards, on="card")
        return (cards["fraud_chance"].sum(), followed["card"].n_unique()) if len(cards) else None

    with closing(engine_on(world.transactions)) as engine:
        for day in (start + timedelta(weeks=week) for week in range(2, 11)):
            if first := on(day):
                return {"on the first day of an alert": first, "a month later": on(day + _MONTH) or (0.0, 0)}
    return {}
