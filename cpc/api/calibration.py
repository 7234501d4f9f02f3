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
from cpc.text import counted
from cpc.twin.calibration import TOLERANCE, Twin, fit_twin
from cpc.twin.document import Profile
from cpc.twin.skimmer import USUAL_VICTIMS
lazy from cpc.report.calibration import calibration_page

_SIGNATURE = "# A scenario that cpc calibrate fitted"
_PAGE_SIGNATURE = "<!doctype html>\n<!-- Made by cpc -->"


@dataclass(frozen=True)
class Calibration(Result):
    """A twin, and how near it came to its profile.

    Attributes:
        twin: The fit in full: its `distance` and `first_guess_distance`, and the frames `figures`, `curves`,
            `trial_rates` and `signature`.
    """

    twin: Twin

    @property
    def scenario(self) -> Scenario:
        """The twin itself, which `cpc.screen` and `cpc.simulate` accept."""
        return self.twin.scenario

    @property
    def figures(self) -> pl.DataFrame:
        """A row for each figure: its `target`, what was `achieved`, the relative `error` and whether it `matched`."""
        return self.twin.figures

    @property
    def unmatched(self) -> list[str]:
        """The figures that are more than 10% off."""
        return self.figures.filter(~pl.col("matched"))["figure"].to_list()

    @property
    def unreliable_for(self) -> list[str]:
        """The simple methods whose trial rates on the twin and on the data are over 0.3 apart, at some size."""
        return self.twin.trial_misses["method"].unique(maintain_order=True).to_list()

    @property
    def conclusion(self) -> str:
        """The fit in a few sentences, with any warning first."""
        sentences, total = [], len(self.figures)
        if self.unreliable_for:
            method, breach, target, achieved = self.twin.trial_misses.row(0)
            sentences += [
                f"Warning: this twin misjudges {', '.join(self.unreliable_for)}, and may misjudge methods like them.",
                f"In quick trials, {method} ranks a breach of {breach} first {target:.0%} of the time on the data, "
                f"and {achieved:.0%} on the twin.",
                "Before you choose a method, screen on the data itself with `cpc screen --background`.",
            ]
        sentences.append(
            f"{total - len(self.unmatched)} of {total} figures are within {TOLERANCE:.0%} of their targets."
        )
        if self.unmatched:
            sentences.append(f"Not matched: {', '.join(self.unmatched).replace('_', ' ')}.")
        if "victims_per_1000_cards" not in self.figures["figure"]:
            sentences.append("The profile had too few victims to describe, so the twin's fraud rate is a guess.")
        if (victims := round(self.scenario.breaches[0].victims or 0)) < USUAL_VICTIMS:
            sentences.append(
                f"The twin's breach has only about {counted(victims, 'victim')}, since few of its merchants could "
                "give more. Set another size with `cpc screen --victims`."
            )
        return " ".join(sentences)

    def report(self) -> str:
        """The fit, as one self-contained HTML page."""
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
            "unreliable_for": self.unreliable_for,
            "distance": self.twin.distance,
            "first_guess_distance": self.twin.first_guess_distance,
            "trial_rates": self.twin.trial_rates.to_dicts(),
            "signature": self.twin.signature.to_dicts(),
        }


def calibrate(
    profile: str | Path | Profiling, out: str | Path | None = None, *, report: bool = False, seed: int = 0
) -> Calibration:
    """Fit a scenario to a profile, and say how close each figure came. docs/twin.md describes the fit.

    Args:
        profile: The path of a file that `cpc profile` wrote, or what `cpc.profile` returned.
        out: The TOML file to write the twin to. A twin that was edited is never overwritten.
        report: Also draw the fit, in an .html file beside `out`.
        seed: The same profile and seed give the same twin.

    Raises:
        CpcError: If the profile is damaged, or no twin comes near a figure that decides how hard a breach is to find.
    """
    require(
        isinstance(profile, str | Path | Profiling),
        f"`profile` has the type {type(profile).__name__}. Give a profile's path, or what cpc.profile returned.",
    )
    require(out is not None or not report, "report writes a file beside the twin. Give `out` too, or call .report().")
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
