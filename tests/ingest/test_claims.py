import polars as pl
import pytest

import cpc
from tests.ingest.exports import TIME, assert_same, label

DATE = TIME.dt.date().alias("date")
OWN_NUMBER = pl.int_range(1, pl.len() + 1).alias("reference")


@pytest.fixture
def purchases(export, saved):
    return saved(export.drop("fraud").with_columns(merchant_name=pl.format("Shop {} Ltd", "merchant")))


@pytest.mark.parametrize(
    "columns",
    [
        ["transaction_id"],
        ["transaction_id", "card", DATE, "amount", "merchant"],
        ["transaction_id", pl.format("************{}", pl.col("card").str.tail(4)).alias("card")],
        ["transaction_id", DATE + pl.duration(days=30)],
        ["card", DATE, -pl.col("amount")],
        ["card", "timestamp"],
        [OWN_NUMBER, "card", DATE.alias("fraud_date"), "amount"],
        [OWN_NUMBER * 7, "card", "timestamp"],
        ["card", DATE + pl.duration(days=2), "amount", pl.format("SHOP {}", "merchant").alias("merchant_name")],
        ["card", DATE.alias("Original Transaction Date"), "amount", (DATE + pl.duration(days=20)).alias("Date")],
    ],
)
def test_claims_find_their_purchases(load, export, purchases, saved, columns):
    loaded, intake = load(purchases, saved(export.filter("fraud").select(columns), "claims.csv"))
    assert_same(loaded, export)
    assert (intake.claims["unmatched"], intake.claims["matching_several"]) == (0, 0)


@pytest.mark.parametrize("has_own_id", [False, True])
def test_claims_by_the_networks_reference(load, export, saved, has_own_id):
    named = export.with_columns(ARN=pl.format("24692166{}0000", pl.col("transaction_id") * 37 + 10**10 + 1) + "7")
    claims = named.filter("fraud").select(
        pl.col("ARN").alias("Acquirer Reference Number"), (DATE + pl.duration(days=9)).alias("Fraud Issue Date")
    )
    purchases = named.drop("fraud") if has_own_id else named.drop("fraud", "transaction_id")
    loaded, _ = load(saved(purchases), saved(claims, "claims.csv"))
    assert_same(loaded, export)
    assert (loaded["reported_at"].is_not_null() == loaded["fraud"]).all()


def test_a_claim_never_marks_a_purchase_of_another_amount(load, export, purchases):
    claims = export.filter("fraud").select("transaction_id", "card", DATE, "amount")
    wrong = export.filter(~pl.col("fraud"))[::900].select("transaction_id", "card", DATE, pl.col("amount") + 0.5)
    loaded, intake = load(purchases, pl.concat([claims, wrong]))
    assert_same(loaded, export)
    assert intake.claims["unmatched"] == len(wrong)


def test_a_claim_that_fits_several_purchases_says_so(load, export, purchases):
    loaded, intake = load(purchases, export.filter("fraud").select("card", DATE))
    same_day = export.filter(pl.col("fraud").any().over("card", DATE)).with_columns(n=pl.len().over("card", DATE))
    assert loaded["fraud"].sum() == len(same_day) > export["fraud"].sum()
    assert intake.claims["matching_several"] == len(same_day.filter("fraud", pl.col("n") > 1))


@pytest.mark.parametrize(
    ("column", "fraud", "other"),
    [
        ("target", "Yes", "No"),
        ("Reason", "10.4 Other fraud", "13.3 Counterfeit merchandise"),
        ("reason_code", 4837, 4853),
        ("Dispute Reason", "Unauthorised use, refunded", "Goods not received"),
        ("Message Reason Code", "4870", "4808"),
        ("Claim Type", "Fraud - card not received", "Package lost in transit"),
        ("reason", "Card lost", "Fraud not confirmed"),
    ],
)
def test_only_claims_of_fraud_count(load, export, purchases, saved, column, fraud, other):
    disputes = export.filter(pl.col("fraud") | (pl.col("transaction_id") % 9 == 0))
    loaded, intake = load(
        purchases, saved(disputes.select("transaction_id", label(fraud, other).alias(column)), "c.csv")
    )
    assert_same(loaded, export)
    assert intake.claims["not_fraud"] == len(disputes) - export["fraud"].sum()


def test_claims_have_a_mapping_and_a_filter(load, export, purchases, saved):
    disputes = export.filter(pl.col("fraud") | (pl.col("transaction_id") % 9 == 0))
    path = saved(disputes.select(a="card", b=TIME.dt.strftime("%y%j"), c="amount", d=label("F", "G")), "claims.csv")
    mapping = {"card": "a", "time": "b", "amount": "c", "date_format": "%y%j"}
    assert_same(load(purchases, path, claims=mapping, claims_where="d = 'F'")[0], export)


def test_claims_among_the_input_are_not_purchases(load, export, purchases, saved):
    claims = saved(export.filter("fraud").select("card", "merchant", "timestamp", "amount"), "claims.csv")
    for source in (purchases.parent, str(purchases.parent / "*.csv")):
        assert_same(load(source, claims)[0], export)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([OWN_NUMBER], "claims' own"),
        ([OWN_NUMBER + 1000], "claims' own"),
        ([OWN_NUMBER * 3, "card"], "disagree on the card"),
        ([OWN_NUMBER * 3, DATE.alias("fraud_date")], "disagree on the time"),
        (["card", DATE, pl.col("amount") * 1.1], "disagree on the amount"),
        (["card", DATE + pl.duration(days=400)], "match no transaction"),
        (
            ["transaction_id", (OWN_NUMBER % 3).replace_strict({0: "10.4", 1: "13.1", 2: "other"}).alias("reason")],
            "'other'",
        ),
    ],
)
def test_doubtful_claims_are_refused(load, export, purchases, columns, message):
    with pytest.raises(cpc.CpcError, match=message):
        load(purchases, export.filter("fraud").select(columns))


def test_a_label_for_every_row_must_be_named(load, export, purchases):
    with pytest.raises(cpc.CpcError, match="fraud=COLUMN"):
        load(purchases, export.select("transaction_id", y="fraud"))


def test_an_id_of_the_claims_own_yields_to_the_transactions(load, export, saved):
    claims = export.filter("fraud").select((OWN_NUMBER * 3).alias("id"), "transaction_id")
    assert_same(load(saved(export.drop("fraud").rename({"transaction_id": "id"})), claims)[0], export)


def test_a_dispute_is_fraud_only_by_its_reason(load, export, purchases, saved):
    is_disputed = pl.col("fraud") | (pl.col("transaction_id") % 9 == 0)
    disputes = export.with_columns(disputed=is_disputed, reason_code=label("10.4", "13.1")).drop("fraud")
    assert_same(load(purchases, disputes.filter("disputed"))[0], export)
    assert_same(load(saved(disputes, "flagged.csv"))[0], export)


def test_claims_are_put_on_the_exports_clock(load, export, saved):
    claims = export.filter("fraud").select("card", (TIME + pl.duration(hours=10)).dt.strftime("%FT%T+10:00"))
    assert_same(load(saved(export.drop("fraud"), datetime_format="%FT%TZ"), saved(claims, "claims.csv"))[0], export)
