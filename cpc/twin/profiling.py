"""From transactions to a profile."""

from cpc.detection.unbreached import define_ordinary, define_unexposed
from cpc.engine.base import Engine
from cpc.errors import require
from cpc.progress import advance
from cpc.text import counted
from cpc.twin.document import LEAST_CARDS, Profile, rounded
from cpc.twin.fraud import fraud_figures
from cpc.twin.patterns import find_patterns
from cpc.twin.sampling import define_sample
from cpc.twin.segments import segments_of
from cpc.twin.signature import failure_signature
from cpc.twin.spending import LARGEST_MERCHANTS, spending_figures
from cpc.twin.tallies import Tallies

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
    habits = tallies.habits()
    figures, curves = spending_figures(tallies, habits, LEAST_CARDS)
    require(
        curves["merchant size"],
        f"Beyond the ten largest, the merchants have too few customers for figures that rest on at least {LEAST_CARDS} "
        "cards. Give more data.",
    )
    advance("Profiling", 1, 3)
    found = define_unexposed(engine)
    advance("Profiling", 2, 3)
    unexposed = tallies.cards.join(engine.query("SELECT card FROM exposed"), on="card", how="anti")
    engine.define("transactions", "SELECT * FROM unexposed")
    fraud, patterns = fraud_figures(engine, unexposed, tallies.merchants, LEAST_CARDS)
    patterns |= find_patterns(engine, "ordinary", found, tallies)
    content = {
        "portfolio_cards": len(tallies.cards) / sample.share,
        "portfolio_merchants": sample.all_merchants or merchants,
        "figures": figures | fraud,
        "curves": curves,
        "patterns": {name: rounded(pattern, 2) for name, pattern in patterns.items() if pattern},
        "segments": segments_of(habits),
        "signature": failure_signature(engine) if fraud else {},
    }
    return Profile(breaches_set_aside=found.breaches, **rounded(content))
