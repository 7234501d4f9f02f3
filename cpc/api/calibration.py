"""cpc.calibrate"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cpc.api.inputs import described
from cpc.api.profiling import Profiling
from cpc.api.results import Result, run_record
from cpc.errors import require
from cpc.output import check_file, write_file
from cpc.scenario.loading import to_toml
from cpc.scenario.settings import Scenario
from cpc.twin.calibration import TOLERANCE, Twin, fit_twin
from cpc.twin.document import Profile
lazy from cpc.report.calibration import calibration_page

_SIGNATURE = "# A scenario that cpc calibrate fitted"
_PAGE_SIGNATURE = "<!doctype html>\n<!-- Made by cpc -->"


@dataclass(frozen=True)
class Calibration(Result):
    twin: Twin

    @property
    def scenario(self) -> Scenario:
        return self.twin.scenario

    @property
    def figures(self) -> pl.DataFrame:
        return self.twin.figures

    @property
    def unmatched(self) -> list[str]:
        return self.figures.filter(~pl.col("matched"))["figure"].to_list()

    @property
    def conclusion(self) -> str:
        total = len(self.figures)
        sentence = f"{total - len(self.unmatched)} of {total} figures are within {TOLERANCE:.0%} of their targets."
        if self.unmatched:
            sentence += f" Not matched: {', '.join(self.unmatched).replace('_', ' ')}."
        if "victims_per_1000_cards" not in self.figures["figure"]:
            sentence += " The profile had too few victims to describe, so the twin's fraud rate is a guess."
        return sentence

    def report(self) -> str:
        return calibration_page(self.conclusion, self.twin, self.run)

    def write(self, out: str | Path, report: bool = False) -> None:
        """Write the scenario, and with `report` a page of the same name beside it."""
        _check_unedited(Path(out))
        if report:
            write_file(Path(out).with_suffix(".html"), self.report(), _PAGE_SIGNATURE)
        text = to_toml(self.scenario, complete=False)
        write_file(Path(out), f"{_heading(text)}\n{text}", _SIGNATURE)

    def _content(self) -> dict[str, Any]:
        return {
            "conclusion": self.conclusion,
            "figures": self.figures.to_dicts(),
            "unmatched": self.unmatched,
            "signature": self.twin.signature.to_dicts(),
        }


def calibrate(
    profile: str | Path | Profiling, out: str | Path | None = None, *, report: bool = False, seed: int = 0
) -> Calibration:
    """Fit a scenario to a profile, and say how close each figure came."""
    target = profile.profile if isinstance(profile, Profiling) else Profile.load(Path(profile))
    if out is not None:
        require(Path(out).suffix != ".html", f"--out {out} is for the scenario. Name a .toml file.")
        _check_unedited(Path(out))
        if report:
            check_file(Path(out).with_suffix(".html"), _PAGE_SIGNATURE)
    source = "a profile" if isinstance(profile, Profiling) else described(profile)
    result = Calibration(run_record("duckdb", {"profile": source}, seed), fit_twin(target, seed))
    if out is not None:
        result.write(out, report)
    return result


def _heading(text: str) -> str:
    return f"{_SIGNATURE} to a profile ({hashlib.sha256(text.encode()).hexdigest()[:8]})."


def _check_unedited(path: Path) -> None:
    """Users are invited to edit a twin, so an edited one is theirs."""
    check_file(path, _SIGNATURE)
    if path.exists() and (text := path.read_text(encoding="utf-8", errors="replace")):
        heading, _, rest = text.partition("\n")
        require(
            heading == _heading(rest), f"{path} has been edited since cpc wrote it. Choose another name, or delete it."
        )
