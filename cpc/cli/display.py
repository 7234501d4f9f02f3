"""The terminal: results on stdout, progress and notices on stderr. Users' text is never read as markup."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

lazy from rich import box
lazy from rich.console import Console
lazy from rich.padding import Padding
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
lazy from rich.table import Table
lazy from rich.text import Text

from cpc.masking import knowing, masked
from cpc.progress import listener
from cpc.text import printable
lazy from cpc.api.results import Result

_QUIET_SECONDS, _LOG_EVERY_SECONDS = 1, 10
_ROOMY_WIDTH = 110  # characters


def run[R: Result](work: Callable[[], R], show: Callable[[R], None], as_json: bool) -> R:
    with _watching():
        result = work()
    if as_json:
        sys.stdout.write(result.to_json())
    else:
        with knowing(result.long_numbers):
            show(result)
    return result


def say(text: str, style: str = "") -> None:
    """In a terminal, the lines that a long text wraps onto keep its indent."""
    words = text.lstrip(" ")
    if sys.stdout.isatty() and words != text:
        Console().print(Padding(Text(printable(words), style), (0, 0, 0, len(text) - len(words)), expand=False))
    else:
        Console(soft_wrap=not sys.stdout.isatty()).print(Text(printable(text), style))


def is_narrow() -> bool:
    return sys.stdout.isatty() and Console().width < _ROOMY_WIDTH


def table(
    headers: Sequence[str], rows: Sequence[Sequence[object]], title: str = "", marked: Sequence[bool] = ()
) -> None:
    """Columns that are empty throughout are left out. A header that starts with > is aligned right."""
    if not rows:
        return
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    shown = [column for column in range(len(headers)) if any(row[column] for row in cells)]
    grid = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for header in (headers[column] for column in shown):
        grid.add_column(
            Text(header.lstrip(">")), justify="right" if header.startswith(">") else "left", overflow="fold"
        )
    for number, row in enumerate(cells):
        grid.add_row(*(Text(row[column]) for column in shown), style="bold red" if marked and marked[number] else None)
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.line()
    if title:
        say(title, "bold")
    console.print(grid)


def say_notes(notes: Sequence[str]) -> None:
    """Notes that stderr has shown already, for a reader who sees only stdout."""
    if not _streams_meet():
        for note in notes:
            say(note)


def _streams_meet() -> bool:
    """Whether stdout and stderr lead to one terminal, pipe or file."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError, ValueError:  # a stream that is no file
        return False


class Masking:
    """A stream that masks card numbers in what libraries write to it: usage errors, warnings and tracebacks."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(masked(text))

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # typer would write to it directly
            raise AttributeError(name)
        return getattr(self._stream, name)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def _watching() -> Iterator[None]:
    logger, handler = logging.getLogger("cpc"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with (_bar if sys.stderr.isatty() else _lines)() as listen:
            listener.set(listen)
            yield
    finally:
        listener.set(None)
        logger.removeHandler(handler)


@contextmanager
def _bar() -> Iterator[Callable[[str, int, int], None]]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(file=sys.__stderr__), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=None)
        yield lambda label, done, total: progress.update(
            task, description=printable(label), completed=done, total=total
        )


@contextmanager
def _lines() -> Iterator[Callable[[str, int, int], None]]:
    due = time.monotonic() + _QUIET_SECONDS

    def listen(label: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due and done < total:
            print(printable(f"{label}: {done:,} of {total:,}"), file=sys.stderr)
            due = time.monotonic() + _LOG_EVERY_SECONDS

    yield listen
