import shutil
from datetime import date

import polars as pl
import pytest

import cpc


class Inbox:
    """A folder into which an export arrives as daily files, with its claims in one file beside it."""

    def __init__(self, folder, export):
        self.daily, self.claims, self.book = folder / "daily", folder / "claims.csv", folder / "book"
        self.export = export.with_columns(branch=pl.format("B{}", pl.col("transaction_id") % 3))

    def deliver(self, last_day):
        rows = self.export.filter(pl.col("timestamp").dt.date() <= last_day)
        for (day,), of_day in rows.group_by(pl.col("timestamp").dt.date().alias("day")):
            if not (self.daily / f"{day}.csv").exists():
                self.write(f"{day}.csv", of_day)
        rows.filter("fraud").select("transaction_id", "card").write_csv(self.claims)

    def write(self, name, rows):
        self.daily.mkdir(exist_ok=True)
        rows.drop("fraud").write_csv(self.daily / name)

    def day(self, day):
        return self.export.filter(pl.col("timestamp").dt.date() == day)

    def monitor(self, **options):
        return cpc.monitor(self.daily, book=self.book, fraud_reports=self.claims, threads=1, **options)

    def detect(self):
        return cpc.detect(self.daily, fraud_reports=self.claims, threads=1)


@pytest.fixture(scope="session")
def first_run(export, tmp_path_factory):
    inbox = Inbox(tmp_path_factory.mktemp("inbox"), export)
    inbox.deliver(date(2026, 4, 4))
    return inbox, inbox.monitor()


@pytest.fixture
def inbox(first_run, export, tmp_path):
    """A copy of the inbox whose book has reached 2026-04-04, with case 1 open at merchant 0003."""
    shutil.copytree(first_run[0].daily.parent, tmp_path, dirs_exist_ok=True)
    return Inbox(tmp_path, export)
