"""Plain help pages, with commands and options listed under headings."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup


class GroupedCommands(TyperGroup):
    """typer shows `rich_help_panel` only in its boxed style, which is slower and breaks long values across lines."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        commands: dict[str, Any] = dict(self.commands)
        for name, command in commands.items():
            sections[command.rich_help_panel].append((name, command.get_short_help_str(limit=100)))
        _write(sections, formatter)


class GroupedOptions(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(option_sections(self, ctx), formatter)


def option_sections(command: Any, context: Any) -> dict[str, list[tuple[str, str]]]:
    """A command's arguments and options with their help, by heading. The command's own come first."""
    sections: dict[str, list[tuple[str, str]]] = defaultdict(list, {"Arguments": [], "Options": []})
    for parameter in command.get_params(context):
        name, meaning = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            sections["Arguments"].append((parameter.metavar or parameter.name.upper(), meaning))
        else:
            sections[parameter.rich_help_panel or "Options"].append((name, meaning))
    return {heading: rows for heading, rows in sections.items() if rows}


def _write(sections: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows)
