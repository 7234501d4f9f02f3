"""The transactions as they were known on a date."""

from datetime import date

from cpc.defaults import REPORTING_LAG
from cpc.engine.base import Engine, identifier
from cpc.errors import require
from cpc.tables import DAY_MICROSECONDS, day_number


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
