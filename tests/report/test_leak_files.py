"""The evidence, the cards at risk and the workbook, against the export that they came from."""

import re
import zipfile
from datetime import date, timedelta
from xml.etree import ElementTree

import polars as pl
import pytest

import cpc
from tests.worlds import card_number

FORMULA = '=HYPERLINK("x","y")'
SHEETS = ["Summary", "Evidence", "Cards to reissue", "Cards to watch"]


@pytest.fixture(scope="module")
def authorizations(export):
    return export.with_columns(
        merchant_name=pl.when(merchant="0003").then(pl.lit(FORMULA)),
        account=pl.format("A{}", pl.col("card").str.slice(-5)),
        reported_at=pl.when("fraud").then(pl.col("timestamp").dt.date() + timedelta(1)),
        mcc=pl.lit("5542"),
        memo=pl.format("@memo {}", "transaction_id"),
    )


@pytest.fixture(scope="module")
def found(authorizations, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leak")
    authorizations.write_csv(folder / "export.csv")
    return cpc.detect(folder / "export.csv", out=folder / "out"), folder


def cells(book, sheet):
    """Each row's values, with True beside those that are stored as text."""
    strings = ["".join(one.itertext()) for one in ElementTree.fromstring(book.read("xl/sharedStrings.xml"))]
    rows = ElementTree.fromstring(book.read(f"xl/worksheets/sheet{SHEETS.index(sheet) + 1}.xml")).findall(".//{*}row")
    values = [[("".join(cell.itertext()), cell.get("t") == "s") for cell in row] for row in rows]
    return [[(strings[int(value)] if is_text else value, is_text) for value, is_text in row] for row in values]


def test_each_victims_row_agrees_with_the_export(found, authorizations):
    result, _ = found
    (alert,) = result.alerts.to_dicts()
    assert result.evidence["card"].n_unique() == len(result.evidence) == alert["fraud_cards"]
    for row in result.evidence.to_dicts():
        (purchase,) = authorizations.filter(transaction_id=int(row["transaction_id"])).to_dicts()
        assert (purchase["card"], purchase["merchant"], purchase["fraud"]) == (row["card"], "0003", False)
        assert (purchase["timestamp"], purchase["amount"]) == (row["purchased_at"], row["purchase_amount"])
        assert (purchase["memo"], purchase["account"]) == (row["memo"], row["account"])
        assert alert["window_start"] <= row["purchased_at"].date() <= alert["window_end"]
        frauds = authorizations.filter("fraud", pl.col("timestamp") > row["purchased_at"], card=row["card"])
        first = frauds.sort("timestamp").row(0, named=True)
        assert (row["first_fraud_at"], row["reported_on"]) == (first["timestamp"], first["reported_at"])
        assert row["loss"] == frauds["amount"].sum()
    assert result.stakes.lost == {"": result.evidence["loss"].sum()}


def test_the_workbook_holds_card_numbers_and_users_text_as_text(found):
    result, folder = found
    with zipfile.ZipFile(folder / "out/evidence.xlsx") as book:
        assert re.findall(r'<sheet name="([^"]+)"', book.read("xl/workbook.xml").decode()) == SHEETS
        assert not any(b"<f>" in book.read(name) for name in book.namelist())
        summary = {row[0][0]: row[1][0] for row in cells(book, "Summary") if len(row) == 2}
        evidence, reissue = cells(book, "Evidence")[1:], cells(book, "Cards to reissue")[1:]
    assert (summary["Merchant name"], summary["Merchant id"], summary["Category"]) == (FORMULA, "0003", "5542")
    assert [row[1] for row in evidence] == [(card, True) for card in result.evidence["card"]]
    wanted = result.cards_at_risk.filter(action="reissue")["card"]
    assert len(wanted) and [row[:3] for row in reissue] == [
        [(card, True), (f"A{card[-5:]}", True), (FORMULA, True)] for card in wanted
    ]


def test_the_files_with_whole_card_numbers_are_private_and_hold_no_formula(found):
    _, folder = found
    for name in ("evidence.csv", "cards-at-risk.csv", "evidence.xlsx"):
        assert (folder / "out" / name).stat().st_mode & 0o777 == 0o600
    for name in ("evidence.csv", "cards-at-risk.csv", "suspects.csv"):
        table = pl.read_csv(folder / "out" / name, infer_schema=False)
        assert not any(column.str.contains(r"^[=@+]").any() for column in table)


@pytest.mark.parametrize(
    ("column", "closed", "in_use"),
    [("Card Status", "Closed", "Active"), ("is_active", "N", "Y"), ("Closed Date", "2026-04-01", None)],
)
def test_a_closed_card_is_never_listed(found, saved, column, closed, in_use):
    result, folder = found
    gone, *kept = result.cards_at_risk["card"]
    cards = pl.DataFrame({"Card Number": [gone, *kept], column: [closed, *[in_use] * len(kept)]})
    with_status = cpc.detect(folder / "export.csv", card_status=saved(cards, "cards.csv"))
    assert with_status.cards_at_risk["card"].to_list() == kept
    assert with_status.suspects.equals(result.suspects)
    assert any("cards.csv lacks" in note for note in with_status.notes)


def test_a_card_that_was_closed_later_is_still_listed_as_of_a_day_before(export):
    earlier = cpc.detect(export, as_of="2026-04-15", reporting_lag=0).cards_at_risk["card"]
    cards = pl.DataFrame({"card": earlier[:2], "closed_on": [date(2026, 4, 15), date(2026, 4, 16)]})
    listed = cpc.detect(export, as_of="2026-04-15", reporting_lag=0, card_status=cards).cards_at_risk["card"]
    assert listed.to_list() == earlier[1:].to_list()


def test_a_card_file_that_names_cards_in_another_way_is_refused(export):
    cards = pl.DataFrame({"card": [f"453201******{card_number(1)[-4:]}"], "status": ["closed"]})
    with pytest.raises(cpc.CpcError, match="masked"):
        cpc.detect(export, card_status=cards)


def test_a_known_breach_with_no_victims_yet_takes_the_loss_of_the_others(export):
    known = pl.DataFrame({"merchant": ["0030"], "window_start": date(2026, 4, 18), "window_end": date(2026, 4, 19)})
    result = cpc.detect(export.with_columns(currency=pl.lit("EUR")), known=known)
    assert result.known_breaches["fraud_cards"].to_list() == [0]
    assert set(result.cards_at_risk.filter(merchant="0030")["currency"]) == {"EUR"}


def test_a_known_breach_keeps_its_cards_day_after_day(found, tmp_path):
    result, folder = found
    cpc.detect(folder / "export.csv", known=folder / "out/suspects.csv", out=tmp_path / "day2")
    third = cpc.detect(folder / "export.csv", known=tmp_path / "day2/suspects.csv")
    assert third.alerts.is_empty()
    assert third.conclusion.startswith("No new leak found. The known breach has")
    assert set(third.cards_at_risk["card"]) == set(result.cards_at_risk["card"])
    assert set(third.evidence["card"]) == set(result.evidence["card"])
