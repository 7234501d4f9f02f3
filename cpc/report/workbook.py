"""One workbook for people: a summary for the card network, the evidence, and the cards to reissue and to watch."""

import io
import os
from datetime import date, datetime
from pathlib import Path

import polars as pl
import xlsxwriter

from cpc.detection import wording
from cpc.detection.protocol import EVIDENCE
from cpc.detection.stakes import Stakes
from cpc.report.network import network_facts

MOST_CELLS = 500_000  # in a sheet. Writing more takes minutes, and the CSV files have every row.
_TITLES = {
    "name": "Merchant name",
    "merchant": "Merchant id",
    "purchased_at": "Legitimate purchase",
    "first_fraud_at": "First fraud",
    "fraud_merchant": "Fraud at merchant id",
    "fraud_name": "Fraud at merchant name",
    "fraud_chance": "Chance of fraud",
}
_CARD_COLUMNS = ("card", "account", "name", "merchant", "exposed_on", "fraud_chance", "expected_loss", "currency")
_WIDEST_COLUMN, _SUMMARY_WIDTHS = 40, (34, 90)  # in characters
_LINE_POINTS = 15


def write_workbook(
    path: Path,
    conclusion: str,
    leaks: pl.DataFrame,
    evidence: pl.DataFrame,
    cards_at_risk: pl.DataFrame,
    reissue_cost: float,
    key: str,
) -> None:
    """The arguments are those of `write_leak_files`."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:  # so no temporary file holds card numbers
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same result gives the same bytes
        stakes = Stakes.of(evidence, cards_at_risk, reissue_cost)
        summary = [("Conclusion", conclusion), ("Action advised", stakes.advice), *stakes.figures]
        if stakes.overlap:
            summary.append(("Note", stakes.overlap))
        blocks = [("Summary", summary)]
        for leak in leaks.iter_rows(named=True):
            victims, cards = (table.filter(pl.col(key) == leak[key]) for table in (evidence, cards_at_risk))
            facts = [*network_facts(leak, victims), *Stakes.of(victims, cards, reissue_cost).figures[1:]]
            blocks.append((f"{key.capitalize()} {leak[key]}: {wording.suspect_label(leak)}", facts))
        _add_summary(book, blocks)
        _add_table(book, "Evidence", _titled(evidence, [key, *EVIDENCE]))
        for action in ("reissue", "watch"):
            cards = cards_at_risk.filter(action=action).select(*_CARD_COLUMNS, key)
            _add_table(book, f"Cards to {action}", _titled(cards, cards.columns))
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content.getvalue())


def _titled(table: pl.DataFrame, ours: list[str]) -> list[tuple[str, pl.Series]]:
    """Our columns get titles in words, and are left out where empty. The export's own stay as they are."""
    columns = []
    for column in table:
        if column.name not in ours:
            columns.append((column.name, column))
        elif column.count() or table.is_empty():
            columns.append((_TITLES.get(column.name, column.name.replace("_", " ").capitalize()), column))
    return columns


def _add_summary(book: xlsxwriter.Workbook, blocks: list[tuple[str, list[tuple[str, str]]]]) -> None:
    sheet = book.add_worksheet("Summary")
    heading = book.add_format({"bold": True, "font_size": 13, "num_format": "@"})
    label = book.add_format({"bold": True, "valign": "top"})
    text = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
    for column, width in enumerate(_SUMMARY_WIDTHS):
        sheet.set_column(column, column, width)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    row = 0
    for title, facts in blocks:
        sheet.write_string(row, 0, _plain(title), heading)
        for name, value in facts:
            row += 1
            sheet.set_row(row, _LINE_POINTS * (1 + len(value) // _SUMMARY_WIDTHS[1]))
            sheet.write_string(row, 0, name, label)
            sheet.write_string(row, 1, _plain(value), text)
        row += 2


def _add_table(book: xlsxwriter.Workbook, name: str, columns: list[tuple[str, pl.Series]]) -> None:
    sheet, rows = book.add_worksheet(name), len(columns[0][1])
    shown = min(rows, MOST_CELLS // len(columns))
    heading = book.add_format({"bold": True, "bottom": 1, "bg_color": "#EEEEEE", "num_format": "@"})
    for place, (title, column) in enumerate(columns):
        layout = _number_format(column)
        cell = book.add_format({"num_format": layout})
        values = column.head(shown).to_list()
        longest = max([len(title) + 2, len(layout), *(len(value) for value in values if isinstance(value, str))])
        sheet.set_column(place, place, min(longest + 2, _WIDEST_COLUMN))
        sheet.write_string(0, place, _plain(title), heading)
        for row, value in enumerate(values, 1):
            if isinstance(value, str):  # never `write`, which would take text for a formula or a link
                sheet.write_string(row, place, _plain(value), cell)
            elif isinstance(value, date):
                sheet.write_datetime(row, place, value, cell)
            elif value is not None:
                sheet.write_number(row, place, value, cell)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, shown, len(columns) - 1)
    if shown < rows:
        sheet.name = f"{name} (part)"
        sheet.write_string(shown + 2, 0, f"The first {shown:,} of {rows:,} rows. The CSV file has them all.", heading)


def _number_format(column: pl.Series) -> str:
    if column.name == "fraud_chance":
        return "0.0%"
    formats = {pl.String: "@", pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Float64: "#,##0.00"}
    return formats.get(column.dtype.base_type(), "0")


def _plain(text: str) -> str:
    """xlsxwriter copies text from <r> to </r> into the file as XML."""
    return f"{text} " if text.endswith("</r>") else text
