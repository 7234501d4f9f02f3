"""Users' text, made safe for wherever it is shown."""

import re

_CARD_NUMBER = re.compile(r"(?<!\d)(?:\d{13,19}|\d{4}([ -])\d{4,6}\1\d{4,5}(?:\1\d{1,4}){0,2})(?!\d)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def mask_card(card: str) -> str:
    """A card's id with at most its last four characters, and never more than half of it, left visible."""
    shown = min(4, len(card) // 2)
    return "•••• " + card[len(card) - shown :]


def mask_card_numbers(text: str) -> str:
    """Free text with everything shaped like a card number masked."""
    return _CARD_NUMBER.sub(lambda number: "*" * 8 + number[0][-4:], text)


def printable(text: str) -> str:
    """Text with control and direction codes spelled out, so that they cannot steer a terminal or a page."""
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def counted(number: float, noun: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {noun if round(number) == 1 else plural or noun + 's'}"


def shown_id(text: str) -> str:
    """A merchant's id or name for display. Ids are often long numbers, so only a number among words is masked."""
    return printable(text if text.lstrip("-").isdigit() else mask_card_numbers(text))
