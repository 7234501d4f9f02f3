"""All that explanations are weighed against, and that accepting one changes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cpc.detection.scan.sites import NONE, Sites
from cpc.detection.scan.spells import Baseline, Spells
from cpc.detection.scan.survey import Survey
from cpc.detection.scan.visits import Visits
from cpc.tables import Array

SAMPLED_ABOVE = 500_000  # rows at a site, above which cards without fraud are sampled


@dataclass(frozen=True)
class Visitors:
    """One site's visits. Each card without fraud stands for `scale` such cards."""

    site: int
    visits: Visits
    scale: float
    rows: tuple[Array, Array, Array] | None  # for a chain: each purchase's shop, tick and spell


@dataclass
class Scene:
    survey: Survey
    sites: Sites
    frauds: pl.DataFrame  # those that a leak could have caused, each with its merchant's `site`
    spells: Spells
    baseline: Baseline

    @classmethod
    def of(cls, survey: Survey, sites: Sites, frauds: pl.DataFrame) -> "Scene":
        spells = Spells.of(survey.cards, frauds, survey.timeline.length)
        return cls(survey, sites, frauds, spells, Baseline.of(spells))

    def visitors(self, wanted: list[int], sampled: bool = True) -> list[Visitors]:
        """One pass over the transactions for all these sites."""
        if not wanted:
            return []
        survey, spells = self.survey, self.spells
        shares = np.minimum(SAMPLED_ABOVE / self.sites.column("n")[wanted], 1) if sampled else np.ones(len(wanted))
        units = [self.sites.units_of(site) for site in wanted]
        keep = np.zeros(len(survey.units))
        for own, share in zip(units, shares, strict=True):
            keep[own] = np.maximum(keep[own], share)
        draw = survey.cards["draw"].to_numpy()
        struck = spells.victim[: len(draw)]
        cards = survey.cards.select("card", "number", draw=np.where(struck, -1, draw))
        kept = survey.unit_keys.with_columns(kept=keep).filter(keep > 0)
        rows = survey.rows(survey.select_rows(cards, kept, "c.draw < u.kept"))
        spell = spells.at(rows.card, rows.tick)
        by_unit = Visits.ordered(rows.unit, rows.tick, spell, len(keep), spells)
        found = []
        for site, own, share in zip(wanted, units, shares, strict=True):
            starts, stops = by_unit.offsets[own], by_unit.offsets[own + 1]
            here = np.concatenate([np.arange(start, stop) for start, stop in zip(starts, stops, strict=True)])
            tick, spell = by_unit.tick[here], by_unit.spell[here]
            if share < 1:
                spell = np.where(spells.card_has_fraud[spell] | (draw[spells.card[spell]] < share), spell, NONE)
            shop = np.repeat(self.sites.of_unit["merchant"][own], stops - starts)
            purchases = (shop, tick, spell) if self.sites.kind(site) == "group" else None
            found.append(Visitors(site, Visits.at_one_site(tick, spell, spells), 1 / share, purchases))
        return found

    def exposure(self, members: Array, start: Array | int, stop: Array | int, scale: float) -> tuple[Array, Array]:
        """For each of these spells: whether its fraud fell from `start` up to `stop`, and the fraud expected then."""
        spells, cumulative = self.spells, self.baseline.cumulative
        until, victim = spells.leaves[members] + 1, spells.victim[members]
        since = np.minimum(np.maximum(spells.enters[members], start), until)
        expected = spells.risk[members] * (cumulative[np.clip(stop, since, until)] - cumulative[since])
        struck = victim & (since < until) & (until <= stop)
        return struck, np.where(spells.card_has_fraud[members], expected, scale * expected)

    def usual_victims(self, observed: float, expected: float, start: Array | int, stop: Array | int) -> float:
        """The victims among some cards, had they fared like all other cards in the same period."""
        opens, closes = np.clip([np.min(start), np.max(stop)], 0, self.spells.length)
        all_observed, all_expected = (
            total[closes] - total[opens] for total in (self.baseline.all_observed, self.baseline.all_expected)
        )
        return expected * (max(all_observed - observed, 0) + 0.5) / (max(all_expected - expected, 0) + 0.5)
