"""One world, walked day by day under each policy."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from cpc.bandits.policies import NamedPolicy
from cpc.errors import require
from cpc.ingest.as_of import define_transactions
from cpc.ingest.transactions import engine_on
from cpc.review.leads import Lead, find_leads
from cpc.review.segments import Segments
from cpc.review.selection import Desk
from cpc.review.verdicts import still_open
from cpc.scenario.settings import Scenario
from cpc.simulation.world import World

ORACLE = "oracle"
Ledger = dict[str, float | None]
Confirmed = dict[int, tuple[str, date]]  # by breach: the merchant that was checked, and the day


@dataclass(frozen=True)
class Costs:
    check: float
    reissue: float
    typical_loss: float  # per fraud, where the world has no amounts
    every: int  # days between scorings

    def __post_init__(self) -> None:
        for option, cost in (("--check-cost", self.check), ("--reissue-cost", self.reissue)):
            require(0 <= cost < 1e12, f"{option} is {cost}; give an amount of 0 or more.")
        require(self.every >= 1, f"--every is {self.every}; give 1 day or more.")


class Walk:
    """A check on some day sees that day's data. Reissued cards are safe from the next day, and the leak stops."""

    def __init__(self, scenario: Scenario, world: World, desk: Desk, costs: Costs) -> None:
        self.scenario, self.truth, self.desk, self.costs = scenario, world.truth, desk, costs
        self.engine = engine_on(world.transactions)
        self.segments = Segments.found_in(self.engine, "loaded")
        self.breach_at = {
            str(shop): breach
            for breach, shops in self.truth.breaches.select("breach", "merchants").rows()
            for shop in shops
        }
        self.scorings: dict[object, list[Lead]] = {}  # shared by policies that have confirmed the same by the same days

    def under(self, policy: NamedPolicy) -> Ledger:
        learner = policy.start(self.segments.graph)
        return self._walk(lambda leads, day, _: self.desk.choose(leads, learner, day), learner.update)

    def under_oracle(self) -> Ledger:
        """It knows which leads are real, and checks those that pay, as soon as they are listed."""

        def choose(leads: list[Lead], day: date, confirmed: Confirmed) -> list[Lead]:
            real = {self.breach_at[lead.merchant]: lead for lead in leads if lead.merchant in self.breach_at}
            gains = {
                breach: self._gain({breach: (lead.merchant, day)})
                for breach, lead in real.items()
                if breach not in confirmed
            }
            best = sorted(gains, key=lambda breach: -gains[breach])[: self.desk.budget]
            return [real[breach] for breach in best if gains[breach] > self.costs.check]

        return self._walk(choose, lambda *_: None)

    def _walk(self, choose: Callable[[list[Lead], date, Confirmed], list[Lead]], learn: Callable) -> Ledger:
        confirmed: Confirmed = {}
        checked: dict[str, date] = {}
        leads, checks = list[Lead](), 0
        for number in range(1, self.scenario.days + 1):
            day = self.scenario.start + timedelta(number - 1)
            if number % self.costs.every == 0:
                leads = self._leads(day, confirmed, checked)
            for lead in choose(leads, day, confirmed):
                breach = self.breach_at.get(lead.merchant)
                is_real = breach is not None and self._leak_start(breach) <= day
                if is_real and breach is not None:
                    confirmed.setdefault(breach, (lead.merchant, day))
                learn(lead.option, float(is_real))
                checked[lead.merchant], checks = day, checks + 1
                leads = [other for other in leads if other.merchant != lead.merchant]
        prevented, reissued = self._loss(self._prevented(confirmed)), self._reissued(confirmed)
        spent = checks * self.costs.check + reissued * self.costs.reissue
        waits = [(day - self._leak_start(breach)).days for breach, (_, day) in confirmed.items()]
        return {
            "net_saving": prevented - spent, "fraud_prevented": prevented, "costs": spent, "checks": checks, "cards_reissued": reissued,
            "breaches_found": len(confirmed), "days_to_detection": sum(waits) / len(waits) if waits else None,
        }  # fmt: skip

    def _leads(self, day: date, confirmed: Confirmed, checked: dict[str, date]) -> list[Lead]:
        self.engine.register("prevented", self._prevented(confirmed).select("card", "timestamp"))
        self.engine.define("happened", 'SELECT * FROM loaded ANTI JOIN prevented USING (card, "timestamp")')
        define_transactions(self.engine, "happened", day)
        key = (day, frozenset(confirmed.items()))
        if key not in self.scorings:
            self.scorings[key] = find_leads(self.engine, self.segments, dict(confirmed.values()))
        return still_open(self.engine, self.scorings[key], checked)

    def _leak_start(self, breach: int) -> date:
        return self.truth.breaches.filter(breach=breach)["leak_start"][0]

    def _stopped(self, table: pl.DataFrame, confirmed: Confirmed) -> pl.DataFrame:
        days = pl.DataFrame(
            [(breach, day) for breach, (_, day) in confirmed.items()],
            {"breach": pl.Int64, "stopped": pl.Date},
            orient="row",
        )
        return table.join(days, on="breach", maintain_order="left").with_columns(
            later=pl.col("timestamp").dt.date() > pl.col("stopped")
        )

    def _prevented(self, confirmed: Confirmed) -> pl.DataFrame:
        return self._stopped(self.truth.frauds, confirmed).filter("later")

    def _reissued(self, confirmed: Confirmed) -> int:
        return self._stopped(self.truth.exposed, confirmed).filter(~pl.col("later"))["card"].n_unique()

    def _loss(self, frauds: pl.DataFrame) -> float:
        return float(frauds["amount"].sum()) if "amount" in frauds.columns else len(frauds) * self.costs.typical_loss

    def _gain(self, confirmed: Confirmed) -> float:
        return self._loss(self._prevented(confirmed)) - self._reissued(confirmed) * self.costs.reissue
