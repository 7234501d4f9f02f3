"""Ways to write a user's files, to load them, and to compare the outcome with the clean rows."""

import polars as pl
import xlsxwriter
from polars.testing import assert_frame_equal

from cpc.engine.opening import open_engine
from cpc.ingest.options import Columns, Reading
from cpc.ingest.transactions import load_transactions

CORE = ["card", "merchant", "timestamp", "amount", "fraud"]
TIME = pl.col("timestamp")
EARLY = pl.datetime(2026, 3, 25) > TIME


def loader(compute):
    def load(source, fraud_reports=None, where=None, claims=None, claims_where=None, **columns):
        reading = Reading(Columns(**columns), fraud_reports, where, Columns(**claims or {}), claims_where)
        with open_engine(compute) as engine:
            intake, *_ = load_transactions(engine, source, reading)
            return engine.query("SELECT * FROM loaded"), intake

    return load


def assert_same(loaded, rows):
    ours, theirs = (frame.select(CORE).cast({"card": pl.String, "merchant": pl.String}) for frame in (loaded, rows))
    assert_frame_equal(ours, theirs, check_row_order=False)


def label(yes, no):
    return pl.when("fraud").then(pl.lit(yes)).otherwise(pl.lit(no))


def workbook(path, sheets, hidden=()):
    """Each sheet is a list of rows."""
    with xlsxwriter.Workbook(
        path, {"default_date_format": "yyyy-mm-dd hh:mm:ss", "strings_to_formulas": False}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return path


def cells(frame):
    return [frame.columns, *frame.rows()]
