"""The scenario that some parameters make, together with the patterns of their profile."""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from cpc.scenario.settings import MAX_GUESSES, MAX_NAMED_MERCHANTS, ONLINE_MODES, Scenario
from cpc.simulation.entry_modes import MODES
from cpc.simulation.issuer import MAX_CARDS_PER_CONSUMER
from cpc.twin.document import Figures, Profile, rounded
from cpc.twin.parameters import Parameters, closes_cards
from cpc.twin.skimmer import START, typical_skimmer

Table = dict[str, Any]

_DESCRIPTION = "A synthetic twin, fitted to a profile. Its one breach is a typical skimmer: edit it freely."
_QUARTILES_APART = 1.349  # standard deviations
_CURVE_POINTS = 24
_LEAST_ONLINE = 0.005  # of purchases, where some fraud needs web shops
_OUTLETS_PER_GANG, _MOST_GANGS, _GANG_DAYS = 6, 30, 28  # the last, where the profile withholds it
_MOST_OUTLETS = 5_000
_INNOCENT_DELAY_DAYS = 2
_LEAST_GUESSES = 100  # fewer numbers that are never approved may have been mistyped
_UNSHOWN_VICTIMS = 2
_GUESSES_APPROVED, _GUESSES_USED = 0.3, 0.6


def twin_scenario(parameters: Parameters) -> Scenario:
    """The whole portfolio, with the merchants too small to show in a sample of it, and with one breach."""
    profile, more = parameters.profile, 0
    scale = profile.portfolio_cards / profile.figures["cards"]
    if scale > 1:
        for _ in range(8):  # adds merchants until as many are seen as the portfolio has
            sizes = parameters.sizes_at(np.arange(round(parameters.merchant_count) + more) + 1, more, 1 / scale)
            seen = -np.expm1(-scale * sizes).sum()
            more = int(np.clip(more + profile.portfolio_merchants - seen, 0, 5e6))
    scenario = Scenario.model_validate(_with_columns(_settings(parameters, scale, more), profile))
    breach = typical_skimmer(scenario.days, profile.curves, scale)
    return scenario.model_copy(update={"description": _DESCRIPTION, "breaches": (breach,)})


def sample_scenario(parameters: Parameters) -> Scenario:
    """The twin with no breach, and with only as many cards as the profile's figures describe."""
    return Scenario.model_validate(_with_columns(_settings(parameters, 1, 0), parameters.profile))


def plain_scenario(parameters: Parameters, scale: float = 1) -> Scenario:
    """The same with `scale` times those cards, and without the columns that move no figure."""
    return Scenario.model_validate(_settings(parameters, scale, 0))


def _settings(parameters: Parameters, scale: float, more_merchants: int) -> Table:
    profile = parameters.profile
    merchants, consumers = _merchants(parameters, scale, more_merchants), _consumers(parameters, scale)
    background = _standing_fraud(parameters) | _pattern_fraud(parameters, merchants, consumers["count"])
    if background["bin_attacks"] or any(gang["fraud"] == "online" for gang in background["gangs"]):
        consumers["online_share"] = max(consumers["online_share"], _LEAST_ONLINE)
    split = profile.patterns.get("split ids", {})
    if "several_at_once" in split:  # the simulator deals a shop's terminals to its ids
        merchants["terminals"] = max(round(profile.patterns.get("terminals", {}).get("at_a_large_shop", 0)), 3)
    return {
        "start": START,
        "end": START + timedelta(profile.figures["days"] - 1),
        "consumers": consumers,
        "merchants": merchants,
        "identity": {"several_ids": split.get("several_at_once", 0), "new_ids": split.get("replaced", 0)},
        "thieves": _thieves(parameters),
        "background": background,
        "issuer": _issuer(parameters),
    }


