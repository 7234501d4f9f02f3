"""Which of an input's long numbers are cards, and which are honest ids, for the gate that masks card numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from cpc.errors import require
from cpc.ingest.columns.roles import option
from cpc.ingest.columns.vocabulary import GROUPS, sql_name
from cpc.masking import CARD_SHAPE, LEAST_DIGITS, LongNumbers, is_card_number

_FORMS, _JUDGED = 100, 40  # the commonest forms of a column's ids, and the ids of each whose check digits are tested


def long_numbers(ids: Mapping[str, pl.Series], titles: Mapping[str, str]) -> LongNumbers:
    """From the distinct ids by role, and the titles by SQL column. Merchants that are card numbers are refused."""
    cards = ids["card"].str.extract_all(rf"\d{{{LEAST_DIGITS},}}").explode().drop_nulls()
    cards = cards.filter(~cards.str.starts_with("0"))
    found = []
    for role in (role for role in ("merchant", "terminal", *GROUPS) if role in ids):
        found.append(numbers := _numbers_in(ids[role]))
        valid = sum(map(_is_valid, numbers.filter(~pl.col("is_serial"))["number"].head(_JUDGED)))
        is_named_card = re.search("(?i)card(?!.?acceptor)|^pan$", titles[sql_name(role)])
        require(
            len(numbers) < max(10, len(ids[role]) / 2) or not (is_named_card or valid > _JUDGED / 4),
            f"The {role.replace('_', ' ')} column holds card numbers. Check --card and {option(role)}.",
        )
        # Accounts and merchants may both be numbered from the same start.
        cards = cards.filter((cards.str.len_bytes() > LEAST_DIGITS) | ~cards.is_in(ids[role].implode()))
    numbers = pl.concat(found).sort("number")
    serials, others = (numbers.filter(is_serial=is_serial)["number"] for is_serial in (True, False))
    return LongNumbers(cards.sort(), frozenset(cards.str.len_chars().unique()), serials, others)  # type: ignore[arg-type]


def with_serials(numbers: LongNumbers, column: pl.Series) -> LongNumbers:
    """The same, where this column's long numbers, such as transaction ids, are honest unless they hold a card."""
    serials = _numbers_in(column.drop_nulls().unique()).filter("is_serial")["number"]
    return replace(numbers, serials=sorted([*numbers.serials, *serials]))


def _numbers_in(ids: pl.Series) -> pl.DataFrame:
    """The numbers with a card's shape. A serial is in an id whose form is common and usually holds no valid card."""
    form, number = pl.col("id").str.replace_all(r"\d", "9"), pl.col("id").str.extract_all(CARD_SHAPE)
    long = ids.filter(ids.str.contains(CARD_SHAPE)).to_frame("id")
    numbers = long.select(form=form, number=number).explode("number").drop_nulls().sort("number")
    forms = numbers.group_by("form").agg(pl.len(), pl.col("number").head(_JUDGED))
    serial_forms = [
        form
        for form, count, judged in forms.sort("len", "form", descending=True).head(_FORMS).rows()
        if count >= 3 and sum(map(_is_valid, judged)) < len(judged) / 2
    ]
    return numbers.select("number", is_serial=pl.col("form").is_in(serial_forms))


def _is_valid(number: str) -> bool:
    return is_card_number(re.sub(r"\D", "", number))
