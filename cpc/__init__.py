"""Finds the merchant where card data was stolen, and simulates worlds to screen detectors on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cpc.errors import CpcError
from cpc.version import VERSION

if TYPE_CHECKING:
    from cpc.api.calibration import calibrate
    from cpc.api.catalogue import scenarios
    from cpc.api.detection import detect
    from cpc.api.profiling import profile
    from cpc.api.queueing import queue
    from cpc.api.replaying import replay
    from cpc.api.screening import screen
    from cpc.api.simulation import simulate

__version__ = VERSION
__all__ = ["CpcError", "calibrate", "detect", "profile", "queue", "replay", "scenarios", "screen", "simulate"]

_HOMES = {
    "calibrate": "calibration",
    "detect": "detection",
    "profile": "profiling",
    "queue": "queueing",
    "replay": "replaying",
    "scenarios": "catalogue",
    "screen": "screening",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    """Functions load on first use, which keeps `cpc --help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cpc' has no attribute '{name}'")
    return getattr(import_module(f"cpc.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
