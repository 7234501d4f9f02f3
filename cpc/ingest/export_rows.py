"""A few of the export's rows again, with all of its own columns. Loading keeps only the columns that play a role."""

import re
from dataclasses import dataclass

import polars as pl

from cpc.engine.base import Engine, identifier
from cpc.ingest.card_lists import ACCOUNT
from cpc.ingest.columns.selection import selection
from cpc.ingest.columns.staging import Staged
from cpc.ingest.columns.vocabulary import plain
from cpc.ingest.long_numbers import with_serials
from cpc.ingest.sources.raw import Raw
from cpc.ingest.values.ids import cleaned
from cpc.masking import LongNumbers, knowing, masked
from cpc.tables import conform

_ALWAYS_CITED = ("card", "merchant", "time", "fraud")
_CITED = ("card", "merchant", "name", "terminal", "entry_mode")  # roles with a column of that name in the evidence
_KEYS = pl.Schema(
    {
        "card": pl.String(),
        "merchant": pl.String(),
        "happened": pl.Datetime("us"),
        "terminal": pl.String(),
        "entry_mode": pl.String(),
        "amount": pl.Float64(),
        "fraud": pl.Boolean(),
    }
)


@dataclass(frozen=True)
class Export:
    """The user's transactions as they were staged, and the engine that read them."""

    engine: Engine
    staged: Staged

    def beside(self, evidence: pl.DataFrame) -> pl.DataFrame:
        """The evidence, followed by the export's own columns for each legitimate purchase, as text."""
        titles = self._titles(evidence.columns)
        if not titles:
            return evidence
        own = {name: f"own_{number}" for number, name in enumerate(titles)}
        if evidence.is_empty():
            return evidence.hstack(pl.Schema(dict.fromkeys(titles.values(), pl.String())).to_frame())
        sql = self._rows_of([evidence["card"], evidence["merchant"]], own, list(_KEYS))
        rows = self.engine.query(sql, "Reading the evidence from the export")
        rows = conform(rows, pl.Schema(_KEYS | dict.fromkeys(own.values(), pl.String())))
        purchases = evidence.select(
            "card", "merchant", "terminal", "entry_mode", happened="purchased_at", amount="purchase_amount"
        ).with_row_index("line")
        # Where dates have no times, a card can have several rows there that day. A refund has the other sign.
        differences = [pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in ("terminal", "entry_mode")]
        differences += [pl.col("amount").ne_missing(pl.col("amount_right").abs()), pl.col("fraud").fill_null(False)]
        matched = (
            purchases.join(rows, on=["card", "merchant", "happened"], how="left")
            .sort("line", *differences, pl.col("amount_right") < 0, *own.values())
            .unique("line", keep="first", maintain_order=True)
        )
        return evidence.hstack(matched.select(pl.col(own[name]).alias(title) for name, title in titles.items()))

    def masked(self, own_columns: pl.DataFrame, numbers: LongNumbers) -> list[pl.Series]:
        """The columns that `beside` added, with card numbers masked in all but the card's own column."""
        shown = []
        for column in own_columns:
            if column.name not in self.staged.table.chosen["card"]:
                with knowing(with_serials(numbers, column)):
                    column = masked(column.to_frame()).to_series()
            shown.append(column)
        return shown

    def with_accounts(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with each card's `account`, where that is missing and the export has a column for it."""
        cards = table.filter(pl.col("account").is_null())["card"]
        column = self._account_column()
        if column is None or cards.is_empty():
            return table
        rows = self._rows_of([cards], {column: "account"}, ["card"])
        account = cleaned("account", "account")
        sql = f"SELECT CAST(card AS VARCHAR) AS card, max({account}) AS account FROM ({rows}) r GROUP BY 1"
        return table.update(self.engine.query(sql, "Reading the accounts from the export"), on="card")

    def _account_column(self) -> str | None:
        table = self.staged.table
        with_roles = {name for names in table.chosen.values() for name in names}
        free = [name for name in table.raws[0].sample.columns if name not in with_roles]
        return next((name for pattern in ACCOUNT for name in free if re.fullmatch(pattern, plain(name))), None)

    def _titles(self, taken: list[str]) -> dict[str, str]:
        """Each column to add, with its title there. There are none if the evidence says all that the export does."""
        table = self.staged.table
        names = dict.fromkeys(name for raw in table.raws for name in raw.sample.columns)
        if set(names) <= {name for role in _ALWAYS_CITED for name in table.chosen.get(role, ())}:
            return {}
        titles: dict[str, str] = {}
        for name in names:
            if name.lower() in _CITED and table.chosen.get(name.lower()) == [name]:
                continue  # the evidence has this very column
            titles[name] = name
            while titles[name].lower() in taken:
                titles[name] += " (export)"
            taken = [*taken, titles[name].lower()]
        return titles

    def _rows_of(self, ids: list[pl.Series], own: dict[str, str], keys: list[str]) -> str:
        """SQL for one pass: the rows with these ids in each role, and their keys read just as they were in loading."""
        table, parts = self.staged.table, []
        for number, (raw, chosen) in enumerate(zip(table.raws, table.choices, strict=True)):
            texts = [f"{_as_text(raw, name)} AS {column}" for name, column in own.items()]
            selected = ", ".join([selection(table, raw, chosen, self.staged.others), *texts, "0 AS file"])
            wanted = [self._among(of_role, raw, chosen[of_role.name], number) for of_role in ids]
            parts.append(f"SELECT * FROM (SELECT {selected} FROM {raw.relation}) s WHERE {' AND '.join(wanted)}")
        return self.staged.recipe.sql(" UNION ALL BY NAME ".join(parts), keys, list(own.values()))

    def _among(self, ids: pl.Series, raw: Raw, columns: list[str], part: int) -> str:
        """SQL for whether a row's id, as it was written, is one of these."""
        role, changes = ids.name, self.staged.recipe.respellings[ids.name]
        written = pl.concat([ids, changes.filter(pl.col("id").is_in(ids.implode()))["written"].rename(role)])
        if len(columns) == 1 and raw.sample[columns[0]].dtype.is_integer():  # much quicker than comparing as text
            written = written.cast(raw.sample[columns[0]].dtype, strict=False)
        self.engine.register(name := f"cited_{role}_{part}", written.drop_nulls().unique().to_frame("id"))
        return f"{role} IN (SELECT id FROM {name})"


def _as_text(raw: Raw, name: str) -> str:
    return f"CAST({identifier(name) if name in raw.sample.columns else 'NULL'} AS VARCHAR)"
