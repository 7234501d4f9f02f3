"""The settings that calibration turns, and which figure each one answers to."""

from dataclasses import dataclass

import numpy as np

from cpc.tables import Array
from cpc.twin.document import Curves, Figures, Profile
from cpc.twin.spending import LARGEST_MERCHANTS

# Each knob: its figure, and its range. The figure grows about in proportion to the knob.
_PROPORTIONAL = {
    "consumers": ("cards", 1, 1e8),
    "daily_rate": ("transactions_per_card", 1e-4, 1_000),
    "merchants": ("merchants", 2 * LARGEST_MERCHANTS, 1e7),
    "median_amount": ("median_amount", 0.01, 1e9),
    "amount_factor": ("median_fraud_amount", 0.05, 100),
    "report_delay_days": ("median_days_to_report", 0.01, 1_000),
    "purchases": ("frauds_per_burst", 1.5, 100),
    "mean_square_risk": ("repeat_victims_per_1000_cards", 1, 50),
    "rogues": ("rogue_merchants", 1, 1e5),
    "rogue_days": ("rogue_days", 1, 3_000),
    "rogue_rate": ("rogue_fraud_rate", 0.05, 1),
    "rogue_frauds": ("rogue_frauds_per_1000_cards", 1e-6, 1e6),
}
# Each knob: its figure, how far it moves for each unit that the figure is short, and its upper limit.
_ADDITIVE = {
    "lone": ("lone_frauds_per_1000_cards", 1, 1e6),
    "bursts": ("bursts_per_1000_cards", 1, 1e6),
    "activity_power": ("share_of_victims_with_busy_cards", 3, 3),
    "turnover": ("share_of_days_open", -1, 1),
}
_UNLESS_MEASURED = {"purchases": 2.5, "rogues": 1, "rogue_days": 28, "rogue_rate": 0.5}
_FIRST = {
    "amount_factor": 2,
    "activity_power": 0.7,
    "mean_square_risk": 1,
    "turnover": 0,
    "favourites": 8,
    "loyalty": 0.2,
}


@dataclass(frozen=True)
class Knobs:
    profile: Profile
    values: dict[str, float]
    activity: Array
    sizes: Array  # of the largest merchant, then of those at the profile's ranks

    @classmethod
    def first_guess(cls, profile: Profile) -> Knobs:
        wanted, towns = profile.figures, profile.patterns.get("towns", {})
        values = {
            knob: wanted.get(figure, _UNLESS_MEASURED.get(knob, 0))
            for knob, (figure, _, _) in (_PROPORTIONAL | _ADDITIVE).items()
        }
        values |= _FIRST | {
            "daily_rate": wanted["transactions_per_card"] / wanted["days"],
            "regions": towns.get("count", 1),
            "online": min(towns.get("share_at_merchants_of_no_town", 0), 0.9),
            "travel": min(towns.get("share_away_from_home", 0), 0.9),
            "favouritism": 0.5,
            "online_bias": 0.5,
        }
        if not values["lone"] + values["bursts"]:  # too few victims to tell their kinds apart, or to tell anything
            values["lone"] = wanted.get("victims_per_1000_cards", 5)
        sizes = [size for _, size in profile.curves["merchant size"]]
        return cls(profile, values, np.array(profile.curves["card activity"])[:, 1], np.array([2 * sizes[0], *sizes]))

    def turned(self, **values: float) -> Knobs:
        return Knobs(self.profile, self.values | values, self.activity, self.sizes)

    def corrected(self, got: Figures, curves: Curves, pace: float) -> Knobs:
        """Each knob moved by `pace` of the way to where its figure would be right."""
        wanted, values = self.profile.figures, dict(self.values)

        # A count that was too small to show is about zero. Any other figure that is missing says nothing.
        got = {figure: 0.0 for figure in wanted if figure.endswith("per_1000_cards")} | got
        for knob, (figure, least, most) in _PROPORTIONAL.items():
            if figure in wanted and figure in got:
                values[knob] = float(np.clip(values[knob] * _ratio(wanted[figure], got[figure]) ** pace, least, most))
        for knob, (figure, gain, most) in self._additive():
            if figure in wanted and figure in got:
                values[knob] = float(np.clip(values[knob] + pace * gain * (wanted[figure] - got[figure]), 0, most))

        target, seen = (np.array(source["card activity"])[:, 1] for source in (self.profile.curves, curves))
        activity = np.sort(self.activity * (target / seen * seen.mean() / target.mean()) ** (pace / 2))
        (ranks, target), (seen_ranks, seen) = (
            np.log(source["merchant size"] or self.profile.curves["merchant size"]).T
            for source in (self.profile.curves, curves)
        )
        change = np.exp(pace * np.clip(target - np.interp(ranks, seen_ranks, seen), -0.5, 0.5))
        odds = (share / (1.001 - share) for share in (wanted["top_10_merchants_share"], got["top_10_merchants_share"]))
        sizes = self.sizes * np.array([_ratio(*odds) ** (1.6 * pace), *change])
        return Knobs(self.profile, values, activity, np.maximum.accumulate(sizes[::-1])[::-1])

    def _additive(self) -> list[tuple[str, tuple[str, float, float]]]:
        """Where a kind of episode was too rare to describe, its knob makes up the victims instead."""
        rules: dict[str, tuple[str, float, float]] = dict(_ADDITIVE)
        for knob in [knob for knob in ("lone", "bursts") if rules[knob][0] not in self.profile.figures][:1]:
            rules[knob] = ("victims_per_1000_cards", 0.5, 1e6)
        return list(rules.items())


def _ratio(wanted: float, got: float) -> float:
    return float(np.clip(wanted / max(got, 1e-9), 0.5, 2))
