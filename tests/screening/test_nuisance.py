import numpy as np
import pytest
from scipy import stats

import cpc
from cpc.scenario.catalogue import builtin_names
from cpc.scenario.loading import load_scenario
from cpc.screening.nuisance import RANGES, varied


def test_settings_are_log_uniform_about_the_scenarios_own():
    scenario = load_scenario("pump-skimmer")
    drawn = [varied(scenario, seed) for seed in range(300)]
    for name, setting in {
        "delay": lambda world: world.breaches[0].delay_days,
        "report delay": lambda world: world.issuer.report_delay_days,
        "test lead": lambda world: world.thieves.test_lead_days,
        "towns": lambda world: world.merchants.regions,
        "background rate": lambda world: world.background.gangs[0].yearly_rate,
    }.items():
        powers = np.log([setting(world) / setting(scenario) for world in drawn]) / np.log(RANGES[name])
        assert stats.kstest(powers, stats.uniform(-1, 2).cdf).pvalue > 0.001, name
    assert varied(scenario, 0) == drawn[0]


@pytest.mark.parametrize("name", builtin_names())
def test_every_scenario_keeps_its_breaches_and_switches_nothing_on(name):
    scenario = load_scenario(name)
    for world in (varied(scenario, seed) for seed in range(10)):
        assert [(b.victims, b.leak_start) for b in world.breaches] == [
            (b.victims, b.leak_start) for b in scenario.breaches
        ]
        assert bool(world.background.yearly_rate) == bool(scenario.background.yearly_rate)
        assert (world.merchants.regions > 1) == (scenario.merchants.regions > 1)


def test_screening_varies_worlds_only_when_asked(tmp_path):
    options = {"worlds": 1, "overrides": {"consumers.count": 1000}, "out": tmp_path, "threads": 1}
    plain, drawn = (
        cpc.screen("skimmer", "llr", vary=vary, **options).results["reciprocal_rank"] for vary in (False, True)
    )
    assert not plain.equals(drawn)
