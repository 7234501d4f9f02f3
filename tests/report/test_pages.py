import os
import re
import shutil
import subprocess

import polars as pl
import pytest

import cpc
from tests.worlds import run_cpc, visitors

HOSTILE = '=<script>console.error("run")</script><img src=x>\x1b[2J[bold] 4111111111111111'


@pytest.fixture
def browse(tmp_path):
    """The page as Chromium built it. It must have logged nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")

    def visit(page):
        (tmp_path / "page.html").write_text(page)
        flags = (
            "headless disable-gpu disable-quic no-first-run disable-background-networking "
            "disable-component-update disable-sync"
        )
        flags += " enable-logging=stderr dump-dom" + " no-sandbox" * (os.getuid() == 0)
        command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'browser'}"]
        done = subprocess.run(
            [*command, (tmp_path / "page.html").as_uri()], capture_output=True, text=True, timeout=120
        )
        assert "CONSOLE" not in done.stderr
        assert not re.search(r"<script|<img|(src|href)=\"(?!data:)", re.sub(r"&lt;.*?&gt;", "", done.stdout))
        assert len(page.encode()) < 3e6
        return done.stdout

    return visit


def test_the_browser_check_can_fail(browse):
    with pytest.raises(AssertionError, match="CONSOLE"):
        browse("<body onload='console.error(1)'>")


@pytest.mark.parametrize(
    ("make", "charts", "words"),
    [
        (
            lambda rows: cpc.detect(rows, top=1),  # with no near misses, which may have a chart of their own
            2,
            ["Card data leaked at merchant 3", "Lost so far", "Action advised", "What else it could be", "of visit"],
        ),
        (
            lambda rows: cpc.detect(rows.filter(pl.col("card").is_in(visitors(rows, 3)["card"].implode()).not_())),
            0,
            ["No common point", "Near misses", "What was read"],
        ),
        (
            lambda rows: cpc.check(rows, at=30),
            2,
            ["bear out the tip", "Checked: merchant 30", "could have been missed"],
        ),
        (lambda rows: cpc.detect(rows, method="llr"), 1, ["top suspect"]),
        (lambda rows: cpc.simulate("dunning", overrides={"consumers.count": 500}), 5, ["exploit", "Merchant sizes"]),
        (
            lambda rows: cpc.screen(
                "dunning", "count", worlds=2, as_of=True, overrides={"consumers.count": 200}, sweep={"victims": [5, 20]}
            ),
            8,
            ["failure map", "Power on"],
        ),
        (lambda rows: cpc.replay("dunning", worlds=1, every=30, overrides={"consumers.count": 500}), 4, ["net saving"]),
    ],
)
def test_each_report_opens_with_its_charts(rows, browse, make, charts, words):
    page = browse(make(rows).report())
    assert page.count("<svg") == charts
    assert all(word in page for word in words)


def test_hostile_names_stay_text_and_cards_stay_masked(rows, browse, tmp_path):
    export = rows.with_columns(pl.col("card") + 4_000_000_000_000_000, merchant_id="merchant", merchant=pl.lit(HOSTILE))
    export.write_csv(tmp_path / "export.csv")
    done = run_cpc("detect", tmp_path / "export.csv", "--out", tmp_path / "out")
    page, suspects = ((tmp_path / "out" / name).read_text() for name in ("report.html", "suspects.csv"))
    assert "&lt;script&gt;" in browse(page)
    assert "[bold]" in done.stdout and "readable only by its owner" in done.stdout
    for text in (page, suspects, done.stdout, done.stderr, (tmp_path / "out/result.json").read_text()):
        assert not re.search(r"\x1b|40000000000\d{5}|4111111111111111", text)
    assert pl.read_csv(tmp_path / "out/suspects.csv")["name"][0].startswith("'=<script>")
    cards = tmp_path / "out/cards-at-risk.csv"
    assert (cards.stat().st_mode & 0o777, pl.read_csv(cards)["card"].min() > 4e15 - 1) == (0o600, True)
