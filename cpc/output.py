"""Output appears whole or not at all, and replaces only what the same command wrote."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

lazy import polars as pl
lazy from filelock import FileLock, Timeout

from cpc.errors import CpcError, check_version, require
from cpc.masking import masked

FORMAT_VERSION = 1  # of results, worlds and manifests
MANIFEST = ".cpc-manifest.json"
CONTROLS = r"[\x00-\x1f\x7f-\x9f]"
_STAGING = ".cpc-partial"


def to_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, default=lambda value: masked(str(value)), allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    """The same bytes on every platform."""
    path.write_text(text, encoding="utf-8", newline="\n")


def write_file(path: Path, content: str | bytes, signature: str) -> None:
    """Replace one file in a single step. An existing file must begin with `signature`, as cpc's own do."""
    check_file(path, signature)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    except OSError as error:
        raise _not_written(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def starts_with(path: Path, signatures: str | tuple[str, ...]) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(200).startswith(signatures)


def check_file(path: Path, signature: str) -> None:
    require(not path.is_dir(), f"{path} is a folder. Name a file.")
    if path.exists() and path.stat().st_size:
        require(starts_with(path, signature), f"{path} exists and cpc didn't write it. Choose another name.")


def read_manifest(folder: Path) -> dict[str, Any]:
    """What cpc wrote in a folder: its `command`, its `files` and whether they are `complete`."""
    path = folder / MANIFEST
    if not path.is_file():
        return {"command": None, "files": [], "complete": True}
    try:
        manifest = json.loads(path.read_bytes())
        check_version(manifest["format_version"], FORMAT_VERSION, path)
        inside = [name for name in manifest["files"] if (folder / name).resolve().is_relative_to(folder.resolve())]
        return {"command": manifest["command"], "files": inside, "complete": manifest["complete"]}
    except (ValueError, KeyError, TypeError) as error:
        raise CpcError(f"{path} is damaged, so cpc can't tell which files are its own. Use another folder.") from error


def check_folder(folder: Path, command: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, a folder whose replacement would lose another command's results or this run's input."""
    require(not folder.exists() or folder.is_dir(), f"--out {folder} is a file. Name a folder.")
    manifest = read_manifest(folder)
    if manifest["command"] not in (None, command) and any((folder / name).exists() for name in manifest["files"]):
        held = "a simulated world" if manifest["command"] == "simulate" else f"the results of cpc {manifest['command']}"
        raise CpcError(f"--out {folder} holds {held}, which this would replace. Choose another folder.")
    replaced = {(folder / name).resolve() for name in manifest["files"]}
    for path in inputs:
        require(path.resolve() not in replaced, f"--out {folder} would replace the input {path}. Copy it elsewhere.")


@contextmanager
def staged(folder: Path, command: str) -> Iterator[Path]:
    """A hidden folder to write into. On success its files take the place of cpc's previous ones in `folder`."""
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
        for name in ("new", "old"):
            shutil.rmtree(staging / name, ignore_errors=True)  # left by a killed run
            (staging / name).mkdir()
        yield staging / "new"
        _publish(staging, folder, command)
    except (OSError, pl.exceptions.ComputeError) as error:  # polars reports a failed write in either way
        raise _not_written(folder, error) from None
    finally:
        lock.release()
        shutil.rmtree(staging, ignore_errors=True)
        if created:
            with suppress(OSError):
                folder.rmdir()


def _not_written(path: Path, error: Exception) -> CpcError:
    return CpcError(
        f"{path} was left as it was, since writing failed: {error}. Close any program that has its files open, and "
        "check the permissions and the free space."
    )


def check_names(folder: Path, names: Iterable[str]) -> None:
    ours = set(read_manifest(folder)["files"])
    for name in names:
        foreign = os.path.lexists(folder / name) and name not in ours
        require(not foreign, f"{folder / name} exists and cpc didn't write it. Move it, or choose another --out.")


def _publish(staging: Path, folder: Path, command: str) -> None:
    """Swap the files by renaming, which is instant. If any step fails, those before it are undone."""
    new = staging / "new"
    names = sorted(path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file())
    check_names(folder, names)
    old = [name for name in read_manifest(folder)["files"] if os.path.lexists(folder / name)]
    # The manifests and all folders are made first, so that a full disk strikes before anything is replaced.
    for name, files, complete in (("during", old + names, False), ("after", names, True)):
        manifest = {"format_version": FORMAT_VERSION, "command": command, "files": files, "complete": complete}
        write_text(staging / name, to_json(manifest))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    moves = [(folder / name, staging / "old" / str(number)) for number, name in enumerate(old)]
    moves += [(new / name, folder / name) for name in names]
    with ExitStack() as undo:
        if (folder / MANIFEST).exists():
            undo.callback(os.replace, shutil.copy(folder / MANIFEST, staging / "before"), folder / MANIFEST)
        else:
            undo.callback((folder / MANIFEST).unlink, missing_ok=True)
        (staging / "during").replace(folder / MANIFEST)
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        (staging / "after").replace(folder / MANIFEST)
        undo.pop_all()
    for parent in {(folder / name).parent for name in old} - {folder}:
        with suppress(OSError):
            parent.rmdir()


def write_csv(table: pl.DataFrame, path: Path, whole_cards: bool = False) -> None:
    """With `whole_cards`, nothing more is masked, and the file's mode lets only its owner read it."""
    shown = table if whole_cards else masked(table)
    shown = shown.with_columns(_as_json(column) for column in shown if column.dtype.is_nested())
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if whole_cards else 0o666)) as file:
        shown.with_columns(as_cell()).write_csv(file)


def _as_json(lists: pl.Series) -> pl.Series:
    """A list in one cell is a JSON array, since its items may hold any separator."""
    cells = [None if items is None else json.dumps(items, ensure_ascii=False) for items in lists.to_list()]
    return pl.Series(lists.name, cells, pl.String)


def as_cell() -> pl.Expr:
    """Text columns with an apostrophe before whatever a spreadsheet would run as a formula.

    Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, even inside quotes.
    """
    text = pl.col(pl.String).str.replace_all(CONTROLS, " ")
    return text.str.replace_all(r"""(^|;)([\s"]*[=+\-@'])""", "${1}'${2}")
