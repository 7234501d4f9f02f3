import json
import shutil
import signal
import subprocess
import sys
import time
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cpc
from cpc.scenario.loading import load_scenario
from cpc.scenario.settings import Scenario
from cpc.simulation.merchants import draw_merchants


def simulate(name, seed=0, **overrides):
    world = cpc.simulate(name, seed=seed, overrides={key.replace("__", "."): value for key, value in overrides.items()})
    return world.transactions.collect(), world.truth


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def issuer():
    return simulate("issuer", background__yearly_rate=0.5)


def test_dunning_agrees_with_log_synth_within_sampling_error(shared):
    theirs, ours = pl.read_csv(shared / "log-synth/statistics.csv").filter(consumers=5000), []
    for seed in range(10):
        rows, truth = simulate("dunning", seed)
        per_card, sizes = rows["card"].value_counts()["count"], np.sort(rows["merchant"].value_counts()["count"])[::-1]
        outside = rows.filter(~pl.col("timestamp").dt.date().is_between(date(2014, 1, 20), date(2014, 2, 19)))
        shares = sizes[:10].sum() / len(rows), sizes[:100].sum() / len(rows)
        ours.append(
            (len(rows) / 5000 + 1, per_card.var(), len(sizes), *shares, outside["fraud"].sum())
        )  # + its stray row
        assert truth.breaches["merchants"].to_list() == [[0]]
    names = ["tx_per_consumer_mean", "tx_per_consumer_var", "distinct_merchants", "top10_share", "top100_share"]
    expected = theirs.select(*names, pl.col("fraud_tx") - pl.col("fraud_tx_in_window")).to_numpy()
    assert (stats.ttest_ind(ours, expected, equal_var=False).pvalue > 0.005).all()


def test_dunning_follows_its_own_theory():
    rows, truth = simulate("dunning", consumers__count=20_000)
    assert rows.schema == {"card": pl.Int32, "merchant": pl.Int32, "timestamp": pl.Datetime("us"), "fraud": pl.Boolean}
    counts = rows["card"].value_counts()["count"]
    assert counts.mean() == pytest.approx(178, rel=0.02)
    assert counts.var() == pytest.approx(178 + 178**2 / 2, rel=0.05)  # negative binomial
    assert (rows["merchant"] == 0).mean() == pytest.approx(0.005, rel=0.03)
    raised = pl.col("card").is_in(truth.exposed["card"].implode()) & pl.col("timestamp").dt.date().is_between(
        date(2014, 1, 20), date(2014, 2, 19)
    )
    assert rows.filter(raised)["fraud"].mean() == pytest.approx(0.021, rel=0.1)
    assert rows.filter(~raised)["fraud"].mean() == pytest.approx(0.001, rel=0.06)


@pytest.mark.parametrize("name", ["dunning", "issuer"])
def test_a_breach_gives_about_the_victims_asked_for(name):
    scenario = cpc.simulate(name, overrides={"consumers.count": 5000}).scenario.with_victims(20)
    victims = [cpc.simulate(scenario, seed=seed).truth.breaches["victims"].item() for seed in range(12)]
    assert np.mean(victims) == pytest.approx(20, rel=0.2)


def test_the_issuer_sees_only_part_and_late(issuer):
    rows, truth = issuer
    assert rows["merchant"].null_count() / len(rows) == pytest.approx(0.035, rel=0.05)
    assert rows["fraud"].sum() == truth.frauds["reported"].sum() < 0.9 * len(truth.frauds)
    claims = rows.filter("fraud")
    assert (claims["reported_at"] >= claims["timestamp"]).all()
    closed = (
        rows.group_by("card").agg(last=pl.col("timestamp").max(), reported=pl.col("reported_at").min()).drop_nulls()
    )
    assert (closed["last"] <= closed["reported"]).all()


