import numpy as np
import pytest

from cpc.screening.racing import Race


@pytest.mark.parametrize(
    "rates", [np.linspace(0.3, 0.9, 10), [0.8, 0.72, 0.7, 0.7, 0.65, 0.6, 0.5, 0.4, 0.2, 0.1], [0.6] + [0.45] * 9]
)
def test_a_race_picks_a_near_best_with_under_half_the_evaluations(rates):
    rng, good, evaluations, limit = np.random.default_rng(0), [], [], 400
    for _ in range(60):
        race, spent = Race(10, 0.95, rng), 0
        while race.worlds < limit and not race.decided:
            for candidate in [pick for _ in range(4) for pick in race.entrants()]:
                race.record(candidate, float(rng.random() < rates[candidate]))
                spent += 1
        good.append(rates[race.standing()[0]] >= max(rates) - 0.05)
        evaluations.append(spent)
    assert np.mean(good) >= 0.95
    assert max(evaluations) <= 10 * limit / 2
