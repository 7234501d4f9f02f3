import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing

import polars as pl
import pytest

import cpc
from cpc.detection.methods import find_method
from cpc.scenario.loading import load_scenario, to_toml
from cpc.screening.workers import Limits
from cpc.screening.worlds import LoadedWorld
from cpc.simulation.world import generate_world
from tests.screening import small
from tests.screening.small import SMALL
from tests.worlds import ROOT, honest, with_background


def screen(*methods, **options):
    return {row["method"]: row for row in small.screen(methods, **options).leaderboard.results}


def plug_in(folder, name, code):
    (folder / name).write_text(code)
    return folder / name


def test_the_leaderboard_is_fair_and_the_same_for_any_workers(tmp_path):
    guess = plug_in(
        tmp_path, "guess.sql", "SELECT DISTINCT merchant, CAST(merchant = 0 AS INT) AS score FROM transactions"
    )
    flat = plug_in(tmp_path, "flat.sql", "SELECT DISTINCT merchant, 1 AS score FROM transactions")

    def by_size(transactions):
        return transactions.group_by("merchant").agg(score=-pl.len().cast(pl.Int64)).collect()

    one, two = (screen("scan", guess, flat, by_size, threads=threads, as_of=True) for threads in (1, 2))
    assert [row | {"seconds": None} for row in one.values()] == [row | {"seconds": None} for row in two.values()]
    assert (one["scan"]["top1"]["mean"], one["scan"]["false_alerts"]["mean"], one["scan"]["cards"]) == (1, 0, 300)
    assert 5 <= one["scan"]["days_to_detection"]["mean"] <= 30
    assert 0 < one["flat"]["top1"]["mean"] < 0.002
    assert max(one[name]["top1"]["mean"] for name in ("guess", "by_size")) < 0.002
    assert one["flat"]["false_alerts"] is None and one["llr-told"]["reference"]
    assert one["flat"]["behind_leader"]["mean"] > 0.99


def test_a_failing_plug_in_is_a_miss_and_the_others_finish(tmp_path):
    bodies = {
        "raises": ("print('noise'); 1 / 0", "ZeroDivisionError at line 2"),
        "hogs": ("held = b'x' * 900_000_000; __import__('time').sleep(600)", "out of memory"),
        "exits": ("__import__('os')._exit(3)", "ended its process"),
        "shapeless": ("return 5", "returned a value of type int"),
    }
    files = [plug_in(tmp_path, f"{name}.py", f"def score(rows):\n    {body}\n") for name, (body, _) in bodies.items()]
    rows = screen(*files, "llr-weekly", worlds=1, memory_limit="800MB")
    for name, (_, cause) in bodies.items():
        assert (rows[name]["failures"], rows[name]["top1"]["mean"], rows[name]["crashed"]) == (1, 0, True)
        assert cause in rows[name]["errors"][0]
    assert (rows["llr-weekly"]["failures"], rows["llr-weekly"]["top1"]["mean"]) == (0, 1)


def test_a_plug_in_that_hangs_twice_is_not_tried_again(tmp_path):
    code = "import time\ndef score(rows):\n    open(__file__ + '.log', 'a', 1).write('x\\n')\n    time.sleep(600)\n"
    rows = screen(plug_in(tmp_path, "hangs.py", code), "llr-weekly", worlds=4, timeout=1)
    assert (rows["hangs"]["failures"], rows["hangs"]["errors"]) == (4, ["hangs timed out after 1 s (--timeout)"])
    assert len((tmp_path / "hangs.py.log").read_text().split()) <= 2
    assert (rows["llr-weekly"]["failures"], rows["llr-weekly"]["top1"]["mean"]) == (0, 1)


def test_only_the_default_time_limit_allows_for_a_busy_machine():
    default, given = (Limits(seconds, None).for_rows(0) for seconds in (None, 20))
    assert given.is_overdue(elapsed=60, cpu_seconds=10) and not default.is_overdue(elapsed=60, cpu_seconds=10)
    assert default.is_overdue(elapsed=60, cpu_seconds=21) and default.is_overdue(elapsed=21, cpu_seconds=0)


def test_saved_trials_resume_and_an_edit_invalidates_only_its_own(tmp_path):
    code = (
        "def score(rows):\n    open(__file__ + '.log', 'a').write('x')\n    return "
        "rows.group_by('merchant').len('score')\n"
    )
    files = [plug_in(tmp_path, name, code) for name in ("a.py", "b.py")]
    screen(*files, worlds=2, out=tmp_path / "out")
    (tmp_path / "out/trials.jsonl").rename(tmp_path / "out/.cpc-trials.jsonl")  # as a killed run leaves it
    plug_in(tmp_path, "b.py", code + "# edited\n")
    screen(*files, worlds=3, out=tmp_path / "out")
    assert [len((tmp_path / f"{name}.py.log").read_text()) for name in "ab"] == [3, 5]


