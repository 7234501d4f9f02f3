from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import cpc
from cpc.detection.protocol import Settings
from cpc.detection.scan.method import scan
from cpc.detection.scan.settings import Budget
from cpc.ingest.standard import engine_on
from tests.worlds import LEAK, START, breached, honest, visitors, with_background, with_fraud

TIME = pl.col("timestamp")


def alerts(rows, **options):
    return cpc.detect(rows, **options).alerts.select("merchant", "window_start", "window_end").rows()


def kinds(result):
    return set(result.findings["kind"])


@pytest.fixture(scope="module")
def towns():
    """Twelve towns with no breach."""
    return with_background(honest(6000, 40, 80, 40, towns=12), 0.02)


def test_it_finds_the_source_and_its_dates(rows):
    result, exposed = cpc.detect(rows), visitors(rows, 3)
    assert alerts(rows) == [("3", *LEAK)]
    assert result.alerts["exposed_cards"].item() == pytest.approx(len(exposed), abs=1)
    assert result.alerts["fraud_cards"].item() == pytest.approx(len(exposed) - 2, abs=2)
    assert result.alerts["expected_fraud_cards"].item() < 3


def test_row_order_spelling_and_threads_change_nothing(towns):
    rows = breached(towns, 15)
    respelled = rows.sample(fraction=1, shuffle=True, seed=1).with_columns(
        card=pl.format("c{}", 10**6 - pl.col("card")), merchant=pl.format("{}m", 999 - pl.col("merchant"))
    )
    ours, theirs = cpc.detect(rows, threads=1).suspects, cpc.detect(respelled, threads=3).suspects
    assert [f"{999 - int(merchant)}m" for merchant in ours["merchant"]] == theirs["merchant"].to_list()
    assert ours.drop("merchant", "merchants").equals(theirs.drop("merchant", "merchants"))


def test_it_stays_quiet_without_a_breach(towns):
    result = cpc.detect(towns)
    assert (len(result.alerts), len(result.suspects)) == (0, 10)
    assert result.conclusion.startswith("No common point found")


def test_several_breaches_without_their_neighbours(towns):
    result = cpc.detect(breached(breached(breached(towns, 4, used=0.7), 25, seed=1), 130, seed=2))
    assert sorted(result.alerts["merchant"]) == ["130", "25", "4"]
    neighbours = (
        next(case for case in result.ranking.details if case.shops == ["4"]).explained_away["merchant"].cast(pl.Int32)
    )
    assert len(neighbours) and (neighbours < 40).all()


def test_three_leaks_in_one_town_at_once_are_no_wave(towns):
    rows = towns
    for merchant in (20, 24, 28):
        rows = breached(rows, merchant, used=0.3, seed=merchant)
    assert sorted(cpc.detect(rows).alerts["merchant"]) == ["20", "24", "28"]


def test_a_merchant_that_leaked_twice_appears_twice():
    rows = with_background(honest(3000, 60, 160, 50), 0.03)
    rows = breached(breached(rows, 30, used=0.6), 30, date(2026, 6, 10), date(2026, 6, 20), 0.6, seed=1)
    assert sorted((merchant, start.month) for merchant, start, _ in alerts(rows)) == [("30", 3), ("30", 6)]