def test_nothing_but_statistics_gives_the_answer_away(issuer):
    rows, truth = issuer
    assert rows.select(pl.col("timestamp").diff().over("card").min()).item().total_seconds() >= 0
    for clock in (
        pl.col("timestamp").dt.second(),
        pl.col("timestamp").dt.hour(),
        (pl.col("amount") * 100).round() % 10,
    ):
        fraud, honest = (rows.filter(fraud=flag).select(clock).to_series() for flag in (True, False))
        assert stats.ks_2samp(fraud, honest).pvalue > 1e-4
    assert stats.ks_2samp(truth.exposed["card"], rows["card"].unique()).pvalue > 0.001
    sizes = rows.drop_nulls("merchant")["merchant"].value_counts()
    assert abs(stats.spearmanr(sizes["merchant"], sizes["count"]).statistic) < 0.06


@pytest.mark.parametrize("layout", ["parquet", "csv", "jsonl"])
def test_output_is_identical_for_any_threads_and_regenerates_from_its_record(layout, tmp_path):
    first = cpc.simulate(
        "issuer",
        tmp_path / "a",
        seed=3,
        format=layout,
        threads=1,
        overrides={"consumers.count": 7000, "end": "2026-03-25"},
    )
    run = json.loads((tmp_path / "a/world.json").read_text())["run"]
    cpc.simulate(Scenario(**run["settings"]["scenario"]), tmp_path / "b", seed=run["seed"], format=layout, threads=3)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert len(list((tmp_path / "a/transactions").iterdir())) > 1
    assert first.transactions.select(pl.col("timestamp").max().dt.date(), pl.len()).collect().row(0) == (
        date(2026, 3, 25),
        first.rows,
    )


def test_a_world_too_large_for_the_disk_is_refused_with_its_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10**6))
    with pytest.raises(cpc.CpcError, match=r"needs about 0\.01 GB"):
        cpc.simulate("dunning", tmp_path / "world")
    assert not (tmp_path / "world").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_the_previous_world(stop, tmp_path):
    cpc.simulate("dunning", tmp_path, overrides={"consumers.count": 50})
    before = files(tmp_path)
    command = [sys.executable, "-m", "cpc", "simulate", "dunning", "--set", "consumers.count=400000", "--out", tmp_path]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/new/transactions/*")):
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait() != 0
        assert b"Traceback" not in process.stderr.read()
    assert {name: content for name, content in files(tmp_path).items() if ".cpc-partial" not in name.parts} == before


def test_a_size_curve_lays_merchants_out_alike_in_every_world():
    scenario = load_scenario("skimmer", {"merchants.size_curve": [[0, 100], [1, 1]], "merchants.count": 300})
    one, other = (draw_merchants(scenario, np.random.default_rng(seed)) for seed in (0, 1))
    assert (one.share == other.share).all() and (one.region == other.region).all()
    assert one.share[one.region < 0].sum() == pytest.approx(0.2)


def test_distinct_favourites_repeat_less_and_card_spread_makes_repeat_victims():
    settings = {"consumers__favourites": 30, "consumers__loyalty": 1, "consumers__favouritism": 0, "breaches": []}
    settings |= {"merchants__size_curve": [[0, 1]], "merchants__count": 60, "consumers__count": 2000}
    plain = simulate("dunning", **settings)[0]
    even = simulate("dunning", consumers__distinct_favourites=True, background__card_spread=0.8, **settings)[0]
    for rows, shops, mean_square in ((plain, 60 * (1 - (59 / 60) ** 30), 1), (even, 30, np.exp(0.8**2))):
        cards = rows.group_by("card").agg(pl.len(), pl.col("merchant").n_unique(), pl.col("fraud").sum().cast(int))
        assert cards.filter(pl.col("len") > 300)["merchant"].mean() == pytest.approx(shops, rel=0.02)
        pairs = (cards["fraud"] * (cards["fraud"] - 1)).sum() / ((cards["len"] * 0.001) ** 2).sum()
        assert pairs == pytest.approx(mean_square, rel=0.3)
