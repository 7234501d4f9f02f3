"""Finds the merchant where card data was stolen, and simulates worlds to screen detectors on."""

from cpc.errors import CpcError
from cpc.version import VERSION
lazy from cpc.api.calibration import calibrate
lazy from cpc.api.casework import case
lazy from cpc.api.catalogue import scenarios
lazy from cpc.api.checking import check
lazy from cpc.api.detection import detect
lazy from cpc.api.linking import links
lazy from cpc.api.monitoring import monitor
lazy from cpc.api.profiling import profile
lazy from cpc.api.queueing import queue
lazy from cpc.api.replaying import replay
lazy from cpc.api.screening import screen
lazy from cpc.api.simulation import simulate
lazy from cpc.detection.candidate import Candidate
lazy from cpc.screening.training import TrainingWorld

__version__ = VERSION
__all__ = [
    "Candidate",
    "CpcError",
    "TrainingWorld",
    "calibrate",
    "case",
    "check",
    "detect",
    "links",
    "monitor",
    "profile",
    "queue",
    "replay",
    "scenarios",
    "screen",
    "simulate",
]
