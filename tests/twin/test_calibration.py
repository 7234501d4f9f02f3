import json
import re
from dataclasses import replace

import polars as pl
import pytest

import cpc
from cpc.twin import calibration, sampling
from cpc.twin.building import twin_scenario
from cpc.twin.document import Profile
from cpc.twin.parameters import Parameters
from tests.worlds import honest, with_background, with_fraud


def test_the_twin_matches_when_measured_afresh(source, profile, tmp_path):
    profile.write(tmp_path / "profile.json")
    result = cpc.calibrate(tmp_path / "profile.json", tmp_path / "twin.toml", report=True)
    assert len(result.scenario.breaches) == 1
    assert len(result.unmatched) <= 2
    assert result.twin.distance <= result.twin.first_guess_distance
    rates = pl.DataFrame({"method": ["jlh", "llr"], "breach": "10 victims", "target": 0.05, "achieved": [0.35, 0.68]})
    misjudging = replace(result, twin=replace(result.twin, trial_rates=rates))
    assert re.match(r"Warning: this twin misjudges llr, and .* 5% .* 68%.*--background", misjudging.conclusion)
    assert replace(result, twin=replace(result.twin, trial_rates=rates[:1])).conclusion[0].isdigit()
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
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "Upgrade cpc"),
        (lambda text: text.replace('"days": 60.0', '"days": 61'), "was edited"),
        (lambda text: json.dumps(json.loads(text) | {"figures": 3}), "damaged at figures"),
    ],
)
def test_a_bad_profile_is_refused(profile, tmp_path, change, message):
    (tmp_path / "profile.json").write_text(change(profile.to_json()))
    with pytest.raises(cpc.CpcError, match=message):
        cpc.calibrate(tmp_path / "profile.json")


def test_the_twin_takes_over_the_patterns(profile):
    patterns = {
        "waves": {"count": 2, "victims_per_1000_cards": 10, "days": 7, "share_of_the_period_before": 0.5},
        "risky merchants": {"traffic_share": 0.004, "rise": 6},
        "card testing": {"merchants": 4, "traffic_share": 0.02, "tested_share": 0.4},
    }
    described = profile.profile.model_copy(update={"patterns": profile.profile.patterns | patterns})
    world = cpc.simulate(twin_scenario(Parameters.first_guess(described)), seed=1)
    truth, rows = world.truth, world.transactions.collect()
    assert truth.frauds.filter(cause="wave")["card"].n_unique() == pytest.approx(30, abs=15)
    assert truth.frauds.filter(cause="wave")["timestamp"].min().day >= 30  # of January, halfway through
    for role, share in (("niche", 0.004), ("testing", 0.005)):
        merchants = truth.roles.filter(role=role)["merchant"]
        assert rows["merchant"].is_in(merchants.implode()).mean() / len(merchants) == pytest.approx(share, rel=0.3)


