"""The account of what was read."""

from dataclasses import dataclass, field
from typing import Any

from cpc.ingest.values.labels import listed
from cpc.text import counted

_SET_ASIDE = {  # each follows "Set aside 3 rows"
    "repeated_header": "repeating the header",
    "blank": "with nothing filled in",
    "no_card": "with no card",
    "no_date": "with no date",
    "repeated_transaction": "repeating another row",
    "outside_where": "not meeting the --where condition",
    "refund": "of refunds and reversals",
    "stray_date": "dated months away from all the others",
    "after_as_of": "dated after --as-of",
}


@dataclass
class Intake:
    """What was read, and what became of the rows that are not in the table."""

    columns: dict[str, str]
    files: int
    rows_read: int = 0
    rows: int = 0
    frauds: int = 0
    without_merchant: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)  # rows, by reason
    frauds_set_aside: dict[str, int] = field(default_factory=dict)
    other_labels: dict[str, int] = field(default_factory=dict)
    claims: dict[str, Any] | None = None
    assumptions: list[str] = field(default_factory=list)  # what else was skipped or assumed

    def leave_out(self, reason: str, rows: int, frauds: int = 0) -> None:
        if rows:
            self.set_aside[reason], self.rows = rows, self.rows - rows
        if frauds:
            self.frauds_set_aside[reason] = frauds

    def notes(self) -> list[str]:
        # `keep_known_by` has its own note on the rows after --as-of.
        notes = [self.set_aside_note(reason) for reason in self.set_aside if reason != "after_as_of"]
        if self.without_merchant:
            notes.append(
                f"No merchant is given in {counted(self.without_merchant, 'row')}. "
                "Such a row shows only that its card was in use, or had fraud."
            )
        if self.other_labels:
            notes.append(f"These labels were read as not fraud: {listed(self.other_labels, 20)}.")
        return [*notes, *self._claim_notes(), *dict.fromkeys(self.assumptions)]

    def set_aside_note(self, reason: str) -> str:
        note = f"Set aside {counted(self.set_aside[reason], 'row')} {_SET_ASIDE[reason]}"
        if reason not in self.frauds_set_aside:
            return f"{note}."
        note += f", with {counted(self.frauds_set_aside[reason], 'fraud')} among them."
        return f"{note} To keep those, end the condition with OR fraud." if reason == "outside_where" else note

    def _claim_notes(self) -> list[str]:
        claims, notes = self.claims or {}, []
        if claims.get("outside_where"):
            notes.append(f"Left out {counted(claims['outside_where'], 'claim')} not meeting --claims-where.")
        if claims.get("not_fraud"):
            notes.append(f"Left out {counted(claims['not_fraud'], 'claim')} whose label or reason is not fraud.")
        if claims.get("unmatched"):
            notes.append(
                f"{claims['unmatched']:,} of {counted(claims['claims'], 'claim')} matched no transaction, such as "
                f"{'; '.join(claims['unmatched_examples'])}."
            )
        if claims.get("matching_several"):
            notes.append(
                f"{counted(claims['matching_several'], 'claim')} fitted several purchases equally, and marked them all "
                "as fraud. A transaction id, amount or merchant in the claims would tell them apart."
            )
        return notes
