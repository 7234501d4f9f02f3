"""The scenario that a set of knobs makes."""

import math
from datetime import date, timedelta
from typing import Any

import numpy as np

from cpc.scenario.settings import Breach, Scenario
from cpc.tables import Array
from cpc.twin.document import rounded
from cpc.twin.knobs import Knobs

Table = dict[str, Any]

_START = date(2026, 1, 1)
_QUARTILES_APART = 1.349  # standard deviations
_VICTIMS = 20
_DESCRIPTION = "A synthetic twin, fitted to a profile. Its one breach is a typical skimmer: edit it freely."


def trial_scenario(knobs: Knobs, scale: float = 1, more_merchants: int = 0) -> Scenario:
    """With no breach, and `scale` times the cards that the figures describe."""
    knob, wanted, patterns = knobs.values, knobs.profile.figures, knobs.profile.patterns
    merchants = _merchants(knobs, scale, more_merchants)
    testing = patterns.get("card testing", {})
    thieves = {name: rounded(knob[name]) for name in ("purchases", "amount_factor")}
    if testing:  # the breach gets test merchants of its own, as it does when planted in the real data
        count = round(testing.get("merchants", 1))
        thieves |= {"tested": min(testing["tested_share"], 1), "test_merchants": count, "shared": False}
        thieves["test_merchant_share"] = rounded(min(testing["traffic_share"] / count, 0.9))
    issuer = {
        "report_delay_days": rounded(knob["report_delay_days"]),
        "missing_merchant": round(max(1 - wanted["share_with_a_merchant"], 0), 3),
        "reissue": patterns.get("closing", {}).get("victims_still_shopping_share", 1) < 0.5,
    }
    return Scenario.model_validate(
        {
            "start": _START,
            "end": _START + timedelta(wanted["days"] - 1),
            "consumers": _consumers(knobs, scale),
            "merchants": merchants,
            "thieves": thieves,
            "background": _background(knobs, merchants["count"], merchants["regions"]),
            "issuer": issuer,
        }
    )


def twin_scenario(knobs: Knobs) -> Scenario:
    """The whole portfolio, with the merchants too small to show in a sample of it, and with one breach."""
    profile, more = knobs.profile, 0
    scale = profile.portfolio_cards / profile.figures["cards"]
    for _ in range(8 * (scale > 1)):
        sizes = _sizes(knobs, np.arange(_merchant_count(knobs) + more) + 1, scale, more)
        seen = -np.expm1(-scale * sizes).sum()
        more = int(np.clip(more + profile.portfolio_merchants - seen, 0, 5e6))
    scenario = trial_scenario(knobs, scale, more)
    large_shop = scale * profile.curves["merchant size"][:3][-1][1]
    return scenario.model_copy(update={"description": _DESCRIPTION, "breaches": (_skimmer(scenario, large_shop),)})


