"""Named methods, grids and methods that learn."""

import json

import polars as pl
import pytest

import cpc
from tests.screening.small import SMALL, screen

# With sign = 1 this is a fair detector, and with -1 the worst possible one.
SIGNED = """
-- grid: sign = [-1, 1, 0]
SELECT merchant, $sign * (victims - cards * all_victims / all_cards) / sqrt(cards + 9) AS score
FROM weekly_cooccurrence
QUALIFY row_number() OVER (PARTITION BY merchant ORDER BY score DESC) = 1
"""


def test_the_best_point_of_a_grid_is_chosen_and_can_be_used_again(rows):
    result = screen({"mine": SIGNED, "weekly": "llr-weekly"}, tuning_worlds=2)
    assert result.tuning.select("sign", "chosen", "worlds").rows() == [(-1, False, 2), (1, True, 2), (0, False, 2)]
    mine = result.results.row(by_predicate=pl.col("method") == "mine", named=True)
    assert (mine["top1"], json.loads(mine["parameters"])) == (1, {"sign": 1})
    assert set(result.results["method"]) == {"mine", "weekly", "llr-told"}
    fixed = cpc.detect(rows, method=SIGNED.replace("-- grid", "-- ").replace("$sign", "1")).suspects
    assert cpc.detect(rows, method=result.tuned["mine"]).suspects.equals(fixed)


def test_tuning_on_noise_earns_no_lead():
    """Each point names one merchant of 20. The best of them is right in some tuning world, and only there."""

    def guess(transactions, merchant):
        return pl.DataFrame({"merchant": [merchant], "score": [1]})

    tiny = SMALL | {"consumers.count": 20, "merchants.count": 20}
    result = screen(cpc.Candidate(guess, {"merchant": range(21)}), overrides=tiny, worlds=6, tuning_worlds=1)
    assert result.tuning.filter("chosen")["top1"].item() == 1
    assert result.results["top1"][0] <= 2 / 6


@pytest.mark.parametrize("has_features", [False, True])
def test_a_method_learns_from_true_answers_and_never_sees_those_worlds_again(has_features):
    def shares(transactions):
        return transactions.group_by("merchant").agg(share=pl.len()).with_columns(pl.col("share") / pl.sum("share"))

    def table(world):
        return world.features if has_features else shares(world.transactions).collect()

    def fit(worlds):
        guilty = pl.concat([table(world).filter(pl.col("merchant").is_in(world.leaked)) for world in worlds])
        return guilty["share"].mean(), [table(world)["share"].sort().to_list() for world in worlds]

    def score(given, model):
        (share, seen), merchants = model, given if has_features else shares(given).collect()
        assert len(seen) == 2 and merchants["share"].sort().to_list() not in seen
        return merchants.with_columns(score=-(pl.col("share") - share).abs())

    # The breach is at the only merchant with a fifth of all purchases.
    learner = cpc.Candidate(score, fit=fit, features=shares if has_features else None)
    result = screen(learner, training_worlds=2, overrides=SMALL | {"consumers.count": 50, "breaches.0.share": 0.2})
    assert result.results.select("error", "top1").row(0) == (None, 1)


def test_a_method_that_cannot_learn_is_reported_as_crashed(rows):
    learner = cpc.Candidate(lambda transactions, model: None, fit=lambda worlds: 1 / 0)
    result = screen({"broken": learner, "count": "count"}, training_worlds=1, worlds=1)
    assert "broken crashed in every world: it raised ZeroDivisionError" in result.conclusions[0]
    with pytest.raises(cpc.CpcError, match="has to learn first"):
        cpc.detect(rows, method=learner)
