"""How a card was read: from an export's words or ISO 8583 codes, to what a thief can capture and do with it."""

import re
from enum import IntEnum
from typing import NamedTuple


class Mode(IntEnum):
    UNKNOWN = 0
    CHIP = 1
    CONTACTLESS = 2
    WALLET = 3
    SWIPE = 4
    KEYED = 5
    ONLINE = 6
    STORED = 7


class FraudKind(IntEnum):
    UNKNOWN = 0
    COUNTERFEIT = 1  # a card was presented
    ONLINE = 2  # only its number was given


class Capture(NamedTuple):
    """The purchases that one way of stealing can copy."""

    name: str | None
    modes: frozenset[Mode]
    suits: FraudKind | None  # the fraud that such a copy is good for
    weight: float  # its prior, relative to the others that are possible at a site

    def takes(self, mode: int) -> bool:
        """A purchase whose mode is unknown may have been in any."""
        return mode in self.modes or mode == Mode.UNKNOWN


REMOTE = frozenset({Mode.KEYED, Mode.ONLINE, Mode.STORED})
EVERYTHING = Capture(None, frozenset(Mode), None, 1)
SWIPED = Capture("swiped cards", frozenset({Mode.SWIPE}), FraudKind.COUNTERFEIT, 3)
TYPED = Capture("typed-in cards", frozenset({Mode.KEYED, Mode.ONLINE}), FraudKind.ONLINE, 3)
IN_STORE = Capture(
    "cards read in store", frozenset({Mode.SWIPE, Mode.CHIP, Mode.CONTACTLESS}), FraudKind.COUNTERFEIT, 1
)
STORED = Capture("stored cards", frozenset({Mode.STORED}), FraudKind.ONLINE, 0.3)
CAPTURES = (EVERYTHING, SWIPED, TYPED, IN_STORE, STORED)
# What a group's shops share is the software of their tills or the route of their payments. A thief there sees every
# card that is read or keyed. Most are chips, which can't be copied, so the numbers are used online.
AT_THE_TILL = Capture("cards read or keyed in store", IN_STORE.modes | {Mode.KEYED}, FraudKind.ONLINE, 4)
GROUP_CAPTURES = (EVERYTHING, SWIPED, TYPED, AT_THE_TILL, STORED)
NARROW = (SWIPED, TYPED)  # the likely ones that take only a small part of a merchant's trade

# Field 22 of ISO 8583.
_CODES = {
    Mode.KEYED: (1, 79),
    Mode.SWIPE: (2, 80, 90),
    Mode.CHIP: (5, 95),
    Mode.CONTACTLESS: (7, 91),
    Mode.ONLINE: (9, 81),
    Mode.STORED: (10,),
}
_MODE_OF_CODE = {code: mode for mode, codes in _CODES.items() for code in codes}
# The first match counts, so that "chip fallback" is a swipe and "contactless magstripe" is not.
_WORDS = {
    Mode.WALLET: r"wallet|token|(apple|google|samsung|mobile) ?pay",
    Mode.STORED: r"stored|on ?file|\bcof\b|recurring|subscription",
    Mode.CONTACTLESS: r"contact ?less|\b(tap|tapped|nfc|ctls|rfid)\b|proximity",
    Mode.SWIPE: r"swipe|stripe|fall ?back|\b(mag|msr|magnetic|track)\b",
    Mode.ONLINE: r"online|\be ?comm?(erce)?\b|electronic commerce|internet|\b(web|cnp)\b|not ?present",
    Mode.KEYED: r"\bkey|manual|typed|\b(moto|mail|phone|telephone)\b",
    Mode.CHIP: r"chip|insert|\b(emv|icc|dip|dipped|contact)\b",
}


def read_modes(values: list[str]) -> dict[str, Mode]:
    """The mode of each distinct value in a column.

    Further digits are the terminal's PIN capability. A spreadsheet turns 051 into 51 and 010 (keyed) into 10 (stored),
    so the column as a whole says whether its codes have such digits.
    """
    digits = {value: match[1] for value in values if (match := re.match(r"\s*(\d{1,4})\b", value))}

    def read(width: int) -> dict[str, Mode]:
        codes = {value: int(text.zfill(width)[:2]) for value, text in digits.items()}
        return {value: _MODE_OF_CODE[code] for value, code in codes.items() if code in _MODE_OF_CODE}

    by_code = max(read(2), read(3), read(4), key=len)
    return {value: _read_words(value) or by_code.get(value, Mode.UNKNOWN) for value in values}


def _read_words(value: str) -> Mode:
    words = re.sub(r"[\W_]+", " ", value.lower())
    return next((mode for mode, pattern in _WORDS.items() if re.search(pattern, words)), Mode.UNKNOWN)


def fraud_kind(mode: Mode) -> FraudKind:
    if mode is Mode.UNKNOWN:
        return FraudKind.UNKNOWN
    return FraudKind.ONLINE if mode in REMOTE else FraudKind.COUNTERFEIT
