"""The transactions as they were known on a date."""

from datetime import date

from cpc.defaults import REPORTING_LAG
from cpc.engine.base import Engine, identifier
from cpc.errors import require
from cpc.ingest.intake import Intake
from cpc.tables import DAY_MICROSECONDS, day_number
from cpc.text import counted


def define_transactions(engine: Engine, loaded: str, as_of: date | None = None, lag: int = REPORTING_LAG) -> None:
    """Name the table that methods read. A fraud with no report date is taken as reported `lag` days later."""
    require(0 <= lag <= 3_660, f"--reporting-lag is {lag}; give 0 to 3,660 days.")
    if as_of is None:
        engine.define("transactions", f"SELECT * FROM {loaded}")
        engine.define("days", "SELECT * FROM loaded_days")
        return
    columns, today = engine.columns(loaded), day_number(as_of)
    known = f"day <= {today - lag}"
    if "reported_at" in columns:
        known = f"coalesce(epoch_us(reported_at) < {(today + 1) * DAY_MICROSECONDS}, {known})"
    changed = {"fraud": f"fraud AND {known}", "reported_at": f"CASE WHEN {known} THEN reported_at END"}
    # A status is the card's at the time of the export, which may be later.
    listed = (f"{changed.get(name, identifier(name))} AS {identifier(name)}" for name in columns if name != "closed")
    engine.define("transactions", f"SELECT {', '.join(listed)} FROM {loaded} WHERE day <= {today}")
    engine.define("days", f"SELECT * FROM loaded_days WHERE day <= {today}")


def keep_known_by(engine: Engine, intake: Intake, as_of: date | None, lag: int = REPORTING_LAG) -> list[str]:
    """Define `transactions` as of that day, take what it hides off the `intake`, and say how much that was."""
    define_transactions(engine, "loaded", as_of, lag)
    if as_of is None:
        return []
    later_rows, frauds = intake.rows - engine.count("transactions"), engine.count("transactions", "fraud")
    notes = [
        f"As of {as_of}: {counted(later_rows, 'later row')} and {counted(intake.frauds - frauds, 'fraud')} were not "
        "yet known."
    ]
    intake.leave_out("after_as_of", later_rows)
    intake.frauds = frauds
    if "reported_at" not in intake.columns and not (intake.claims or {}).get("has_report_dates"):
        notes.append(
            f"The data has no report dates, so a reporting lag of {counted(lag, 'day')} is assumed (--reporting-lag)."
        )
    return notes
