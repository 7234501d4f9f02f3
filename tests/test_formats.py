"""What a release stored opens, and what a newer one stored is refused."""

import re
import shutil

import pytest

import cpc
from cpc.twin.document import Profile

OPENERS = {
    "scenario.toml": lambda folder: cpc.simulate(folder / "scenario.toml", overrides={"consumers.count": 100}),
    "twin.toml": lambda folder: cpc.simulate(folder / "twin.toml", overrides={"consumers.count": 100}),
    "columns.toml": lambda folder: cpc.detect(folder / "world", method="count", columns=folder / "columns.toml"),
    "world/world.json": lambda folder: cpc.detect(folder / "world/transactions", method="count"),
    "world/.cpc-manifest.json": lambda folder: cpc.detect(folder / "world", method="count"),
    "found/.cpc-manifest.json": lambda folder: cpc.detect(folder / "world", method="count", out=folder / "found"),
    "profile.json": lambda folder: Profile.load(folder / "profile.json"),
}


@pytest.fixture
def released(shared, tmp_path):
    return shutil.copytree(shared.parent / "released/0.1.0", tmp_path / "released", copy_function=shutil.copyfile)


@pytest.mark.parametrize("name", OPENERS)
def test_a_released_file_opens_and_a_newer_one_is_refused(released, name):
    OPENERS[name](released)
    text, changes = re.subn(r'(format_version"?\s*[:=] )1', r"\g<1>99", (released / name).read_text())
    (released / name).write_text(text if changes else f"format_version = 99\n{text}")
    with pytest.raises(cpc.CpcError, match="format_version 99"):
        OPENERS[name](released)


def test_released_lists_open(released):
    result = cpc.detect(released / "world", known=released / "found/suspects.csv")
    assert "not in this data" not in " ".join(result.notes)
    assert cpc.queue(released / "world", verdicts=released / "verdicts.csv").today


def test_a_newer_list_is_refused(rows, tmp_path):
    (tmp_path / "known.csv").write_text("format_version,merchant\n2,3\n")
    with pytest.raises(cpc.CpcError, match="format_version 2"):
        cpc.detect(rows, known=tmp_path / "known.csv")


@pytest.mark.parametrize("text", ["", "# to do\n", "format_version = 1\n"])
def test_an_empty_scenario_is_refused(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(cpc.CpcError, match="holds no settings"):
        cpc.simulate(tmp_path / "mine.toml")
