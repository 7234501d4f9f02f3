"""A ranking in plain words, the same in the terminal, the report and the JSON.

Each word has one meaning. A leak has a *probability*, and a card a *chance* of fraud. A leak may be *still running*;
only a case is *open*. A *victim* is an exposed card that saw fraud afterwards.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any

import polars as pl

from cpc.text import counted

Row = dict[str, Any]
FINDING_TITLES = {
    "cash-out": "Stolen cards are being used here",
    "testing": "Stolen cards are being tested here",
    "bin-attack": "Guessed card numbers were tried here",
    "own-customers": "Disputed charges on the merchant's own customers",
    "standing-risk": "Its customers see more fraud at all times",
    "wave": "A wave of fraud that no merchant explains",
}
# From each probability up, how sure the words are.
_SURENESS = {0.99: "leaked", 0.9: "very likely leaked", 0.7: "probably leaked", 0.0: "may have leaked"}
_IDS_SHOWN = 3
_CARDS = {
    "chip": "chip",
    "contactless": "contactless",
    "swipe": "swiped",
    "keyed": "keyed",
    "online": "typed-in",
    "stored": "stored",
    "unknown": "unlabelled",
}


def merchant_label(row: Row) -> str:
    """A merchant's name and place, and then its id."""
    ids = [row["merchant"]] if row.get("kind") == "group" else row.get("merchants") or [row["merchant"]]
    name, place = row.get("name"), _place(row)
    numbered = f"merchant {ids[0]}"
    if len(ids) > 1:
        # In data with no column of ids, a merchant's names are its ids.
        are_names = name and name.casefold() in ids[0].casefold()
        numbered = f"in {len(ids):,} spellings" if are_names else f"merchant ids {series(ids, most=_IDS_SHOWN)}"
    if not name:
        return f"{numbered} ({place})" if place else numbered
    named = f"{name}, {place}" if place else name
    return named if ids == [name] else f"{named} ({numbered})"


def suspect_label(row: Row) -> str:
    if row["kind"] == "group":
        return _group_label(row)
    if row["kind"] == "terminal":
        return f"{merchant_label(row)}, {terminals_label(row)}"
    return merchant_label(row) if row["merchant"] else "the listed cards"


def short_label(row: Row) -> str:
    """For a chart or a narrow table, which has no room for the id."""
    if row["kind"] == "group" or not row["name"]:
        return suspect_label(row)
    return ", ".join(filter(None, [row["name"], _place(row), terminals_label(row)]))


def terminals_label(row: Row) -> str:
    if row["kind"] != "terminal":
        return ""
    terminals = sorted(row.get("terminals") or [row["terminal"]], key=lambda one: (len(one), one))  # 9 before 10
    return f"terminal{'s' if len(terminals) > 1 else ''} {series(terminals, most=_IDS_SHOWN)}"


def _group_label(row: Row) -> str:
    column, name = row.get("group_column"), row.get("group_name") or row["group"]
    group = {"brand": f"the brand {name}", "facilitator": f"the payment facilitator {name}"}.get(
        column or "", f"{column or 'group'} {name}"
    )
    leaking, members = row.get("shops"), row.get("group_shops")
    if not leaking:
        return group
    counts = f"{leaking:,} of its {members:,} merchants" if members else counted(leaking, "merchant")
    if leaking == members:
        counts = f"all {members:,} of its merchants"
    return f"{group} ({counts})"


def _place(row: Row) -> str | None:
    """A region's number would tell a reader nothing."""
    region = row.get("region")
    return region if region and not region.isdigit() else None


def finding_place(row: Row) -> str:
    if row["kind"] == "wave":
        return f"cards that shop around {merchant_label(row)}" if row["merchant"] else "all cards"
    return merchant_label(row) if row["merchant"] else "no one merchant"


def series(items: Sequence[str], joiner: str = "and", most: int | None = None) -> str:
    """Such as 'a, b and c', or 'a, b and 5 more'."""
    if most is not None and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f" {joiner} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def window(row: Row) -> str:
    if row["window_start"] is None:
        return ""
    if row.get("still_open"):
        return f"{row['window_start']} onward"
    if row["window_start"] == row["window_end"]:
        return f"{row['window_start']} only"
    return f"{row['window_start']} to {row['window_end']}"


def evidence(row: Row) -> str:
    if None in (row["exposed_cards"], row["fraud_cards"], row["expected_fraud_cards"]):
        return ""
    modes = _mode_words(row)
    cards = counted(row["exposed_cards"], f"{series(modes, 'or')} card" if 0 < len(modes) <= 2 else "card")
    return (
        f"Of the {cards} used there{' then' if row['window_start'] else ''}, "
        f"{row['fraud_cards']:,} later saw fraud, against {row['expected_fraud_cards']:,.1f} expected."
    )


