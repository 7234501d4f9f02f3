import pytest

import cpc

SMALL = {"consumers.count": 4000, "breaches.count": 6, "breaches.victims_up_to": 50}


def test_thompson_saves_more_than_random_and_the_books_balance():
    result = cpc.replay(
        "many-breaches", ["thompson", "random"], worlds=4, budget=2, every=10, overrides=SMALL
    ).to_dict()
    rows = {
        row["policy"]: {name: value["mean"] for name, value in row.items() if isinstance(value, dict)}
        for row in result["results"]
    }
    assert rows["thompson"]["net_saving"] > max(rows["random"]["net_saving"], 0)
    for row in rows.values():
        assert row["costs"] == pytest.approx(50 * row["checks"] + 9 * row["cards_reissued"])
        assert row["net_saving"] == pytest.approx(row["fraud_prevented"] - row["costs"])
        assert row["regret"] == pytest.approx(result["oracle"]["net_saving"]["mean"] - row["net_saving"])
        assert row["regret"] > 0


def test_sharing_scorings_and_threads_change_nothing():
    options = {"worlds": 2, "every": 20, "overrides": {"consumers.count": 500}}
    alone = cpc.replay("dunning", "thompson", threads=1, **options).rows[0]
    shared = next(
        row
        for row in cpc.replay("dunning", ["ucb1", "thompson"], threads=2, **options).rows
        if row["policy"] == "thompson"
    )
    assert alone == shared
