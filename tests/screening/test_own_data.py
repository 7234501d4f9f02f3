"""Methods on the user's own transactions: every column, and their confirmed breaches."""

import polars as pl
import pytest

import cpc
from tests.worlds import honest, with_background

BY_RISK = 'SELECT "Shop" AS merchant, max("Risk Score" + day_input) AS score FROM transactions GROUP BY 1'


def by_risk(transactions):
    return transactions.group_by(merchant="Shop").agg(score=pl.max("Risk Score"))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """The higher a shop's number, the higher its risk score."""
    rows = with_background(honest(200, 12, 40, 60), 0.1).select(
        "card", "timestamp", "fraud", Shop=pl.format("shop {}", "merchant"), risk="merchant", day=0
    )
    path = tmp_path_factory.mktemp("own") / "export.csv"
    rows.rename({"risk": "Risk Score"}).write_csv(path)
    return path


@pytest.mark.parametrize("method", [BY_RISK, by_risk])
def test_a_method_reads_every_column_by_its_own_name(export, method):
    assert cpc.detect(export, method=method, top=2).suspects["merchant"].to_list() == ["shop 11", "shop 10"]


def test_own_columns_have_their_types_and_the_parts_of_a_date_are_not_planted(rows, saved):
    written = rows.with_columns(Date=pl.col("timestamp").dt.date(), Time=pl.col("timestamp").dt.time())
    path = saved(written.drop("timestamp").with_columns(lane=7, weight=1.5, code=pl.lit("007")), time_format="%T")

    def types(transactions):
        raise ValueError({name: transactions.collect_schema().get(name) for name in ("lane", "weight", "code", "Date")})

    with pytest.raises(cpc.CpcError, match="'lane': Int64, 'weight': Float64, 'code': String, 'Date': String"):
        cpc.detect(path, method=types)
    planted = cpc.screen("skimmer", types, background=path, worlds=1, victims=3, threads=1)
    assert "'code': String, 'Date': None" in planted.results["error"][0]


def test_planted_worlds_have_every_column(export):
    result = cpc.screen("dunning", BY_RISK, background=export, worlds=1, threads=1)
    assert result.results["error"].to_list() == [None, None]


def test_each_confirmed_breach_is_ranked_among_the_unconfirmed(export, tmp_path):
    listed = tmp_path / "confirmed.csv"
    listed.write_text("Case,Merchant\nA,shop 11\nB,SHOP  10\nC,shop 2\n c,shop 8\n")
    result = cpc.screen(methods={"risk": BY_RISK}, data=export, confirmed=listed, threads=1)
    # Only shop 9 is unconfirmed and above the best shop of C.
    assert result.results.select("worlds", "top1", "reciprocal_rank").row(0) == pytest.approx((3, 2 / 3, 2.5 / 3))
    assert result.conclusions == ["your data: risk ranks 2 of 3 confirmed breaches first."]


def test_a_breach_from_before_the_data_counts_against_no_method(export):
    listed = pl.DataFrame({"merchant": ["shop 11", "long gone"], "window_end": [None, "2001-01-31"]})
    [conclusion] = cpc.screen(methods=BY_RISK, data=export, confirmed=listed, threads=1).conclusions
    assert conclusion.endswith(
        "1 of 1 confirmed breach first. Left out 1 confirmed breach with dates outside the data."
    )


def test_a_confirmed_merchant_must_be_in_the_data(export):
    with pytest.raises(cpc.CpcError, match=r"id or name 'shopp 11'\. Did you mean 'shop 11'"):
        cpc.screen(methods="count", data=export, confirmed=["shopp 11"], threads=1)
