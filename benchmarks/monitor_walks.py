"""`credit-union` worlds, walked through time with the book's own rules for cases, and with the published methods."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from benchmarks import breachradar
from cpc import defaults
from cpc.book import storage
from cpc.book.cards import add_reissued
from cpc.book.recording import record_verdict
from cpc.book.records import Case, save_cases
from cpc.book.summary import Summary
from cpc.book.updating import CaseUpdate
from cpc.detection.exposure import exposure_views
from cpc.detection.protocol import Ranking, Settings
from cpc.detection.scores import SCORES
from cpc.engine.base import Engine
from cpc.ingest.as_of import define_transactions
from cpc.ingest.intake import Intake
from cpc.ingest.standard import engine_on
from cpc.review.leads import leads_in
from cpc.review.segments import Segments
from cpc.scenario.loading import load_scenario
from cpc.simulation.truth import Truth
from cpc.simulation.world import generate_world
from cpc.tables import day_number

START, QUARTER_END, FIRST_RUN, LAST_RUN = date(2026, 1, 1), date(2026, 3, 31), date(2026, 2, 4), date(2026, 4, 29)
WORLD_END = date(2026, 7, 31)  # fraud is counted for three months after the last run
PEERS = (*SCORES, "breachradar")
QUIET_STEPS = {0.2: 1, 0.03: 3, 0.0: 9}  # from each probability of the best suspect up, the days until the next run

Scores = dict[str, pl.DataFrame]  # by method: merchant, score


@dataclass
class Quarter:
    """A quarter with no breach."""

    runs: int = 0
    opened_a_case: bool = False
    highest: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PEERS, 0.0))


@dataclass
class Breach:
    merchants: set[str]
    kind: str
    first_claim: date | None
    announced: list[date] = field(default_factory=list)  # each day on which a case for it was new
    peer_scores: dict[date, dict[str, float]] = field(default_factory=dict)  # the highest at any of its merchants


@dataclass
class Season:
    """A world with its three breaches."""

    breaches: list[Breach]
    false_cases: int
    savings: dict[str, float]


def walk_quarter(seed: int, consumers: int) -> Quarter:
    scenario = load_scenario("credit-union", {"consumers.count": consumers, "end": QUARTER_END, "breaches": []})
    quarter, day = Quarter(), START + timedelta(17)
    with _new_book(generate_world(scenario, seed).transactions) as (engine, book):
        while True:
            define_transactions(engine, "loaded", day)
            update, ranking, _ = _monitor(engine, book, day)
            quarter.runs, quarter.opened_a_case = quarter.runs + 1, bool(update.cases)
            for method, scores in _peer_scores(engine).items():
                quarter.highest[method] = max([quarter.highest[method], *scores["score"]])
            if day == QUARTER_END:
                return quarter
            best = 0.0 if update.cases else max(ranking.suspects["probability"], default=0.0)
            step = next(days for least, days in QUIET_STEPS.items() if best >= least)
            day = min(day + timedelta(step), QUARTER_END)


def walk_season(seed: int, consumers: int, every: int, gives_verdicts: bool) -> Season:
    """The advice is followed: a reissued card has no more rows. The published methods see the world untouched."""
    world = generate_world(load_scenario("credit-union", {"consumers.count": consumers, "end": WORLD_END}), seed)
    breaches, false_cases = _breaches(world.truth, world.transactions), 0
    advised, listed, customers = (dict[int, date]() for _ in range(3))  # by card, its first day on that list
    with _new_book(world.transactions.filter(pl.col("timestamp").dt.date() <= LAST_RUN)) as (engine, book):
        for day in pl.date_range(FIRST_RUN, LAST_RUN, f"{every}d", eager=True):
            define_transactions(engine, "loaded", day)
            scores = _peer_scores(engine)
            for breach in breaches:
                breach.peer_scores[day] = {name: _highest(table, breach.merchants) for name, table in scores.items()}

            engine.register("reissued", _by_card(advised))
            engine.define(
                "in_use",
                """SELECT t.* FROM loaded t LEFT JOIN reissued r USING (card)
                   WHERE r.day IS NULL OR CAST(t."timestamp" AS DATE) <= r.day""",
            )
            define_transactions(engine, "in_use", day)
            update, _, new = _monitor(engine, book, day)
            for card, action in Summary.of(book, update.cases).cards.select("card", "action").rows():
                listed.setdefault(int(card), day)
                if action == "reissue":
                    advised.setdefault(int(card), day)
            for card in _customers(engine, update.cases):
                customers.setdefault(card, day)
            add_reissued(book, map(str, advised), day)
            for case in new:
                breach = _breach_of(case, breaches)
                if breach:
                    breach.announced.append(day)
                else:
                    false_cases += 1
                if gives_verdicts:
                    record_verdict(book, case, breach is not None, "", day)
            save_cases(book, update.cases)
    lists = {"advice": advised, "every card at risk": listed, "every customer": customers}
    return Season(breaches, false_cases, _savings(world.truth, lists))


@contextmanager
def _new_book(rows: pl.DataFrame) -> Iterator[tuple[Engine, storage.Book]]:
    with (
        closing(engine_on(rows)) as engine,
        tempfile.TemporaryDirectory() as folder,
        storage.writing(Path(folder), may_create=True) as book,
    ):
        yield engine, book


def _monitor(engine: Engine, book: storage.Book, day: date) -> tuple[CaseUpdate, Ranking, list[Case]]:
    """What `cpc monitor` does once it has read its files. The last result is the new cases."""
    update = CaseUpdate(book, day, pl.date_range(START, day, eager=True).to_list())
    intake = Intake({}, 0, rows=engine.count("transactions"), frauds=engine.count("transactions", "fraud"))
    ranking = update.search(engine, Settings(), intake)
    due = update.due_for_a_check(engine, ranking, leads_in(ranking, Segments(engine, "transactions")))
    changes = update.apply(ranking, ranking, {lead.suspect["rank"] for lead in due})
    return update, ranking, [case for case in update.cases if changes[case.number] == "new"]


def _customers(engine: Engine, cases: list[Case]) -> list[int]:
    """The cards with no known fraud that were used at a case's merchants in its window, in any way."""
    places = [
        f"""merchant IN ({", ".join(suspect["merchants"])})
            AND day BETWEEN {day_number(suspect["window_start"])} AND {day_number(suspect["window_end"])}"""
        for suspect in (case.suspect for case in cases if case.is_active)
    ]
    return engine.query(f"""
        SELECT card FROM transactions WHERE {" OR ".join(places) or "false"}
        EXCEPT SELECT card FROM transactions WHERE fraud""")["card"].to_list()


