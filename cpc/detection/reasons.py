"""Why a leak is believed, and what else could have put its victims together. All of it is read from the evidence."""

import polars as pl

from cpc.detection import wording
from cpc.detection.protocol import LeakDetails
from cpc.detection.wording import Row
from cpc.tables import scalar
from cpc.text import counted

_TEST_DAYS = 3  # thieves who test a card mostly use it within days
_NEIGHBOURS_SHOWN = 3
_LEAST_EXPECTED = 0.05  # below this, a ratio to the expected victims says more than the data can


def reasons(leak: Row, evidence: pl.DataFrame) -> list[str]:
    """Sentences for one leak, from its row of the suspects and its own rows of the evidence."""
    if evidence.is_empty():
        return []
    victims, expected = leak["fraud_cards"], leak["expected_fraud_cards"]
    excess = wording.evidence(leak)
    if victims >= 2 * expected >= 2 * _LEAST_EXPECTED:
        excess += f" That is {victims / expected:,.0f} times as many."
    return list(filter(None, [excess, _delays(evidence), wording.pattern(leak)]))


def alternatives(leak: Row, details: LeakDetails, evidence: pl.DataFrame) -> list[tuple[str, str]]:
    """Each other explanation, with what the data says of it."""
    if evidence.is_empty():
        return []
    found = [
        ("Chance, or a cause that no merchant shares", _doubt(leak)),
        ("Another merchant with the same customers", _neighbours(details.explained_away)),
        ("Thieves testing cards that were stolen elsewhere", _testing(evidence)),
        ("Customers disputing this merchant's own charges", _own_charges(leak, evidence)),
        ("A few accounts with many cards", _accounts(evidence)),
        ("A processor or vendor that serves it", _supplier(leak)),
    ]
    return [(title, answer) for title, answer in found if answer]


def _days_to_fraud(evidence: pl.DataFrame) -> pl.Series:
    return (evidence["first_fraud_at"].dt.date() - evidence["purchased_at"].dt.date()).dt.total_days().drop_nulls()


def _delays(evidence: pl.DataFrame) -> str:
    days = _days_to_fraud(evidence)
    if days.is_empty():
        return ""
    least, most = scalar(days.min()), scalar(days.max())
    later = counted(most, "day") if least == most else f"{least:,.0f} to {counted(most, 'day')}"
    places = counted(evidence["fraud_merchant"].n_unique(), "merchant")
    who = "Each victim" if len(days) == len(evidence) else f"{len(days):,} of the victims"
    return f"{who} made a legitimate purchase there first. Their first frauds came {later} later, at {places}."


def _doubt(leak: Row) -> str:
    if leak["known"]:
        return ""
    return f"All other explanations together have a probability of {wording.percent(1 - leak['probability'])}."


def _neighbours(explained_away: pl.DataFrame) -> str:
    if explained_away.is_empty():
        return "No other merchant looks guilty through these victims."
    names = [wording.merchant_label(row) for row in explained_away.iter_rows(named=True)]
    return (
        f"Many of the victims also shopped at {wording.series(names, most=_NEIGHBOURS_SHOWN)}. This leak fits them "
        "better. If a check here finds nothing, look there next."
    )


def _testing(evidence: pl.DataFrame) -> str:
    days = _days_to_fraud(evidence)
    if days.is_empty():
        return ""
    quick = int((days <= _TEST_DAYS).sum())
    facts = (
        f"A test is a small charge just before the fraud. Here {quick:,} of {counted(len(days), 'victim')} saw fraud"
    )
    facts += f" within {_TEST_DAYS} days"
    if evidence["purchase_amount"].count():
        facts += f", and the median purchase was {scalar(evidence['purchase_amount'].median()):,.2f}"
    advice = " Ask a few cardholders whether the purchase was theirs." if quick > len(days) / 2 else ""
    return f"{facts}.{advice}"


def _own_charges(leak: Row, evidence: pl.DataFrame) -> str:
    there = int(evidence["fraud_merchant"].is_in(leak["merchants"] or []).sum())
    return f"{there or 'None'} of the {counted(len(evidence), 'first fraud')} took place there."


def _accounts(evidence: pl.DataFrame) -> str:
    if evidence["account"].has_nulls():
        return ""
    return f"The {counted(len(evidence), 'victim')} belong to {counted(evidence['account'].n_unique(), 'account')}."


def _supplier(leak: Row) -> str:
    if leak["kind"] != "merchant":
        return ""
    return "The data shows where the cards were used, not whose system was broken into. Ask the merchant's acquirer."
