from datetime import date

import pytest

from cpc.detection.wording import alert_sentence
from cpc.tables import SUSPECTS

ROW = dict.fromkeys(SUSPECTS) | {"kind": "merchant", "merchant": "7"}
ROW |= {"window_start": date(2026, 3, 1), "window_end": date(2026, 3, 9)}


@pytest.mark.parametrize(
    ("probability", "words"),
    [(0.53, "may have leaked"), (0.8, "probably leaked"), (0.95, "very likely leaked"), (0.999, "leaked")],
)
def test_words_match_the_odds(probability, words):
    assert alert_sentence(ROW | {"probability": probability}).startswith(f"Card data {words} at merchant 7")
