"""Private temporary folders. They may hold copies of an export, so those of killed runs are removed too."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK, _IN_USE = "cpc-", "lock", "in-use"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _remove_abandoned()
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, _LOCK), thread_local=False),
    ):
        Path(folder, _IN_USE).touch()  # only once the lock is held, so that no other run can take a new folder
        yield Path(folder)


def _remove_abandoned() -> None:
    """The system frees a killed process's lock, so a marked folder whose lock can be taken has no owner."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or is another user's
            if not folder.is_symlink() and (folder / _IN_USE).is_file():
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)
