import math

import numpy as np
import pytest
from scipy.optimize import least_squares

from cpc.twin import fitting
from cpc.twin.approximation import approximate_figures
from cpc.twin.distance import HABIT_FIGURES, SOFTENING, distance, misses, targets_of
from cpc.twin.measuring import Measured
from cpc.twin.parameters import Parameters, range_of


def test_the_distance_is_the_documented_formula_and_the_solvers_cost():
    targets = {"cards": 1000, "frauds_per_burst": 3, "llr at 10 victims": 0.5, "only_in_the_profile": 7}
    achieved = {"cards": 1100, "frauds_per_burst": 1.5, "llr at 10 victims": 0.8}
    by_hand = [3 * math.log(1.1), math.log(0.5), 0.3]
    assert misses(targets, achieved) == pytest.approx(by_hand, abs=1e-4)
    solved = least_squares(lambda _: np.array(by_hand), [0], loss="soft_l1", f_scale=SOFTENING)
    assert distance(targets, achieved) == pytest.approx(solved.cost, rel=1e-3)
    assert distance(targets, targets) == 0


def test_a_figure_out_of_reach_does_not_drag_the_fraud_rate_away(profile, monkeypatch):
    """Formulas stand in for the simulator here, and show no bursts however the parameters move."""
    bursts = {"bursts_per_1000_cards": 45, "lone_frauds_per_1000_cards": 15, "frauds_per_1000_transactions": 3.5}
    wanted = profile.profile.model_copy(update={"figures": profile.profile.figures | bursts})
    tried = []

    def measure(parameters, *_):
        figures = targets_of(wanted) | approximate_figures(parameters) | {"bursts_per_1000_cards": 0}
        tried.append(Measured(parameters, figures, {}, []))
        return tried[-1]

    monkeypatch.setattr(fitting, "measure", measure)
    monkeypatch.setattr(fitting, "pilot_habits", lambda *_: {name: wanted.figures[name] for name in HABIT_FIGURES})
    fitted, _ = fitting.fit(Parameters.first_guess(wanted), 0, lambda: None)
    assert fitted == min(tried, key=lambda point: distance(targets_of(wanted), point.figures)).parameters
    assert approximate_figures(fitted)["victims_per_1000_cards"] == pytest.approx(60, rel=0.1)
    for point in tried:
        for name, value in point.parameters.values.items():
            assert range_of(name).least <= value <= range_of(name).most
