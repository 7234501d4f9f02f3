"""An analyst's queue for one day."""

from datetime import date

import polars as pl

from cpc.bandits.policies import NamedPolicy
from cpc.detection import wording
from cpc.engine.base import Engine
from cpc.review.leads import Lead, as_option, find_leads
from cpc.review.segments import Segments
from cpc.review.selection import Desk
from cpc.review.verdicts import check_verdicts, still_open
from cpc.tables import SUSPECTS

_NEAR_MISS = 0.05
CHECKS = pl.Schema({"position": pl.Int64(), **SUSPECTS, "segment": pl.String(), "reason": pl.String()})


def todays_checks(engine: Engine, verdicts: pl.DataFrame, policy: NamedPolicy, desk: Desk, today: date) -> pl.DataFrame:
    name = "CAST(max(name) AS VARCHAR)" if "name" in engine.columns("loaded") else "CAST(NULL AS VARCHAR)"
    merchants = engine.query(
        f"SELECT CAST(merchant AS VARCHAR) AS merchant, {name} AS name FROM loaded GROUP BY loaded.merchant"
    )
    verdicts = check_verdicts(verdicts, merchants)
    segments = Segments.found_in(engine, "transactions")
    confirmed = dict(verdicts.filter("confirmed").select("merchant", "date").rows())
    cleared = dict(verdicts.filter(~pl.col("confirmed")).select("merchant", "date").rows())
    leads = find_leads(engine, segments, confirmed, cleared)

    # cpc keeps no state, so the policy learns each verdict with the evidence that the merchant shows today.
    learner = policy.start(segments.graph)
    evidence = {
        lead.merchant: lead.option for lead in (find_leads(engine, segments, {}, {}) if len(verdicts) else leads)
    }
    for merchant, is_confirmed in verdicts.select("merchant", "confirmed").rows():
        learner.update(evidence.get(merchant) or as_option({"merchant": merchant}, segments), float(is_confirmed))

    chosen = desk.choose(still_open(engine, leads, dict(verdicts.select("merchant", "date").rows())), learner, today)
    rows = [
        lead.suspect | {"position": position, "segment": segments.names[lead.option.node], "reason": _reason(lead)}
        for position, lead in enumerate(chosen, 1)
    ]
    return pl.DataFrame(rows, CHECKS)


def _reason(lead: Lead) -> str:
    row = lead.suspect
    standing = "An alert" if row["alert"] else "A near miss" if row["probability"] >= _NEAR_MISS else "A long shot"
    reason = (
        f"{standing}: probability {wording.percent(row['probability'])}, {wording.window(row)}. {wording.evidence(row)}"
    )
    return reason + (
        f" Checked on {row['checked_on']}, with {row['new_victims']} new victims since." if "checked_on" in row else ""
    )
