"""What the model does with entry modes, with the shapes of real exports, and with the future."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import cpc
from cpc.detection.protocol import Settings
from cpc.detection.scan.method import scan
from cpc.detection.scan.settings import Budget
from cpc.ingest.standard import engine_on
from tests.worlds import LEAK, START, breached, honest, visitors, with_background, with_fraud

TIME, MODE = pl.col("timestamp"), pl.col("entry_mode")


@pytest.fixture(scope="module")
def quiet():
    return with_background(honest(5000, 150, 80, 40), 0.03)


@pytest.fixture(scope="module")
def pump(quiet):
    """One purchase in eight is swiped, and most other fraud is online. Half of merchant 60's swiped cards are used."""
    row = pl.int_range(pl.len())
    swiped = pl.when("fraud").then(row % 4 == 0).otherwise(row % 8 == 0)
    other = pl.when("fraud").then(pl.lit("online")).otherwise(pl.lit("chip"))
    rows = quiet.with_columns(entry_mode=pl.when(swiped).then(pl.lit("swipe")).otherwise(other))
    stolen = visitors(rows.filter(entry_mode="swipe"), 60, LEAK[0], date(2026, 3, 26)).sample(fraction=0.5, seed=0)
    rows = with_fraud(rows, stolen["card"], stolen["day"] + np.random.default_rng(0).uniform(5, 30, len(stolen)))
    return rows.with_columns(MODE.fill_null("swipe"))


def test_entry_modes_find_a_skimmer_that_all_rows_hide(pump):
    result = cpc.detect(pump)
    (alert,) = result.alerts.to_dicts()
    assert (alert["merchant"], alert["entry_modes"], alert["followed_by"]) == ("60", "swipe", "counterfeit")
    assert "swiped cards, then counterfeit fraud" in result.report()
    assert result.to_dict()["suspects"][0]["entry_modes"] == ["swipe"]
    swiped = visitors(pump.filter(entry_mode="swipe"), 60, alert["window_start"], alert["window_end"])
    assert alert["exposed_cards"] == pytest.approx(len(swiped), abs=1)
    assert set(result.cards_at_risk["card"].cast(int)) <= set(pump.filter(entry_mode="swipe", merchant=60)["card"])
    assert cpc.detect(pump.drop("entry_mode")).alerts.is_empty()


def test_a_purchase_with_no_entry_mode_may_have_leaked(pump):
    rows = pump.with_columns(pl.when(pl.col("fraud") | (pl.col("card") % 8 > 0)).then(MODE))
    unlabelled = visitors(rows.filter(MODE.is_null()), 60, date(2026, 3, 17), date(2026, 3, 21))["card"]
    clean = set(unlabelled) - set(rows.filter("fraud")["card"])
    result = cpc.detect(rows)
    assert result.alerts["entry_modes"].to_list() == ["unknown, swipe"]
    assert clean and clean <= set(result.cards_at_risk["card"].cast(int))


def test_a_fast_leak_at_a_merchant_that_traded_only_then_is_no_testing(quiet):
    first, last = date(2026, 3, 20), date(2026, 4, 3)
    rows = quiet.filter((pl.col("merchant") != 80) | TIME.dt.date().is_between(first, last))
    assert cpc.detect(breached(rows, 80, first, last, 0.3, (1, 7))).alerts["merchant"].to_list() == ["80"]


def test_codes_row_order_and_threads_change_nothing(pump):
    coded = pump.sample(fraction=1, shuffle=True, seed=1).with_columns(
        MODE.replace_strict({"swipe": "901", "chip": "051", "online": "812"})
    )
    ours, theirs = cpc.detect(pump, threads=1), cpc.detect(coded, threads=3)
    assert ours.suspects.equals(theirs.suspects)
    assert ours.cards_at_risk.equals(theirs.cards_at_risk)


def test_dates_are_days_with_purchases_and_their_ranges_hold_the_truth(quiet):
    first, last = date(2026, 3, 13), date(2026, 3, 30)
    rows = breached(quiet.filter((pl.col("merchant") != 100) | (TIME.dt.weekday() <= 3)), 100, first, last, 0.7)
    row = cpc.detect(rows).alerts.row(0, named=True)
    names = ("start_earliest", "window_start", "start_latest", "end_earliest", "window_end", "end_latest")
    days = [row[name] for name in names]
    assert days == sorted(days)
    assert all(day.isoweekday() <= 3 for day in days)
    assert row["start_earliest"] <= date(2026, 3, 16) <= row["start_latest"]  # the first Monday of the leak
    assert row["end_earliest"] <= last <= row["end_latest"]


def test_an_early_forecast_allows_for_fraud_to_come_and_claims_not_yet_made(quiet):
    rows = breached(quiet, 2, LEAK[0], date(2026, 3, 26), used=0.2, delays=(3, 24))
    wait = np.random.default_rng(0).integers(2, 14, len(rows)) * np.timedelta64(1, "D")
    rows = rows.with_columns(reported_at=pl.when("fraud").then(TIME + pl.Series(wait.astype("timedelta64[us]"))))
    cards = cpc.detect(rows, as_of="2026-04-08").cards_at_risk.cast({"card": pl.Int64})
    followed = rows.filter("fraud").join(cards, on="card")["card"].n_unique()
    assert followed > 50
    assert 0.5 < cards["fraud_chance"].sum() / followed < 2


def test_a_shift_of_two_hours_hardly_changes_the_reissue_list(quiet):
    rows = breached(quiet, 10, date(2026, 4, 10), date(2026, 4, 30), used=0.2, delays=(5, 40))
    lists = [
        set(cpc.detect(rows.with_columns(TIME + timedelta(hours=hours))).cards_at_risk.filter(action="reissue")["card"])
        for hours in (0, 2)
    ]
    assert len(lists[0]) > 200
    assert len(lists[0] ^ lists[1]) < 0.1 * len(lists[0])


