"""Finished trials, saved as they come, so that an interrupted run resumes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cpc.errors import check_version
from cpc.output import write_text
from cpc.screening.provenance import file_digest
from cpc.screening.worlds import Trial

TRIALS_FILE = "trials.jsonl"
_IN_PROGRESS = ".cpc-trials.jsonl"
FORMAT_VERSION = 1


@dataclass
class Journal:
    """A trial's key covers the scenario, the method and cpc's own code, so an edit finds none of the old trials.

    What a plug-in imports is known only once it has run, so each of its trials lists those files under `modules`.
    """

    path: Path | None
    saved: dict[str, Trial] = field(default_factory=dict)
    used: dict[str, Trial] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path | None) -> Journal:
        if folder is None:
            return cls(None)
        journal, digest = cls(folder / _IN_PROGRESS), cache(file_digest)
        for path in filter(Path.is_file, (folder / TRIALS_FILE, folder / _IN_PROGRESS)):
            for trial in _read(path):
                unchanged = all(digest(file) == then for file, then in trial.get("modules", {}).items())
                if unchanged and "error" not in trial:
                    journal.saved[trial["key"]] = trial
        return journal

    def recall(self, key: str) -> Trial | None:
        if key in self.saved:
            self.used[key] = self.saved[key]
        return self.saved.get(key)

    def record(self, key: str, trial: Trial) -> None:
        self.used[key] = {"format_version": FORMAT_VERSION, "key": key} | trial
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8", newline="\n") as file:
                file.write("\n" + json.dumps(self.used[key]))

    def write(self, path: Path) -> None:
        write_text(path, "".join(json.dumps(self.used[key]) + "\n" for key in sorted(self.used)))

    def finish(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def _read(path: Path) -> Iterator[Trial]:
    for line in path.read_bytes().splitlines():
        try:
            trial = json.loads(line)
        except ValueError:  # a kill may have cut the last line short
            continue
        if isinstance(trial, dict) and "format_version" in trial:
            check_version(trial["format_version"], FORMAT_VERSION, path)
            if isinstance(trial.get("key"), str) and isinstance(trial.get("modules", {}), dict):
                yield trial
