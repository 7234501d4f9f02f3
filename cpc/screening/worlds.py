"""A world to score methods on: how to make it, and the truth that only the scoring sees."""

import time
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from cpc.defaults import REPORTING_LAG
from cpc.detection.methods import SCAN
from cpc.detection.protocol import Method, Settings
from cpc.engine.base import Engine
from cpc.errors import CpcError
from cpc.ingest.as_of import define_transactions
from cpc.ingest.standard import engine_on, engine_on_standard
from cpc.linking.links import ID_COLUMNS
from cpc.scenario.settings import Scenario
from cpc.screening.background import Background
from cpc.screening.metrics import judge
from cpc.screening.planting import plant
from cpc.seeds import stream
from cpc.simulation.world import World, generate_world
from cpc.tables import scalar

TOLD = "llr-told"  # the reference: llr, told the true exploit window
_LEAST_LISTED = 10  # suspects that a method is asked for, where there is a breach to find

Trial = dict[str, Any]


@dataclass(frozen=True)
class WorldSpec:
    """All that is needed to make a world again, in any process."""

    scenario: Scenario
    seed: int
    background: Background | None = None
    breached: bool = True

    @property
    def rows(self) -> float:
        return self.background.rows if self.background else self.scenario.expected_rows

    @property
    def key(self) -> str:
        """Specs with one key give the same world."""
        scenario, data = self.scenario, self.background and self.background.fingerprint
        if not self.breached and self.background and self.background.has_fraud:
            return repr(data)  # nothing is planted
        # Breaches leave no trace in the world without them, but for pinned shares, false leads and changes of id.
        left_out = {"name", "description"}
        if not self.breached and not any(breach.false_lead or breach.new_id for breach in scenario.breaches):
            left_out.add("breaches")
        return repr(
            (scenario.model_dump_json(exclude=left_out), scenario.pinned_shares, self.seed, data, self.breached)
        )

    def load(self) -> LoadedWorld:
        if self.background is None:
            return LoadedWorld.of(generate_world(self.scenario, self.seed, self.breached), self.seed)
        return LoadedWorld.of(
            plant(self.background, self.scenario, self.seed, self.breached), self.seed, self.background
        )


@dataclass(frozen=True)
class LoadedWorld:
    """Methods read the `engine`, and nothing else here."""

    engine: Engine
    breaches: pl.DataFrame
    shops: dict[str, str]  # for each id of a shop that has several, the one that stands for them all
    merchants: int  # counting each shop once
    victims: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.Date))  # the day when each became known
    exposed: pl.DataFrame = field(default_factory=pl.DataFrame)
    frauds: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def of(cls, world: World, seed: int, background: Background | None = None) -> LoadedWorld:
        """Cards and merchants get new ids at random, so that an id says nothing of the truth."""
        rows, truth = world.transactions, world.truth
        in_truth = {
            "card": [truth.exposed["card"], truth.frauds["card"]],
            "merchant": [truth.breaches["merchants"].explode(), truth.shops["merchant"]],
        }
        if background and background.links is not None:
            in_truth["merchant"].append(background.links["merchant"])
        new_ids = {}
        for name, columns in in_truth.items():
            count = int(max(scalar(column.max() or 0) for column in (rows[name], *columns))) + 1
            new_ids[name] = pl.Series(name, stream(seed, "relabel", name).permutation(count), pl.Int32)

        def relabelled(table: pl.DataFrame) -> pl.DataFrame:
            return table.with_columns(ids.gather(table[name]) for name, ids in new_ids.items() if name in table.columns)

        if background:
            engine = engine_on_standard(relabelled(rows), dict(background.titles))
            if (links := background.links) is not None:
                engine.links = links.with_columns(
                    new_ids["merchant"].gather(links[key]).alias(key) for key in ID_COLUMNS
                )
        else:
            engine = engine_on(relabelled(rows))
        leaked = [new_ids["merchant"].gather(merchants) for merchants in truth.breaches["merchants"]]
        shops = truth.shops.select(new_ids["merchant"].gather(column).alias(column.name) for column in truth.shops)
        seen = rows["merchant"].unique().drop_nulls().replace(truth.shops["merchant"], truth.shops["shop"])
        return cls(
            engine,
            truth.breaches.with_columns(pl.Series("merchants", leaked, pl.List(pl.Int32))),
            dict(shops.cast(pl.String).rows()),
            seen.n_unique(),
            _days_known(truth.frauds),
            relabelled(truth.exposed),
            relabelled(truth.frauds),
        )

    def judge(self, method: Method, top_k: int, as_of: date | None = None) -> Trial:
        """Run the method on what was known by that day, and measure its answer."""
        # With no breach to find, only alerts count, and a method lists all of those whatever it is asked for.
        top = max(top_k, _LEAST_LISTED, 2 * len(self.breaches)) if len(self.breaches) else 1
        settings = Settings(top=top, details=False)
        if method.name == TOLD:
            window = self.breaches.select(pl.col("exploit_start").min(), pl.col("exploit_end").max()).row(0)
            settings = replace(settings, exploit_start=window[0], exploit_end=window[1])
        define_transactions(self.engine, "loaded", as_of)
        started = time.perf_counter()
        suspects = method.run(self.engine, settings).suspects
        seconds = time.perf_counter() - started
        if method.is_users:
            self._check_ids(suspects["merchant"], method.name)
        if self.shops:
            suspects = suspects.with_columns(pl.col("merchant").replace(self.shops))
        # A table with no rows doesn't show whether its method ever raises alerts.
        raises_alerts = method.run is SCAN.run or suspects["alert"].count() > 0
        facts = {"seconds": seconds, "raises_alerts": raises_alerts, "scored_nothing": suspects.is_empty()}
        return self._measures(suspects, top_k) | facts

    def _check_ids(self, returned: pl.Series, method: str) -> None:
        """Among real ids, one other may stand for the rows that have no merchant."""
        unknown = returned.filter(~returned.is_in(self._merchant_ids.implode())).unique(maintain_order=True)
        if len(unknown) > 1 or 0 < len(unknown) == returned.n_unique():
            raise CpcError(
                f"{method} returned merchant {unknown[0][:60]}, which is not in the data. Return the ids of the "
                "column merchant as they are."
            )

    @cached_property
    def _merchant_ids(self) -> pl.Series:
        return self.engine.query("SELECT DISTINCT merchant FROM loaded")["merchant"].cast(pl.String)

    def _measures(self, suspects: pl.DataFrame, top_k: int) -> Trial:
        return judge(suspects, self.breaches, self.merchants, top_k)

    def close(self) -> None:
        self.engine.close()


def _days_known(frauds: pl.DataFrame) -> pl.Series:
    """For each victim of a breach, the day on which the issuer learned of its fraud."""
    has_dates = "reported_at" in frauds.columns
    known = pl.col("reported_at") if has_dates else pl.col("timestamp") + timedelta(REPORTING_LAG)
    return frauds.filter("reported", cause="breach").group_by("card").agg(day=known.min().dt.date())["day"]