def alert_sentence(row: Row) -> str:
    dates = ""
    if row["window_start"]:
        until = "onward" if row["still_open"] else f"to {row['window_end']}"
        dates = f" from {row['window_start']} {until}"
    odds = "" if row["probability"] is None else f" (probability {percent(row['probability'])})"
    running = "The leak may still be running." if row["still_open"] else ""
    leaked = f"Card data {sureness(row['probability'])} at {suspect_label(row)}{dates}{odds}."
    return " ".join(filter(None, [leaked, running, evidence(row)]))


def sureness(probability: float | None) -> str:
    return next(words for least, words in _SURENESS.items() if (probability or 0) >= least)


def pattern(row: Row) -> str:
    """What leaked, and what followed."""
    modes = _mode_words(row)
    if not modes:
        return f"The fraud that followed was mostly {row['followed_by']}." if row["followed_by"] else ""
    cards = f"{series(modes, 'or')} cards"
    if not row["followed_by"]:
        return f"It points to {cards}."
    return f"The pattern is {cards}, then {row['followed_by']} fraud."


def _mode_words(row: Row) -> list[str]:
    modes = row.get("entry_modes")
    return [_CARDS.get(mode, mode) for mode in modes.split(", ")] if modes else []


def date_ranges(row: Row) -> str:
    """Empty where it would only repeat the window."""
    if (row["start_earliest"], row["end_earliest"]) == (row["start_latest"], row["end_latest"]):
        return ""
    began = f"It began {_between(row['start_earliest'], row['start_latest'])}"
    if row["still_open"]:
        return f"{began}, and ran until {row['end_earliest']} at least."
    return f"{began}, and ended {_between(row['end_earliest'], row['end_latest'])}."


def outside_the_window(row: Row, cards_at_risk: pl.DataFrame) -> str:
    """Why there can be more cards to reissue than were exposed."""
    reissued = cards_at_risk.filter(action="reissue")
    if row["window_start"] is None or reissued.is_empty():
        return ""
    outside = int((~reissued["exposed_on"].is_between(row["window_start"], row["window_end"])).sum())
    if not outside:
        return ""
    return f"The cards to reissue include {outside:,} used there outside the window, as the leak may have run longer."


def _between(first: date, last: date) -> str:
    return f"on {first}" if first == last else f"between {first} and {last}"


def conclusion(suspects: pl.DataFrame, frauds: int, rows: int, victims: pl.DataFrame | None = None) -> str:
    """`victims` is the evidence, by which a card under two known breaches counts once."""
    if not frauds:
        return f"Read {counted(rows, 'transaction')} and no fraud, so there is nothing to trace."
    alerts, known = suspects.filter("alert"), suspects.filter("known")
    if len(alerts):
        return " ".join(filter(None, [_alerts_found(alerts, is_new=bool(len(known))), _known_breaches(known, victims)]))
    if len(known):
        return f"No new leak found. {_known_breaches(known, victims)}"
    if suspects.is_empty():
        return "No common point found."
    first = suspects.row(0, named=True)
    if first["alert"] is None:
        sentences = (
            f"The top suspect is {suspect_label(first)}.",
            evidence(first),
            "This method ranks, and raises no alerts.",
        )
        return " ".join(filter(None, sentences))
    odds = "" if first["probability"] is None else f", with probability {percent(first['probability'])}"
    return f"No common point found. The nearest miss is {suspect_label(first)}{odds}."


def _alerts_found(alerts: pl.DataFrame, is_new: bool) -> str:
    strongest = alert_sentence(alerts.row(0, named=True))
    if len(alerts) == 1:
        return strongest
    new = "new " if is_new else ""
    possible = "" if (alerts["probability"].fill_null(0) >= 0.9).all() else "possible "
    return f"{len(alerts)} {possible}{new}leaks found. The clearest: c{strongest[1:]}"


def _known_breaches(known: pl.DataFrame, victims: pl.DataFrame | None) -> str:
    if known.is_empty():
        return ""
    breaches = "The known breach has" if len(known) == 1 else f"The {len(known)} known breaches have"
    count = sum(known["fraud_cards"])
    if victims is not None and len(victims):
        count = victims.filter(pl.col("rank").is_in(known["rank"].implode()))["card"].n_unique()
    sentence = f"{breaches} {counted(count, 'victim')} so far"
    running = int(known["still_open"].sum())
    if not running:
        return f"{sentence}."
    return f"{sentence}, and {'it' if len(known) == 1 else running} may still be leaking."
