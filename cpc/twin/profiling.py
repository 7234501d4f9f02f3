"""From transactions to a profile."""

from typing import Any

from cpc.detection.unbreached import define_ordinary, define_unexposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import advance
from cpc.text import counted
from cpc.twin.counts import Counts
from cpc.twin.document import LARGEST_MERCHANTS, LEAST_CARDS, NOTED_COLUMNS, Profile, rounded
from cpc.twin.fraud import Fraud
from cpc.twin.patterns import find_patterns
from cpc.twin.payments import payment_patterns
from cpc.twin.sampling import define_sample
from cpc.twin.signature import failure_signature
from cpc.twin.skimmer import typical_skimmer
from cpc.twin.spending import spending_figures
from cpc.twin.tallies import Tallies
from cpc.twin.trial_rates import TrialScores

_LEAST_PORTFOLIO, _LEAST_MERCHANTS = 5 * LEAST_CARDS, 2 * LARGEST_MERCHANTS


def make_profile(engine: Engine) -> Profile:
    """Profile the relation `loaded`."""
    advance("Profiling", 0, 3)
    sample = define_sample(engine, "sampled")
    define_ordinary(engine, "sampled")
    tallies = Tallies.of(engine, "ordinary")
    shoppers, merchants = tallies.visits["card"].n_unique(), len(tallies.merchants)
    require(
        shoppers >= _LEAST_PORTFOLIO and merchants >= _LEAST_MERCHANTS,
        f"The data has {counted(shoppers, 'card')} and {counted(merchants, 'merchant')}: too few for a profile, in "
        f"which every figure rests on at least {LEAST_CARDS} cards. "
        f"Give at least {_LEAST_PORTFOLIO} cards and {_LEAST_MERCHANTS} merchants.",
    )
    figures, curves = spending_figures(tallies, LEAST_CARDS)
    require(
        curves["merchant size"],
        f"Beyond the ten largest, the merchants have too few customers for figures that rest on at least {LEAST_CARDS} "
        "cards. Give more data.",
    )
    advance("Profiling", 1, 3)
    found = define_unexposed(engine)
    advance("Profiling", 2, 3)
    patterns = payment_patterns(tallies, "ordinary")
    engine.define("transactions", "SELECT * FROM unexposed")
    fraud = Fraud.read(engine, tallies.cards.join(engine.query("SELECT card FROM exposed"), on="card", how="anti"))
    patterns |= fraud.patterns() | find_patterns(engine, "ordinary", found, tallies, fraud)
    content: dict[str, Any] = {
        "portfolio_cards": len(tallies.cards) / sample.share,
        "portfolio_merchants": sample.all_merchants or merchants,
        "figures": figures | fraud.figures(LEAST_CARDS, LEAST_CARDS),
        "curves": curves,
        "patterns": {name: rounded(pattern, 2) for name, pattern in patterns.items() if pattern},
        "signature": {},
    }
    if fraud.victims >= LEAST_CARDS:
        counts, days = Counts.of(engine, tallies.merchants), int(figures["days"])
        content["signature"] = failure_signature(counts)
        content["trial_rates"] = TrialScores.of(counts, typical_skimmer(days, rounded(curves)), days).by_method()
    columns = [name for name in NOTED_COLUMNS if name in engine.columns("sampled")]
    return Profile(breaches_set_aside=found.breaches, columns=columns, **rounded(content))
