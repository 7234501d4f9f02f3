"""Files with a row per card: the issuer's card file, and lists such as a card network's."""

import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.ingest.columns.roles import Form
from cpc.ingest.columns.staging import Staged, stage
from cpc.ingest.columns.table import Table, open_table
from cpc.ingest.columns.vocabulary import OWNER, TRANSACTIONS
from cpc.ingest.options import Columns
from cpc.ingest.rows import meanings
from cpc.ingest.values.dates import order_of
from cpc.ingest.values.ids import MASKED, bare, cleaned
from cpc.ingest.values.labels import NO, YES, listed, sort_labels
from cpc.masking import mask_card
from cpc.tables import conform
from cpc.text import counted

CARD_STATUS = pl.Schema({"card": pl.String(), "account": pl.String(), "closed": pl.Boolean(), "closed_on": pl.Date()})
ACCOUNT = ("(account|acct)(id|no|nr|nbr|num|number)?", OWNER)
_CLOSED = "(closed?|closing|closure|cancell?ed|cancell?ation|blocked)"
_CARD = (*TRANSACTIONS["card"], "(exposed|compromised|atrisk|affected)?(cards?|pans?|accounts?)(numbers?)?")


def _rename(key: str, value: str = "") -> str:
    return f"a file in which just one column's name says {key.replace('time', 'closed date')}"


_STATUS = Form(
    "card_status",
    {
        "card": _CARD,
        "account": ACCOUNT,
        "status": ("(card)?(status|state)(code|description)?", "(account|acct)(status|state)"),
        "time": (f"(card)?{_CLOSED}(at|on|date|dt)|date{_CLOSED}",),
        "is_closed": (f"(is)?{_CLOSED}(flag|ind|indicator)?",),
        "is_active": ("(is)?(active|open)(flag|ind|indicator)?",),
    },
    ("card",),
    _rename,
)
_LIST = Form("card_list", {"card": _CARD, "action": ("action",)}, option=_rename)


@dataclass(frozen=True)
class CardList:
    ours: pl.Series  # the distinct cards that the transactions have, spelled as there
    others: int  # the distinct cards that they don't


def read_card_status(engine: Engine, source: Any, main: Staged | None, notes: list[str]) -> pl.DataFrame:
    """A row per card, as CARD_STATUS. Cards that `loaded` has are spelled as there."""
    table = _open(engine.reader, _STATUS, source, main, notes)
    staged, closed = stage(engine.reader, table, notes, main=main), []
    if "status" in table.chosen:
        closed.append(meanings.closed(engine.reader, _rows(staged), table, notes))
    for role, yes, no in (("is_closed", YES, NO), ("is_active", NO, YES)):
        if role in table.chosen:
            closed.append(_flag(engine.reader, staged, role, yes, no))
    if "time" in table.chosen:
        closed.append("happened IS NOT NULL")
    require(
        bool(closed),
        f"{table.label} doesn't say which cards are closed. Give it a column named status, closed or closed date. "
        f"Its columns: {', '.join(table.raws[0].sample.columns[:30])}.",
    )
    account = cleaned("CAST(account AS VARCHAR)", "account") if "account" in table.chosen else "NULL"
    closed_on = "happened" if "time" in table.chosen else "NULL"
    rows = engine.reader.query(f"""
        SELECT CAST(card AS VARCHAR) AS card, {account} AS account, coalesce({", ".join(closed)}, false) AS closed,
               CAST({closed_on} AS DATE) AS closed_on
        FROM {_rows(staged)}""")
    in_data = _cards_in(engine)
    rows = conform(rows, CARD_STATUS).with_columns(card=_as_spelled_in(in_data["card"], rows["card"]))
    _check_some_are_ours(rows["card"], in_data["card"], table.label)
    if torn := len(rows.group_by("card").agg(pl.n_unique("closed")).filter(pl.col("closed") > 1)):
        notes.append(f"{table.label} lists {counted(torn, 'card')} as both closed and not. They count as closed.")
    # A number that was never approved may be a BIN attack's guess, and only the transactions can tell.
    unlisted = len(in_data.filter("is_approved").join(rows, on="card", how="anti"))
    if unlisted and main is not None:
        notes.append(f"{table.label} lacks {counted(unlisted, 'card')} of the transactions. They count as not closed.")
    return rows.group_by("card").agg(pl.max("account", "closed"), pl.min("closed_on")).sort("card")


def status_as_of(status: pl.DataFrame | None, as_of: date | None) -> pl.DataFrame | None:
    """A card that was closed after that day was still open on it. One with no closing date stays closed."""
    if status is None or as_of is None:
        return status
    return status.with_columns(closed=pl.col("closed") & (pl.col("closed_on") <= as_of).fill_null(True))


