"""The gate for all text that leaves cpc: it masks the input's card numbers, and anything like one."""

import dataclasses
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

lazy import polars as pl

LEAST_DIGITS = 12
MASK = "*" * 8
_GAP = r"(?:[^\w,()]{1,8}|[_,])"  # a comma with a space after it separates the items of a list
CARD_SHAPE = rf"\d{{13,}}|\d{{4}}{_GAP}\d{{4,6}}{_GAP}\d{{4,5}}(?:{_GAP}\d{{1,4}}){{0,2}}"
_DIGIT_RUN = rf"\d(?:\D{{0,10}}\d){{{LEAST_DIGITS - 1},}}"
_ISSUED = re.compile(r"4\d{12}|3[0689]\d{12}|3[47]\d{13}|(2[2-7]|[3-6]\d|8[12])\d{14}(\d{3})?")  # starts, by length


@dataclasses.dataclass(frozen=True, repr=False)
class LongNumbers:
    """What an input says about long numbers. Without one, every long number is masked."""

    cards: Sequence[str] = ()  # sorted
    card_lengths: frozenset[int] = frozenset()
    # Both sorted: the numbers with a card's shape in merchants', terminals' and groups' ids.
    serials: Sequence[str] = ()  # in ids of a common form, which have a right check digit only by chance
    other_ids: Sequence[str] = ()

    def is_honest_id(self, number: str) -> bool:
        if _holds(self.serials, number):
            return True
        digits = _digits(number)
        windows = (digits[start : start + length] for length in (15, 16) for start in range(len(digits) - 14))
        return _holds(self.other_ids, number) and not any(map(is_card_number, (digits, *windows)))


_known = ContextVar("long_numbers", default=LongNumbers())  # noqa: B039


@contextmanager
def knowing(numbers: LongNumbers) -> Iterator[None]:
    token = _known.set(numbers)
    try:
        yield
    finally:
        _known.reset(token)


def masked(value: Any) -> Any:
    """Text, or a table, record or collection that holds text, with each card number cut to its last four digits."""
    if isinstance(value, str):
        return re.sub(_DIGIT_RUN, lambda run: _masked_run(run[0], _known.get()), value)
    if isinstance(value, dict):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **masked(vars(value)))
    if type(value).__module__.startswith("polars"):
        return value.with_columns(_masked_column(column) for column in value)
    return value


def mask_card(card: str) -> str:
    """A card's id with at most its last four characters, and never more than half of it, left visible."""
    shown = min(4, len(card) // 2)
    return "•••• " + card[len(card) - shown :]


def is_card_number(digits: str) -> bool:
    """Whether it starts like an issued number of its length, and has a right check digit (Luhn)."""
    if not _ISSUED.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(number // 10 + number % 10 for number in doubled) % 10 == 0


def _masked_column(column: Any) -> Any:
    if column.dtype == pl.List(pl.String):
        return pl.Series(column.name, masked(column.to_list()), column.dtype)
    if column.dtype != pl.String:
        return column
    risky = column.filter(column.str.contains(_DIGIT_RUN)).unique()
    return column.replace(risky, pl.Series(masked(risky.to_list()), dtype=pl.String))


def _masked_run(run: str, known: LongNumbers) -> str:
    """A run is a dozen or more digits, with at most ten other characters between neighbours."""
    places = [place for place, character in enumerate(run) if character.isdecimal()]
    digits = _digits(run)
    spans = [
        (places[start], places[start + length - 1] + 1)
        for length in known.card_lengths
        for start in range(len(digits) - length + 1)
        if _holds(known.cards, digits[start : start + length])
    ]
    shaped = list(re.finditer(CARD_SHAPE, run))
    spans += [number.span() for number in shaped if not known.is_honest_id(number[0])]
    spans += _in_odd_groups(re.sub(CARD_SHAPE, lambda number: "x" * len(number[0]), run))
    hidden = ["."] * len(run)
    for start, stop in spans:
        hidden[start:stop] = "*" * (stop - start)
    for stretch in reversed(list(re.finditer(r"\*+", "".join(hidden)))):
        start, stop = stretch.span()
        run = run[:start] + MASK + _digits(run[start:stop])[-4:] + run[stop:]
    return run


def _in_odd_groups(run: str) -> Iterator[tuple[int, int]]:
    """The spans of valid card numbers in unusual groups, such as 6 and 10 digits, or with unusual gaps."""
    for chain in re.finditer(rf"\d{{4}}(\D+)\d{{4}}\1\d{{4}}\1\d{{4}}|\d+(?:{_GAP}\d+)+", run):
        groups = list(re.finditer(r"\d+", chain[0]))
        for number, first in enumerate(groups):
            digits = ""
            for last in groups[number : number + 19]:
                digits += _digits(last[0])
                if is_card_number(digits):
                    yield chain.start() + first.start(), chain.start() + last.end()


def _digits(text: str) -> str:
    return "".join(str(int(character)) for character in text if character.isdecimal())


def _holds(ordered: Sequence[str], item: str) -> bool:
    place = bisect_left(ordered, item)
    return place < len(ordered) and ordered[place] == item
