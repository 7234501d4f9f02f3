"""What every result can do: become JSON, and write its folder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from cpc.errors import CpcError
from cpc.masking import LongNumbers, knowing, masked
from cpc.output import FORMAT_VERSION, check_folder, check_names, staged, to_json, write_text
from cpc.version import VERSION


def run_record(engine: str, settings: dict[str, Any], seed: int | None = None) -> dict[str, Any]:
    return {"version": VERSION, "engine": engine, "settings": settings, "seed": seed}


@dataclass(frozen=True)
class Result(ABC):
    """What each of cpc's functions returns.

    Attributes:
        run: The `version`, `engine`, `settings` and `seed` that made it.
    """

    run: dict[str, Any]
    long_numbers: LongNumbers = field(default=LongNumbers(), kw_only=True, repr=False, compare=False)

    @abstractmethod
    def _content(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints. Card numbers in it are masked."""
        with knowing(self.long_numbers):
            return masked({"format_version": FORMAT_VERSION, **self._content(), "run": self.run})

    def to_json(self) -> str:
        """The text that `--json` prints."""
        return to_json(self.to_dict())


@dataclass(frozen=True)
class ReportedResult(Result):
    command: ClassVar[str]
    files: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def report(self) -> str:
        """The report, as one self-contained HTML page."""

    def _write_tables(self, folder: Path) -> None:
        pass

    @classmethod
    def check_out(cls, out: str | Path | None, *inputs: object) -> None:
        """Refuse a folder before the work, not after it."""
        if out is not None:
            check_folder(Path(out), cls.command, [Path(path) for path in inputs if isinstance(path, str | Path)])
            check_names(Path(out), ("report.html", "result.json", *cls.files))

    def write(self, out: str | Path) -> None:
        """Write report.html, result.json and the command's tables, in place of cpc's earlier files there."""
        failure = None
        with knowing(self.long_numbers), staged(Path(out), self.command) as folder:
            write_text(folder / "result.json", self.to_json())
            self._write_tables(folder)
            try:
                page = self.report()
            except Exception as error:  # the tables are worth more than the page
                failure = f"{type(error).__name__}: {str(error)[:200]}"
            else:
                write_text(folder / "report.html", page)
        if failure:
            raise CpcError(f"report.html could not be drawn ({failure}). The other results were written in {out}.")
