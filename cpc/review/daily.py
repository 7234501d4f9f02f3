"""An analyst's checks for one day."""

from dataclasses import replace
from datetime import date

import polars as pl

from cpc.bandits.policies import NamedPolicy
from cpc.detection import wording
from cpc.detection.pipeline import run_detection
from cpc.detection.protocol import Settings
from cpc.engine.base import Engine
from cpc.review.choosing import Chooser
from cpc.review.leads import LEADS, Lead, as_option
from cpc.review.segments import Segments
from cpc.review.verdicts import Verdict
from cpc.tables import SUSPECTS
from cpc.text import counted

CHECKS = pl.Schema(
    {"position": pl.Int64(), **SUSPECTS, "segment": pl.String(), "exploration": pl.Boolean(), "reason": pl.String()}
)
FOR_LEADS = Settings(top=LEADS, details=False)


def todays_checks(
    leads: list[Lead], verdicts: list[Verdict], segments: Segments, policy: NamedPolicy, chooser: Chooser, today: date
) -> pl.DataFrame:
    """The policy first learns every verdict, with the evidence that it holds."""
    learner = policy.start(segments.graph if policy.takes_graph else None)
    for verdict in verdicts:
        learner.update(as_option(verdict.suspect, segments), float(verdict.is_confirmed))
    rows = [
        lead.suspect
        | {
            "position": position,
            "segment": segments.names[lead.option.node],
            "exploration": lead.is_long_shot,
            "reason": _reason(lead),
        }
        for position, lead in enumerate(chooser.choose_strong_first(leads, learner, today), 1)
    ]
    return pl.DataFrame(rows, CHECKS)


def with_todays_evidence(engine: Engine, verdicts: list[Verdict]) -> list[Verdict]:
    """A file of verdicts has no evidence, so each gets what its merchant would show today without any verdict."""
    if not verdicts:
        return []
    suspects = run_detection(engine, FOR_LEADS).suspects.unique("merchant", keep="first", maintain_order=True)
    by_merchant = {row["merchant"]: row for row in suspects.iter_rows(named=True)}
    return [replace(verdict, suspect=by_merchant.get(verdict.merchant, verdict.suspect)) for verdict in verdicts]


def _reason(lead: Lead) -> str:
    row = lead.suspect
    standing = "An alert" if lead.is_alert else "A long shot, for exploration" if lead.is_long_shot else "A near miss"
    sentences = [
        f"{standing}: probability {wording.percent(row['probability'])}, {wording.window(row)}.",
        wording.evidence(row),
    ]
    if "checked_on" in row:
        sentences.append(f"Checked on {row['checked_on']}, with {counted(row['new_victims'], 'new victim')} since.")
    return " ".join(sentences)