def test_a_bin_attack_is_a_finding_and_its_guesses_are_no_cards(quiet):
    rng = np.random.default_rng(0)
    real = rng.choice(5000, 30, replace=False)
    rows = with_fraud(quiet, real, np.full(30, 30.5), merchants=[90], fraud=False, amount=30.0)
    rows = with_fraud(rows, real, rng.uniform(38, 55, 30)).with_columns(response_code=pl.lit("00"))
    rows = with_fraud(rows, np.arange(10_000, 14_000), np.full(4000, 30.5), merchants=[90], fraud=False)
    rows = rows.with_columns(pl.col("response_code").fill_null("14"), acquirer=pl.col("merchant") % 4)
    result = cpc.detect(rows, group="acquirer")
    assert result.alerts.is_empty()
    assert result.findings.filter(kind="bin-attack")["merchant"].to_list() == ["90"]


def test_thieves_who_test_a_week_ahead(quiet):
    rows = breached(quiet, 20, used=0.3, delays=(15, 35))
    frauds = rows.filter("fraud").select("card", day=(TIME - START) / timedelta(1))
    tested = (frauds["day"] - np.random.default_rng(0).exponential(7, len(frauds))).clip(0)
    result = cpc.detect(with_fraud(rows, frauds["card"], tested, merchants=[70], fraud=False).drop("amount"))
    assert result.alerts["merchant"].to_list() == ["20"]
    assert result.findings.filter(kind="testing")["merchant"].to_list() == ["70"]


@pytest.mark.parametrize("seed", range(5))
def test_neighbours_of_shops_that_cheat_from_the_first_day_are_innocent(seed):
    rng = np.random.default_rng(seed)
    card = rng.integers(500, size=8000)
    merchant = (card + rng.integers(16, size=8000)) % 500  # a long street, on which each card has its own stretch
    when = np.datetime64(START, "us") + rng.integers(35, size=8000) * np.timedelta64(1, "D")
    rows = pl.DataFrame({"card": card, "merchant": merchant, "timestamp": when, "fraud": np.isin(merchant, [200, 203])})
    assert cpc.detect(rows).alerts.is_empty()


def test_episodes_that_were_running_on_the_first_day_are_no_wave(quiet):
    rng = np.random.default_rng(0)
    days = (rng.uniform(-12, 80, 900)[:, None] + np.arange(0, 12, 2)).ravel()
    rows = with_fraud(quiet, np.repeat(rng.integers(5000, size=900), 6)[days >= 0], days[days >= 0])
    assert "wave" not in cpc.detect(rows).findings["kind"]


def test_known_breaches_make_no_other_merchant_likelier(quiet):
    known = pl.DataFrame({"merchant": [str(merchant) for merchant in range(110, 150)]})
    before, after = (cpc.detect(quiet, known=listed).suspects.filter(known=False) for listed in (None, known))
    assert after["score"][0] <= before["score"][0] + 0.1


def test_a_cleared_merchant_gives_way_to_its_twin(quiet):
    rows = breached(quiet, 40, used=0.4).filter(~pl.col("fraud") | (pl.col("merchant") != 40))
    engine = engine_on(pl.concat([rows, rows.filter(merchant=40, fraud=False).with_columns(pl.col("merchant") + 900)]))
    split = scan(engine, Settings()).suspects.head(2)
    assert set(split["merchant"]) == {"40", "940"}
    assert split["probability"].to_list() == pytest.approx([0.5, 0.5], abs=0.05)
    for cleared, other in (("40", "940"), ("940", "40")):
        first = scan(engine, Settings(cleared={cleared: date(2026, 5, 1)})).suspects.row(0, named=True)
        assert (first["merchant"], first["probability"] > 0.99) == (other, True)


def test_a_cap_that_is_reached_is_reported(quiet):
    engine = engine_on(breached(breached(quiet, 30), 50, seed=1))
    assert not scan(engine, Settings()).notes
    assert "stopped at its limit" in scan(engine, Settings(), budget=Budget(causes=1)).notes[0]
    one_site = Budget(0, 0, 0, 0, promising_sites=1, rounds=1)
    assert "promising sites left" in scan(engine, Settings(), budget=one_site).notes[0]


def test_the_run_records_priors_and_budget(rows):
    settings = cpc.detect(rows).run["settings"]
    assert (settings["priors"]["leaks"], settings["budget"]["causes"]) == (0.5, 5_000)


def test_a_clean_credit_union_raises_no_alert(shared):
    folder = shared / "credit-union/clean"
    result = cpc.detect(folder / "authorizations.parquet", fraud_reports=folder / "disputes.csv")
    assert result.intake.columns["group"] == "Acquirer BIN"
    assert result.alerts.is_empty()


@pytest.mark.parametrize("first", [0, 30, 60])
def test_a_month_of_the_handbook_raises_no_alert(shared, first):
    rows = pl.read_parquet(shared / "handbook/days-0-89.parquet")
    day = (pl.col("TX_DATETIME") - pl.col("TX_DATETIME").min()).dt.total_days()
    assert cpc.detect(rows.filter(day.is_between(first, first + 29))).alerts.is_empty()


def test_a_leak_that_makes_most_of_the_fraud_is_not_taken_for_background():
    """A third of all cards are exposed, and their fraud is a surge that the smoothed background follows."""
    rows = with_background(honest(2500, 60, 100, 40), 0.004)
    result = cpc.detect(breached(rows, 0, date(2026, 3, 25), date(2026, 4, 14), 0.02, (5, 28)))
    assert result.alerts["merchant"].to_list() == ["0"]