def test_the_twin_of_a_sample_has_the_whole_portfolio(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_ROWS", 60_000)
    source = cpc.simulate("dunning", overrides={"consumers.count": 2000, "breaches": []}).transactions.collect()
    profile = cpc.profile(source).profile
    assert profile.figures["cards"] < 400
    assert profile.figures["merchants"] < 0.7 * source["merchant"].n_unique()
    # An even sample leaves none of the 15% noise that a random one would have here.
    victims = source.filter("fraud")["card"].n_unique()
    assert profile.figures["victims_per_1000_cards"] == pytest.approx(victims / 2, rel=0.03)
    twin = cpc.simulate(twin_scenario(Parameters.first_guess(profile))).transactions.collect()
    for figure in (pl.len(), pl.col("card").n_unique(), pl.col("merchant").n_unique()):
        assert twin.select(figure).item() == pytest.approx(source.select(figure).item(), rel=0.1)


def test_the_twin_of_sparse_data_keeps_its_fraud_and_has_no_towns():
    rows = with_background(honest(6000, 200, each=0.5), 0.02)
    result = cpc.calibrate(cpc.profile(rows))
    assert "towns" not in result.twin.patterns
    assert abs(result.figures.filter(figure="victims_per_1000_cards")["error"].item()) < 0.15


def test_a_twin_that_misses_the_fraud_rate_is_refused(tmp_path, monkeypatch):
    """No world has more victims than cards. The search is skipped, as no point that it could find would pass."""
    monkeypatch.setattr(calibration, "fit", lambda first, *_: (first, None))
    profiled = cpc.profile(with_background(honest(300), 0.1))
    figures = profiled.profile.figures | {"victims_per_1000_cards": 3000}
    impossible = profiled.profile.model_copy(update={"figures": figures, "signature": {}, "trial_rates": {}})
    with pytest.raises(cpc.CpcError, match=r"no twin was written.* victims per 1000 cards where the profile has 3,000"):
        cpc.calibrate(replace(profiled, profile=impossible), tmp_path / "twin.toml")
    assert not list(tmp_path.iterdir())


def test_cards_that_close_with_no_report_dates_can_still_have_bursts(shared):
    """Release 0.1.0 closed them at once, and gave this profile's twin 140 victims per 1,000 cards."""
    first_guess = Parameters.first_guess(Profile.load(shared.parent / "faults/runaway-profile.json"))
    rows = cpc.simulate(twin_scenario(first_guess), overrides={"breaches": []}).transactions.collect()
    victims = rows.filter("fraud")["card"]
    assert "reported_at" not in rows.columns
    assert 1000 * victims.n_unique() / rows["card"].n_unique() == pytest.approx(20.8, rel=0.25)
    assert len(victims) / victims.n_unique() == pytest.approx(2.5, rel=0.2)


def test_a_profile_with_too_few_victims_to_show_gives_a_twin_with_as_few():
    profile = cpc.profile(with_background(honest(20_000, each=2), 0.0005)).profile
    rows = cpc.simulate(twin_scenario(Parameters.first_guess(profile)), overrides={"breaches": []}).transactions
    assert 0 < rows.filter("fraud").collect()["card"].n_unique() < 20


def test_the_twin_carries_what_an_export_shows():
    settings = {"consumers.count": 2500, "end": "2026-02-28", "merchants.count": 600, "merchants.processors": 8}
    settings |= {"breaches": [], "background.bin_attacks.0.start": "2026-01-20"}
    settings["background.gangs"] = [
        {"yearly_rate": 0.2, "fraud": "online"},
        {"yearly_rate": 0.3, "count": 2, "days": 14, "fraud": "counterfeit", "outlets": 3},
    ]
    source = cpc.profile(cpc.simulate("credit-union", overrides=settings).transactions).profile
    scenario = twin_scenario(Parameters.first_guess(source))
    twin = cpc.profile(cpc.simulate(scenario, overrides={"breaches": []}).transactions).profile
    assert source.patterns["processors"]["count"] == 8
    assert source.patterns["declines"]["per_approved_purchase"] == pytest.approx(0.035, rel=0.15)
    for pattern, figure, tolerance in (
        ("entry modes", "chip", 0.2),
        ("entry modes", "swipe", 0.4),
        ("declines", "per_approved_purchase", 0.15),
        ("declines", "guessed_numbers_per_1000_cards", 0.2),
        ("terminals", "at_a_large_shop", 0.3),
        ("processors", "count", 0),
        ("brands", "share_of_merchants", 0.3),
        ("facilitators", "share_of_merchants", 0.4),
        ("split ids", "several_at_once", 0.5),
        ("kinds of fraud", "online_share", 0.4),
        ("gangs", "share_of_victims", 0.4),
    ):
        wanted = source.patterns[pattern][figure]
        assert twin.patterns[pattern][figure] == pytest.approx(wanted, rel=tolerance), (pattern, figure)


def test_transactions_in_place_of_a_profile_are_named_as_such(source, tmp_path):
    source.head().write_csv(tmp_path / "export.csv")
    with pytest.raises(cpc.CpcError, match="looks like transactions"):
        cpc.calibrate(tmp_path / "export.csv")


def test_a_withheld_kind_of_fraud_keeps_its_share():
    """42 victims' frauds are by chip, 12 online and 6 swiped. Only the first are enough to show."""
    rows = with_fraud(honest(400), range(60), [card % 45 for card in range(60)], merchants=range(40))
    card = pl.col("card")
    mode = pl.when(card < 12).then(pl.lit("online")).when(card < 18).then(pl.lit("swipe")).otherwise(pl.lit("chip"))
    profile = cpc.profile(rows.with_columns(entry_mode=mode)).profile
    assert profile.patterns["kinds of fraud"] == {"chip_or_contactless_share": 0.7}
    background = twin_scenario(Parameters.first_guess(profile)).background
    rates = [background.yearly_rate, *(gang.yearly_rate for gang in background.gangs)]
    assert [rate / sum(rates) for rate in rates] == pytest.approx([0.7, 0.15, 0.15], abs=0.01)
