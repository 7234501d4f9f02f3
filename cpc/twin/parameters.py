"""The parameters that calibration fits: their bounds, and a first guess read straight from the profile."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpc.tables import Array
from cpc.twin.document import LARGEST_MERCHANTS, LEAST_CARDS, Figures, Profile

_USUAL_DELAY_DAYS = 5  # from a fraud to its report, where cards are closed and the profile doesn't say when
_USUAL_PURCHASES = 2.5  # by a thief with one card
_GUESSED_VICTIMS = 5  # per 1,000 cards at most, where the profile has too few to describe
FRAUDS_PER_ROGUE_VICTIM = 2


class Range(NamedTuple):
    """The solver moves a parameter along log(value + offset), in units of `step`."""

    least: float
    most: float
    step: float = 0.35
    offset: float = 0

    def position(self, value: float) -> float:
        return math.log(min(max(value, self.least), self.most) + self.offset) / self.step

    def value(self, position: float) -> float:
        return min(max(math.exp(position * self.step) - self.offset, self.least), self.most)


# Where cards shop. Each of these moves all four figures of habit.
HABITS = {
    "regions": Range(1, 2_000, 0.4),
    "online": Range(0, 0.9, 0.06, offset=1),
    "travel": Range(0, 0.9, 0.06, offset=1),
    "favourites": Range(1, 200, 0.5),
    "loyalty": Range(0, 0.98, 0.07, offset=1),
    "favouritism": Range(0, 1, 0.17, offset=1),
    "online_bias": Range(0, 3, 0.3, offset=1),
}
WHOLE_NUMBERS = ("regions", "favourites")
# Rates of fraud are per 1,000 cards over the whole period.
_OTHERS = {
    "consumers": Range(1, 1e8),
    "purchases_per_consumer": Range(0.01, 1e5),
    "quiet_power": Range(0.2, 3),  # stretches the activity curve below its median
    "busy_power": Range(0.2, 3),  # and above it
    "turnover": Range(0, 1, 0.1, offset=1),
    "merchants": Range(2 * LARGEST_MERCHANTS, 1e7),
    "median_amount": Range(0.01, 1e9),
    "amount_factor": Range(0.05, 100),
    "report_delay_days": Range(0.01, 1_000),
    "thefts": Range(0, 1e5, offset=2),  # a thief gets the card and makes further purchases
    "own_purchase_frauds": Range(0, 1e6, offset=2),  # one of the cardholder's purchases is claimed as fraud
    "purchases_per_theft": Range(1, 50),
    "mean_square_risk": Range(1, 20),
    "activity_power": Range(0, 3, 0.25, offset=1),
    "rogue_frauds": Range(0, 1e6, offset=2),
    "rogues": Range(1, 1e5),
    "rogue_days": Range(1, 3_000),
    "rogue_rate": Range(0.05, 1),
}
_SIZE = Range(1e-3, 1e9)


def range_of(name: str) -> Range:
    return HABITS.get(name) or _OTHERS.get(name) or _SIZE


class InnocentMerchant(NamedTuple):
    """A merchant that leaked nothing, but whose customers see enough fraud to mislead the simple methods."""

    share: float  # of all purchases
    days: int
    rate: float  # the share of its purchases in those days that are followed by a fraud
    victims_per_1000_cards: float


@dataclass(frozen=True)
class Parameters:
    """With the profile's patterns, which are taken as measured, these make a whole scenario."""

    profile: Profile
    values: dict[str, float]
    innocent: InnocentMerchant | None = None

    @classmethod
    def first_guess(cls, profile: Profile) -> Parameters:
        wanted, towns = profile.figures, profile.patterns.get("towns", {})
        modes = profile.patterns.get("entry modes", {})
        online = modes.get("online", 0) + modes.get("stored", 0) or towns.get("share_at_merchants_of_no_town", 0)
        sizes = [size for _, size in profile.curves["merchant size"]]
        values = {
            "regions": round(towns.get("count", 1)),
            "online": online,
            "travel": towns.get("share_away_from_home", 0),
            "favourites": 8,
            "loyalty": 0.2,
            "favouritism": 0.5,
            "online_bias": 0.5,
            "consumers": wanted["cards"],
            "purchases_per_consumer": wanted["transactions_per_card"],
            "quiet_power": 1,
            "busy_power": 1,
            "turnover": 0,
            "merchants": wanted["merchants"],
            "median_amount": wanted.get("median_amount", 1),
            **{f"size {number}": size for number, size in enumerate([2 * sizes[0], *sizes])},
            **_fraud(profile),
        }
        return cls(profile, {name: float(np.clip(value, *range_of(name)[:2])) for name, value in values.items()})

    def changed(self, **values: float) -> Parameters:
        return Parameters(self.profile, self.values | values, self.innocent)

    @property
    def activity(self) -> Array:
        """Cards' activity at even quantiles, relative to the mean."""
        curve = np.array(self.profile.curves["card activity"])[:, 1]
        relative = curve / curve[len(curve) // 2]
        stretched = relative ** np.where(relative < 1, self.values["quiet_power"], self.values["busy_power"])
        return stretched / stretched.mean()

    @property
    def merchant_count(self) -> float:
        return max(self.values["merchants"], self.profile.curves["merchant size"][-1][0] + 1)

    def sizes_at(self, ranks: Array, more: int = 0, least: float = np.inf) -> Array:
        """Merchants' relative sizes, straight on log-log axes between the profile's points.

        The curve goes on over `more` merchants, which are too small to show in the profile's sample, down to `least`.
        """
        known = [1, *(rank for rank, _ in self.profile.curves["merchant size"])]
        sizes = sorted((self.values[f"size {number}"] for number in range(len(known))), reverse=True)
        sizes += [sizes[-1] / 2, min(sizes[-1] / 2, least)]
        known += [self.merchant_count, self.merchant_count + more + 0.5]
        return np.exp(np.interp(np.log(ranks), np.log(known), np.log(sizes)))


def closes_cards(profile: Profile) -> bool:
    return profile.patterns.get("closing", {}).get("victims_still_shopping_share", 1) < 0.5


def thefts_in_patterns(profile: Profile) -> float:
    """Per 1,000 cards: those of waves and BIN attacks, which are not fitted."""
    return sum(profile.patterns.get(name, {}).get("victims_per_1000_cards", 0) for name in ("waves", "BIN attacks"))


def _fraud(profile: Profile) -> Figures:
    wanted = profile.figures
    rogue_frauds = wanted.get("rogue_frauds_per_1000_cards", 0)
    too_few_to_show = 1_000 * LEAST_CARDS / 2 / wanted["cards"]
    victims = wanted.get("victims_per_1000_cards", min(too_few_to_show, _GUESSED_VICTIMS))
    lone, bursts = wanted.get("lone_frauds_per_1000_cards", 0), wanted.get("bursts_per_1000_cards", 0)
    episodes = max(lone + bursts, victims - rogue_frauds / FRAUDS_PER_ROGUE_VICTIM, 0.1 * victims)
    purchases, own_purchase_frauds = _USUAL_PURCHASES, 0.0
    if "frauds_per_1000_transactions" in wanted:
        frauds = wanted["frauds_per_1000_transactions"] * wanted["transactions_per_card"] - rogue_frauds
        purchases = frauds / episodes
    if bursts and lone > bursts:  # more lone frauds than thieves with bursts of that length would leave
        own_purchase_frauds = (lone - bursts) * min(wanted["frauds_per_burst"] - 2, 1)
        purchases = (frauds - own_purchase_frauds) / (episodes - own_purchase_frauds)
    until_closed = profile.patterns.get("closing", {}).get("median_days_until_last_use") or _USUAL_DELAY_DAYS
    return {
        "thefts": episodes - own_purchase_frauds - thefts_in_patterns(profile),
        "own_purchase_frauds": own_purchase_frauds,
        "purchases_per_theft": purchases,
        "mean_square_risk": 1,
        "activity_power": 0.6,
        "amount_factor": wanted.get("median_fraud_amount", 2 * wanted.get("median_amount", 1))
        / wanted.get("median_amount", 1),
        "report_delay_days": wanted.get("median_days_to_report", until_closed),
        "rogue_frauds": rogue_frauds,
        "rogues": wanted.get("rogue_merchants", 1),
        "rogue_days": wanted.get("rogue_days", 28),
        "rogue_rate": wanted.get("rogue_fraud_rate", 0.5),
    }
