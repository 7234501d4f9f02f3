"""The suspects that are worth offering for a check, in the terms that a policy sees."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from cpc.bandits.protocol import Option
from cpc.detection.methods import find_method, run_method
from cpc.detection.protocol import Settings
from cpc.engine.base import Engine
from cpc.ingest.lists import KNOWN
from cpc.review.segments import Segments
from cpc.tables import conform

LEADS = 100
_BANDS = (0.1, 0.5)  # of the probability; leads of one segment and band are one arm


@dataclass(frozen=True)
class Lead:
    suspect: dict[str, Any]  # a row of suspects
    option: Option
    neighbourhoods: frozenset[tuple[str, Any]]  # its chain and its town

    @property
    def merchant(self) -> str:
        return self.suspect["merchant"]


def find_leads(engine: Engine, segments: Segments, confirmed: dict[str, date], cleared: dict[str, date]) -> list[Lead]:
    """One lead per merchant, best first.

    Up to the day of its check, a confirmed breach explains its victims, and a cleared merchant is very unlikely.
    """
    if not engine.count("transactions", "fraud"):
        return []
    known = conform(pl.DataFrame({"merchant": list(confirmed), "window_end": list(confirmed.values())}), KNOWN)
    ranking = run_method(
        find_method("scan"),
        engine,
        Settings(known=known if confirmed else None, cleared=cleared, top=LEADS, details=False),
    )
    if ranking.places is None:
        return []
    suspects = ranking.suspects.filter(~pl.col("known")).unique("merchant", keep="first", maintain_order=True)
    leads = []
    for row in suspects.join(ranking.places, on="merchant", how="left", maintain_order="left").iter_rows(named=True):
        near = frozenset((kind, place) for kind in ("chain", "community") if (place := row.pop(kind)) is not None)
        leads.append(Lead(row, as_option(row, segments), near))
    return leads


def as_option(suspect: dict[str, Any], segments: Segments) -> Option:
    """The context is the evidence, then the kind of suspect."""
    node, chance = segments.of(suspect["merchant"]), suspect.get("probability", 0.0)
    evidence = [1, chance, np.log1p(suspect.get("fraud_cards", 0)) / 5, bool(suspect.get("still_open"))]
    context = np.array([*evidence, *(suspect.get("kind") == kind for kind in ("terminal", "group"))], float)
    return Option((node, int(np.searchsorted(_BANDS, chance))), node, context * (0.2 + chance), chance)
