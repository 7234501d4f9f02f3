"""One world, and each method's trial on it."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, partial
from typing import Any

import polars as pl

from cpc.defaults import REPORTING_LAG
from cpc.detection.protocol import Method, Settings
from cpc.engine.base import Engine
from cpc.errors import CpcError
from cpc.ingest.as_of import define_transactions
from cpc.ingest.standard import engine_on
from cpc.scenario.settings import Scenario
from cpc.screening.background import Background
from cpc.screening.metrics import judge
from cpc.screening.planting import plant
from cpc.screening.provenance import own_modules
from cpc.seeds import stream
from cpc.simulation.world import World, generate_world
from cpc.tables import scalar

TOLD = "llr-told"
_CHECK_EVERY = 4  # days, when timing the first detection

Trial = dict[str, Any]


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    seed: int
    methods: tuple[Method, ...]
    top_k: int
    as_of: bool
    false_alerts: bool  # also try the world without its breaches
    background: Background | None


@dataclass(frozen=True)
class Stage:
    """A world with fresh ids, loaded for methods to read. Only the judge sees the rest."""

    engine: Engine
    breaches: pl.DataFrame
    victims: pl.Series  # the day on which each became known
    shops: dict[str, str]  # for each id of a shop that has several, the one that stands for them all
    merchants: int  # counting each shop once

    @classmethod
    def of(cls, world: World, seed: int) -> Stage:
        rows, truth, ids = world.transactions, world.truth, {}
        in_truth = pl.concat([truth.breaches["merchants"].explode(), truth.shops["merchant"]])
        for name in ("card", "merchant"):
            count = int(max(scalar(column.max() or 0) for column in (rows[name], in_truth))) + 1
            ids[name] = pl.Series(name, stream(seed, "relabel", name).permutation(count), pl.Int32)
        engine = engine_on(rows.with_columns(labels.gather(rows[name]) for name, labels in ids.items()))
        relabelled = [ids["merchant"].gather(shops) for shops in truth.breaches["merchants"]]
        known = (
            pl.col("reported_at")
            if "reported_at" in truth.frauds.columns
            else pl.col("timestamp") + timedelta(REPORTING_LAG)
        )
        victims = truth.frauds.filter("reported", cause="breach").group_by("card").agg(day=known.min().dt.date())
        breaches = truth.breaches.with_columns(pl.Series("merchants", relabelled, pl.List(pl.Int32)))
        shops = truth.shops.select(ids["merchant"].gather(column).alias(column.name) for column in truth.shops)
        seen = rows["merchant"].drop_nulls().unique().replace(truth.shops["merchant"], truth.shops["shop"])
        return cls(engine, breaches, victims["day"], dict(shops.cast(pl.String).rows()), seen.n_unique())

    def judge(self, method: Method, top_k: int, as_of: Any = None) -> Trial:
        settings = Settings(top=max(top_k, 10, 2 * len(self.breaches)), details=False)
        if method.name == TOLD:
            window = self.breaches.select(pl.col("exploit_start").min(), pl.col("exploit_end").max()).row(0)
            settings = replace(settings, exploit_start=window[0], exploit_end=window[1])
        define_transactions(self.engine, "loaded", as_of)
        started = time.perf_counter()
        suspects = method.run(self.engine, settings).suspects
        seconds = time.perf_counter() - started
        suspects = suspects.with_columns(pl.col("merchant").replace(self.shops))
        return judge(suspects, self.breaches, self.merchants, top_k) | {"seconds": seconds}

    def close(self) -> None:
        self.engine.close()


def run_job(job: Job) -> Iterator[Trial | None]:
    """Each method's measures, or its error. None marks the start of a call to a method, for the clock."""
    make = partial(plant, job.background) if job.background else generate_world
    unbreached = cache(lambda: Stage.of(make(job.scenario, job.seed, False), job.seed))
    with closing(Stage.of(make(job.scenario, job.seed, True), job.seed)) as stage:
        for method in job.methods:
            try:
                yield None
                trial = stage.judge(method, job.top_k)
                if stage.breaches.is_empty():
                    trial["false_alerts"] = trial["innocent_alert"]
                elif job.false_alerts and trial["innocent_alert"] is not None:
                    clean = unbreached()
                    yield None
                    trial["false_alerts"] = clean.judge(method, job.top_k)["innocent_alert"]
                if job.as_of and len(stage.breaches):
                    yield from _time_to_detection(stage, method, job.scenario, trial)
            except CpcError as error:
                trial = {"error": str(error)}
            if method.source:
                trial["modules"] = own_modules()
            yield trial | {"victims": len(stage.victims)}
    if unbreached.cache_info().currsize:
        unbreached().close()


def _time_to_detection(stage: Stage, method: Method, scenario: Scenario, trial: Trial) -> Iterator[None]:
    """From the leak's start until the method first ranks a breached merchant first; if it never does, to the end."""
    start = stage.breaches.select(pl.col("leak_start").min()).item()
    last = stage.engine.query('SELECT CAST(max("timestamp") AS DATE) FROM loaded').item()
    days, detected = min((last - start).days, scenario.days), False
    for day in [*range(_CHECK_EVERY, days, _CHECK_EVERY), days]:
        # Before the second victim is known there is nothing in common to find.
        if (known := int((stage.victims <= start + timedelta(day)).sum())) >= 2:
            yield None
            if detected := stage.judge(method, 1, start + timedelta(day))["top1"] > 0.5:
                break
    trial |= {"detected": float(detected), "days_to_detection": day, "victims_to_detection": known}
