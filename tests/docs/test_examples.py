"""Runs what the docs show. A `console` block's commands must print the lines that follow them."""

import re
import shlex

import pytest
from typer.testing import CliRunner

from cpc.cli import app
from tests.worlds import ROOT

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S)
PAGES = ["README.md", "docs/tutorial.md", "docs/scenarios.md"]


def squeezed(text):
    return " ".join(text.split())


def run_commands(block):
    for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, *shown = example.splitlines()
        program, *arguments = shlex.split(command)
        assert program == "cpc"
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        for line in shown:
            if line.strip("─. "):  # a rule's length depends on the rows that "..." leaves out
                assert squeezed(line) in squeezed(done.stdout), f"`{command}` prints:\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = BLOCK.findall((ROOT / page).read_text()), {"__name__": "__main__"}
    assert any(language == "console" for language, _, _ in blocks)
    for language, file, block in blocks:
        if file:
            (tmp_path / file).write_text(block)
        elif language == "console":
            run_commands(block)
        elif language == "python":
            exec(block, names)
