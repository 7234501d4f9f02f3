"""The settings that calibration turns, the scenario that they make, and which figure each one answers to."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

from cpc.scenario.settings import Scenario
from cpc.tables import Array
from cpc.twin.document import Curves, Figures, Profile, rounded
from cpc.twin.spending import HIDDEN_MERCHANTS

_START = date(2026, 1, 1)
_QUARTILES_APART = 1.349  # standard deviations
# Each knob: its figure, and its range. The figure grows about in proportion to the knob.
_PROPORTIONAL = {
    "consumers": ("cards", 1, 1e8),
    "daily_rate": ("transactions_per_card", 1e-4, 1_000),
    "merchants": ("merchants", 2 * HIDDEN_MERCHANTS, 1e7),
    "median_amount": ("median_amount", 0.01, 1e9),
    "amount_factor": ("median_fraud_amount", 0.05, 100),
    "report_delay_days": ("median_days_to_report", 0.01, 1_000),
    "purchases": ("frauds_per_burst", 1.5, 100),
    "rogues": ("rogue_merchants", 1, 1e5),
    "rogue_days": ("rogue_days", 1, 3_000),
    "rogue_rate": ("rogue_fraud_rate", 0.05, 1),
    "rogue_size": ("rogue_frauds_per_1000_cards", 1e-3, 1e3),
    "tested": ("tested_share", 0.01, 1),
}


@dataclass(frozen=True)
class Knobs:
    profile: Profile
    values: dict[str, float]
    activity: Array
    sizes: Array  # of the largest merchant, then of those at the profile's ranks

    @classmethod
    def first_guess(cls, profile: Profile) -> "Knobs":
        wanted = profile.figures
        values = {knob: wanted.get(figure, 0) for knob, (figure, _, _) in _PROPORTIONAL.items()}
        values |= {"daily_rate": wanted["transactions_per_card"] / wanted["days"], "amount_factor": 2, "rogue_size": 1}
        values |= {"purchases": wanted.get("frauds_per_burst", 2.5), "activity_power": 0.7, "turnover": 0}
        values |= {
            "lone": wanted.get("lone_frauds_per_1000_cards", 0),
            "bursts": wanted.get("bursts_per_1000_cards", 0),
        }
        if not values["lone"] + values["bursts"]:  # too few victims to tell their kinds apart, or to tell anything
            values["lone"] = wanted.get("victims_per_1000_cards", 5)
        towns = wanted["overlap_of_fellow_customers"] / max(wanted["overlap_of_any_two_cards"], 1e-4)
        values |= {
            "regions": max(towns, 1) ** 1.2,
            "online": 0.02,
            "favourites": 8,
            "loyalty": 0.2,
            "favouritism": 0.5,
            "online_bias": 0.5,
        }
        sizes = [size for _, size in profile.curves["merchant size"]]
        return cls(profile, values, np.array(profile.curves["card activity"])[:, 1], np.array([2 * sizes[0], *sizes]))

    def turned(self, **values: float) -> "Knobs":
        return Knobs(self.profile, self.values | values, self.activity, self.sizes)

    def corrected(self, got: Figures, curves: Curves, pace: float) -> "Knobs":
        """Each knob moved by `pace` of the way to where its figure would be right."""
        wanted, values = self.profile.figures, dict(self.values)

        def ratio(figure: str) -> float:
            return (
                float(np.clip(wanted[figure] / max(got.get(figure, 0), 1e-9), 0.5, 2)) ** pace
                if figure in wanted
                else 1
            )

        def gap(figure: str) -> float:
            return pace * (wanted[figure] - got.get(figure, 0)) if figure in wanted and figure in got else 0

        for knob, (figure, least, most) in _PROPORTIONAL.items():
            if figure in wanted:
                others = ratio("rogue_merchants") if knob == "rogue_size" else 1
                values[knob] = float(np.clip(values[knob] * ratio(figure) / others, least, most))
        for knob, figure in (("lone", "lone_frauds_per_1000_cards"), ("bursts", "bursts_per_1000_cards")):
            values[knob] = max(values[knob] + gap(figure), 0)
        values["activity_power"] = float(
            np.clip(values["activity_power"] + 3 * gap("share_of_victims_with_busy_cards"), 0, 3)
        )
        values["turnover"] = float(np.clip(values["turnover"] - gap("share_of_days_open"), 0, 1))

        target, seen = (np.array(source["card activity"])[:, 1] for source in (self.profile.curves, curves))
        activity = np.sort(self.activity * (target / seen * seen.mean() / target.mean()) ** (pace / 2))
        (ranks, target), (seen_ranks, seen) = (
            np.log(source["merchant size"]).T for source in (self.profile.curves, curves)
        )
        change = np.exp(pace * np.clip(target - np.interp(ranks, seen_ranks, seen), -0.5, 0.5))
        sizes = self.sizes * np.array([ratio("top_10_merchants_share") ** 2, *change])
        return Knobs(self.profile, values, activity, np.maximum.accumulate(sizes[::-1])[::-1])

    def scenario(self, consumers: float | None = None) -> Scenario:
        """With no breach."""
        knob, wanted, curves = self.values, self.profile.figures, self.profile.curves
        count = round(max(knob["merchants"], curves["merchant size"][-1][0] + 1))
        ranks = np.array([1, *(rank for rank, _ in curves["merchant size"]), count])
        # The generator interpolates by quantile, so points are added to keep the curve straight on log-log axes.
        dense = np.unique(np.concatenate([ranks, np.geomspace(1, count, 24).round()]))
        sizes = np.exp(np.interp(np.log(dense), np.log(ranks), np.log([*self.sizes, self.sizes[-1] * 0.5])))
        rows_each = knob["daily_rate"] * wanted["days"]
        settings: dict[str, Any] = {
            "consumers": {
                "daily_rate": knob["daily_rate"],
                "activity_curve": list(self.activity / self.activity.mean()),
                "loyalty": knob["loyalty"],
                "favouritism": knob["favouritism"],
                "online_share": knob["online"],
                "opening": knob["turnover"],
                "closing": knob["turnover"],
                **{f"{name}_rhythm": [share for _, share in curves[f"{name} rhythm"]] for name in ("hourly", "weekly")},
            },
            "merchants": {"online_bias": knob["online_bias"]},
            "thieves": {
                "purchases": knob["purchases"],
                "amount_factor": knob["amount_factor"],
                "tested": knob["tested"],
            },
            "background": {
                "purchase_rate": min(knob["lone"] / 1_000 / rows_each, 1),
                "yearly_rate": min(knob["bursts"] / 1_000 * 365 / wanted["days"], 100),
                "activity_power": knob["activity_power"]
                if knob["bursts"] > knob["lone"]
                else max(knob["activity_power"] - 0.7, 0),
            },
            "issuer": {
                "report_delay_days": knob["report_delay_days"],
                "missing_merchant": max(1 - wanted["share_with_a_merchant"], 0),
            },
        }
        settings = rounded(settings)
        settings["consumers"] = {
            name: value for name, value in settings["consumers"].items() if np.any(value) or "rhythm" not in name
        }
        settings["consumers"] |= {
            "count": max(round(consumers or knob["consumers"]), 1),
            "favourites": round(knob["favourites"]),
        }
        settings["merchants"] |= {
            "count": count,
            "regions": int(np.clip(round(knob["regions"]), 1, max(count // 8, 1))),
            "size_curve": [
                (round((rank - 0.5) / count, 7), rounded(size)) for rank, size in zip(dense, sizes, strict=True)
            ],
        }
        settings["thieves"]["test_merchants"] = round(wanted.get("testing_merchants", 3))
        settings["issuer"]["reissue"] = wanted.get("victims_still_shopping_share", 1) < 0.5
        if "median_amount" in wanted:
            spread = min(math.log(wanted["amount_upper_over_lower_quartile"]) / _QUARTILES_APART, 5)
            settings["merchants"]["categories"] = [
                {"name": "all", **rounded({"median_amount": knob["median_amount"], "amount_spread": spread})}
            ]
        if "rogue_merchants" in wanted:
            rogues = min(round(knob["rogues"]), count // 2)
            frauds_each = wanted["rogue_frauds_per_1000_cards"] / 1_000 / wanted["rogue_merchants"]
            share = (
                knob["rogue_size"]
                * frauds_each
                / (knob["daily_rate"] * wanted["rogue_days"] * wanted["rogue_fraud_rate"])
            )
            rogue = rounded({"share": min(share, 0.5 / rogues), "rate": knob["rogue_rate"]})
            settings["background"]["rogues"] = [{"count": rogues, "days": round(knob["rogue_days"]), **rogue}]
        return Scenario(start=_START, end=_START + timedelta(wanted["days"] - 1), **settings)
