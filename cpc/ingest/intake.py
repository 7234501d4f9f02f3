"""The account of what was read."""

from dataclasses import dataclass, field
from typing import Any

from cpc.ingest.options import Columns, Reading
from cpc.text import counted


@dataclass
class Intake:
    """What was read, and what became of the rows that are not in the table."""

    columns: dict[str, str]
    files: int
    rows_read: int = 0
    rows: int = 0
    frauds: int = 0
    without_merchant: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)
    other_labels: dict[str, int] = field(default_factory=dict)
    claims: dict[str, Any] | None = None

    def notes(self) -> list[str]:
        notes = [
            f"{counted(count, 'row')} set aside: {reason.replace('_', ' ')}."
            for reason, count in self.set_aside.items()
        ]
        if self.without_merchant:
            notes.append(
                f"{counted(self.without_merchant, 'row')} with no merchant, counted as the card's activity only."
            )
        if self.other_labels:
            labels = ", ".join(f"'{label}' ({count:,})" for label, count in self.other_labels.items())
            notes.append(f"Labels read as not fraud: {labels}.")
        if self.claims and self.claims["unmatched"]:
            examples = "; ".join(self.claims["unmatched_examples"])
            notes.append(
                f"{self.claims['unmatched']:,} of {counted(self.claims['claims'], 'claim')} matched no "
                f"transaction: {examples}."
            )
        if self.claims and self.claims["matching_several"]:
            notes.append(
                f"{counted(self.claims['matching_several'], 'claim')} fitted several purchases equally, and "
                "marked them all as fraud. "
                "A transaction id, amount or merchant in the claims would tell them apart."
            )
        if self.claims and self.claims["without_key"]:
            notes.append(f"{counted(self.claims['without_key'], 'row')} of the claims named no transaction or card.")
        return notes

    def mapping(self, reading: Reading) -> Columns:
        return reading.columns.over(
            Columns(**{k: v for k, v in self.columns.items() if k in Columns.__dataclass_fields__})
        )
