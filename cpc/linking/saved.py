"""The links file, which an analyst corrects in a spreadsheet and passes back."""

import io
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
lazy import xlsxwriter

from cpc.errors import CpcError, require
from cpc.ingest.columns.roles import Form
from cpc.ingest.columns.vocabulary import TRANSACTIONS
from cpc.ingest.lists import FORMAT_VERSION, MAX_ROWS, VERSION_COLUMN, read_list
from cpc.ingest.options import Columns
from cpc.ingest.values.ids import SCIENTIFIC
from cpc.linking.corrections import listed_as
from cpc.masking import masked
from cpc.output import CONTROLS, as_cell, write_file
from cpc.progress import notice

EDITABLE = ("shop", "probability", "brand", "facilitator")
_IF_ROUNDED = "Save the links as a workbook, which keeps long ids whole (--save-links links.xlsx), and correct that."
_FORM = Form(
    "links",
    {
        "merchant": (TRANSACTIONS["merchant"][0], "merchant|id"),
        **{column: (column,) for column in EDITABLE},
        **VERSION_COLUMN,
    },
    ("merchant",),
    if_rounded=_IF_ROUNDED,
)
_DAMAGED_BY_SPREADSHEETS = r"^(0\d+|\d{12,})$"
_TEXT_WIDTH = 28  # of a column in the workbook, in characters


def read_links(source: Any) -> pl.DataFrame:
    """A links file or frame: `merchant`, and those of the `EDITABLE` columns that it has."""
    rows = read_list(_FORM, source, Columns()).filter(pl.col("merchant").is_not_null())
    columns = [column for column in EDITABLE if column in rows.columns]
    label = source if isinstance(source, str | Path) else "The links"
    require(
        bool(set(columns) - {"probability"}),
        f"{label} has no column named shop, brand or facilitator. --save-links writes a file to start from.",
    )
    cells = pl.col("merchant", *columns).cast(pl.String).str.strip_chars().str.strip_prefix("'")
    rows = rows.with_columns(cells.replace("", None))
    if "shop" in columns:
        for shop, place in rows.filter(pl.col("shop").str.contains(SCIENTIFIC)).select("shop", "place").head(1).rows():
            raise CpcError(f"{place}: a spreadsheet has rounded the shop to '{shop}'. {_IF_ROUNDED}")
    if "probability" in columns:
        rows = rows.with_columns(probability=_probabilities(rows))
    rows = rows.unique(["merchant", *columns], keep="first", maintain_order=True)
    repeats = rows.filter(~pl.col("merchant").is_first_distinct())
    for merchant, place in repeats.select("merchant", "place").head(1).rows():
        raise CpcError(f"{place}: the merchant '{merchant}' is listed twice, with different links. Keep one row.")
    return rows.select("merchant", *columns)


def _probabilities(rows: pl.DataFrame) -> pl.Series:
    """A spreadsheet may have saved 0.85 as 0,85 or 85%."""
    text = pl.col("probability")
    number = text.str.strip_chars("% ").str.replace(",", ".").cast(pl.Float64, strict=False)
    rows = rows.with_columns(number=pl.when(text.str.ends_with("%")).then(number / 100).otherwise(number))
    is_valid = pl.col("number").is_between(0, 1, closed="right").fill_null(False)
    for value, place in rows.filter(text.is_not_null(), ~is_valid).select(text, "place").head(1).rows():
        raise CpcError(
            f"{place}: the probability is '{value}'. Give a number above 0 and at most 1. To undo a link, empty the "
            "shop's cell."
        )
    return rows["number"]


def as_listed(links: pl.DataFrame) -> pl.DataFrame:
    """The rows of a links file. Each shop's ids stand together, under the busiest."""
    links = links.with_columns(listed=listed_as())
    links = links.with_columns(shop=pl.col("shop").replace_strict(links["merchant"], links["listed"]).cast(pl.String))
    rows = links.group_by(merchant="listed", maintain_order=True).agg(
        pl.first("name", "region"), pl.sum("rows"), pl.first(*EDITABLE), pl.last("reason")
    )
    shop_rows, is_linked = pl.sum("rows").over("shop"), pl.col("merchant") != pl.col("shop")
    return rows.sort(-shop_rows, "shop", is_linked, maintain_order=True)


def write_links(path: Path, rows: pl.DataFrame, may_replace: bool = False) -> None:
    """Write the rows of `as_listed`, as a workbook if the name ends in .xlsx and otherwise as CSV."""
    require(len(rows) <= MAX_ROWS, f"There are {len(rows):,} merchants, and a links file holds at most {MAX_ROWS:,}.")
    rows = masked(rows).with_columns(format_version=FORMAT_VERSION)
    is_workbook = path.suffix.lower() == ".xlsx"
    content = _workbook(rows) if is_workbook else rows.with_columns(as_cell()).write_csv().encode()
    require(
        may_replace or not path.is_file() or path.read_bytes() in (b"", content),
        f"{path} exists, and may hold your corrections. Choose another name, or keep them and bring the file up to "
        "date by also passing it with --links.",
    )
    write_file(path, content, signature="")
    if not is_workbook and rows["merchant"].str.contains(_DAMAGED_BY_SPREADSHEETS).any():
        notice(f"A spreadsheet may round the long ids in {path}. To edit the links in one, save them as .xlsx.")


def _workbook(rows: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same links give the same bytes
        sheet, as_text = book.add_worksheet("Links"), book.add_format({"num_format": "@"})
        sheet.write_row(0, 0, rows.columns, book.add_format({"bold": True}))
        # The space keeps xlsxwriter from copying text between <r> and </r> into the file as XML.
        cells = pl.col(pl.String).str.replace_all(CONTROLS, " ").str.replace("</r>$", "</r> ")
        for place, column in enumerate(rows.with_columns(cells)):
            write = sheet.write_number
            if column.dtype == pl.String:
                sheet.set_column(place, place, _TEXT_WIDTH, as_text)
                write = sheet.write_string  # never a formula
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, place, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), rows.width - 1)
    return content.getvalue()
