"""Refunds and reversals expose no card, and reduce the loss of the fraud that they undo."""

from cpc.engine.base import Engine, identifier


def without_refunds(engine: Engine, rows: str) -> str:
    """SQL for the standard `rows`, less those marked `refund`, and without that column."""
    columns = [name for name in engine.columns(rows) if name != "refund"]
    listed = ", ".join(map(identifier, columns))
    if "amount" not in columns:
        return f"SELECT {listed} FROM {rows} WHERE NOT refund"
    paid = "NOT declined" if "declined" in columns else "true"
    engine.define(
        "defrauded_pairs",
        f"""SELECT t.* FROM {rows} t
            SEMI JOIN (SELECT card, merchant FROM {rows} WHERE fraud AND NOT refund) f
            ON t.card = f.card AND t.merchant IS NOT DISTINCT FROM f.merchant
            WHERE {paid} AND t.amount > 0""",
        keep=True,
    )
    # A refund undoes an earlier purchase there: one of the same amount if there is one, and otherwise the latest.
    undone = """
        SELECT r.card, r.merchant, r.amount, p.fraud OR r.fraud AS of_fraud
        FROM (SELECT *, row_number() OVER (ORDER BY card) AS number FROM defrauded_pairs WHERE refund) r
        JOIN defrauded_pairs p ON r.card = p.card AND r.merchant IS NOT DISTINCT FROM p.merchant
        WHERE NOT p.refund AND p."timestamp" <= r."timestamp"
        QUALIFY row_number() OVER (
            PARTITION BY r.number ORDER BY p.amount = r.amount DESC, p."timestamp" DESC, p.fraud DESC) = 1"""
    share_left = f"""
        SELECT card, merchant, greatest(1 - sum(refunded) / sum(taken), 0) AS share FROM (
            SELECT card, merchant, amount AS taken, 0 AS refunded FROM defrauded_pairs WHERE fraud AND NOT refund
            UNION ALL SELECT card, merchant, 0, amount FROM ({undone}) u WHERE of_fraud
        ) m GROUP BY card, merchant HAVING sum(taken) > 0"""
    net = ", ".join(
        "t.amount * coalesce(s.share, 1) AS amount" if name == "amount" else f"t.{identifier(name)}" for name in columns
    )
    engine.define(
        "net_frauds",
        f"""SELECT {net} FROM {rows} t
            LEFT JOIN ({share_left}) s ON t.card = s.card AND t.merchant IS NOT DISTINCT FROM s.merchant
            WHERE t.fraud AND NOT t.refund""",
        keep=True,
    )
    return f"SELECT {listed} FROM {rows} WHERE NOT fraud AND NOT refund UNION ALL SELECT {listed} FROM net_frauds"
