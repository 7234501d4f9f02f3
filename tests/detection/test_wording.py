from datetime import date

import pytest

from cpc.detection.stakes import money
from cpc.detection.wording import alert_sentence, suspect_label
from cpc.tables import SUSPECTS

ROW = dict.fromkeys(SUSPECTS) | {"kind": "merchant", "merchant": "7"}
ROW |= {"window_start": date(2026, 3, 1), "window_end": date(2026, 3, 9)}


@pytest.mark.parametrize(
    ("probability", "words"),
    [(0.53, "may have leaked"), (0.8, "probably leaked"), (0.95, "very likely leaked"), (0.999, "leaked")],
)
def test_words_match_the_odds(probability, words):
    assert alert_sentence(ROW | {"probability": probability}).startswith(f"Card data {words} at merchant 7")


@pytest.mark.parametrize(
    ("amounts", "words"), [({"$": 18282.4}, "$18,282"), ({"EUR": 5, "GBP": 20}, "20 GBP and 5 EUR"), ({"": 7}, "7")]
)
def test_a_currencys_sign_comes_before_the_amount_and_its_code_after(amounts, words):
    assert money(amounts) == words


def test_a_label_sorts_terminals_and_does_not_call_spellings_ids():
    row = {"kind": "terminal", "merchant": "PINE*1K", "merchants": ["PINE*1K", "PINE*2D"], "name": "Pine"}
    assert suspect_label(row | {"terminals": ["10", "9"]}) == "Pine (in 2 spellings), terminals 9 and 10"
