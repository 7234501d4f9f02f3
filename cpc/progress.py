"""Progress of long work, for whoever listens. Notices go to the `cpc` logger."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from cpc.text import printable

T = TypeVar("T")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("progress", default=None)


def notice(text: str) -> None:
    logging.getLogger("cpc").info(printable(text))


def advance(label: str, done: int, total: int) -> None:
    if listen := listener.get():
        listen(label, done, total)


def tracked[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    advance(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        advance(label, done, total)
