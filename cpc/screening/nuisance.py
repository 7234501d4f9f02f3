"""A scenario's incidental settings, drawn anew for each world, so that no method gains by fitting one default."""

import math
from typing import Any

from cpc.scenario.settings import MAX_DAYS, Scenario
from cpc.seeds import stream

# Each setting is multiplied by a factor that is log-uniform between 1 / its range and its range. Factors, and not
# fixed ranges, leave a trap its point: a fast breach stays fast, and small towns stay small.
RANGES = {
    "delay": 2.5,
    "delay shape": 3,
    "report delay": 2.5,
    "test lead": 4,
    "towns": 2.5,
    "travel": 2,
    "background rate": 2,
    "share used": 1.5,
    "outlets": 3,
    "thieves' amounts": 2,
}


def varied(scenario: Scenario, seed: int) -> Scenario:
    """The scenario with its nuisance settings drawn from `RANGES`. A breach placed by victims keeps their number."""
    rng = stream(seed, "nuisance")
    factor = {name: math.exp(rng.uniform(-1, 1) * math.log(widest)) for name, widest in RANGES.items()}
    settings = scenario.model_dump()
    merchants, thieves, background = settings["merchants"], settings["thieves"], settings["background"]

    def scale(section: dict[str, Any], key: str, name: str, least: float, most: float) -> None:
        if isinstance(section[key], tuple):
            section[key] = [min(value * factor[name], most) for value in section[key]]
        elif section[key]:  # what is switched off stays off
            section[key] = min(max(section[key] * factor[name], least), most)

    for breach in settings["breaches"]:
        scale(breach, "delay_days", "delay", 0, MAX_DAYS)
        scale(breach, "delay_curve", "delay", 0, MAX_DAYS)
        scale(breach, "delay_shape", "delay shape", 0.1, 1_000)
        if breach["victims"]:
            scale(breach, "used", "share used", 0, 1)
    scale(settings["issuer"], "report_delay_days", "report delay", 0, MAX_DAYS)
    scale(settings["issuer"], "report_delay_curve", "report delay", 0, MAX_DAYS)
    scale(settings["consumers"], "travel", "travel", 0, 1)
    scale(thieves, "test_lead_days", "test lead", 0, MAX_DAYS)
    scale(thieves, "amount_factor", "thieves' amounts", 0, 1_000)
    scale(background, "purchase_rate", "background rate", 0, 1)
    for source in (background, *background["gangs"]):
        scale(source, "yearly_rate", "background rate", 0, 100)
    for spender in (thieves, *settings["breaches"], *background["gangs"]):
        scale(spender, "outlets", "outlets", 1, 100_000)
        spender["outlets"] = spender["outlets"] and round(spender["outlets"])
    if merchants["regions"] > 1:
        named = [item["region_rank"] or 0 for item in (*settings["breaches"], *background["waves"])]
        # Half of the merchants are left over, to be online or to have a pinned share.
        room = min((merchants["count"] - len(scenario.pinned_shares)) // 2, 100_000)
        scale(merchants, "regions", "towns", max([2, *named]), max(room, merchants["regions"]))
        merchants["regions"] = round(merchants["regions"])
    return Scenario.model_validate(settings)
