import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import psutil
import pytest

import cpc
from cpc.book import storage
from cpc.book.purchases.inventory import Inventory
from cpc.book.records import LastRun, load_cases

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX file modes and limits")
A_MORNING = """
import sys, cpc
daily, claims, book = sys.argv[1:]
monitor, case = cpc.monitor, cpc.case
print("ready", flush=True)
monitor(daily, fraud_reports=claims, book=book, threads=1)
for number in range(10_000):
    case(1, book=book, confirm=number % 2 == 0, clear=number % 2 == 1, note=str(number))
    print(number, flush=True)
"""


def state(folder):
    """The book's day and its number of verdicts, once all its parts are seen to agree."""
    with storage.writing(folder) as book:
        day, inventory, [case] = LastRun.of(book).day, Inventory.of(book), load_cases(book)
        verdicts = book.database.execute("SELECT count(*) FROM verdicts").fetchone()[0]
        names = {name for file in inventory.files for name in file.copies.values()}
        assert {path.name for path in book.path("").iterdir()} == names | {w.name for w in inventory.weeks.values()}
    assert max(file.path for file in inventory.files).endswith(f"{day}.csv")
    assert case.history[-1].day == day
    assert [event.note for event in case.history if event.note] == [str(number) for number in range(verdicts)]
    return day, verdicts


def test_a_kill_at_any_point_leaves_the_book_whole(inbox, tmp_path):
    """A copy of the book, taken while the process is paused, is what a kill at that point would leave."""
    inbox.deliver(date(2026, 4, 6))
    command, rng = [sys.executable, "-c", A_MORNING, inbox.daily, inbox.claims, inbox.book], random.Random(0)
    seen = [(date(2026, 4, 4), 0)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            while seen[-1][1] < 20:
                time.sleep(rng.expovariate(1 / 0.03))
                assert process.poll() is None
                process.suspend()
                while process.status() != psutil.STATUS_STOPPED:
                    time.sleep(0.001)
                shutil.rmtree(tmp_path / "killed", ignore_errors=True)
                shutil.copytree(inbox.book, tmp_path / "killed")
                process.resume()
                seen.append(state(tmp_path / "killed"))
        finally:
            process.kill()
        reported = len(process.stdout.readlines())
    assert seen == sorted(seen) and {day for day, _ in seen} == {date(2026, 4, 4), date(2026, 4, 6)}
    assert state(inbox.book)[1] in (reported, reported + 1)


@posix_only
def test_a_full_disk_changes_nothing(inbox):
    import resource

    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), state(inbox.book)
    inbox.deliver(date(2026, 4, 6))
    for most_bytes, work in (
        (1_000, inbox.monitor),
        (20_000, inbox.monitor),
        (1_000, lambda: cpc.case(1, book=inbox.book, confirm=True)),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        try:
            with pytest.raises(cpc.CpcError, match="was left as it was"):
                work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert state(inbox.book) == before


def test_commands_that_run_at_once_all_take_effect(inbox):
    notes = [f"note {number}" for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda note: cpc.case(1, book=inbox.book, note=note), notes))
    assert sorted(cpc.case(1, book=inbox.book).history.filter(event="note")["note"]) == notes


@posix_only
def test_only_its_owner_can_read_the_book(first_run):
    book = first_run[0].book
    assert {path.stat().st_mode & 0o077 for path in (book, *book.rglob("*"))} == {0}


def test_what_is_not_a_book_of_this_version_is_refused(inbox):
    with pytest.raises(cpc.CpcError, match="holds other files"):
        cpc.monitor(inbox.daily, book=inbox.daily)
    with pytest.raises(cpc.CpcError, match="There is no book"):
        cpc.case(book=inbox.daily)
    with closing(sqlite3.connect(inbox.book / storage.DATABASE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(cpc.CpcError, match="99"):
        cpc.case(book=inbox.book)
    (inbox.book / storage.DATABASE).write_text("not a database, " * 100)
    with pytest.raises(cpc.CpcError, match="is damaged"):
        cpc.case(book=inbox.book)
