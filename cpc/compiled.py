"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from cpc.progress import notice


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a kernel is not in numba's cache."""

    has_spoken = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.has_spoken and compiling.data["dispatcher"].py_func.__module__.startswith("cpc."):
            self.has_spoken = True
            notice("Compiling cpc's inner loops. This is done once after installing, and takes some seconds.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function so that threads run it side by side, and a division by zero acts as in numpy.

    numba's cache sees changes only in the function's own file, so values from other files must come as arguments.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can be written, so every run compiles afresh
        return njit(**options)(function)
