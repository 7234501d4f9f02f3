"""Which files an input means. cpc's own outputs, and files that the run reads for another purpose, are left out."""

import glob
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from cpc.decoding import read_text
from cpc.errors import CpcError, check_version, require
from cpc.output import FORMAT_VERSION, read_manifest, starts_with

_TEXT = (".csv", ".tsv", ".txt", ".psv", ".tab", ".dat", ".json", ".jsonl", ".ndjson", ".gz")
_SUFFIXES = (*_TEXT, ".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_RESULT = '{\n  "format_version"'
_OWN_STARTS = (
    "merchant,name,region,rows,shop,",
    _JSON_RESULT,
    '{\n  "kind": "cpc-',
    "rank,kind,merchant,",
    "card,merchant,exposed_on,",
)


@dataclass(frozen=True)
class FoundFiles:
    """Some of an input's files, to be read without the others."""

    paths: list[Path]

    def __str__(self) -> str:
        return str(self.paths[0])


def find_files(source: str | Path, notes: list[str], others: Collection[Path] = ()) -> list[Path]:
    path, elsewhere = Path(source).expanduser(), {other.expanduser().resolve() for other in others}
    if path.is_file():
        require(path.resolve() not in elsewhere, f"{path} is given both as the input and as another file. Give two.")
        return [path]
    if path.is_dir():
        require(read_manifest(path)["complete"], f"{path} is the output of an interrupted run. Make it again.")
        found = [file for file in path.rglob("*") if file.is_file() and not _hidden(file.relative_to(path))]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True) if Path(name).is_file()]
        require(bool(found), f"{source}: no such file or folder. Check the path.")
    found = [file for file in sorted(found) if file.resolve() not in elsewhere]
    simulated, files = _by_origin(found)
    if path.is_dir():
        skipped = [file for file in files if file.suffix.lower() not in _SUFFIXES or _set_apart(file.relative_to(path))]
        files = sorted(set(files) - set(skipped))
        if skipped:
            more = f" and {len(skipped) - 5:,} more" if len(skipped) > 5 else ""
            notes.append(f"Not read, going by the name: {', '.join(file.name for file in skipped[:5])}{more}.")
    if files and simulated:
        require(
            not is_world(path),
            f"{path} holds both a simulated world and {files[0]}. Name {path / 'transactions'}, or your own files.",
        )
        notes.append(f"The simulated world in {simulated[0].parent.parent} was not read.")
    require(bool(files or simulated), f"{source} holds no CSV, Parquet, JSON or Excel file of transactions.")
    return files or simulated


def is_world(folder: Path) -> bool:
    """Whether `cpc simulate` wrote this folder. One that this release can't read is refused."""
    record = folder / "world.json"
    if not (record.is_file() and starts_with(record, _JSON_RESULT)):
        return False
    require(read_manifest(folder)["complete"], f"{folder} is the output of an interrupted run. Make it again.")
    try:
        check_version(json.loads(read_text(record))["format_version"], FORMAT_VERSION, record)
    except ValueError:
        raise CpcError(f"{record} is damaged. Simulate the world again.") from None
    return True


def _by_origin(found: list[Path]) -> tuple[list[Path], list[Path]]:
    """Simulated transactions, and the user's files. cpc's other outputs are in neither."""
    folders = {file.parent for file in found}
    in_world = {folder: folder.name for folder in folders if is_world(folder.absolute().parent)}
    results = {folder / name for folder in folders for name in read_manifest(folder)["files"]}
    simulated, users = [], []
    for file in found:
        if in_world.get(file.parent) == "transactions" and file.suffix in _SUFFIXES:
            simulated.append(file)
        elif in_world.get(file.parent) != "truth" and file not in results and not starts_with(file, _OWN_STARTS):
            users.append(file)
    return simulated, users


def _hidden(path: Path) -> bool:
    return any(part.startswith((".", "~$")) or part == "_SUCCESS" for part in path.parts)


def _set_apart(path: Path) -> bool:
    """Spark and Delta keep their own records under names that start with an underscore."""
    return any(part.startswith("_") for part in path.parts)
