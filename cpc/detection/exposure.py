"""The shared counting steps: which cards shopped where, and which of them became victims."""

from datetime import timedelta

from cpc.detection.protocol import Settings
from cpc.engine.base import Engine, literal
from cpc.errors import CpcError
from cpc.tables import to_date

_TOTALS = """
    CROSS JOIN (SELECT CAST(count(*) AS DOUBLE) AS all_victims FROM first_frauds) v
    CROSS JOIN (SELECT CAST(count(*) AS DOUBLE) AS all_cards FROM (SELECT DISTINCT card FROM transactions) d) c"""


def exposure_views(settings: Settings) -> dict[str, str]:
    """The views that any SQL method may read, each defined on those before it."""
    in_exploit, cutoff = "true", 'v.first_fraud IS NULL OR t."timestamp" < v.first_fraud'
    history = """
        SELECT t.merchant, t.card, t.day, v.card IS NOT NULL AS victim
        FROM transactions t LEFT JOIN first_frauds v ON t.card = v.card WHERE t.merchant IS NOT NULL AND ({})"""
    pairs = "SELECT DISTINCT merchant, card, victim FROM history"
    if window := _exploit_window(settings):
        in_exploit, cutoff = window[1], f't."timestamp" < {window[0]}'
        # The cutoff is the same for all cards, so repeats can go before the join.
        pairs = f"""
            SELECT t.merchant, v.card IS NOT NULL AS victim
            FROM (SELECT DISTINCT merchant, card FROM transactions t WHERE merchant IS NOT NULL AND {cutoff}) t
            LEFT JOIN first_frauds v ON t.card = v.card"""
    counts = "CAST(count(*) AS DOUBLE) AS cards, CAST(count(CASE WHEN victim THEN 1 END) AS DOUBLE) AS victims"
    weekly = "SELECT merchant, card, victim, CAST((day + 3) // 7 AS INTEGER) AS week FROM history"
    return {
        "first_frauds": f"""
            SELECT card, min("timestamp") AS first_fraud FROM transactions WHERE fraud AND {in_exploit}
            GROUP BY card""",
        "history": history.format(cutoff),
        "cooccurrence": f"SELECT * FROM (SELECT merchant, {counts} FROM ({pairs}) p GROUP BY merchant) m {_TOTALS}",
        "weekly_cooccurrence": f"""
            SELECT m.*, w.all_victims, w.all_cards,
                   DATE '1970-01-01' + (7 * m.week - 3) AS window_start,
                   DATE '1970-01-01' + (7 * m.week + 3) AS window_end
            FROM (SELECT merchant, week, {counts} FROM (SELECT DISTINCT * FROM ({weekly}) h) p
            GROUP BY merchant, week) m
            JOIN (
                SELECT week, cards AS all_cards, victims AS all_victims
                FROM (SELECT week, {counts} FROM (SELECT DISTINCT card, victim, week FROM ({weekly}) h) p
                GROUP BY week) a
            ) w ON m.week = w.week""",
    }


def check_exploit_window(engine: Engine, settings: Settings) -> None:
    """A window with no fraud in it is a typing error more often than a finding."""
    window = _exploit_window(settings)
    if window and engine.query(f"SELECT day FROM transactions WHERE fraud AND {window[1]} LIMIT 1").is_empty():
        days = engine.query("SELECT min(day) AS first, max(day) AS last FROM transactions WHERE fraud").row(0)
        raise CpcError(
            f"There is no fraud from --exploit-start {settings.exploit_start} to --exploit-end {settings.exploit_end}. "
            f"The data's fraud runs from {to_date(days[0])} to {to_date(days[1])}; give dates within that."
        )


def _exploit_window(settings: Settings) -> tuple[str, str] | None:
    """SQL for when the stated exploit opens, and for a row's being within it."""
    if not (settings.exploit_start and settings.exploit_end):
        return None
    days = settings.exploit_start, settings.exploit_end + timedelta(days=1)
    opens, closes = (f"CAST({literal(str(day))} AS TIMESTAMP)" for day in days)
    return opens, f'"timestamp" >= {opens} AND "timestamp" < {closes}'
