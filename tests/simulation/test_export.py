from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cpc
from cpc.simulation import export

SMALL = {"consumers.count": 4500, "issuer.disputes": 0.002}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "world"
    cpc.simulate("credit-union", folder, overrides=SMALL, export=True, threads=1)
    return folder


@pytest.fixture(scope="module")
def rows():
    rows = cpc.simulate("credit-union", overrides=SMALL).transactions.collect()
    return rows.with_columns(pl.col(pl.Enum).cast(pl.String), card=export.card_numbers(rows["card"].to_numpy()))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_daily_files_and_claims_hold_the_same_world(folder, rows):
    days = sorted((folder / "transactions").iterdir())
    assert (len(days), days[0].name, days[-1].name) == (120, "2026-01-01.csv", "2026-04-30.csv")
    for path in days[::7]:
        day = pl.read_csv(path, infer_schema=False)
        assert day["timestamp"].is_sorted() and day["timestamp"].str.starts_with(path.stem).all()
        assert not {"fraud", "reported_at"} & set(day.columns)
    read = export.scan_export(folder).collect().select(rows.columns)
    assert_frame_equal(read.sort("transaction_id"), rows.sort("transaction_id"), check_dtypes=False)


def test_detect_gives_the_same_answer_on_the_export_and_on_parquet(folder, tmp_path):
    cpc.simulate("credit-union", tmp_path, overrides=SMALL)
    exported, plain = (cpc.detect(source).to_dict() for source in (folder, tmp_path))
    assert exported["suspects"] == plain["suspects"] != [] and exported["findings"] == plain["findings"]
    assert exported["input"]["frauds"] == plain["input"]["frauds"] > 0


def test_a_category_stays_text_in_a_spreadsheet(tmp_path):
    overrides = {"consumers.count": 20, "merchants.categories": [{"name": "=1+1", "median_amount": 5}]}
    world = cpc.simulate("dunning", tmp_path, overrides=overrides, export=True)
    assert set(world.transactions.collect()["category"]) == {"'=1+1"}


def test_it_is_identical_for_any_threads(folder, tmp_path):
    cpc.simulate("credit-union", tmp_path, overrides=SMALL, export=True, threads=3)
    assert files(tmp_path) == files(folder)


def test_claims_are_numbered_as_they_came_and_some_are_not_fraud(folder, rows):
    claims = pl.read_csv(folder / "claims.csv", schema_overrides={"reason": pl.String}, try_parse_dates=True)
    assert claims["claim_id"].is_sorted() and claims["reported_at"].is_sorted()
    assert claims["reported_at"].max().date() <= date(2026, 4, 30) and claims["transaction_id"].is_unique().all()
    claims = claims.join(rows, on=["transaction_id", "card", "amount", "merchant_name"], how="left")
    assert (set(claims["response_code"]), set(claims["transaction_type"])) == ({"00"}, {"purchase"})
    assert (claims["reason"].str.starts_with("10.") == claims["fraud"]).all()
    reasons = dict(claims.filter("fraud").select("entry_mode", "reason").unique().rows())
    assert (reasons["swipe"], reasons["chip"], reasons["online"]) == ("10.1", "10.3", "10.4")
    # Claims take 11.4 days on average, so that share of the 120 days' disputes is still to come.
    purchases = rows.filter(response_code="00", transaction_type="purchase").height
    assert (~claims["fraud"]).sum() == pytest.approx(0.002 * purchases * (1 - 11.4 / 120), rel=0.13)


def test_the_card_file_has_each_issued_card_and_when_it_closed(folder, rows):
    cards = pl.read_csv(folder / "cards.csv", schema_overrides={"closed_date": pl.Date})
    assert cards["card"].is_unique().all() and ((cards["status"] == "open") == cards["closed_date"].is_null()).all()
    assert (cards["status"] == "open").sum() == pytest.approx(4500 * (1 - 0.04), rel=0.012)
    approved = rows.filter(response_code="00").join(cards, on="card", how="left")
    assert approved["status"].null_count() == 0
    assert (approved["timestamp"].dt.date() <= approved["closed_date"]).all()
    victims = approved.filter("fraud").group_by("card", "closed_date").agg(pl.col("reported_at").min().dt.date())
    assert victims["closed_date"].null_count() == 0 and (victims["closed_date"] <= victims["reported_at"]).all()
    never_issued = rows.filter(pl.len().over("card") == 1, response_code="14")
    assert never_issued["card"].is_in(cards["card"].implode()).mean() < 0.01  # one may be issued later


def test_card_numbers_pass_luhns_check_and_the_truth_uses_them(folder, rows):
    for number in rows["card"].unique()[::50]:
        doubled = "".join(str(int(digit) * (2 - place % 2)) for place, digit in enumerate(str(number)))
        assert len(str(number)) == 16 and sum(map(int, doubled)) % 10 == 0
    for table in ("exposed", "frauds"):
        assert set(pl.read_parquet(folder / f"truth/{table}.parquet")["card"]) <= set(rows["card"])


def test_any_scenario_exports_and_a_later_world_leaves_none_of_it(tmp_path):
    world = cpc.simulate("dunning", tmp_path, overrides={"consumers.count": 100}, export=True)
    assert world.transactions.select(pl.len(), pl.col("fraud").sum()).collect().row(0) == (world.rows, world.frauds)
    cpc.simulate("dunning", tmp_path, overrides={"consumers.count": 100})
    assert not list(tmp_path.rglob("*.csv"))


def test_a_day_without_rows_has_a_file_with_only_the_header(tmp_path):
    world = cpc.simulate(
        "dunning", tmp_path, overrides={"consumers.count": 1, "consumers.daily_rate": 1e-9}, export=True
    )
    assert world.transactions.collect().is_empty()
    assert [path.read_text() for path in (tmp_path / "transactions").iterdir()] == [
        "card,merchant,timestamp,transaction_id\n"
    ] * 89


def test_an_export_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(cpc.CpcError, match="Give a folder"):
        cpc.simulate("dunning", export=True)
    with pytest.raises(cpc.CpcError, match="writes CSV"):
        cpc.simulate("dunning", tmp_path, export=True, format="jsonl")
    (tmp_path / "claims.csv").write_text("mine")
    with pytest.raises(cpc.CpcError, match="didn't write it"):
        cpc.simulate("dunning", tmp_path, export=True)