def test_a_saved_trial_does_not_outlive_a_change_to_cpc(tmp_path):
    shutil.copytree(ROOT / "cpc", tmp_path / "cpc")
    (tmp_path / "small.toml").write_text(to_toml(load_scenario("dunning", SMALL)))
    command = [sys.executable, "-m", "cpc", "screen", "small.toml", "--method", "llr-weekly", "--worlds", "1"]

    def top1():
        run = subprocess.run([*command, "--out", "out", "--json"], cwd=tmp_path, capture_output=True, check=True)
        return json.loads(run.stdout)["results"][0]["top1"]["mean"]

    assert top1() == 1
    with (tmp_path / "cpc/detection/methods.py").open("a") as file:
        file.write("def _run_score(*_):\n    return Ranking.empty()\n")
    assert top1() < 0.01


def test_a_saved_trial_does_not_outlive_a_module_that_its_plug_in_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code = "import weights\ndef score(rows):\n    return rows.group_by('merchant').agg(score=weights.SCORE)\n"
    method, rates = plug_in(tmp_path, "mine.py", code), []
    for score in ("pl.col('fraud').sum() * 0", "-(pl.len() / 1 - 0.03 * 178 * 300).abs()"):
        plug_in(tmp_path, "weights.py", f"import polars as pl\nSCORE = {score}\n")
        rates.append(screen(method, worlds=1, out=tmp_path / "out")["mine"]["reciprocal_rank"]["mean"])
    assert rates[0] < 0.02 and rates[1] > 0.2


def test_trials_of_a_newer_format_are_refused_and_kept(tmp_path):
    (tmp_path / ".cpc-trials.jsonl").write_text('{"format_version": 2, "key": "a"}')
    with pytest.raises(cpc.CpcError, match="format_version 2"):
        screen("llr", out=tmp_path)
    assert (tmp_path / ".cpc-trials.jsonl").exists()


def test_the_ids_of_one_shop_count_as_one():
    scenario = load_scenario("changed-id", {"consumers.count": 1000, "identity.new_ids": 1})
    world = generate_world(scenario, 0)
    with closing(LoadedWorld.of(world, 0)) as loaded:
        guilty = [str(merchant) for merchant in loaded.breaches["merchants"][0]]
        in_data = loaded.engine.query("SELECT DISTINCT CAST(merchant AS VARCHAR) FROM loaded").to_series().to_list()
        shops = {
            merchant: loaded.shops[merchant]
            for merchant in sorted(set(in_data).intersection(loaded.shops) - set(guilty))
        }
        [(innocent, _)] = Counter(shops.values()).most_common(1)
        ids = [merchant for merchant, shop in shops.items() if shop == innocent]
        assert len(ids) > 1 and len(guilty) > 1
        assert loaded.merchants <= 4000 < world.transactions["merchant"].n_unique()
        for last in guilty:
            listed = pl.DataFrame({"merchant": [*ids, last]}).with_columns(score=-pl.int_range(pl.len()))
            assert loaded.judge(find_method(lambda _, listed=listed: listed), 5)["reciprocal_rank"] == 1 / 2


def test_a_sweep_and_a_race():
    swept = small.screen("llr-weekly", worlds=3, overrides={"consumers.count": 500}, sweep={"victims": [2, 60]})
    assert [row["top1"]["mean"] for row in swept.leaderboard.results if not row["reference"]] == [0, 1]
    assert 2 < swept.leaderboard.power[0]["victims_needed"] < 60
    race = small.screen(["count", "llr-weekly", "jlh"], race=True, worlds=None).leaderboard.races[0]
    assert (race["winner"], race["decided"]) == ("llr-weekly", True)
    assert race["evaluations"] < race["even_split"] / 2


@pytest.mark.parametrize("scenario", ["dunning", "issuer"])
def test_breaches_are_planted_in_the_users_own_rows(scenario):
    rows = with_background(honest(3000, 80, 80, 60), 0.02).with_columns(merchant=pl.format("shop {}", "merchant"))
    row = cpc.screen(scenario, "scan", background=rows, victims=35, worlds=3, threads=1).leaderboard.results[0]
    assert (row["cards"], row["top1"]["mean"], row["false_alerts"]["mean"]) == (3000, 1, 0)
    assert row["victims"]["mean"] == pytest.approx(35, rel=0.3)
