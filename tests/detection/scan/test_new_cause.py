"""A cause that is added as CONTRIBUTING.md describes: cards that were opened lately have more fraud."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

import cpc
from cpc.detection import wording
from cpc.detection.scan.causes.standing_risk import fit_standing_risk
from cpc.detection.scan.model.exposure import Exposure
from cpc.detection.scan.model.hazards import Cause
from cpc.detection.scan.search.candidates import Candidates
from tests.worlds import START, honest, with_background, with_fraud


@dataclass(eq=False)
class NewCards(Cause):
    kind = "new-cards"

    exposure: Exposure

    def fit(self, model):
        return fit_standing_risk(self, self.exposure, 0.2, model)


def test_a_cause_with_no_site_is_listed_where_it_was_planted(monkeypatch):
    usual = Candidates.without_sites

    def with_new_cards(self):
        is_new = self.portfolio.cards["first"].to_numpy() >= 15
        return [*usual(self), NewCards(Exposure.of_cards(is_new, self.intervals))]

    monkeypatch.setattr(Candidates, "without_sites", with_new_cards)
    rows = with_background(honest(800), 0.08)
    rows = rows.filter((pl.col("card") >= 100) | (pl.col("timestamp") >= START + timedelta(15)))
    planted = cpc.detect(with_fraud(rows, np.arange(45), np.linspace(22, 48, 45)))

    (finding,) = planted.findings.filter(kind="new-cards").to_dicts()
    assert finding["fraud_cards"] >= 40 and wording.finding_place(finding) == "no one merchant"
    assert planted.alerts.is_empty()
    assert "new-cards" not in cpc.detect(rows).findings["kind"]
