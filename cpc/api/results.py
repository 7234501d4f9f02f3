"""What every result can do: become JSON, and write its folder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cpc.output import check_folder, check_names, staged, to_json
from cpc.version import VERSION

FORMAT_VERSION = 1


def run_record(engine: str, settings: dict[str, Any], seed: int | None = None) -> dict[str, Any]:
    return {"version": VERSION, "engine": engine, "settings": settings, "seed": seed}


@dataclass(frozen=True)
class Result(ABC):
    run: dict[str, Any]

    @abstractmethod
    def _content(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._content(), "run": self.run}

    def to_json(self) -> str:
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
        with staged(Path(out), self.command) as folder:
            (folder / "report.html").write_text(self.report(), encoding="utf-8")
            (folder / "result.json").write_text(self.to_json(), encoding="utf-8")
            self._write_tables(folder)
