import inspect
import re
import shlex
import typing
from dataclasses import fields

import pytest
import typer

import cpc
from cpc.cli import app
from docs import make_options
from tests.worlds import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")]
FUNCTIONS = [name for name in cpc.__all__ if inspect.isfunction(getattr(cpc, name))]


def test_the_options_page_is_current():
    assert make_options.PAGE.read_text() == make_options.page(), "Run: python -m docs.make_options"


def anchors(page):
    return {make_options.anchor(heading) for heading in re.findall(r"^#+ (.*)$", page.read_text(), re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_on_the_readers_own_files_are_valid(page):
    commands = typer.main.get_command(app).commands
    examples = "\n".join(page.read_text().split("```")[1::2]).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?cpc (\w+ .*-.*)$", examples, re.M):
        name, *arguments = shlex.split(line, comments=True)
        commands[name].make_context(name, arguments)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_arguments_and_its_result(name):
    function = getattr(cpc, name)
    assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", function.__doc__))
    result = typing.get_type_hints(function)["return"]
    described = set(re.findall(r"\w+", " ".join(base.__doc__ or "" for base in result.__mro__)))
    assert {field.name for field in fields(result) if field.repr} <= described