def read_cards(
    engine: Engine, source: Any, main: Staged | None, notes: list[str], are_reissued: bool = False
) -> CardList:
    """A list of cards, with or without a header, from a file, a frame or a sequence of ids.

    A list of reissued cards may be empty. If it is cpc's own cards at risk, those that were to be watched don't count.
    """
    if isinstance(source, list | tuple | set | pl.Series):
        source = pl.DataFrame({"card": pl.Series([str(card) for card in source], dtype=pl.String)})
    table, in_data = _open(engine.reader, _LIST, source, main, notes), _cards_in(engine)["card"]
    in_header = pl.Series("card", [], pl.String)
    if "card" not in table.chosen:
        table, in_header = _without_header(engine.reader, table, in_data)
    staged = stage(engine.reader, table, notes)
    action = "CAST(action AS VARCHAR)" if are_reissued and "action" in table.chosen else "''"
    rows = engine.reader.query(f"""
        SELECT CAST(card AS VARCHAR) AS card, coalesce(lower(trim({action})) = 'watch', false) AS is_watched
        FROM {_rows(staged)}""")
    cards = rows.filter(~pl.col("is_watched"))["card"]
    if watched := len(rows) - len(cards):
        notes.append(f"Not recorded as reissued, since their action is 'watch': {counted(watched, 'card')}.")
    cards = _as_spelled_in(in_data, pl.concat([in_header, cards])).unique().sort()
    if len(cards) or not are_reissued:
        _check_some_are_ours(cards, in_data, table.label)
    ours = cards.filter(cards.is_in(in_data.implode()))
    return CardList(ours, len(cards) - len(ours))


def _open(engine: Engine, form: Form, source: Any, main: Staged | None, notes: list[str]) -> Table:
    require(not isinstance(source, str | Path) or Path(source).is_file(), f"{source}: no such file. Check the path.")
    given = main.table.options if main else Columns()
    options = Columns(date_format=order_of(given.date_format), closed_value=given.closed_value)
    alike = {"card": main.table.chosen["card"]} if main else {}
    return open_table(engine, form, source, options, notes, preferred=alike)


def _rows(staged: Staged) -> str:
    return f"(SELECT * FROM {staged.rows} WHERE card IS NOT NULL AND NOT is_header) r"


def _flag(engine: Engine, staged: Staged, role: str, closed: tuple[str, ...], still_open: tuple[str, ...]) -> str:
    """SQL for whether a column of yes and no says that a card is closed; NULL where it is empty."""
    meaning = dict.fromkeys(closed, True) | dict.fromkeys(still_open, False)
    labels = sort_labels(engine, _rows(staged), role, staged.table.chosen[role], lambda label, _: meaning.get(label))
    require(
        not labels.unknown,
        f"{staged.table.label}: the column '{staged.table.title(role)}' holds {listed(labels.unknown)}. Write yes or "
        "no, or name it status or closed date.",
    )
    return f"CASE WHEN {role} IS NOT NULL THEN {labels.among(labels.yes)} END"


def _without_header(engine: Engine, table: Table, in_data: pl.Series) -> tuple[Table, pl.Series]:
    """The table with the column that holds the most of our cards as its `card`, and the cards in its first row."""
    sample, ours = table.raws[0].sample, in_data.to_frame().select(bare("card")).to_series().implode()
    held = {}
    for column in sample:
        cells = pl.concat([pl.Series([column.name]), column.cast(pl.String, strict=False)]).to_frame("card")
        held[column.name] = cells.select(bare("card").unique().is_in(ours).sum()).item()
    best = [name for name, count in held.items() if count == max(held.values())]
    require(
        len(table.raws) == 1 and (len(best) == 1 or sample.is_empty()),
        f"{table.label}: it is not clear which column holds the cards. Give that column the header card.",
    )
    # A list that was typed on one line is all header. Any other header cell counts if it looks like an id.
    engine.register("header_cells", pl.DataFrame({"cell": sample.columns if sample.is_empty() else best}))
    in_header = engine.query(f"SELECT {cleaned('cell', 'card')} AS card FROM header_cells")["card"]
    is_id = in_header.str.contains(r"^\d+$") | in_header.is_in(in_data.implode())
    return replace(table, choices=[{"card": best[:1]}]), in_header.filter(is_id)


def _cards_in(engine: Engine) -> pl.DataFrame:
    approved = "count(*) > count(CASE WHEN declined THEN 1 END)" if "declined" in engine.columns("loaded") else "true"
    cards = f"SELECT card, {approved} AS is_approved FROM loaded GROUP BY card"
    return engine.query(f"SELECT CAST(card AS VARCHAR) AS card, is_approved FROM ({cards}) c")


def _as_spelled_in(in_data: pl.Series, cards: pl.Series) -> pl.Series:
    """A card that differs from just one in the data only by case, punctuation or leading zeros is that one."""
    strangers = cards.filter(~cards.is_in(in_data.implode())).unique().to_frame("card")
    if strangers.is_empty():
        return cards
    ours = in_data.to_frame("ours").with_columns(key=bare("ours")).filter(pl.col("key").is_unique())
    same = strangers.filter(~pl.col("card").str.contains(MASKED)).with_columns(key=bare("card")).join(ours, on="key")
    return cards.replace(same["card"], same["ours"])


def _check_some_are_ours(cards: pl.Series, in_data: pl.Series, label: str) -> None:
    require(len(cards) > 0, f"{label} lists no cards.")
    if in_data.is_empty() or cards.is_in(in_data.implode()).any():
        return
    theirs, ours = cards[0], in_data.sort()[0]
    cause = "Its card numbers are masked. " if re.search(MASKED, theirs) else ""
    raise CpcError(
        f"{label}: none of its {counted(cards.n_unique(), 'card')} is in the transactions. {cause}It has cards like "
        f"{mask_card(theirs)} ({len(theirs)} characters), and they have {mask_card(ours)} ({len(ours)}). Both must "
        "name cards in the same way: by whole numbers, or by the same tokens."
    )
