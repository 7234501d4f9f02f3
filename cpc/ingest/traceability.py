"""Whether the data could have shown a breach at all. If not, finding none means nothing."""

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.intake import Intake
from cpc.ingest.period import period_of
from cpc.tables import to_date
from cpc.text import counted

LEAST_VICTIMS, _LEAST_DAYS = 3, 5
_NEARLY_ALL = 0.95
_MARGIN_DAYS = 14  # so long after its last purchase, a card can still be taken to be in use


def why_untraceable(engine: Engine, intake: Intake, by_scan: bool) -> str | None:
    """A sentence on why the `transactions` can't show a breach, or None if they can."""
    # A refund that is marked as fraud usually stands beside the fraud that it undoes.
    lost = {reason: n for reason, n in intake.frauds_set_aside.items() if reason != "refund" or n > 2 * intake.frauds}
    if sum(lost.values()) > intake.frauds:
        share = "Most" if intake.frauds else "All"
        notes = " ".join(intake.set_aside_note(reason) for reason in lost)
        return f"{share} of the frauds were set aside, so a breach could be missed. {notes}"
    if not intake.frauds:
        left_out = sum((intake.claims or {}).get(reason, 0) for reason in ("not_fraud", "outside_where"))
        return f"No fraud is left to trace, with {counted(left_out, 'claim')} left out." if left_out else None
    engine.define(
        "first_fraud", "SELECT card, min(moment) AS first FROM transactions WHERE fraud GROUP BY card", keep=True
    )
    engine.define(
        "shared_merchants",
        """SELECT merchant FROM transactions WHERE NOT fraud AND merchant IS NOT NULL
           GROUP BY merchant HAVING min(card) <> max(card)""",
        keep=True,
    )
    victims = engine.count("first_fraud")
    with_purchases, with_earlier, traceable = engine.query("""
        SELECT count(DISTINCT t.card) AS a, count(DISTINCT CASE WHEN t.moment <= v.first THEN t.card END) AS b,
               count(DISTINCT CASE WHEN t.moment <= v.first AND m.merchant IS NOT NULL THEN t.card END) AS c
        FROM transactions t JOIN first_fraud v ON t.card = v.card
        LEFT JOIN shared_merchants m ON t.merchant = m.merchant
        WHERE NOT t.fraud""").row(0)
    of_victims = f"of the {counted(victims, 'card')} with fraud"
    if victims < LEAST_VICTIMS:
        cause = f"only {counted(victims, 'card')} had fraud"
    elif (days := engine.count("days")) < _LEAST_DAYS:
        cause = f"it has only {counted(days, 'date')}, and fraud follows a theft by days or weeks. Check --time"
    elif (nameless := engine.count("transactions", "merchant IS NULL")) > intake.rows / 3:
        cause = f"{counted(nameless, 'row')} have no merchant. Check --merchant"
    elif with_purchases < victims / 2:
        cause = (
            f"on {victims - with_purchases:,} {of_victims}, every row is marked as fraud. Mark only the fraudulent "
            "rows, and check that --card names the card"
        )
    elif with_earlier < victims / 2:
        cause = (
            f"{victims - with_earlier:,} {of_victims} have no purchase before their fraud. Export earlier months too"
        )
    elif traceable < victims / 2 or engine.count("shared_merchants") < 2:
        cause = f"most {of_victims} share no merchant with other cards, or all share just one. Check --merchant"
    elif are_nearly_all(victims, engine.count("(SELECT DISTINCT card FROM transactions) c")):
        cause = "nearly every card has fraud, so there are none to compare with. Export the other cards too"
    else:
        if by_scan:
            check_frauds_in_period(engine, margin_days=0)
        return None
    return f"This data can't show whether there was a breach: {cause}."


def are_nearly_all(victims: int, cards: int) -> bool:
    """Whether so many cards had fraud that the export seems to hold only victims."""
    return victims > _NEARLY_ALL * cards


def check_frauds_in_period(engine: Engine, margin_days: int = _MARGIN_DAYS) -> None:
    """`scan` compares victims with the cards that were in use at the time, so it needs purchases among the frauds."""
    if period := period_of(engine):
        frauds, late = engine.query(f"""
            SELECT count(*) AS n, count(CASE WHEN day > {period.last_day + margin_days} THEN 1 END) AS late
            FROM transactions WHERE fraud""").row(0)
        require(
            late <= frauds / 2,
            f"{late:,} of the {counted(frauds, 'fraud')} come after the purchases end, on {to_date(period.last_day)}, "
            "so a breach could be missed or the wrong merchant blamed. Export the purchases up to the last fraud, or "
            "use detect --method llr.",
        )
