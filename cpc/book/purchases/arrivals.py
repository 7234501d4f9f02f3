"""Which of the input's files are new, changed or gone since the last run."""

import hashlib
import re
from pathlib import Path

from cpc.book.purchases.inventory import Inventory, SourceFile
from cpc.errors import require
from cpc.text import counted


def take_stock(inventory: Inventory, paths: list[Path], forget: list[Path], notes: list[str]) -> None:
    """Add a record, not yet read, for each new or changed file. A file is opened only if its size or times changed."""
    missing = {file.path: file for file in inventory.files if file.is_present}
    unknown = []
    for path in paths:
        status, name = path.stat(), str(path.absolute())
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if name in missing and missing[name].stamp == stamp:
            del missing[name]
        else:
            unknown.append(SourceFile(number=0, path=name, stamp=stamp, digest=_digest(path)))
    for file in missing.values():
        file.is_present = False

    absent = {file.digest: file for file in inventory.files if not file.is_present}
    number = max((file.number for file in inventory.files), default=0)
    for file in unknown:
        if same := absent.pop(file.digest, None):  # it was only touched, copied or moved
            same.path, same.stamp, same.is_present = file.path, file.stamp, True
        else:
            file.number = number = number + 1
            inventory.files.append(file)

    present = {file.path for file in inventory.files if file.is_present}
    corrected = {path for path in present if _is_dated(path)}
    inventory.files = [file for file in inventory.files if file.is_present or file.path not in corrected]
    _forget(inventory, forget)
    names = {path.name for path in paths}
    gone = [file for file in missing.values() if file.copies and file in inventory.files]
    gone = [file for file in gone if Path(file.path).name not in names]
    if gone:
        notes.append(
            f"The input no longer has {counted(len(gone), 'file')}, such as {Path(gone[0].path).name}. The book keeps "
            "any purchases there that no later file replaces. To drop a file's, use --forget FILE."
        )


def _forget(inventory: Inventory, paths: list[Path]) -> None:
    for path in paths:
        named = [file for file in inventory.files if Path(file.path).parts[-len(path.parts) :] == path.parts]
        gone = [file for file in named if not file.is_present]
        require(named, f"--forget {path}: the book has no purchases from a file of that name.")
        require(gone, f"--forget {path}: the input still has that file. Remove it first.")
        inventory.files = [file for file in inventory.files if file not in gone]


def _is_dated(path: str) -> bool:
    """Whether a new version is a correction of the whole file. One like today.csv may hold other days instead."""
    file = Path(path)
    return bool(re.search(r"\d", file.stem) or re.search(r"^[\d_-]+$|=\d", file.parent.name))


def _digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
