"""The suspects that are worth offering for a check, in the terms that a policy sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cpc.bandits.protocol import Option
from cpc.detection.protocol import Ranking
from cpc.detection.wording import Row
from cpc.review.segments import Segments

LEADS = 100  # the suspects to choose from
NEAR_MISS = 0.05  # the least probability of a lead that is not a long shot
_BANDS = (0.1, 0.5)  # of the probability; leads of one segment and band are one arm


@dataclass(frozen=True)
class Lead:
    suspect: Row
    option: Option
    neighbourhoods: frozenset[tuple[str, Any]]  # its group and its town

    @property
    def merchant(self) -> str:
        return self.suspect["merchant"]

    @property
    def is_alert(self) -> bool:
        return self.suspect["alert"]

    @property
    def is_long_shot(self) -> bool:
        return self.suspect["probability"] < NEAR_MISS


def leads_in(ranking: Ranking, segments: Segments) -> list[Lead]:
    """One lead per merchant, best first. Known breaches need no check."""
    if ranking.places is None:
        return []
    suspects = ranking.suspects.filter(~pl.col("known")).unique("merchant", keep="first", maintain_order=True)
    leads = []
    for row in suspects.join(ranking.places, on="merchant", how="left", maintain_order="left").iter_rows(named=True):
        places = {kind: row.pop(kind) for kind in ("chain", "community")}
        near = frozenset((kind, place) for kind, place in places.items() if place is not None)
        leads.append(Lead(row, as_option(row, segments), near))
    return leads


def as_option(suspect: Row, segments: Segments) -> Option:
    """The context is the evidence, then the kind of suspect."""
    node, probability = segments.of(suspect["merchant"]), suspect.get("probability") or 0.0
    evidence = [1, probability, np.log1p(suspect.get("fraud_cards") or 0) / 5, bool(suspect.get("still_open"))]
    context = np.array([*evidence, *(suspect.get("kind") == kind for kind in ("terminal", "group"))], float)
    band = int(np.searchsorted(_BANDS, probability))
    return Option((node, band), node, context * (0.2 + probability), probability)
