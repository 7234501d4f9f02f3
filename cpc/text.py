"""Users' text, made safe for wherever it is shown."""

import re

from cpc.masking import masked

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text with card numbers masked, and with control codes spelled out so that they can't steer a terminal."""
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), masked(text))


def counted(number: float, noun: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {noun if round(number) == 1 else plural or noun + 's'}"