def _peer_scores(engine: Engine) -> Scores:
    for view, sql in exposure_views(Settings()).items():
        engine.define(view, sql, keep=view != "history")
    scores = {name: engine.query(score.sql) for name, score in SCORES.items()}
    rows = engine.query('SELECT card, merchant, "timestamp", fraud FROM transactions')
    return scores | {"breachradar": breachradar.score(rows.lazy())}


def _highest(scores: pl.DataFrame, merchants: set[str]) -> float:
    return max(scores.filter(pl.col("merchant").cast(pl.String).is_in(list(merchants)))["score"], default=0.0)


def _breaches(truth: Truth, rows: pl.DataFrame) -> list[Breach]:
    claims = rows.filter("fraud").select("transaction_id", "reported_at").join(truth.frauds, on="transaction_id")
    first_claims = dict(claims.group_by("breach").agg(pl.min("reported_at").dt.date()).rows())
    return [
        Breach(set(map(str, merchants)), kind, first_claims.get(number))
        for number, kind, merchants in truth.breaches.select("breach", "kind", "merchants").rows()
    ]


def _breach_of(case: Case, breaches: list[Breach]) -> Breach | None:
    """The one at its merchant, or at half of its merchants, as in `screen`."""
    listed = case.suspect["merchants"]
    for breach in breaches:
        if case.suspect["merchant"] in breach.merchants or len(breach.merchants & set(listed)) >= len(listed) / 2:
            return breach
    return None


def _savings(truth: Truth, lists: dict[str, dict[int, date]]) -> dict[str, float]:
    """Each is the breaches' fraud that new cards prevent, from the day after they are ordered, less their cost."""
    frauds = truth.frauds.drop_nulls("breach").select("card", "amount", on=pl.col("timestamp").dt.date())

    def gains(days: dict[int, date]) -> pl.Series:
        prevented = pl.col("amount").filter(pl.col("on") > pl.col("day")).sum()
        cards = _by_card(days).join(frauds, on="card", how="left").group_by("card").agg(prevented)
        return cards["amount"] - defaults.REISSUE_COST

    best = gains(dict.fromkeys(frauds["card"], FIRST_RUN)).clip(0).sum()
    return {name: gains(days).sum() for name, days in lists.items()} | {"best possible": best}


def _by_card(days: dict[int, date]) -> pl.DataFrame:
    return pl.DataFrame(list(days.items()), {"card": pl.Int32, "day": pl.Date}, orient="row")
