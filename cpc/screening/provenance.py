"""The code that a trial's result depends on, so that a saved trial is used only while that code is unchanged."""

import hashlib
import site
import sys
import sysconfig
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import polars as pl

from cpc.plugins import MODULE_PREFIX

_PACKAGE = Path(__file__).resolve().parents[1]


def code_fingerprint() -> str:
    """It changes with any source file of cpc, with Python's version and with any installed library's."""
    sources = {path.relative_to(_PACKAGE).as_posix(): file_digest(path) for path in _PACKAGE.rglob("*.py")}
    sources |= {path.relative_to(_PACKAGE).as_posix(): file_digest(path) for path in _PACKAGE.rglob("*.sql")}
    libraries = {f"{library.name} {library.version}" for library in distributions()}
    return hashlib.sha256(repr((sorted(sources.items()), sorted(libraries), sys.version)).encode()).hexdigest()


def own_modules() -> dict[str, str | None]:
    """The digest of each file of the user's own that this process has imported. These have no version to go by."""
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if not name.startswith(MODULE_PREFIX)
    )
    return {file: _digest_when_imported(file) for file in files if isinstance(file, str) and _is_own(file)}


def file_digest(path: str | Path) -> str | None:
    """None for a file that is gone."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24] if Path(path).is_file() else None


# A process keeps running the code that it imported, even after the file has been edited.
_digest_when_imported = cache(file_digest)


@cache
def _is_own(file: str) -> bool:
    path = Path(file).resolve()
    return not any(path.is_relative_to(folder) for folder in _versioned_folders())


@cache
def _versioned_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [_PACKAGE, *(Path(folder).resolve() for folder in folders)]


def links_digest(links: pl.DataFrame | None) -> str:
    """Text that changes when the user's own links between merchant ids do."""
    return "" if links is None else hashlib.sha256(links.write_csv().encode()).hexdigest()
