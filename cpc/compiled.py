"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function so that threads run it side by side, and a division by zero acts as in numpy.

    numba's cache sees changes only in the function's own file, so values from other files must come as arguments.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder can be written, so every run compiles afresh
        return njit(**options)(function)
