"""One world, walked day by day under each policy."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from cpc.bandits.policies import NamedPolicy
from cpc.detection.pipeline import run_detection
from cpc.errors import require
from cpc.ingest.as_of import define_transactions
from cpc.ingest.standard import engine_on
from cpc.review.choosing import Chooser
from cpc.review.daily import FOR_LEADS
from cpc.review.leads import Lead, leads_in
from cpc.review.segments import Segments
from cpc.review.verdicts import Verdict, due_for_a_check, with_verdicts
from cpc.scenario.settings import Scenario
from cpc.simulation.world import World

ORACLE = "oracle"
Outcome = dict[str, float | None]  # what a policy saved and spent in one world, by measure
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

    def __init__(self, scenario: Scenario, world: World, chooser: Chooser, costs: Costs) -> None:
        self.scenario, self.truth, self.chooser, self.costs = scenario, world.truth, chooser, costs
        self.engine = engine_on(world.transactions)
        self.segments = Segments(self.engine, "loaded")
        self.breach_at = {
            str(merchant): breach
            for breach, merchants in self.truth.breaches.select("breach", "merchants").rows()
            for merchant in merchants
        }
        self.leak_starts = dict(self.truth.breaches.select("breach", "leak_start").rows())
        self.scorings: dict[object, list[Lead]] = {}  # shared by policies that have confirmed the same by the same days

    def under(self, policy: NamedPolicy) -> Outcome:
        learner, leads = policy.start(self.segments.graph), list[Lead]()
        confirmed: Confirmed = {}
        checked: list[Verdict] = []
        for number in range(1, self.scenario.days + 1):
            day = self.scenario.start + timedelta(number - 1)
            if number % self.costs.every == 0:
                leads = self._leads(day, confirmed, checked)
            for lead in self.chooser.choose(leads, learner, day):
                breach = self.breach_at.get(lead.merchant, -1)
                is_real = self.leak_starts.get(breach, date.max) <= day
                if is_real:
                    confirmed.setdefault(breach, (lead.merchant, day))
                learner.update(lead.option, float(is_real))
                checked.append(Verdict({"merchant": lead.merchant}, day, is_real))
                leads = [other for other in leads if other.merchant != lead.merchant]
        return self._outcome(confirmed, len(checked))

    def under_oracle(self) -> Outcome:
        """It confirms each breach on its first day, where that pays."""
        paying: Confirmed = {}
        for breach, start in self.leak_starts.items():
            at_once = {breach: ("", start)}
            if (self._outcome(at_once, checks=1)["net_saving"] or 0) > 0:
                paying |= at_once
        return self._outcome(paying, len(paying))

    def _outcome(self, confirmed: Confirmed, checks: int) -> Outcome:
        frauds = self._prevented(confirmed)
        prevented = (
            float(frauds["amount"].sum()) if "amount" in frauds.columns else len(frauds) * self.costs.typical_loss
        )
        reissued = self._stopped(self.truth.exposed, confirmed).filter(~pl.col("later"))["card"].n_unique()
        spent = checks * self.costs.check + reissued * self.costs.reissue
        waits = [(day - self.leak_starts[breach]).days for breach, (_, day) in confirmed.items()]
        return {
            "net_saving": prevented - spent,
            "fraud_prevented": prevented,
            "costs": spent,
            "checks": checks,
            "cards_reissued": reissued,
            "breaches_found": len(confirmed),
            "days_to_detection": sum(waits) / len(waits) if waits else None,
        }

    def _leads(self, day: date, confirmed: Confirmed, checked: list[Verdict]) -> list[Lead]:
        self.engine.register("prevented", self._prevented(confirmed).select("card", "timestamp"))
        self.engine.define("happened", 'SELECT * FROM loaded ANTI JOIN prevented USING (card, "timestamp")')
        define_transactions(self.engine, "happened", day)
        key = (day, frozenset(confirmed.items()))
        if key not in self.scorings:
            verdicts = [Verdict({"merchant": merchant}, since, True) for merchant, since in confirmed.values()]
            ranking = run_detection(self.engine, with_verdicts(FOR_LEADS, verdicts))
            self.scorings[key] = leads_in(ranking, self.segments)
        return due_for_a_check(self.engine, self.scorings[key], checked)

    def _stopped(self, table: pl.DataFrame, confirmed: Confirmed) -> pl.DataFrame:
        """The table's rows for the confirmed breaches. `later` marks those after the day of the check."""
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
