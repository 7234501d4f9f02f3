from datetime import date

import numpy as np
import pytest

import cpc
from cpc.bandits.greedy import Greedy
from cpc.bandits.policies import POLICIES
from cpc.bandits.protocol import Option
from cpc.review.choosing import Chooser
from cpc.review.leads import Lead
from tests.worlds import ROOT


@pytest.fixture
def queue(rows, tmp_path):
    def run(*lines, **options):
        path = tmp_path / "verdicts.csv"
        path.write_text(text := "\n".join(["merchant,date,verdict", *lines, ""]))
        result = cpc.queue(rows, verdicts=path, **options)
        assert path.read_text() == text
        return result.checks

    return run


def leads(chances, town=lambda number: number):
    return [
        Lead(
            {"merchant": str(number), "alert": chance > 0.5, "probability": chance, "score": chance},
            Option(0, 0, np.ones(1), chance),
            frozenset([("community", town(number))]),
        )
        for number, chance in enumerate(chances)
    ]


@pytest.mark.parametrize(
    "policy", [*sorted(set(POLICIES) - {"random", "explore-then-commit", "ucb1"}), ROOT / "examples/cautious.py"]
)
def test_the_breach_is_queued_with_its_reason(queue, policy):
    checks = queue("8,2026-04-01,cleared", budget=3, policy=policy)
    assert len(checks) <= 3
    assert "An alert" in checks.filter(merchant="3")["reason"].item()


def test_a_confirmed_breach_leaves_no_alert(queue):
    checks = queue("3,2026-04-18,Confirmed")
    assert "3" not in checks["merchant"] and not checks["alert"].any()


def test_a_cleared_merchant_returns_only_on_new_evidence(queue):
    assert "3" not in queue("3,2026-04-12,cleared")["merchant"]
    assert "new victims since" in queue("3,2026-03-27,cleared").filter(merchant="3")["reason"].item()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["3,2026-04-01,cleared", "nobody,2026-04-01,cleared"], "row 3: merchant 'nobody' is not in the data"),
        (["3,2026-04-01,cleared", "", "3,2026-04-01,confirmed"], r"row 2.*conflicts with.*row 4"),
        (["3,2026-04-01,maybe"], "row 2: the verdict is 'maybe'"),
    ],
)
def test_a_bad_verdict_is_named_by_its_row(queue, lines, message):
    with pytest.raises(cpc.CpcError, match=message):
        queue(*lines)


def test_the_list_holds_within_a_day_and_moves_between_days():
    offered, chooser = leads([0.99, *np.linspace(0.3, 0.1, 20)]), Chooser(5, 0.05, 0)
    lists = [
        tuple(lead.merchant for lead in chooser.choose(offered, Greedy(), date(2026, 1, day)))
        for day in (1, 1, *range(2, 12))
    ]
    assert lists[0] == lists[1]
    assert len(set(lists)) > 3 and {chosen[0] for chosen in lists} == {"0"}


def test_one_town_does_not_fill_the_list_and_budget_may_go_unspent():
    chosen = Chooser(5, 0.05, 0).choose(
        leads([0.4] * 8 + [0.2] * 2 + [0.001] * 5, lambda number: max(number, 7)), Greedy(), date(2026, 1, 1)
    )
    assert sum(int(lead.merchant) < 8 for lead in chosen) == 2
    assert len(chosen) <= 5
    assert not Chooser(5, 0.05, 0).choose(leads([0.01] * 5), Greedy(), date(2026, 1, 1))


@pytest.mark.parametrize("policy", ["random", "softmax", "ucb1"])
def test_long_shots_never_push_out_a_strong_lead(policy):
    offered = leads([0.9, 0.6, 0.2, 0.1, *[0.01] * 50])
    for day in range(1, 20):
        chosen = Chooser(5, 0.001, 0).choose_strong_first(offered, POLICIES[policy](), date(2026, 1, day))
        assert [lead.is_long_shot for lead in chosen] == [False] * 4 + [True]
        assert [lead.merchant for lead in chosen[:2]] == ["0", "1"]
