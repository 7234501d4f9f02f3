"""What an ordinary period of some data looks like: its full days, and the cards that no alerted breach exposed."""

from cpc.engine.base import Engine
from cpc.ingest.period import period_of
lazy from cpc.detection.scan.overview import Overview, overview


def define_ordinary(engine: Engine, rows: str) -> tuple[int, int]:
    """Define `ordinary`: the rows, less outer days with hardly any. Return its first and last day."""
    first, last, _ = period_of(engine) or (0, 0, 0)
    engine.define("ordinary", f"SELECT * FROM {rows} WHERE day BETWEEN {first} AND {last}")
    return first, last


def define_unexposed(engine: Engine) -> Overview:
    """Define `exposed`: the cards of the alerts in `ordinary`. And `unexposed`: the rows of all others."""
    engine.define("transactions", "SELECT * FROM ordinary")
    found = overview(engine)
    engine.register("alerted", found.alerts)
    engine.define(
        "exposed",
        """SELECT DISTINCT t.card FROM ordinary t JOIN alerted a ON t.merchant = a.merchant
           WHERE t.day BETWEEN a.first_day AND a.last_day""",
        keep=True,
    )
    engine.define("unexposed", "SELECT t.* FROM ordinary t ANTI JOIN exposed e ON t.card = e.card")
    return found
