from datetime import date

import polars as pl
import pytest

import cpc
from cpc.book import storage
from cpc.book.records import LastRun
from tests.worlds import cpc_json

LATER = date(2026, 4, 12)
SAME = ("merchant", "score", "window_start", "window_end", "exposed_cards", "fraud_cards")


def contents(book):
    return {path: path.read_bytes() for path in book.rglob("*") if path.is_file()}


def test_the_first_run_opens_the_case_and_lists_it_first_among_the_checks(first_run):
    _, result = first_run
    assert result.cases.select("case", "status", "change", "merchant").rows() == [(1, "open", "new", "0003")]
    assert result.checks.select("case", "merchant", "exploration").row(0) == (1, "0003", False)
    assert len(result.evidence) == result.cases["fraud_cards"].item()
    assert set(result.evidence["branch"]) == {"B0", "B1", "B2"}
    assert not any(card in result.to_json() for card in result.evidence["card"])


def test_new_corrected_and_overlapping_files_give_what_detect_gives_and_a_second_run_changes_nothing(inbox):
    inbox.deliver(LATER)
    leak_day = date(2026, 3, 14)
    inbox.write(f"{leak_day}.csv", inbox.day(leak_day).filter(pl.col("transaction_id") % 4 > 0))
    inbox.write("resent.csv", inbox.day(date(2026, 3, 15)))
    result, detected = inbox.monitor(), inbox.detect()
    assert result.files_read == 8 + 2
    assert result.cases.select("case", "change").rows() == [(1, "grown")]
    assert result.cases.select(SAME).equals(detected.alerts.select(SAME))
    assert set(result.cards_at_risk["card"]) == set(detected.cards_at_risk["card"])
    assert (result.intake.rows, result.intake.frauds) == (detected.intake.rows, detected.intake.frauds)

    before, again = contents(inbox.book), inbox.monitor()
    assert contents(inbox.book) == before
    assert (again.files_read, again.cases["change"].item()) == (0, "unchanged")
    assert again.checks.equals(result.checks)


def test_a_confirmed_case_keeps_tracking_its_cards_but_not_those_reissued_or_closed(inbox, tmp_path):
    listed = cpc.case(1, book=inbox.book, confirm=True, note="Skimmer found", out=tmp_path / "out")
    cards = pl.read_csv(tmp_path / "out/reissue.csv", infer_schema=False)["card"]
    assert cards.to_list() == listed.to_reissue["card"].to_list()
    status = pl.DataFrame({"card": cards[:4], "status": ["open", "open", "closed", "closed"]})
    after = cpc.case(book=inbox.book, reissued=cards[:2].to_list(), card_status=status)
    assert set(after.to_reissue["card"]) == set(cards[4:])
    assert not any("lacks" in note for note in after.notes)  # the cards alone do not show which were only guessed

    inbox.deliver(date(2026, 4, 6))
    result = inbox.monitor()
    assert result.cases.select("case", "status", "change").rows() == [(1, "confirmed", "grown")]
    assert len(result.to_reissue) > 0 and set(result.cards_at_risk["card"]).isdisjoint(cards[:4])
    assert "0003" not in result.checks["merchant"]
    shown = cpc_json("case", 1, "--book", inbox.book)["cases"][0]
    assert [event["event"] for event in shown["history"]] == ["opened", "confirmed", "reissued", "grew"]
    assert shown["history"][1]["note"] == "Skimmer found"


def test_cards_that_were_only_to_be_watched_are_not_recorded_as_reissued(inbox, saved):
    cards = cpc.case(book=inbox.book).cards_at_risk.head(3)
    listed = cards.with_columns(action=pl.Series(["reissue", "watch", "reissue"]))
    assert "Recorded 0 cards" in cpc.case(book=inbox.book, reissued=saved(listed.clear())).conclusion
    left = cpc.case(book=inbox.book, reissued=saved(listed, separator=";")).cards_at_risk["card"]
    assert [card in left for card in cards["card"]] == [False, True, False]
    assert cpc.case(book=inbox.book, not_reissued=cards).cards_at_risk.head(3).equals(cards)
    with pytest.raises(cpc.CpcError, match="may be the wrong file"):
        cpc.case(book=inbox.book, reissued=inbox.claims)


def test_of_the_workbook_only_the_cards_to_reissue_are_recorded(inbox, tmp_path):
    listed = cpc.case(book=inbox.book)
    listed._write_tables(tmp_path)
    after = cpc.case(book=inbox.book, reissued=tmp_path / "evidence.xlsx")
    assert after.conclusion == f"Recorded {len(listed.to_reissue)} cards as reissued." and after.to_reissue.is_empty()


