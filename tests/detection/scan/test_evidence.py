import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

from cpc.detection.scan.evidence import LOG_RISE_MEAN, LOG_RISE_VARIANCE, NO_EVIDENCE, log_factor, weigh
from cpc.detection.scan.hypotheses import DELAYS, DUMPS, leak_windows
from cpc.detection.scan.spells import MOST_SPELLS, Baseline, Spells
from cpc.detection.scan.visits import Visits

DAYS = 40


def random_spells(rng, cards=60):
    first = rng.integers(0, 6, cards) * (rng.random(cards) < 0.3)
    last = np.where(rng.random(cards) < 0.2, 12, DAYS - 1)
    card = rng.integers(0, cards, 45)
    frauds = pl.DataFrame({"card": card, "tick": rng.integers(first[card], last[card] + 1)}).sort("card", "tick")
    return Spells.of(pl.DataFrame({"n": rng.integers(20, 90, cards), "first": first, "last": last}), frauds, DAYS)


def brute_force(visits, spells, baseline, scale, start, end):
    """Card by card and day by day."""
    first = {}
    for card, tick in sorted(visits, key=lambda visit: visit[1]):
        if start <= tick <= end:
            first.setdefault(card, tick)
    terms = []
    for since_visit, periods in enumerate((DUMPS, DELAYS)):
        for low, high in zip(*np.triu_indices(len(periods.edges), 1), strict=True):
            observed = expected = 0
            for card, tick in first.items():
                origin = tick if since_visit else end
                own = [
                    s for s in np.flatnonzero(spells.card == card) if not spells.victim[s] or spells.leaves[s] > tick
                ]
                for spell in own[:MOST_SPELLS]:
                    for day in range(
                        max(origin + periods.edges[low], tick + 1, spells.enters[spell]),
                        min(origin + periods.edges[high], spells.leaves[spell] + 1),
                    ):
                        expected += spells.risk[spell] * baseline.hazard[day] * (1 if spells.victim[card] else scale)
                        observed += spells.weight[spell] * (day == spells.leaves[spell])
            span = np.minimum([(start if since_visit else end) + periods.edges[low], end + periods.edges[high]], DAYS)
            totals = (np.diff(total[span]).item() for total in (baseline.all_observed, baseline.all_expected))
            terms.append(log_factor(float(observed), float(expected), *totals, 2.0) + periods.log_prior[low, high])
    return np.logaddexp.reduce(terms)


@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    spells, scale = random_spells(rng), 1 + seed % 2
    spells.weight *= rng.uniform(0.5, 1, len(spells.weight))
    baseline = Baseline.of(spells)
    card, tick = rng.integers(0, 25, 70).astype(np.int32), rng.integers(0, DAYS, 70).astype(np.int16)
    windows = leak_windows(DAYS)[0]
    got = weigh(
        Visits.at_one_site(tick, spells.at(card, tick), spells), spells, baseline, scale, windows, (DUMPS, DELAYS)
    ).log_factors
    tried = rng.choice(len(windows), 12)
    expected = [
        brute_force(list(zip(card, tick.astype(int), strict=True)), spells, baseline, scale, *windows[number])
        for number in tried
    ]
    assert max(expected) > -8
    np.testing.assert_allclose(
        np.maximum(got[tried], NO_EVIDENCE + 5), np.maximum(expected, NO_EVIDENCE + 5), atol=1e-4
    )


@pytest.mark.parametrize(("observed", "expected"), [(5, 0.2), (12, 0.8), (40, 8), (150, 10)])
def test_laplace_is_within_a_quarter_of_a_nat_of_the_integral(observed, expected):
    share, total = expected / 300, 300

    def likelihood(log_rise):
        ratio = observed * log_rise - total * np.log1p(np.expm1(log_rise) * share)
        return np.exp(ratio) * stats.norm.pdf(log_rise, LOG_RISE_MEAN, LOG_RISE_VARIANCE**0.5)

    exact = np.log(integrate.quad(likelihood, np.log(2), 10, points=[np.log(observed / expected)])[0])
    assert log_factor(float(observed), float(expected), 300.0, 300.0, 2.0) == pytest.approx(exact, abs=0.25)


def test_a_cards_frauds_are_split_into_episodes_by_time():
    cards = pl.DataFrame({"n": [50] * 200, "first": 0, "last": 59})
    frauds = pl.DataFrame({"card": [*np.repeat(np.arange(8), 2), 9, 9], "tick": [*[10, 12] * 8, 5, 50]})
    spells = Spells.of(cards, frauds, 60)
    assert spells.leaves[spells.victim & (spells.card == 0)].tolist() == [10]
    assert spells.leaves[spells.victim & (spells.card == 9)].tolist() == [5, 50]
