"""Users' code: a Python file, or an installed entry point. It is trusted, and runs with the user's rights."""

import hashlib
import inspect
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
lazy from importlib.metadata import entry_points

lazy import cloudpickle

from cpc.errors import CpcError, require

MODULE_PREFIX = "cpc_plugin_"


def installed(group: str) -> dict[str, Any]:
    return {entry.name: entry for entry in entry_points(group=group)}


def from_source(source: str, path: Path, name: str, or_of_type: type | tuple[()] = ()) -> Any:
    """What a file defines under this name: a function or a class, or an object of that type."""
    module = types.ModuleType(MODULE_PREFIX + hashlib.sha256(source.encode()).hexdigest()[:16])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with blamed_on(path.name):
        exec(compile(source, str(path), "exec"), module.__dict__)
    defined = getattr(module, name, None)
    require(callable(defined) or isinstance(defined, or_of_type), f"{path} must define `{name}`.")
    return defined


def fingerprint(function: Any) -> str:
    """Text that changes when a callable does: its file's code, and the values that it has captured."""
    try:
        code = inspect.getsource(inspect.getmodule(function) or function)
    except OSError, TypeError:
        code = ""
    with blamed_on(getattr(function, "__name__", "The callable")):
        return code + hashlib.sha256(cloudpickle.dumps(function)).hexdigest()


@contextmanager
def blamed_on(plugin: str) -> Iterator[None]:
    """Turns a plug-in's exception into one message, and keeps its prints out of the result on stdout."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CpcError, KeyboardInterrupt:
        raise
    except BaseException as error:  # polars panics and sys.exit are no Exception
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(plugin)]
        place = f" at line {lines[-1]}" if lines else ""
        cause = " ".join(str(error).split())[:300]
        raised = f"{plugin} raised {type(error).__name__}{place}"
        raise CpcError(f"{raised}: {cause}" if cause else raised) from None
