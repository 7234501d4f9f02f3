import pytest

import cpc

SMALL = {
    "end": "2026-03-20",
    "consumers.count": 1500,
    "merchants.count": 300,
    "breaches.count": 4,
    "breaches.victims_up_to": 40,
}


def test_thompson_saves_more_than_random_and_the_books_balance():
    policies = ["thompson", "random"]
    result = cpc.replay("many-breaches", policies, worlds=3, budget=1, every=20, overrides=SMALL, threads=1).to_dict()
    rows = {
        row["policy"]: {name: value["mean"] for name, value in row.items() if isinstance(value, dict)}
        for row in result["results"]
    }
    assert rows["thompson"]["net_saving"] > max(rows["random"]["net_saving"], 0)
    assert rows["thompson"]["breaches_found"] > rows["random"]["breaches_found"]
    for row in rows.values():
        assert row["costs"] == pytest.approx(50 * row["checks"] + 9 * row["cards_reissued"])
        assert row["net_saving"] == pytest.approx(row["fraud_prevented"] - row["costs"])
        assert row["regret"] == pytest.approx(result["oracle"]["net_saving"]["mean"] - row["net_saving"])
        assert row["regret"] > 0


def test_sharing_scorings_and_threads_change_nothing():
    options = {"worlds": 2, "every": 30, "overrides": {"consumers.count": 500}}
    alone = cpc.replay("dunning", "thompson", threads=1, **options).rows[0]
    shared = next(
        row
        for row in cpc.replay("dunning", ["ucb1", "thompson"], threads=2, **options).rows
        if row["policy"] == "thompson"
    )
    assert alone == shared
