"""What the analyst knows beside the transactions. `detect` and `check` take the same options for it."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from cpc.api.inputs import Opened, Source, described
from cpc.detection.protocol import Settings
from cpc.ingest.as_of import keep_known_by
from cpc.ingest.card_lists import read_card_status, status_as_of
from cpc.ingest.lists import read_known, with_input_ids


@dataclass(frozen=True)
class Knowledge:
    known: Source  # breaches that are already handled
    card_status: Source
    as_of: date | None
    reporting_lag: int

    def apply(self, opened: Opened, settings: Settings) -> tuple[Settings, list[str]]:
        """Hide the rows after `as_of`, and give the settings with the files read, and notes on both."""
        engine, notes = opened.engine, list[str]()
        if self.known is not None:
            settings = replace(settings, known=with_input_ids(engine, read_known(self.known, opened.columns)))
        if self.card_status is not None:
            status = read_card_status(engine, self.card_status, opened.export.staged, notes)
            settings = replace(settings, card_status=status_as_of(status, self.as_of))
        return settings, notes + keep_known_by(engine, opened.intake, self.as_of, self.reporting_lag)

    def record(self) -> dict[str, Any]:
        files = {"known": described(self.known), "card_status": described(self.card_status)}
        return {"as_of": self.as_of, "reporting_lag": self.reporting_lag, **files}
