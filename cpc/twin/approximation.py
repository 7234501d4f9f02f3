"""Formulas for roughly what figures some parameters give. The solver takes its slopes from these.

They need only move in the right way: each is multiplied by whatever makes it agree with the simulated worlds.
"""

import math

import numpy as np

from cpc.twin.distance import size_figures
from cpc.twin.document import LARGEST_MERCHANTS, Figures
from cpc.twin.parameters import FRAUDS_PER_ROGUE_VICTIM, Parameters, thefts_in_patterns
from cpc.twin.spending import BUSY_CARD, QUIET_CARD

_STEPS = np.linspace(0, 1, 200)  # of log rank, over which the size curve is summed
_TINY = 1e-6


def approximate_figures(parameters: Parameters) -> Figures:
    """All but the figures of habit, which have no simple formula."""
    spending = _spending(parameters)
    purchases = spending["cards"] * spending["transactions_per_card"]
    return spending | _merchants(parameters, purchases) | _fraud(parameters, spending["transactions_per_card"])


def _spending(parameters: Parameters) -> Figures:
    value = parameters.values
    # A consumer opens late, and closes early, each with the chance `turnover`.
    share_open = 1 - value["turnover"] + value["turnover"] ** 2 / 3
    purchases = value["purchases_per_consumer"] * share_open * parameters.activity
    seen = -np.expm1(-purchases).mean()
    quiet, busy = purchases[[QUIET_CARD, BUSY_CARD]] / seen
    return {
        "cards": value["consumers"] * seen,
        "transactions_per_card": purchases.mean() / seen,
        "transactions_of_a_quiet_card": quiet,
        "transactions_of_a_busy_card": busy,
        "share_of_days_open": share_open,
        "median_amount": value["median_amount"],
    }


def _merchants(parameters: Parameters, purchases: float) -> Figures:
    edges = 0.5 * (2 * parameters.merchant_count + 1) ** _STEPS
    sizes, counts = parameters.sizes_at(np.sqrt(edges[1:] * edges[:-1])), np.diff(edges)
    scale = purchases / (sizes @ counts)
    running_share = np.cumsum(sizes * counts) / (sizes @ counts)
    ranks = np.array(parameters.profile.curves["merchant size"])[:, 0]
    at_ranks = scale * parameters.sizes_at(ranks)
    return {
        "merchants": float(-np.expm1(-scale * sizes) @ counts),
        "top_10_merchants_share": np.interp(LARGEST_MERCHANTS + 0.5, edges[1:], running_share),
        "top_100_merchants_share": np.interp(100.5, edges[1:], running_share),
        **size_figures(ranks, at_ranks / -np.expm1(-at_ranks)),  # a merchant that is seen has a purchase
    }


def _fraud(parameters: Parameters, transactions_per_card: float) -> Figures:
    value = parameters.values
    thefts = value["thefts"] + thefts_in_patterns(parameters.profile)
    lone, rogue_frauds = value["own_purchase_frauds"], value["rogue_frauds"]
    misleading = parameters.innocent.victims_per_1000_cards if parameters.innocent else 0
    has_rogues = "rogue_frauds_per_1000_cards" in parameters.profile.figures
    further = value["purchases_per_theft"] - 1 + _TINY  # a Poisson number of purchases follows the first
    bursts = thefts * -math.expm1(-further)
    episodes = thefts + lone + _TINY
    hits_per_card = (episodes + misleading + rogue_frauds / FRAUDS_PER_ROGUE_VICTIM) / 1_000
    frauds = thefts * value["purchases_per_theft"] + lone + rogue_frauds + misleading
    # Fraud on a card's own purchases grows with its activity even at a power of 0.
    power = value["activity_power"] + lone / episodes
    return {
        "victims_per_1000_cards": 1_000 * -math.expm1(-hits_per_card),
        "frauds_per_1000_transactions": frauds / transactions_per_card,
        "lone_frauds_per_1000_cards": episodes - bursts + (0 if has_rogues else misleading),
        "bursts_per_1000_cards": bursts,
        "frauds_per_burst": 1 + further / -math.expm1(-further),
        "repeat_victims_per_1000_cards": value["mean_square_risk"] * episodes**2 / 2_000,
        "share_of_victims_with_busy_cards": 0.5 + 0.45 * math.tanh(0.6 * power),
        "median_fraud_amount": value["median_amount"] * value["amount_factor"] ** (thefts / episodes),
        "median_days_to_report": value["report_delay_days"],
        "rogue_frauds_per_1000_cards": rogue_frauds + (misleading if has_rogues else 0),
        "rogue_merchants": value["rogues"],
        "rogue_days": value["rogue_days"],
        "rogue_fraud_rate": value["rogue_rate"],
    }
