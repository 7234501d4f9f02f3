"""Finished trials, saved as they come, so that an interrupted run resumes."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cpc.screening.trial import Trial

TRIALS_FILE = "trials.jsonl"
_IN_PROGRESS = ".cpc-trials.jsonl"
FORMAT_VERSION = 1


@dataclass
class Journal:
    """A trial's key covers all that it depends on, so an edited plug-in or scenario finds none of its old ones."""

    path: Path | None
    saved: dict[str, Trial] = field(default_factory=dict)
    used: dict[str, Trial] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path | None) -> "Journal":
        if folder is None:
            return cls(None)
        journal = cls(folder / _IN_PROGRESS)
        for path in filter(Path.is_file, (folder / TRIALS_FILE, folder / _IN_PROGRESS)):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # a kill may have cut the last line short
                    trial = json.loads(line)
                    if trial["format_version"] == FORMAT_VERSION and "error" not in trial:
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
            with self.path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(self.used[key]))

    def write(self, path: Path) -> None:
        path.write_text("".join(json.dumps(self.used[key]) + "\n" for key in sorted(self.used)), encoding="utf-8")

    def finish(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