def _skimmer(scenario: Scenario, large_shop: float) -> Breach:
    """Three weeks at one shop, with an eighth of its cards used about two weeks later: more, where shops are small."""
    start, days = scenario.start + timedelta(scenario.days // 5), min(21, scenario.days // 4 + 1)
    exposed = 0.5 * large_shop * days / scenario.days
    used = round(float(np.clip(_VICTIMS / exposed, 0.12, 0.6)), 2)
    return Breach(
        leak_start=start,
        leak_end=start + timedelta(days - 1),
        victims=max(min(_VICTIMS, round(used * exposed)), 1),
        used=used,
        delay_days=min(16, scenario.days / 5),
    )


def _consumers(knobs: Knobs, scale: float) -> Table:
    knob, curves = knobs.values, knobs.profile.curves
    shares = {name: knob[name] for name in ("loyalty", "favouritism", "travel")}
    shares |= {"online_share": knob["online"], "opening": knob["turnover"], "closing": knob["turnover"]}
    rhythms = {f"{name}_rhythm": [share for _, share in curves[f"{name} rhythm"]] for name in ("hourly", "weekly")}
    if knobs.profile.figures["days"] < 7:
        del rhythms["weekly_rhythm"]
    return {
        "count": max(round(scale * knob["consumers"]), 1),
        "favourites": round(knob["favourites"]),
        "distinct_favourites": True,
        **rounded({"daily_rate": knob["daily_rate"], "activity_curve": list(knobs.activity / knobs.activity.mean())}),
        **{name: round(share, 3) for name, share in shares.items()},
        **{name: rhythm for name, rhythm in rhythms.items() if any(rhythm)},
    }


def _merchant_count(knobs: Knobs) -> int:
    return round(max(knobs.values["merchants"], knobs.profile.curves["merchant size"][-1][0] + 1))


def _sizes(knobs: Knobs, at: Array, scale: float, more: int) -> Array:
    """Merchants' sizes by rank, straight on log-log axes between the profile's points."""
    count, smallest = _merchant_count(knobs), knobs.sizes[-1] / 2
    ranks = [1, *(rank for rank, _ in knobs.profile.curves["merchant size"]), count, count + more + 0.5]
    return np.exp(np.interp(np.log(at), np.log(ranks), np.log([*knobs.sizes, smallest, min(smallest, 1 / scale)])))


def _merchants(knobs: Knobs, scale: float, more: int) -> Table:
    knob, wanted, count = knobs.values, knobs.profile.figures, _merchant_count(knobs) + more
    # The generator interpolates by quantile, so it needs more points than the profile has.
    own = [rank for rank, _ in knobs.profile.curves["merchant size"]]
    ranks = np.unique([*own, *np.geomspace(1, count, 24).round()])
    sizes = _sizes(knobs, ranks, scale, more)
    merchants = {
        "count": count,
        "regions": int(np.clip(round(knob["regions"]), 1, max(count // 8, 1))),
        "online_bias": round(knob["online_bias"], 2),
        "size_curve": list(zip(rounded(list((ranks - 0.5) / count), 4), rounded(list(sizes)), strict=True)),
    }
    if "median_amount" in wanted:
        spread = min(math.log(wanted["amount_upper_over_lower_quartile"]) / _QUARTILES_APART, 5)
        amounts = rounded({"median_amount": knob["median_amount"], "amount_spread": spread})
        return merchants | {"categories": [{"name": "all", **amounts}]}
    return merchants


def _background(knobs: Knobs, merchants: int, regions: int) -> Table:
    knob, days, patterns = knobs.values, knobs.profile.figures["days"], knobs.profile.patterns
    # Fraud on a card's own purchases already grows with its activity.
    power = knob["activity_power"] if knob["bursts"] > knob["lone"] else max(knob["activity_power"] - 0.7, 0)
    background = rounded(
        {
            "purchase_rate": min(knob["lone"] / 1_000 / knobs.profile.figures["transactions_per_card"], 1),
            "yearly_rate": min(knob["bursts"] / 1_000 * 365 / days, 100),
            "activity_power": power,
            "card_spread": math.sqrt(math.log(knob["mean_square_risk"])),
            "region_spread": min(patterns.get("towns", {}).get("spread_of_fraud", 0), 5),
        }
    )
    if knob["rogue_frauds"]:
        count = min(round(knob["rogues"]), merchants // 2)
        purchases = knob["rogue_frauds"] / 1_000 / count / knob["rogue_rate"]
        share = min(purchases / (knob["daily_rate"] * min(knob["rogue_days"], days)), 0.5 / count)
        rogue = rounded({"share": share, "rate": knob["rogue_rate"]})
        background["rogues"] = [{"count": count, "days": round(knob["rogue_days"]), **rogue}]
    if risky := patterns.get("risky merchants"):
        count = min(round(risky.get("merchants", 1)), 100, merchants // 4)
        niche = rounded({"share": min(risky["traffic_share"], 0.3) / count, "risk": min(risky["rise"], 1_000)})
        background["niches"] = [niche] * count
    if waves := patterns.get("waves"):
        count, start = (
            min(round(waves["count"]), regions),
            _START + timedelta(waves["share_of_the_period_before"] * days),
        )
        wave = {"start": start, "end": start + timedelta(waves["days"] - 1)}
        share = rounded(min(waves["victims_per_1000_cards"] / 1_000 * regions / count, 1))
        background["waves"] = [
            wave | {"share": share, "region_rank": math.ceil((number + 0.5) * regions / count)}
            for number in range(count)
        ]
    return background
