"""Each part of `scan` that the gate must guard: the scenario likeliest to miss it, and what to patch to remove it."""

import numpy as np
import polars as pl

from cpc.detection.scan import rounds, sites

_SCAN = "cpc.detection.scan"
_NEVER = 1e-300  # as a prior; the log of 0 is an error
_fraud_outlets = rounds.fraud_outlets


def _no_rogue_outlets(*arguments: object) -> pl.DataFrame:
    return _fraud_outlets(*arguments).filter(pl.col("kind") != "own-customers")


PARTS: dict[str, tuple[str, dict[str, object]]] = {
    "risk from a card's activity": (
        "busy-cards",
        {f"{_SCAN}.spells._risk_from_activity": lambda spells: np.ones(len(spells.card))},
    ),
    "waves in a community": ("web-skimmer", {f"{_SCAN}.entrants._WAVES": _NEVER}),
    "standing risks": (
        "niche in one town",
        {f"{_SCAN}.entrants._RISKY_SITES": _NEVER, f"{_SCAN}.entrants._RISKY_COMMUNITIES": _NEVER},
    ),
    "card testing": ("card-testing", {f"{_SCAN}.contest.is_card_testing": lambda *_: False}),
    "merchants that cheat their customers": (
        "rogue-merchant",
        {
            f"{_SCAN}.contest.charges_own_customers": lambda *_: False,
            f"{_SCAN}.rounds.fraud_outlets": _no_rogue_outlets,
        },
    ),
    "explaining away": ("bin-attack", {f"{_SCAN}.contest._apply": lambda *_: None}),
    "chains": ("a chain of small shops", {f"{_SCAN}.sites._KIND_PRIOR": sites._KIND_PRIOR | {"group": _NEVER}}),
    "terminals": ("one of 60 terminals", {f"{_SCAN}.sites._KIND_PRIOR": sites._KIND_PRIOR | {"terminal": _NEVER}}),
}
