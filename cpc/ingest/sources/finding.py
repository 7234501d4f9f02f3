"""Which files an input means. cpc's own outputs, and files that the run reads for another purpose, are left out."""

import glob
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath

from cpc.decoding import read_text
from cpc.errors import CpcError, check_version, require
from cpc.output import FORMAT_VERSION, read_manifest, starts_with

_TEXT = (".csv", ".tsv", ".txt", ".psv", ".tab", ".dat", ".json", ".jsonl", ".ndjson")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".7z", ".rar")  # read or refused, never passed over
_SUFFIXES = (*_TEXT, *_ARCHIVES, ".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHOWN = 5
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
        found = [file for file in path.rglob("*") if file.is_file() and not is_hidden(file.relative_to(path))]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True) if Path(name).is_file()]
        require(bool(found), f"{source}: no such file or folder. Check the path.")
    found = [file for file in sorted(found) if file.resolve() not in elsewhere]
    simulated, files = _by_origin(found)
    if path.is_dir():
        files = [path / name for name in without_other_kinds([file.relative_to(path) for file in files], notes)]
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


def is_hidden(name: PurePath) -> bool:
    """Whether a system or a spreadsheet made this file, and not the user."""
    return any(part.startswith((".", "~$")) or part in ("_SUCCESS", "__MACOSX") for part in name.parts)


def without_other_kinds[P: PurePath](names: list[P], notes: list[str]) -> list[P]:
    """Those of the files in a folder or an archive whose names say that they hold data. The others are noted."""
    skipped = [name for name in names if name.suffix.lower() not in _SUFFIXES or _is_bookkeeping(name)]
    if skipped:
        more = f" and {len(skipped) - _SHOWN:,} more" if len(skipped) > _SHOWN else ""
        shown = ", ".join(name.as_posix() for name in skipped[:_SHOWN])
        notes.append(f"These files were not read, since their names are not those of data files: {shown}{more}.")
    return sorted(set(names) - set(skipped))


def _is_bookkeeping(name: PurePath) -> bool:
    """Spark and Delta keep their own records in folders and JSON files whose names start with an underscore."""
    is_record = name.name.startswith("_") and name.suffix == ".json"
    return is_record or any(folder.startswith("_") for folder in name.parent.parts)
