"""Output appears whole or not at all, and replaces only what cpc wrote."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cpc.errors import CpcError, require

if TYPE_CHECKING:
    import polars as pl

MANIFEST = ".cpc-manifest.json"
_STAGING = ".cpc-partial"


def to_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, default=str, allow_nan=False) + "\n"


def write_file(path: Path, text: str, signature: str) -> None:
    """Replace one file in a single step. An existing file must begin with `signature`, as cpc's own do."""
    check_file(path, signature)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_file(path: Path, signature: str) -> None:
    require(not path.is_dir(), f"{path} is a folder. Name a file.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(len(signature))
        require(start in (b"", signature.encode()), f"{path} exists and cpc didn't write it. Choose another name.")


def read_manifest(folder: Path) -> dict[str, Any]:
    """What cpc wrote in a folder: its `command`, its `files` and whether they are `complete`."""
    path = folder / MANIFEST
    if not path.is_file():
        return {"command": None, "files": [], "complete": True}
    try:
        manifest = json.loads(path.read_text())
        inside = [name for name in manifest["files"] if (folder / name).resolve().is_relative_to(folder.resolve())]
        return {"command": manifest["command"], "files": inside, "complete": manifest["complete"]}
    except (ValueError, KeyError, TypeError) as error:
        raise CpcError(f"{path} is damaged, so cpc can't tell which files are its own. Use another folder.") from error


def check_folder(folder: Path, command: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, a folder whose replacement would lose a world or this run's own input."""
    require(not folder.exists() or folder.is_dir(), f"--out {folder} is a file. Name a folder.")
    manifest = read_manifest(folder)
    require(
        manifest["command"] != "simulate" or command == "simulate",
        f"--out {folder} holds a simulated world, which this would replace. Choose another folder.",
    )
    replaced = {(folder / name).resolve() for name in manifest["files"]}
    for path in inputs:
        require(path.resolve() not in replaced, f"--out {folder} would replace the input {path}. Copy it elsewhere.")


@contextmanager
def staged(folder: Path, command: str) -> Iterator[Path]:
    """A hidden folder to write into. On success its files take the place of cpc's previous ones in `folder`."""
    from filelock import FileLock, Timeout

    check_folder(folder, command)
    created = not folder.exists()
    staging = folder / _STAGING
    staging.mkdir(parents=True, exist_ok=True)
    lock = FileLock(staging / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise CpcError(f"Another cpc run is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        shutil.rmtree(staging / "new", ignore_errors=True)  # left by a killed run
        (staging / "new").mkdir()
        yield staging / "new"
        _publish(staging / "new", folder, command)
    finally:
        lock.release()
        shutil.rmtree(staging, ignore_errors=True)
        if created:
            with suppress(OSError):
                folder.rmdir()


def check_names(folder: Path, names: Iterable[str]) -> None:
    ours = set(read_manifest(folder)["files"])
    for name in names:
        foreign = os.path.lexists(folder / name) and name not in ours
        require(not foreign, f"{folder / name} exists and cpc didn't write it. Move it, or choose another --out.")


def _publish(new: Path, folder: Path, command: str) -> None:
    names = sorted(path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file())
    check_names(folder, names)
    old = read_manifest(folder)["files"]
    # Both manifests and all folders are made first, so that a full disk strikes before anything is replaced.
    during, after = new.parent / "during", new.parent / "after"
    during.write_text(to_json({"format_version": 1, "command": command, "files": old + names, "complete": False}))
    after.write_text(to_json({"format_version": 1, "command": command, "files": names, "complete": True}))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    during.replace(folder / MANIFEST)
    for number, name in enumerate(old):  # renaming is instant; deleting large files is not
        with suppress(FileNotFoundError):
            (folder / name).rename(new.parent / f"old-{number}")
    for name in names:
        (new / name).rename(folder / name)
    after.replace(folder / MANIFEST)
    for parent in {(folder / name).parent for name in old} - {folder}:
        with suppress(OSError):
            parent.rmdir()


def write_csv(table: "pl.DataFrame", path: Path, private: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which cpc drops when it reads it."""
    import polars as pl

    safe = pl.col(pl.String).str.replace_all(r"[\x00-\x1f\x7f-\x9f]", " ").str.replace(r"^(\s*[=+\-@'])", "'$1")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666), "wb") as file:
        table.with_columns(safe).write_csv(file)
