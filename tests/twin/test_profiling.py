import json
import re

import numpy as np
import polars as pl
import pytest
from scipy.cluster.vq import kmeans2

import cpc
from cpc.twin.sketch import Sketch, nearest
from tests.worlds import honest, with_background


@pytest.fixture(scope="module")
def source():
    rows = with_background(honest(3000, 50, 60, 40, towns=6), 0.06)
    return rows.with_columns(
        card=pl.format("4111{}", pl.col("card") + 10**11), merchant=pl.format("Shop {}", "merchant")
    )


@pytest.fixture(scope="module")
def profile(source):
    return cpc.profile(source)


def test_the_profile_is_small_and_names_nothing(source, profile):
    text = profile.to_json()
    assert len(text) < 20_000
    assert not re.search(r"Shop|4111\d{6}|2026", text)
    assert profile.profile.figures["transactions_per_card"] == pytest.approx(len(source) / 3000, rel=0.01)
    assert profile.profile.figures["victims_per_1000_cards"] == pytest.approx(60, rel=0.03)
    assert min(segment["cards"] for segment in profile.profile.segments) >= 20


@pytest.mark.parametrize("canary", ["card", "merchant"])
def test_a_canary_cannot_be_recognised(source, profile, canary):
    """A card with 20,000 huge frauds, or a merchant with huge sums that a few cards use."""
    extra = source.sample(20_000 if canary == "card" else 15, seed=0).with_columns(
        pl.lit("CANARY").alias(canary), amount=987_654.0
    )
    marked = cpc.profile(pl.concat([source, extra.with_columns(fraud=canary == "card")]))
    assert not re.search("CANARY|98[78][0-9]{3}|2000[01]", marked.to_json())
    for name, value in profile.profile.figures.items():
        assert marked.profile.figures[name] == pytest.approx(value, rel=0.04), name


def test_little_data_is_refused_and_few_victims_are_not_described(source):
    with pytest.raises(cpc.CpcError, match="at least 20 cards"):
        cpc.profile(source.filter(pl.col("card").is_in(source["card"].unique().sort()[:60].implode())))
    few = cpc.profile(source.with_columns(fraud=pl.col("fraud") & (pl.col("fraud").cum_sum() < 20))).profile
    assert not few.signature and not any("fraud" in name or "victim" in name for name in few.figures)


def test_the_sketch_is_within_a_tenth_of_full_k_means():
    rng, k = np.random.default_rng(0), 8
    points = rng.normal(0, 3, (12, 5))[rng.integers(12, size=30_000)] + rng.normal(size=(30_000, 5))
    sketch = Sketch(k, 5, rng)
    for batch in np.array_split(points, 30):
        sketch.add(batch)
        assert len(sketch.weights) <= k * np.log2(len(points)) + 2
    full = min(nearest(points, kmeans2(points, k, 20, minit="++", seed=seed)[0])[1].sum() for seed in range(5))
    assert sketch.weights.sum() == len(points)
    assert nearest(points, sketch.clusters())[1].sum() < 1.1 * full


def test_the_twin_matches_when_measured_afresh(source, profile, tmp_path):
    profile.write(tmp_path / "profile.json")
    result = cpc.calibrate(tmp_path / "profile.json", tmp_path / "twin.toml", report=True)
    assert len(result.scenario.breaches) == 1
    assert len(result.unmatched) <= 2
    assert (tmp_path / "twin.html").read_text().count("<svg") == 5
    with (tmp_path / "twin.toml").open("a") as file:
        file.write("# mine\n")
    with pytest.raises(cpc.CpcError, match="edited"):
        result.write(tmp_path / "twin.toml")
    twin = cpc.simulate(tmp_path / "twin.toml", seed=99, overrides={"breaches": []}).transactions.collect()
    for figure in (
        pl.len(),
        pl.col("merchant").n_unique(),
        pl.struct("card", "merchant").n_unique(),
        pl.col("amount").median(),
    ):
        assert twin.select(figure).item() == pytest.approx(source.select(figure).item(), rel=0.1)
    assert twin["fraud"].sum() == pytest.approx(180, rel=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "not a cpc profile"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Upgrade cpc"),
        (lambda text: text.replace('"days": 60.0', '"days": 61'), "was edited"),
        (lambda text: json.dumps(json.loads(text) | {"figures": 3}), "damaged at figures"),
    ],
)
def test_a_bad_profile_is_refused(profile, tmp_path, change, message):
    (tmp_path / "profile.json").write_text(change(profile.to_json()))
    with pytest.raises(cpc.CpcError, match=message):
        cpc.calibrate(tmp_path / "profile.json")