def test_a_wave_is_a_finding(towns):
    cards = np.arange(3, 6000, 12)[::8]
    result = cpc.detect(with_fraud(towns, cards, np.random.default_rng(0).uniform(40, 54, len(cards))))
    wave = result.findings.filter(kind="wave").row(0, named=True)
    assert (len(result.alerts), int(wave["merchant"]) // 40) == (0, 3)
    assert abs((wave["window_start"] - date(2026, 4, 10)).days) <= 3


def test_an_undisputed_test_purchase_is_a_finding_and_the_source_still_alerts(towns):
    rows = breached(towns, 15)
    frauds = rows.filter("fraud").select("card", day=(TIME - START) / timedelta(1))
    lead = np.random.default_rng(0).uniform(0.5, 3, len(frauds))
    result = cpc.detect(
        with_fraud(rows, frauds["card"], (frauds["day"] - lead).clip(0), merchants=[200], fraud=False).drop("amount")
    )
    assert result.alerts["merchant"].to_list() == ["15"]
    assert result.findings.filter(kind="testing")["merchant"].to_list() == ["200"]


def test_a_fast_breach_is_no_test_site(towns):
    assert [alert[0] for alert in alerts(breached(towns, 5, *LEAK, used=0.6, delays=(1, 4)))] == ["5"]


def test_a_standing_risk_is_a_finding(towns):
    rng = np.random.default_rng(0)
    fans = rng.choice(6000, 400, replace=False)
    rows = with_fraud(towns, np.repeat(fans, 6), rng.uniform(0, 79, 2400), merchants=[999], fraud=False)
    result = cpc.detect(with_fraud(rows, fans[:80], rng.uniform(0, 79, 80)))
    assert (len(result.alerts), result.findings.filter(kind="standing-risk")["merchant"].to_list()) == (0, ["999"])


def test_a_merchant_charging_its_own_customers_is_a_finding(towns):
    there = (pl.col("merchant") == 30) & TIME.is_between(datetime(2026, 4, 1), datetime(2026, 4, 28))
    result = cpc.detect(towns.with_columns(fraud=pl.col("fraud") | there))
    assert (len(result.alerts), result.findings.filter(kind="own-customers")["merchant"].to_list()) == (0, ["30"])


def test_an_open_leak_is_marked_and_a_closed_one_is_not(towns):
    rows = breached(breached(towns, 25, date(2026, 4, 15), date(2026, 5, 19), 0.4, (3, 15)), 130, seed=1)
    assert dict(cpc.detect(rows).alerts.select("merchant", "still_open").rows()) == {"25": True, "130": False}


def test_a_chain_that_no_shop_would_show(towns):
    rows = towns.with_columns(processor=pl.col("merchant") % 20)
    for shop in range(37, 480, 40):
        rows = breached(rows, shop, used=0.12, seed=shop).with_columns(processor=pl.col("merchant") % 20)
    assert cpc.detect(rows, group="none").alerts.is_empty()
    assert cpc.detect(rows).alerts.select("kind", "group").rows() == [("group", "17")]


def test_one_terminal_of_a_merchant(towns):
    rows = towns.with_columns(lane=pl.int_range(pl.len()) % 5)
    stolen = visitors(rows.filter(lane=2), 0, LEAK[0], date(2026, 3, 30)).sample(fraction=0.4, seed=0)
    rows = with_fraud(rows, stolen["card"], stolen["day"] + np.random.default_rng(0).uniform(8, 25, len(stolen)))
    assert cpc.detect(rows, terminal="lane").alerts.select("kind", "merchant", "terminal").rows() == [
        ("terminal", "0", "2")
    ]


def test_known_breaches_explain_their_victims(towns, tmp_path):
    rows = breached(breached(towns, 4, used=0.7), 130, seed=1).with_columns(merchant=pl.format("-{}", "merchant"))
    (tmp_path / "known.csv").write_text("merchant\n-4\n")
    assert [alert[0] for alert in alerts(rows, known=tmp_path / "known.csv")] == ["-130"]
    cpc.detect(rows).write(tmp_path / "out")
    assert not alerts(rows, known=tmp_path / "out/suspects.csv")


@pytest.mark.parametrize("dated", [True, False])
def test_as_of_sees_only_what_was_known(rows, dated):
    reported = rows.with_columns(reported_at=pl.when("fraud").then(TIME + timedelta(7 - 2 * dated)))
    cutoff = datetime(2026, 4, 13)
    then = reported.filter(cutoff > TIME).with_columns(fraud=(pl.col("reported_at") < cutoff).fill_null(False))
    result = cpc.detect(reported if dated else rows, as_of="2026-04-12")
    assert result.suspects.equals(cpc.detect(then if dated else then.drop("reported_at")).suspects)
    assert any("lag of 7 days" in note for note in result.ranking.notes) != dated


def test_cards_at_risk(towns):
    rows = breached(towns, 25, date(2026, 4, 15), date(2026, 5, 19), 0.4, (3, 15))
    rows = rows.with_columns(
        card_status=pl.when(pl.col("card") % 5 == 0).then(pl.lit("Closed")).otherwise(pl.lit("Unblocked")),
        currency=pl.when(pl.col("card") % 7 == 0).then(pl.lit("JPY")).otherwise(pl.lit("EUR")),
    )
    result = cpc.detect(rows, reissue_cost=15)
    cards = result.cards_at_risk.cast({"card": pl.Int64})
    assert set(cards["card"]) <= set(rows.filter(merchant=25, card_status="Unblocked")["card"])
    assert ((cards["action"] == "reissue") == (cards["expected_loss"] > 15)).all()
    recent, old = (
        cards.filter(condition)["fraud_chance"].mean()
        for condition in (pl.col("exposed_on") > date(2026, 5, 16), pl.col("exposed_on") < date(2026, 4, 25))
    )
    assert recent == pytest.approx(0.4, abs=0.15)
    assert old < 0.1
    assert set(result.ranking.details[0].lost) == {"EUR", "JPY"}


def test_slices_and_samples_keep_the_alerts(towns):
    rows = breached(breached(towns, 4, used=0.7), 130, seed=1)
    whole = cpc.detect(rows).alerts
    sampled = scan(engine_on(rows), Settings(), budget=Budget(site_rows=500, prefilter_rows=1500)).suspects.filter(
        "alert"
    )
    assert sampled["merchant"].to_list() == whole["merchant"].to_list()
    assert sampled["exposed_cards"].to_list() == pytest.approx(whole["exposed_cards"].to_list(), rel=0.15)


@pytest.mark.parametrize("hours", [24 * 9, 1, 0])
def test_twenty_rows_over_months_a_day_or_one_instant(hours):
    shops = [
        ["leak", "a", "x"],
        ["leak", "b", "y"],
        ["leak", "c", "z"],
        ["leak", "a", "w"],
        ["a", "b"],
        ["b", "c"],
        ["c", "a"],
        ["a", "b"],
    ]
    listed = [
        (card, shop, START + timedelta(hours=hours * (3 * step)), step == 2)
        for card, own in enumerate(shops)
        for step, shop in enumerate(own)
    ]
    assert (
        cpc.detect(pl.DataFrame(listed, ["card", "merchant", "timestamp", "fraud"], orient="row")).suspects["merchant"][
            0
        ]
        == "leak"
    )


def test_three_years():
    rows = breached(with_background(honest(1500, 60, 1095, 250), 0.3), 20, date(2027, 8, 1), date(2027, 8, 14), 0.6)
    assert [(merchant, start.year, start.month) for merchant, start, _ in alerts(rows)] == [("20", 2027, 8)]


def test_nearly_every_card_is_a_victim():
    rows = honest(600, 12, 60, 30)
    assert cpc.detect(breached(with_background(rows, 0.85), 6, used=1)).suspects["merchant"][0] == "6"


def test_an_export_of_victims_only_says_what_it_cannot_tell(towns):
    rows = breached(towns, 15, used=0.8).filter(pl.col("fraud").any().over("card"))
    result = cpc.detect(rows)
    assert result.suspects["merchant"][0] == "15"
    assert any("only victims" in note for note in result.ranking.notes)


def test_a_stray_date_is_set_aside_and_counted(rows):
    result = cpc.detect(pl.concat([rows, rows[:1].with_columns(timestamp=datetime(1970, 1, 1))]))
    assert result.suspects.equals(cpc.detect(rows).suspects)
    assert result.to_dict()["input"]["set_aside"] == {"stray_date": 1}


def test_log_synth(shared):
    assert alerts(shared / "log-synth/history-5000.json.gz") == [("0", date(2014, 1, 15), date(2014, 1, 17))]


def test_handbook(shared):
    result = cpc.detect(shared / "handbook/days-0-89.parquet")
    assert (len(result.alerts), "own-customers" in kinds(result)) == (0, True)
