import numpy as np
import polars as pl
import pytest
from scipy import stats

from cpc.detection.entry_modes import Mode, fraud_kind
from cpc.detection.scan.data.timeline import Timeline
from cpc.detection.scan.data.visits import Visits
from cpc.detection.scan.model import grids
from cpc.detection.scan.model.background import Background
from cpc.detection.scan.model.delays import AfterVisit
from cpc.detection.scan.model.exposure import MOST_INTERVALS, Exposure
from cpc.detection.scan.model.intervals import Episodes, RiskIntervals
from cpc.detection.scan.model.likelihood import Likelihood
from cpc.detection.scan.model.reporting import reported_share
from cpc.detection.scan.model.signature import Places
from cpc.detection.scan.search.rivals import Peak, Rivals
from cpc.detection.scan.settings import PRIORS
from cpc.tables import DAY_MICROSECONDS

DAYS = 30


def intervals_of(card, tick, length=DAYS, **cards):
    frauds = pl.DataFrame({"card": card, "tick": tick}, {"card": pl.Int32, "tick": pl.Int32}).sort("card", "tick")
    frauds = frauds.with_columns(moment=pl.col("tick"), mode=0, shop=0, report_days=None)
    return RiskIntervals.of(pl.DataFrame({"first": 0, "last": length - 1, "remote": 0} | cards), frauds, length)


def random_intervals(rng, cards=60):
    first = rng.integers(0, 6, cards) * (rng.random(cards) < 0.3)
    last = np.where(rng.random(cards) < 0.2, 7, DAYS - 1)
    card = rng.integers(0, cards, 45)
    return intervals_of(
        card, rng.integers(first[card], last[card] + 1), n=rng.integers(20, 90, cards), first=first, last=last
    )


def hazard_of(grid, delay, visit, day):
    family, number = grid.delay(delay)
    if isinstance(family, AfterVisit):
        return family.by_lag[day - visit, number]
    opens, closes = family.opens[number], family.closes[number]
    return (opens <= day < closes) / (closes - opens)


def brute_force(visits, intervals, grid, so_far, by_activity):
    """Card by card and day by day: each hypothesis's prior times its likelihood ratio."""
    terms = np.zeros((len(grid.windows), len(grid.log_prior), len(grid.intensities)))
    usual_activity = np.average(intervals.activity, weights=intervals.activity)
    for window, (start, end) in enumerate(grid.windows):
        first = {}
        for card, tick, weight in zip(visits.card, visits.tick, visits.weight, strict=True):
            if start <= tick <= end:
                first.setdefault(card, (tick, weight))
        for delay in range(len(grid.log_prior)):
            gain = np.zeros(len(grid.intensities))
            for card, (tick, weight) in first.items():
                own = np.flatnonzero((intervals.card == card) & (intervals.leaves > tick))
                for interval in own[: MOST_INTERVALS if by_activity else 1]:
                    intensity = grid.intensities * (intervals.activity[interval] / usual_activity if by_activity else 1)
                    days = range(max(tick + 1, intervals.enters[interval]), intervals.leaves[interval] + 1)
                    gain -= intensity * weight * sum(hazard_of(grid, delay, tick, day) for day in days)
                    if (episode := intervals.episode[interval]) >= 0:
                        gain += np.log1p(intensity * hazard_of(grid, delay, tick, days[-1]) / so_far[episode])
            terms[window, delay] = np.exp(gain + grid.log_prior[delay, window]) * grid.intensity_prior
    return terms


@pytest.mark.parametrize("seed", range(4))
def test_the_average_matches_brute_force(seed):
    rng, by_activity, reported = np.random.default_rng(seed), seed >= 2, np.ones(DAYS)
    intervals = random_intervals(rng)
    so_far = rng.uniform(0.0002, 0.001, len(intervals.episodes))
    card, tick = np.array(
        sorted(zip(rng.integers(0, 25, 70), rng.integers(0, DAYS, 70), strict=True)), np.int32
    ).T.copy()
    weight = np.where(intervals.episode[card] < 0, 1.0 + seed % 2, 1)
    visits = Visits(0, np.zeros(1, int), False, card, tick, tick, *[0 * card] * 4, weight, weight)
    windows, prior = grids.leak_windows(DAYS, 0, PRIORS)
    tried = np.sort(rng.choice(len(windows), 12, replace=False))
    delays = (
        grids.visit_delays(np.array([3, 12]), [0.6], reported, PRIORS),
        grids.dumps(grids.calendar_periods(DAYS, 0, PRIORS), reported, PRIORS),
    )
    grid = grids.Grid(windows[tried], prior[tried], delays, *grids.intensities(0.05, 0.15, 1))
    likelihood = Likelihood(Exposure.of(visits, intervals), grid)
    likelihood = likelihood.by_activity if by_activity else likelihood

    found = likelihood.weigh(np.ones(len(likelihood.episode)), so_far[likelihood.episode])
    terms = brute_force(visits, intervals, likelihood.grid, so_far, by_activity)
    assert np.log(terms.sum()) > 3
    # The kernel leaves out hypotheses that are far behind the best.
    assert found.log_factor == pytest.approx(np.log(terms.sum()), abs=1e-3)
    np.testing.assert_allclose(found.windows, terms.sum(axis=(1, 2)) / terms.sum(), atol=1e-3)
    np.testing.assert_allclose(found.uses, terms.sum(axis=0) / terms.sum(), atol=1e-3)


