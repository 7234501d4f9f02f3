"""The answer to a tip, in plain words."""

from datetime import date

from cpc.detection import wording
from cpc.detection.tips import Answer, CommonPoint, Missed, Tip
from cpc.detection.wording import Row
from cpc.text import counted

_LOWERED = 0.5  # of the prior: below this, the data speaks against the tip
_SURE = 0.99
_MOSTLY = 0.8  # of the listed cards
_RESTS_ON_THE_TIP = "This probability holds only if the tip came from outside the data, not from cpc's own suspects."


def conclusion(tip: Tip, answer: Answer) -> str:
    row = answer.ranking.suspects.row(0, named=True)
    verdict = _on_merchant(tip, row) if tip.cards is None else _on_cards(tip, row, answer.common_point)
    missed = _missed(answer.missed, tip) if answer.missed else ""
    caution = _RESTS_ON_THE_TIP if row["alert"] and row["probability"] < _SURE and tip.cards is None else ""
    if answer.ranking.leaks.is_empty() and "reissue" in answer.ranking.cards_at_risk["action"]:
        caution = "Reissuing pays only because the tip may yet be true, so set --prior to your own trust in it."
    return " ".join(filter(None, [verdict, _other_causes(answer), missed, *answer.remarks, caution]))


def leaks_elsewhere(count: int) -> str:
    return f"The data also points to {counted(count, 'leak')} elsewhere. Run cpc detect to see where."


def part_of_wider_leak(group: Row) -> str:
    return f"It is part of a wider leak, at {wording.suspect_label(group)}. Run cpc detect for all of its cards."


def leak_on_other_dates(leak: Row) -> str:
    return (
        f"Without the tip's dates, the data points to a leak at {wording.suspect_label(leak)} from "
        f"{wording.window(leak)}. Check again without --from and --to."
    )


def likeliest_dates(first: date, last: date) -> str:
    return f"Within those dates, the leak most likely ran from {first} to {last}."


def fraud_there(cards: int) -> str:
    return f"The fraud itself took place there, on {counted(cards, 'card')}."


def trading_days(first: date, last: date) -> str:
    return f"Its transactions in the data run from {first} to {last}."


def _on_merchant(tip: Tip, row: Row) -> str:
    if row["known"]:
        return f"This is a known breach: {wording.suspect_label(row)}, {wording.window(row)}. {wording.evidence(row)}"
    if row["alert"]:
        return wording.alert_sentence(row)
    place = f"{wording.suspect_label(row)} from {row['window_start']} to {row['window_end']}"
    if not row["exposed_cards"]:
        return f"No card in the data made a legitimate purchase at {place}, so none can have leaked there."
    leak = f"a leak at {place}"
    return f"{_doubtful(tip, row, leak)} {wording.evidence(row)}"


def _on_cards(tip: Tip, row: Row, point: CommonPoint | None) -> str:
    assert tip.cards is not None
    dates = " on those dates" if tip.is_dated else ""
    place = f"The {counted(len(tip.cards), 'listed card')} in the data have no merchant in common{dates}."
    if len(tip.cards) == 1:
        place = "Only one listed card is in the data, which is too few to point to a merchant."
    if point:
        place = (
            f"The listed cards have {wording.suspect_label(row)} in common: {point.listed_cards:,} of the "
            f"{len(tip.cards):,} were used there from {row['window_start']} to {row['window_end']}, against "
            f"{point.expected_cards:,.1f} expected."
        )
        if point.listed_cards < _MOSTLY * len(tip.cards):
            place += " The rest were not, so the list may mix several breaches."
    counts = (
        f"Of {counted(row['exposed_cards'], 'card')}, {row['fraud_cards']:,} later saw fraud, against "
        f"{row['expected_fraud_cards']:,.1f} expected."
    )
    if row["alert"]:
        odds = wording.percent(row["probability"])
        return f"{place} The fraud on these cards points to a leak (probability {odds}). {counts}"
    return f"{place} {_doubtful(tip, row, 'that thieves are using these cards')} {counts}"


def _doubtful(tip: Tip, row: Row, claim: str) -> str:
    """`claim` is a noun, or a clause that starts with 'that'."""
    odds = f"probability {wording.percent(row['probability'])}"
    claim = claim if claim.startswith("that ") else f"of {claim}"
    if row["probability"] < _LOWERED * tip.prior:
        return f"No sign {claim} ({odds})."
    return f"No clear sign {claim} ({odds}, from {wording.percent(tip.prior)} on the tip alone)."


def _other_causes(answer: Answer) -> str:
    titles = answer.ranking.findings["kind"].unique(maintain_order=True).replace(wording.FINDING_TITLES)
    sentences = [f"A finding that is no leak: {title[0].lower()}{title[1:]}." for title in titles]
    if answer.explained:
        sentences.insert(0, f"Those expected include about {answer.explained:,} from other leaks or waves of fraud.")
    return " ".join(sentences)


def _missed(missed: Missed, tip: Tip) -> str:
    leak = "A leak" if tip.is_dated or tip.cards is not None else f"A leak of {counted(missed.days, 'day')}"
    cards = counted(missed.cards, "exposed card")
    if missed.share >= 1:
        return f"{leak} could have been missed even if thieves use every card: with {cards}, the data can't tell yet."
    share = f"{missed.share:.0%}" if missed.share >= 0.02 else f"{missed.share:.1%}"
    sentence = f"{leak} that in the end hits up to {missed.victims:,} of {cards} ({share}) could have been missed"
    if missed.unseen_after:
        return f"{sentence}, and so could a larger one after {missed.unseen_after}, whose fraud is still coming in."
    return f"{sentence}."
