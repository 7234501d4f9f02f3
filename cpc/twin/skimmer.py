"""The typical breach, which a twin holds and on which a profile tries the simple methods."""

from datetime import date, timedelta

import numpy as np

from cpc.scenario.settings import Breach
from cpc.twin.document import Curves

START = date(2026, 1, 1)  # of every twin, since a profile holds no date

USUAL_VICTIMS, _LEAK_DAYS, _DELAY_DAYS = 20, 21, 16
_LEAST_USED, _MOST_USED = 0.12, 0.6
_CARDS_PER_PURCHASE = 0.5  # at a large shop, within a leak


def typical_skimmer(days: int, curves: Curves, scale: float = 1) -> Breach:
    """Three weeks at one shop, with an eighth of its cards used about two weeks later: more, where shops are small.

    The portfolio covers so many `days`, and has `scale` times the cards that the profile's `curves` describe.
    """
    start, leak_days = START + timedelta(days // 5), min(_LEAK_DAYS, days // 4 + 1)
    _, large_shop = curves["merchant size"][:3][-1]  # about the 64th largest
    _, larger_shop = curves["merchant size"][0]  # about the 15th
    exposed_share = _CARDS_PER_PURCHASE * scale * leak_days / days
    used = round(float(np.clip(USUAL_VICTIMS / (exposed_share * large_shop), _LEAST_USED, _MOST_USED)), 2)
    return Breach(
        leak_start=start,
        leak_end=start + timedelta(leak_days - 1),
        victims=max(min(USUAL_VICTIMS, round(used * exposed_share * larger_shop)), 1),
        used=used,
        delay_days=min(_DELAY_DAYS, days / 5),
    )
