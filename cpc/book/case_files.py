"""Each case's tables: its evidence, its cards at risk, and what its report draws. `rank` in them is its number."""

import json
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from cpc.book.storage import Book
from cpc.detection.protocol import CARDS_AT_RISK, EVIDENCE, LeakDetails, Ranking

CARDS = pl.Schema({**CARDS_AT_RISK, "listed_on": pl.Date()})  # the day since which it has had its `action`


@dataclass(frozen=True)
class CaseFile:
    evidence: pl.DataFrame
    cards: pl.DataFrame
    details: LeakDetails | None

    @classmethod
    def of_leak(cls, ranking: Ranking, rank: int, number: int, today: date) -> CaseFile:
        numbered = pl.lit(number, pl.Int64).alias("rank")
        details = next(leak for leak in ranking.details if leak.rank == rank)
        return cls(
            ranking.evidence.filter(rank=rank).with_columns(numbered),
            ranking.cards_at_risk.filter(rank=rank).with_columns(numbered, listed_on=pl.lit(today)),
            replace(details, rank=number, known_rows=()),
        )

    @classmethod
    def load(cls, book: Book, number: int) -> CaseFile:
        folder, details = f"case {number}", None
        if content := book.document(f"{folder}/details"):
            stored = json.loads(content)
            tables = {name: book.table(f"{folder}/{name}", pl.Schema()) for name in stored["tables"]}
            details = LeakDetails(**stored["values"] | tables)
        return cls(book.table(f"{folder}/evidence", EVIDENCE), book.table(f"{folder}/cards", CARDS), details)

    def save(self, book: Book, number: int) -> None:
        folder = f"case {number}"
        book.put_table(f"{folder}/evidence", self.evidence)
        book.put_table(f"{folder}/cards", self.cards)
        if self.details is None:
            return
        fields = vars(self.details)
        tables = [name for name, value in fields.items() if isinstance(value, pl.DataFrame)]
        for name in tables:
            book.put_table(f"{folder}/{name}", fields[name])
        values = {name: value for name, value in fields.items() if name not in tables}
        book.put_document(f"{folder}/details", json.dumps({"tables": tables, "values": values}).encode())

    @property
    def victims(self) -> frozenset[str]:
        return frozenset(self.evidence["card"])

    def following(self, earlier: CaseFile, days: list[date]) -> CaseFile:
        """With the earlier days of listing, and the victims whose purchases are no longer among the book's `days`."""
        passed = earlier.evidence.filter(~pl.col("purchased_at").dt.date().is_in(days))
        passed = passed.join(self.evidence, on="card", how="anti", maintain_order="left")
        evidence = pl.concat([passed, self.evidence], how="diagonal_relaxed") if len(passed) else self.evidence
        cards = self.cards.update(earlier.cards.select("card", "action", "listed_on"), on=["card", "action"])
        return replace(self, evidence=evidence, cards=cards)

    def without_cards(self) -> CaseFile:
        return replace(self, cards=self.cards.clear())