def _consumers(parameters: Parameters, scale: float) -> Table:
    value, curves, days = parameters.values, parameters.profile.curves, parameters.profile.figures["days"]
    shares = {name: value[name] for name in ("loyalty", "favouritism", "travel")}
    shares |= {"online_share": value["online"], "opening": value["turnover"], "closing": value["turnover"]}
    rhythms = {f"{name}_rhythm": [share for _, share in curves[f"{name} rhythm"]] for name in ("hourly", "weekly")}
    if days < 7:
        del rhythms["weekly_rhythm"]
    return {
        "count": max(round(scale * value["consumers"]), 1),
        "daily_rate": rounded(min(value["purchases_per_consumer"] / days, 1_000)),
        "activity_curve": rounded(list(parameters.activity)),
        "favourites": round(value["favourites"]),
        "distinct_favourites": True,
        **{name: round(share, 3) for name, share in shares.items()},
        **{name: rhythm for name, rhythm in rhythms.items() if any(rhythm)},
    }


def _merchants(parameters: Parameters, scale: float, more: int) -> Table:
    value, wanted, count = parameters.values, parameters.profile.figures, round(parameters.merchant_count) + more
    # The generator interpolates by quantile, so it needs more points than the profile has.
    own = [rank for rank, _ in parameters.profile.curves["merchant size"]]
    ranks = np.unique([*own, *np.geomspace(1, count, _CURVE_POINTS).round()])
    sizes = parameters.sizes_at(ranks, more, 1 / scale)
    # The profile counts ids. A shop with several at once has 2.5 on average.
    split = parameters.profile.patterns.get("split ids", {})
    shops = round(count / (1 + 1.5 * split.get("several_at_once", 0)) / (1 + split.get("replaced", 0)))
    merchants = {
        "count": shops,
        "regions": int(np.clip(round(value["regions"]), 1, max(shops // 8, 1))),
        "online_bias": round(value["online_bias"], 2),
        "size_curve": list(zip(rounded(list((ranks - 0.5) / count), 4), rounded(list(sizes)), strict=True)),
    }
    if "median_amount" in wanted:
        spread = min(math.log(wanted["amount_upper_over_lower_quartile"]) / _QUARTILES_APART, 5)
        amounts = rounded({"median_amount": value["median_amount"], "amount_spread": spread})
        return merchants | {"categories": [{"name": "all", **amounts}]}
    return merchants


def _thieves(parameters: Parameters) -> Table:
    value, testing = parameters.values, parameters.profile.patterns.get("card testing")
    thieves = {
        "purchases": rounded(value["purchases_per_theft"]),
        "amount_factor": rounded(value["amount_factor"]),
        "outlets": _outlets(parameters),
        "shared": False,  # the breach gets outlets and test merchants of its own, as when planted in the real data
    }
    if testing:
        count = round(testing.get("merchants", 1))
        thieves |= {
            "tested": min(testing["tested_share"], 1),
            "test_claimed": testing.get("disputed_share", 0),
            "test_merchants": count,
            "test_merchant_share": rounded(float(np.clip(testing["traffic_share"] / count, 1e-9, 0.9))),
        }
    return thieves


def _outlets(parameters: Parameters) -> int:
    """Two frauds at n outlets, drawn by traffic, are at one merchant with the chance 1/n + sum(share²)."""
    effective = parameters.profile.patterns.get("outlets", {}).get("effective_count", 100)
    ranks = np.arange(1, min(parameters.merchant_count, _MOST_OUTLETS) + 1)
    figures = parameters.profile.figures
    shares = parameters.sizes_at(ranks) / (figures["cards"] * figures["transactions_per_card"])
    return round(1 / max(1 / effective - float(shares @ shares), 1 / _MOST_OUTLETS))


def _issuer(parameters: Parameters) -> Table:
    profile, hidden = parameters.profile, []
    reissue, has_dates = closes_cards(profile), "median_days_to_report" in profile.figures
    if profile.columns is not None:
        hidden += [name for name in ("region", "category", "online") if name not in profile.columns]
    if reissue and not has_dates:  # a card that closed at its first fraud could have no second one
        hidden.append("reported_at")
    if "terminals" not in profile.patterns and "several_at_once" in profile.patterns.get("split ids", {}):
        hidden.append("terminal")
    return {
        "report_delay_days": rounded(parameters.values["report_delay_days"]) if reissue or has_dates else 0,
        "missing_merchant": round(max(1 - profile.figures["share_with_a_merchant"], 0), 3),
        "reissue": reissue,
        "hidden_columns": hidden,
    }


def _standing_fraud(parameters: Parameters) -> Table:
    """The thefts are dealt to short-lived gangs first, and the rest to the kinds of fraud."""
    value, patterns, wanted = parameters.values, parameters.profile.patterns, parameters.profile.figures
    yearly_rate = min(value["thefts"] / 1_000 * 365 / wanted["days"], 100)
    kinds, gangs = _shares_of_kinds(patterns.get("kinds of fraud", {})) or {"any": 1}, []
    if short_lived := patterns.get("gangs"):
        outlets = short_lived.get("outlets", 2)
        count = int(np.clip(round(outlets / _OUTLETS_PER_GANG), 1, _MOST_GANGS))
        own_kinds, share = _shares_of_kinds(short_lived) or kinds, short_lived["share_of_victims"]
        usual_kind = max(own_kinds, key=lambda kind: own_kinds[kind])
        gangs.append(
            {
                "fraud": usual_kind,
                "yearly_rate": rounded(yearly_rate * share),
                "count": count,
                "outlets": max(round(outlets / count), 1),
                "days": max(round(short_lived.get("days", _GANG_DAYS)), 1),
            }
        )
        kinds = _remaining(kinds, usual_kind, share)
    for kind in ("online", "counterfeit"):
        if share := kinds.get(kind, 0):
            outlets = max(round(share / sum(kinds.values()) * _outlets(parameters)), 1)
            gangs.append({"fraud": kind, "yearly_rate": rounded(yearly_rate * share), "outlets": outlets})
    rates = {
        "purchase_rate": min(value["own_purchase_frauds"] / 1_000 / wanted["transactions_per_card"], 1),
        "yearly_rate": yearly_rate * kinds.get("any", 0),
        "activity_power": round(value["activity_power"], 2),
        "card_spread": round(math.sqrt(math.log(value["mean_square_risk"])), 2),
        "region_spread": min(patterns.get("towns", {}).get("spread_of_fraud", 0), 5),
    }
    return rounded(rates) | {"gangs": gangs}


def _shares_of_kinds(shown: Figures) -> Figures:
    """By the scenario's word for each kind. A thief who has the card itself pays as its holder would."""
    words = {"online_share": "online", "swiped_share": "counterfeit", "chip_or_contactless_share": "any"}
    shares = {kind: shown[name] for name, kind in words.items() if name in shown}
    if not shares:
        return {}
    # The kinds with too few victims to be shown share what is left equally.
    withheld, left = [kind for kind in words.values() if kind not in shares], 1 - sum(shares.values())
    if left > 0:
        shares |= {kind: left / len(withheld) for kind in withheld}
    return {kind: share / sum(shares.values()) for kind, share in shares.items()}


def _remaining(kinds: Figures, taken_from: str, taken: float) -> Figures:
    """The shares of all thefts that are left to each kind. If one has too few to give, the others give the rest."""
    left = kinds | {taken_from: max(kinds.get(taken_from, 0) - taken, 0)}
    return {kind: share * (1 - taken) / sum(left.values()) for kind, share in left.items() if share}


def _pattern_fraud(parameters: Parameters, merchants: Table, cards: int) -> Table:
    profile, niches = parameters.profile, []
    if risky := profile.patterns.get("risky merchants"):
        count = min(round(risky.get("merchants", 1)), 100, merchants["count"] // 4)
        niche = rounded({"share": min(risky["traffic_share"], 0.3) / count, "risk": min(risky["rise"], 1_000)})
        niches = [niche] * count
    return {
        "niches": niches,
        "rogues": _rogues(parameters, merchants["count"]),
        "waves": _waves(profile, merchants["regions"]),
        "bin_attacks": _bin_attacks(profile, cards),
    }


def _rogues(parameters: Parameters, merchants: int) -> list[Table]:
    value, days, rogues = parameters.values, parameters.profile.figures["days"], []
    if "rogue_frauds_per_1000_cards" in parameters.profile.figures and value["rogue_frauds"]:
        count = min(round(value["rogues"]), merchants // 2)
        purchases_per_card = value["rogue_frauds"] / 1_000 / count / value["rogue_rate"]
        while_cheating = value["purchases_per_consumer"] * min(value["rogue_days"] / days, 1)
        rogue = rounded({"share": min(purchases_per_card / while_cheating, 0.4 / count), "rate": value["rogue_rate"]})
        rogues.append({"count": count, "days": round(value["rogue_days"]), **rogue})
    if innocent := parameters.innocent:
        rogue = rounded({"share": innocent.share, "rate": innocent.rate})
        rogues.append({"days": innocent.days, "delay_days": _INNOCENT_DELAY_DAYS, **rogue})
    return rogues


def _waves(profile: Profile, regions: int) -> list[Table]:
    if not (waves := profile.patterns.get("waves")):
        return []
    count = min(round(waves["count"]), regions)
    start = START + timedelta(waves["share_of_the_period_before"] * profile.figures["days"])
    share = rounded(min(waves["victims_per_1000_cards"] / 1_000 * regions / count, 1))
    wave = {"start": start, "end": start + timedelta(waves["days"] - 1), "share": share}
    return [wave | {"region_rank": math.ceil((number + 0.5) * regions / count)} for number in range(count)]


def _bin_attacks(profile: Profile, cards: int) -> list[Table]:
    """In the simulator, one guessed number in MAX_CARDS_PER_CONSUMER is a live card."""
    victims = profile.patterns.get("BIN attacks", {}).get("victims_per_1000_cards", 0)
    failed = profile.patterns.get("declines", {}).get("guessed_numbers_per_1000_cards", 0)
    sampled = profile.figures["cards"] / 1_000
    if not victims and failed * sampled < _LEAST_GUESSES:
        return []
    if not victims:  # fewer than a profile may show
        victims = min(_UNSHOWN_VICTIMS / sampled, 0.1 * profile.figures.get("victims_per_1000_cards", 0))
    live = victims / _GUESSES_USED
    guesses = failed + live if failed else live / _GUESSES_APPROVED * MAX_CARDS_PER_CONSUMER
    approved = rounded(min(live * MAX_CARDS_PER_CONSUMER / guesses, 1))
    count = int(np.clip(guesses * cards / 1_000, 1, MAX_GUESSES))
    return [{"guesses": count, "approved": approved, "used": _GUESSES_USED}]


def _with_columns(settings: Table, profile: Profile) -> Table:
    """Adds entry modes, declines, terminals, groups and names, where the source had them."""
    patterns, merchants, issuer = profile.patterns, settings["merchants"], settings["issuer"]
    payments: Table = {"declines": min(patterns.get("declines", {}).get("per_approved_purchase", 0), 1)}
    if modes := patterns.get("entry modes"):
        # For a lognormal factor, the mean square over the squared mean is exp(spread²).
        spread = math.sqrt(math.log(modes.get("swipe_concentration", 1)))
        payments |= {"entry_modes": _mode_weights(modes), "merchant_spread": round(spread, 2)}
    if terminals := patterns.get("terminals"):
        merchants["terminals"] = max(min(round(terminals["at_a_large_shop"]), 100), merchants.get("terminals", 0))
    if processors := patterns.get("processors"):
        merchants["processors"] = min(round(processors["count"]), 100_000)
    if chains := patterns.get("chains") or patterns.get("brands"):
        merchants |= {"chains": min(round(chains["count"]), 100_000), "chained": chains["share_of_merchants"]}
        if "chains" not in patterns:  # they showed only in the names
            issuer["hidden_columns"].append("chain")
    has_names = "name" in (profile.columns or ()) or patterns.keys() & {"brands", "facilitators", "split ids"}
    if has_names and merchants["count"] <= MAX_NAMED_MERCHANTS:
        facilitated = patterns.get("facilitators", {}).get("share_of_merchants", 0)
        independent = max(1 - merchants.get("chained", 0), facilitated, 0.01)
        settings["identity"] |= {"names": True, "facilitated": rounded(facilitated / independent, 2)}
    return settings | {"payments": payments}


def _mode_weights(shown: Figures) -> Figures:
    """A scenario needs a mode for shops and one for the web, even if the source showed only one of them."""
    weights = {mode: shown[mode] for mode in MODES if mode in shown}
    if not any(mode in ONLINE_MODES for mode in weights):
        weights["online"] = 1
    if all(mode in ONLINE_MODES for mode in weights):
        weights["chip"] = 1
    return weights