def test_a_lead_with_no_case_can_be_cleared_or_confirmed(inbox):
    with storage.reading(inbox.book) as book:
        first, second = (lead["merchant"] for lead in LastRun.of(book).leads[1:3])
    cpc.case(book=inbox.book, at=first, clear=True, note="Nothing found")
    cpc.case(book=inbox.book, at=second, confirm=True)
    result = inbox.monitor(budget=100, least_chance=0)
    assert result.cleared_leads.select("merchant", "note").rows() == [(first, "Nothing found")]
    assert result.cases.select("merchant", "status").rows() == [("0003", "open"), (second, "confirmed")]
    assert len(result.checks) > 5 and {first, second}.isdisjoint(result.checks["merchant"])


def test_the_policy_learns_from_the_evidence_on_the_day_of_the_verdict(inbox, first_run):
    learned = []

    class Recorder:
        def choose(self, options, rng):
            return None

        def update(self, option, reward):
            learned.append((option.guess, reward))

    cpc.case(book=inbox.book, at="0003", clear=True)
    result = inbox.monitor(policy=Recorder)
    assert learned == [(first_run[1].cases["probability"].item(), 0.0)]
    assert result.cases.select("case", "status").rows() == [(1, "cleared")]
    assert result.cards_at_risk.is_empty()
    assert "no other source explains" in result.conclusion
    assert len(cpc.case(1, book=inbox.book).to_reissue) > 0


def test_purchases_past_the_horizon_are_dropped_and_the_case_is_kept(inbox, first_run):
    inbox.deliver(date(2026, 4, 19))
    result = inbox.monitor(horizon=30)
    assert result.intake.rows == len(inbox.export.filter(pl.col("timestamp") >= date(2026, 3, 21)))
    stored = pl.concat(pl.read_parquet(path, columns="happened") for path in (inbox.book / ".purchases").iterdir())
    assert stored["happened"].min().date() > date(2026, 3, 14)
    assert result.cases.filter(case=1).select("status", "change").row(0) == ("faded", "faded")
    assert cpc.case(1, book=inbox.book).evidence["card"].equals(first_run[1].evidence["card"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"number": 2}, "has no case 2"),
        ({"confirm": True}, "for one case"),
        ({"number": 1, "confirm": True, "clear": True}, "not both"),
        ({"at": "nobody", "clear": True}, "neither a case nor"),
        ({"number": 1, "confirm": True, "reissued": ["123"]}, "none of its 1 card"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(inbox, options, message):
    before = contents(inbox.book)
    with pytest.raises(cpc.CpcError, match=message):
        cpc.case(book=inbox.book, **options)
    assert contents(inbox.book) == before


def test_an_overwritten_file_adds_its_days_archived_files_stay_and_a_missing_day_is_noted(inbox):
    for path in sorted(inbox.daily.iterdir())[:20]:
        path.unlink()
    for day in (5, 7):
        inbox.write("today.csv", inbox.day(date(2026, 4, day)))
        result = inbox.monitor()
    day = pl.col("timestamp").dt.date()
    assert result.intake.rows == len(inbox.export.filter(day <= date(2026, 4, 7), day != date(2026, 4, 6)))
    assert "no purchases on 2026-04-06" in " ".join(result.notes)
    (inbox.daily / "2026-04-04.csv").write_text("")
    with pytest.raises(cpc.CpcError, match="has no purchases now"):
        inbox.monitor()


def test_a_removed_file_gives_way_to_its_correction_or_is_forgotten_on_request(inbox, first_run):
    corrected, wrong = inbox.day(date(2026, 3, 2)), inbox.day(date(2026, 3, 3))
    for name in ("2026-03-02.csv", "2026-03-03.csv"):
        (inbox.daily / name).unlink()
    inbox.write("corrected.csv", corrected.head(len(corrected) - 5))
    with pytest.raises(cpc.CpcError, match="can't be undone"):
        inbox.monitor(horizon=30)
    assert inbox.monitor(forget="2026-03-03.csv").intake.rows == first_run[1].intake.rows - 5 - len(wrong)


def test_a_book_does_not_go_back_or_lose_its_claims(inbox):
    with pytest.raises(cpc.CpcError, match="has reached 2026-04-04"):
        inbox.monitor(as_of="2026-04-01")
    with pytest.raises(cpc.CpcError, match="Give --fraud-reports again"):
        cpc.monitor(inbox.daily, book=inbox.book)
    pl.read_csv(inbox.claims, infer_schema=False).tail(3).write_csv(inbox.claims)
    with pytest.raises(cpc.CpcError, match="all the claims so far"):
        inbox.monitor()
