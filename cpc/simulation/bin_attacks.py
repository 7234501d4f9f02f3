"""BIN attacks: a run of card numbers is tried at one web shop, and the few that work are used later."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cpc.scenario.settings import BinAttack, CashOut, Scenario
from cpc.simulation.clock import Clock
from cpc.simulation.frauds import Frauds
from cpc.simulation.gangs import Gang
from cpc.simulation.labels import Labels
from cpc.simulation.merchants import NONE, Merchants
from cpc.tables import DAY_SECONDS, Array

_GUESSES = pl.Schema(dict.fromkeys(("consumer", "earlier_cards", "second", "merchant", "attack"), pl.Int64()))


@dataclass(frozen=True)
class Attack:
    settings: BinAttack
    merchant: int
    gang: Gang


@dataclass(frozen=True)
class Guesses:
    """Each guessed number, as the consumer and the count of earlier cards with which it would be issued."""

    attacks: list[Attack]
    table: pl.DataFrame  # in order of consumer, with whether the guess was `approved`

    @classmethod
    def draw(
        cls,
        scenario: Scenario,
        clock: Clock,
        merchants: Merchants,
        gang: Gang,
        attacked: Array,
        labels: Labels,
        rng: np.random.Generator,
    ) -> Guesses:
        attacks, tables = [], [_GUESSES.to_frame().with_columns(approved=False)]
        untested = replace(gang, habits=gang.habits.model_copy(update={"tested": 0}))  # the guess was the test
        numbers = labels.card_shuffle[2]
        for number, (wanted, merchant) in enumerate(zip(_single_attacks(scenario), attacked, strict=True)):
            attacks.append(
                Attack(wanted, merchant, untested.cashing_out(CashOut(fraud="online"), merchants, NONE, rng))
            )
            count = min(wanted.guesses, numbers)
            consumer, earlier_cards = labels.holder_of(rng.integers(numbers - count + 1) + np.arange(count))
            opens = rng.uniform(*(clock.span(wanted.start, wanted.start) if wanted.start else (clock.first, clock.end)))
            second = np.sort(opens + rng.uniform(0, wanted.hours * 3600, count)).astype(np.int64)
            columns = [consumer, earlier_cards, second, np.full(count, merchant), np.full(count, number)]
            approved = (earlier_cards == 0) & (rng.random(count) < wanted.approved)
            tables.append(pl.DataFrame(columns, _GUESSES, orient="col").with_columns(approved=approved))
        return cls(
            attacks, pl.concat(tables).filter(pl.col("second") < clock.end).sort("consumer", maintain_order=True)
        )

    def on(self, first_consumer: int, count: int) -> Guesses:
        """Those of one block, with its consumers numbered from 0."""
        first, last = np.searchsorted(self.table["consumer"].to_numpy(), [first_consumer, first_consumer + count])
        return Guesses(self.attacks, self.table[first:last].with_columns(pl.col("consumer") - first_consumer))

    def frauds(self, clock: Clock, rng: np.random.Generator) -> Iterator[Frauds]:
        """The approved guesses, and the spending that follows. Only a consumer's first card can be approved."""
        for number, attack in enumerate(self.attacks):
            tests = _as_tests(self.table.filter("approved", attack=number))
            claimable = rng.random(len(tests)) < attack.gang.habits.test_claimed
            yield replace(tests, claimable=claimable).caused_by("bin-attack")
            used = tests[rng.random(len(tests)) < attack.settings.used]
            begins = used.second + rng.exponential(attack.settings.delay_days, len(used)) * DAY_SECONDS
            spent = attack.gang.spend(used.consumer, begins, used.stolen_at, clock, rng)
            yield spent[spent.second > used.second[spent.theft]].caused_by("bin-attack")

    def declined(self) -> tuple[Frauds, Array]:
        """The guesses that failed, and the count of earlier cards of each."""
        failed = self.table.filter(~pl.col("approved"))
        return _as_tests(failed), failed["earlier_cards"].to_numpy()


def attacked_merchants(scenario: Scenario, merchants: Merchants, rng: np.random.Generator) -> Array:
    count = len(_single_attacks(scenario))
    return merchants.by_traffic(merchants.online, count, rng) if count else np.empty(0, int)


def _single_attacks(scenario: Scenario) -> list[BinAttack]:
    return [attack for attack in scenario.background.bin_attacks for _ in range(attack.count)]


def _as_tests(guesses: pl.DataFrame) -> Frauds:
    """They count as stolen at time 0, which ties them to the first card and not to one that has replaced it."""
    consumer, second, merchant = (guesses[name].to_numpy() for name in ("consumer", "second", "merchant"))
    always = np.ones(len(guesses), bool)
    return Frauds.at(consumer, second, merchant, stolen_at=np.zeros(len(guesses), int), is_test=always, is_copy=always)
