"""Writes options.md from the command line's own help: python -m docs.make_options"""

from pathlib import Path

import typer

from cpc.cli import app
from cpc.cli.help import option_sections

PAGE = Path(__file__).with_name("options.md")
_INTRODUCTION = """# Commands and options

This page lists what `cpc COMMAND --help` shows. Each command is also a Python function of the same name, whose \
arguments are the options with `_` in place of `-`; `help(cpc.detect)` describes them and the result's fields.

A command exits with 0 on success, also when it finds nothing, and with 2 on bad input. Results go to stdout, and \
progress and notices to stderr. Dates are ISO, and a period includes its last day."""


def page() -> str:
    group, parts = typer.main.get_command(app), [_INTRODUCTION]
    shared: dict[str, list[tuple[str, str]]] = {}
    for name, command in group.commands.items():
        sections = option_sections(command, typer.Context(command))
        own = [
            row for heading in ("Arguments", "Options") for row in sections.pop(heading, []) if "--help" not in row[0]
        ]
        parts += [f"## cpc {name}", command.get_short_help_str(limit=200), _table(own)]
        if sections:
            links = [f"[{heading}](#{anchor(heading)})" for heading in sections]
            parts.append(f"It also takes these options: {'; '.join(links)}.")
        for heading, rows in sections.items():
            shared[heading] = list(dict.fromkeys([*shared.get(heading, []), *rows]))
    for heading, rows in shared.items():
        parts += [f"## {heading}", _table(rows)]
    return "\n\n".join(parts) + "\n"


def _table(rows: list[tuple[str, str]]) -> str:
    lines = ["| option | meaning |", "| -- | -- |"]
    for option, meaning in rows:
        option, meaning = (" ".join(text.replace("|", r"\|").split()) for text in (option, meaning))
        lines.append(f"| `{option}` | {meaning} |")
    return "\n".join(lines)


def anchor(heading: str) -> str:
    return "".join(letter for letter in heading.lower() if letter.isalnum() or letter in " -_").replace(" ", "-")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
