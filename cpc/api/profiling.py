"""cpc.profile"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc.api.inputs import InputOptions, Source, open_input
from cpc.api.results import Result, run_record
from cpc.detection.warming import warm_up_scan
from cpc.masking import masked
from cpc.output import check_file, write_file
from cpc.twin.document import FORMAT_VERSION, KIND, LEAST_CARDS, Profile
from cpc.twin.profiling import make_profile
from cpc.twin.sampling import MOST_ROWS

_SIGNATURE = f'{{\n  "kind": "{KIND}"'


@dataclass(frozen=True)
class Profiling(Result):
    """Aggregates of some transactions, which `cpc.calibrate` accepts.

    Attributes:
        profile: All that the file holds, such as `figures`, `curves`, `patterns` and `trial_rates`.
        notes: What was skipped or assumed in reading. They may name things, so the file holds none of them.
    """

    profile: Profile
    notes: list[str]

    @property
    def figures(self) -> pl.DataFrame:
        """A row for each `figure`, with its `value`."""
        return pl.DataFrame(list(self.profile.figures.items()), ["figure", "value"], orient="row")

    def to_dict(self) -> dict[str, Any]:
        """A profile holds no text of the user's, and masking could damage its checksum."""
        return {"kind": KIND, "format_version": FORMAT_VERSION, **self._content(), "run": self.run}

    def to_json(self) -> str:
        """Each point of a curve stands on one line, for reading by eye."""
        return re.sub(r"\[\s+([^\s,\[\]]+),\s+([^\s,\[\]]+)\s+\]", r"[\1, \2]", super().to_json())

    def write(self, out: str | Path) -> None:
        """Write the profile as JSON."""
        write_file(Path(out), self.to_json(), _SIGNATURE)

    def _content(self) -> dict[str, Any]:
        return self.profile.to_document()


def profile(source: Source, out: str | Path | None = None, **options: Unpack[InputOptions]) -> Profiling:
    """Sum up transactions in aggregates that name no card or merchant. docs/twin.md says what is protected.

    Args:
        source: A file, glob, folder or data frame of transactions.
        out: The JSON file to write the profile to.
        **options: How to read the input, as in docs/input.md.

    Raises:
        CpcError: If the input can't be read, or has under 100 cards or 20 merchants.
    """
    if out is not None:
        check_file(Path(out), _SIGNATURE)
    warm_up_scan()
    with open_input(source, options) as opened:
        made, notes = make_profile(opened.engine), masked(opened.intake.notes())
    # Paths, column names and conditions could name things, so the record holds none of them.
    result = Profiling(
        run_record(opened.engine.compute.engine, {"least_cards": LEAST_CARDS, "most_rows": MOST_ROWS}), made, notes
    )
    if out is not None:
        result.write(out)
    return result