def test_the_priors_of_a_grid_sum_to_one():
    assert grids.leak_windows(90, 5, PRIORS)[1].sum() == pytest.approx(1)
    after_visit = grids.visit_delays(np.array([2, 8, 30]), [0.4, 0.9], np.ones(600), PRIORS)
    dumps = grids.dumps(grids.calendar_periods(300, 0, PRIORS), np.ones(300), PRIORS)
    assert after_visit.prior.sum() + dumps.window_prior(np.array([[10, 20]])).sum() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(after_visit.by_lag.sum(axis=0), 1)


def test_windows_keep_their_dates_when_the_export_moves_on():
    today, tomorrow = (
        {
            (start + origin, end + origin)
            for start, end in grids.leak_windows(90, origin, PRIORS)[0]
            if start and end < 89
        }
        for origin in (100, 101)
    )
    assert {window for window in today if window[0] > 101} <= tomorrow


def test_unclaimed_fraud_is_not_counted_as_absent():
    reported = np.linspace(1, 0.1, DAYS)
    delays = grids.visit_delays(np.array([5]), [0.5], reported, PRIORS)
    known = delays.known(np.array([12]), np.array([13]), np.array([DAYS])).item()
    assert known == pytest.approx(sum(delays.by_lag[day - 12, 0] * reported[day] for day in range(13, DAYS)))


def test_a_cards_frauds_are_split_into_episodes_by_time():
    intervals = intervals_of([*np.repeat(np.arange(8), 2), 9, 9], [*[10, 12] * 8, 5, 50], 60, n=[50] * 200)
    card = intervals.victims
    assert intervals.episodes.tick[card == 0].tolist() == [10]
    assert intervals.episodes.tick[card == 9].tolist() == [5, 50]


def test_the_background_recovers_how_risk_grows_with_activity():
    rng = np.random.default_rng(0)
    purchases = np.rint(rng.lognormal(4, 0.6, 40_000)).astype(int)
    card = np.flatnonzero(rng.random(len(purchases)) < 0.03 * (purchases / 55) ** 1.3)
    intervals = intervals_of(card, rng.integers(DAYS, size=len(card)), n=purchases)
    background = Background.of(intervals, np.ones(DAYS), np.zeros(len(card)))
    slope = np.polyfit(np.log(intervals.activity), np.log(background.risk[0]), 1)[0]
    assert slope == pytest.approx(1.3, abs=0.15)
    assert background.all_expected == pytest.approx(len(card), rel=0.02)


def test_a_surge_is_cut_down_to_the_usual_rate():
    def background(ticks):
        intervals = intervals_of(np.arange(len(ticks)), ticks, 120, n=[50] * 20_000)
        return Background.of(intervals, np.ones(120), np.zeros(len(ticks)))

    steady = np.repeat(np.arange(120), 3)
    assert background(steady).without_surges is None
    surging = background(np.r_[steady, np.repeat(np.arange(50, 80), 9)])
    assert surging.without_surges.all_expected == pytest.approx(len(steady), rel=0.15)


def test_rivals_are_the_causes_that_share_victims():
    rng = np.random.default_rng(0)
    peaks = {
        name: Peak(rng.random(), np.sort(rng.choice(60, size, replace=False)), rng.random(size))
        for name, size in enumerate(rng.integers(0, 25, 30))
    }
    blame = {name: np.bincount(peak.episodes, peak.blame, 60) for name, peak in peaks.items()}
    rivals = Rivals(peaks)
    for name, own in blame.items():
        shared = [one for one, other in blame.items() if own @ other > 0.15 * min(own.sum(), other.sum())]
        assert rivals.of(name) == sorted(set(shared) - {name}, key=lambda one: -peaks[one].log_odds)


def test_the_reporting_delay_is_recovered_from_claims_that_are_cut_off():
    rng = np.random.default_rng(0)
    tick, wait = rng.integers(60, size=6000), rng.poisson(12, 6000)
    tick, wait = tick[tick + wait < 60], wait[tick + wait < 60]
    episodes = Episodes(tick, tick, tick, tick, tick, report_days=wait.astype(float), of_fraud=tick, gap=1)
    share = reported_share(episodes, Timeline(DAY_MICROSECONDS, 0, 60, 0), today=59)
    np.testing.assert_allclose(share, stats.poisson.cdf(59 - np.arange(60), 12), atol=0.03)


@pytest.mark.parametrize("mode", [Mode.SWIPE, Mode.ONLINE])
def test_a_shared_place_is_evidence_only_beyond_chance(mode):
    rng, victims, nowhere, kind = np.random.default_rng(0), np.arange(4), np.full(4, -1), fraud_kind(mode)

    def factor(shop):
        same, each = np.ones(len(shop), int), np.arange(len(shop))
        episodes = Episodes(each, same, same, same * kind, shop, report_days=same, of_fraud=each, gap=1)
        places = Places.of(episodes, pl.DataFrame({"shop": shop, "mode": int(mode)}), regions=np.arange(5))
        return places.agreement(kind, victims, nowhere, np.ones(4), np.full(4, 1e-6), few_places=1).prod()

    # A likelihood ratio averages 1 where nothing is going on.
    assert np.mean([factor(rng.integers(5, size=400)) for _ in range(1000)]) == pytest.approx(1, abs=0.25)
    assert factor(np.r_[[0] * 4, rng.integers(5, size=400)]) > 20
    assert factor(np.zeros(400, int)) == pytest.approx(1, abs=0.15)
