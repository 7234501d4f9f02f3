"""A report as Markdown, with the command and the machine that made it."""

import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from cpc.engine.tasks import available_cores
from cpc.text import counted

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
SEED = 2027  # no method or threshold was tuned on worlds from this seed
_MISSED = "MISSED"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A header that starts with > is aligned right."""
    rule = ["--:" if header.startswith(">") else "--" for header in headers]
    lines = [[header.lstrip(">") for header in headers], rule, *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("*", r"\*") for cell in line) + " |" for line in lines)


def verdict(met: bool) -> str:
    return "met" if met else _MISSED


def write_report(name: str, title: str, *parts: str) -> None:
    """Write the report, then exit with status 1 if any `verdict` in it is a miss."""
    machine = f"{available_cores()} {platform.machine()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    made = f"Made by `make report-{name}` on {machine}, Python {platform.python_version()}."
    text = "\n\n".join([f"# {title}", made, *parts]) + "\n"
    (ROOT / "reports" / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
    if misses := text.count(_MISSED):
        sys.exit(f"reports/{name}.md: {counted(misses, 'target')} missed.")
