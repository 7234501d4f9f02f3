"""What a card network asks for when a common point is reported to it."""

import re
from collections.abc import Sequence

import polars as pl

from cpc.detection import wording
from cpc.detection.protocol import EVIDENCE
from cpc.detection.wording import Row
from cpc.ingest.columns.vocabulary import TRANSACTIONS, plain
from cpc.masking import masked
from cpc.report.tables import number

_ACQUIRER = ("(merchant)?(acquirer|acquiring|acq)(institution|inst|bank)?(id|bin|ica|name|code|no|number|idcode)?",)
_MOST_VALUES = 40
_UNKNOWN = "not in the data"


def network_facts(leak: Row, evidence: pl.DataFrame, with_counts: bool = True) -> list[tuple[str, str]]:
    """Titles and values for one leak, from its row of the suspects and its own rows of the evidence."""
    asked = {
        "Merchant name": _listed([leak["name"]] if leak["kind"] != "group" else _commonest(evidence["name"])),
        "Merchant id": _listed(leak["merchants"] or [leak["merchant"]]),
        "Place": leak["region"] or _from_export(evidence, TRANSACTIONS["region"]),
        "Category": _from_export(evidence, TRANSACTIONS["category"]),
        "Acquirer": _from_export(evidence, _ACQUIRER),
        "Dates": wording.window(leak),
        "Entry mode of the victims' purchases": _listed(_commonest(evidence["entry_mode"])),
    }
    found = {
        "Terminals of the victims' purchases": _listed(_commonest(evidence["terminal"])),
        "How sure the dates are (90% ranges)": wording.date_ranges(leak),
    }
    if with_counts:
        found |= {
            "Probability of a leak": "" if leak["probability"] is None else wording.percent(leak["probability"]),
            "Cards exposed": number(leak["exposed_cards"]),
            "Victims": number(leak["fraud_cards"]),
            "Victims expected with no leak": number(leak["expected_fraud_cards"], ",.1f"),
        }
    facts = [(title, value or _UNKNOWN) for title, value in asked.items()]
    return facts + [(title, value) for title, value in found.items() if value]


def _from_export(evidence: pl.DataFrame, patterns: Sequence[str]) -> str:
    """The values of those of the export's own columns whose names fit."""
    own = [name for name in evidence.columns if name not in EVIDENCE]
    names = [name for name in own if any(re.fullmatch(pattern, plain(name)) for pattern in patterns)]
    return masked("; ".join(filter(None, (_listed(_commonest(evidence[name])) for name in names))))


def _commonest(column: pl.Series) -> list[str]:
    counts = column.drop_nulls().rename("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])["value"].to_list()


def _listed(values: Sequence[str | None]) -> str:
    given = [value for value in values if value]
    more = f", and {len(given) - _MOST_VALUES:,} more" if len(given) > _MOST_VALUES else ""
    return ", ".join(given[:_MOST_VALUES]) + more
