"""The one error that users see."""

import difflib
from collections.abc import Iterable

from cpc.text import printable


class CpcError(Exception):
    """Bad input or usage. The message names the cause and the way out, and never holds a whole card number."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def suggestion(word: str, options: Iterable[str]) -> str:
    """A sentence offering the nearest option, or else all of them."""
    names = list(options)
    lowered = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"Did you mean '{lowered[nearest[0]]}'?"
    return f"Choose from: {', '.join(names[:40])}."


def require(condition: object, message: str) -> None:
    if not condition:
        raise CpcError(message)


def check_version(found: object, supported: int, source: object) -> None:
    """Refuse a stored file whose format this release doesn't know."""
    require(
        str(found) == str(supported),
        f"{source} has format_version {found}, and this cpc reads {supported}. Upgrade cpc.",
    )
