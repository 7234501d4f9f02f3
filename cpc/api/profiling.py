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
    profile: Profile
    notes: list[str]  # what was skipped or assumed in reading; they may name things, so the file holds none

    @property
    def figures(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.profile.figures.items()), ["figure", "value"], orient="row")

    def to_dict(self) -> dict[str, Any]:
        """A profile holds no text of the user's, and masking could damage its checksum."""
        return {"kind": KIND, "format_version": FORMAT_VERSION, **self._content(), "run": self.run}

    def to_json(self) -> str:
        """Each point of a curve stands on one line, for reading by eye."""
        return re.sub(r"\[\s+([^\s,\[\]]+),\s+([^\s,\[\]]+)\s+\]", r"[\1, \2]", super().to_json())

    def write(self, out: str | Path) -> None:
        write_file(Path(out), self.to_json(), _SIGNATURE)

    def _content(self) -> dict[str, Any]:
        return self.profile.to_document()


def profile(source: Source, out: str | Path | None = None, **options: Unpack[InputOptions]) -> Profiling:
    """Sum up transactions in aggregates that can leave the building. docs/twin.md says what is protected."""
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
