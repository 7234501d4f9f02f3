import numpy as np
import polars as pl
import pytest

from cpc.api.inputs import open_input
from cpc.scenario.loading import load_scenario
from cpc.screening.background import prepare_background
from cpc.screening.planting import plant
from tests.worlds import honest, with_background

CARDS, GUESSES = 1500, 200


@pytest.fixture(scope="module")
def background(tmp_path_factory):
    """Merchants 0 to 9 sell online, and the others take chips and swipes. Guessed numbers are tried at merchant 3."""
    rows = with_background(honest(CARDS, 60, 100, 60), 0.02)
    rng = np.random.default_rng(0)
    in_shops = pl.Series(rng.choice(["chip", "swipe"], len(rows)))
    rows = rows.with_columns(
        entry_mode=pl.when(pl.col("merchant") < 10).then(pl.lit("ecom")).otherwise(in_shops),
        reported_at=pl.when("fraud").then("timestamp"),
        response=pl.Series(rng.choice(["approved", "declined"], len(rows), p=[0.95, 0.05])),
    )
    guesses = (
        rows.filter(merchant=3, fraud=False)
        .head(GUESSES)
        .with_columns(card=-1 - pl.int_range(GUESSES), response=pl.lit("declined"))
    )
    with open_input(pl.concat([rows, guesses]), {"outcome": "response", "threads": 1}) as opened:
        return prepare_background(opened.engine, tmp_path_factory.mktemp("background"))


@pytest.fixture(scope="module")
def world(background):
    breach = {"kind": "merchant", "terminals": 1, "victims": 30, "used": 0.5}
    overrides = {f"breaches.{key}": value for key, value in breach.items()}
    return plant(background, load_scenario("pump-skimmer", overrides), seed=0)


def test_only_approved_purchases_of_the_leaking_mode_expose_a_card(world):
    leaking = world.transactions.filter(merchant=world.truth.breaches["merchants"][0][0])
    exposing = leaking.join(world.truth.exposed, on=["card", "timestamp"])
    assert len(exposing) >= len(world.truth.exposed) > 30
    assert exposing.select("entry_mode", "declined").unique().rows() == [("swipe", False)]


def test_a_counterfeit_is_swiped(world):
    spent = world.truth.frauds.filter(pl.col("amount") > 5, cause="breach")
    assert (spent["entry_mode"] == "swipe").mean() > 0.9


def test_guessed_numbers_stay_in_the_rows_and_are_no_cards(background, world):
    assert background.cards == CARDS
    guessed = world.transactions.filter(pl.col("card").is_between(CARDS, CARDS + GUESSES - 1))
    assert len(guessed) == GUESSES and guessed["declined"].all()


def test_a_victims_card_is_replaced_once_its_fraud_is_reported(world):
    reported = world.truth.frauds.group_by("card").agg(closed=pl.col("reported_at").min()).drop_nulls()
    rows = world.transactions.join(reported, on="card")
    assert len(reported) > 15 and rows.filter(pl.col("timestamp") > pl.col("closed")).is_empty()
    assert world.transactions["card"].n_unique() >= CARDS + GUESSES + len(reported) - 3
