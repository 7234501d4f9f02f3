"""Where each breach is placed: at a pinned merchant, at a rank by size, or where it gives so many victims."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from cpc.errors import require
from cpc.scenario.settings import Breach, Scenario
from cpc.seeds import stream
from cpc.simulation.breaches import Leak, exploit, within_reach
from cpc.simulation.clock import Clock
from cpc.simulation.entry_modes import captured_share
from cpc.simulation.gangs import Gang
from cpc.simulation.issuer import report_times
from cpc.simulation.merchants import NONE, Merchants
from cpc.simulation.spending import Purchases
from cpc.tables import Array

_TRIAL_THEFTS = 20_000
_NEAR_ENOUGH = 0.1


@dataclass(frozen=True)
class PlacementBasis:
    """What is known of a world when its breaches are placed."""

    clock: Clock
    merchants: Merchants
    gang: Gang
    pilot: Callable[[], Purchases]  # the purchases of the first consumers, or of all
    consumers: int
    reserved: Array  # merchants that have another role


def place_breaches(scenario: Scenario, basis: PlacementBasis, seed: int) -> list[Leak]:
    merchants, leaks = basis.merchants, []
    free = np.ones(len(merchants), bool)
    free[basis.reserved] = False
    pinned = len(merchants) - sum(breach.count for breach in scenario.breaches if breach.share is not None)
    free[pinned:] = False
    for number, breach in enumerate(_single_breaches(scenario, stream(seed, "breach dates"))):
        rng = stream(seed, "placement", number)
        gang = basis.gang if scenario.thieves.shared else Gang.draw(scenario.thieves, merchants, rng)
        if breach.share is not None:
            leaking, pinned = np.array([pinned]), pinned + 1
        else:
            names = [category.name for category in scenario.merchants.categories]
            of_kind = merchants.category == names.index(breach.category) if breach.category else True
            traffic, eligible = merchants.share, free & of_kind
            if breach.entry_modes and merchants.mode_weights is not None:
                traffic = traffic * captured_share(breach, merchants.mode_weights)
                eligible &= traffic > 0
            site = _sites(breach, merchants, eligible, rng)
            require(
                site.max() != NONE,
                f"Breach {number} has no {breach.kind} left to choose. Add merchants, or ask less of its category, "
                "region, terminals or entry_modes.",
            )
            sizes = np.bincount(site[site != NONE], traffic[site != NONE])
            if breach.victims is None:
                require(
                    (breach.size_rank or 0) <= np.count_nonzero(sizes),
                    f"Breach {number} has size_rank {breach.size_rank}, of {np.count_nonzero(sizes)} "
                    "candidates. Lower it.",
                )
                chosen = np.argsort(-sizes, kind="stable")[(breach.size_rank or 1) - 1]
            else:
                victims = _expected_victims(scenario, breach, gang, site, sizes, basis, rng)
                miss = np.where(sizes > 0, np.abs(np.log((victims + 1e-9) / breach.victims)), np.inf)
                chosen = rng.choice(np.flatnonzero(miss <= max(miss.min(), _NEAR_ENOUGH)))
            leaking = np.flatnonzero(site == chosen)
        free[leaking] = False
        leaks.append(Leak(breach, gang.cashing_out(breach, merchants, merchants.region[leaking[0]], rng), leaking))
    return leaks


def _single_breaches(scenario: Scenario, rng: np.random.Generator) -> Iterator[Breach]:
    for breach in scenario.breaches:
        for copy in range(breach.count):
            shift = timedelta(
                days=int(rng.integers(min(breach.shift_days, (scenario.end - breach.leak_start).days) + 1))
            )
            changes: dict[str, float] = {"count": 1, "shift_days": 0}
            if breach.victims and breach.victims_up_to:
                changes["victims"] = np.geomspace(breach.victims, breach.victims_up_to, breach.count)[copy]
            yield breach.shifted(shift).model_copy(update=changes)


def _sites(breach: Breach, merchants: Merchants, free: Array, rng: np.random.Generator) -> Array:
    """For each merchant, the candidate site that it is part of, or NONE."""
    eligible = free.copy()
    if breach.region_rank:
        eligible &= merchants.region == breach.region_rank - 1
    if breach.kind in ("chain", "processor"):
        group = merchants.chain if breach.kind == "chain" else merchants.processor
        return np.where(eligible & (rng.random(len(merchants)) < breach.shops), group, NONE)
    if breach.kind == "terminal":
        eligible &= merchants.terminals > breach.terminals
    return np.where(eligible, np.arange(len(merchants)), NONE)


def _expected_victims(
    scenario: Scenario,
    breach: Breach,
    gang: Gang,
    site: Array,
    sizes: Array,
    basis: PlacementBasis,
    rng: np.random.Generator,
) -> Array:
    """Per site: its distinct visitors in the leak, times the share of such cards that the issuer sees defrauded."""
    pilot, clock = basis.pilot(), basis.clock
    opens, closes = clock.span(breach.leak_start, breach.leak_end)
    rows = within_reach(breach, pilot, np.flatnonzero((pilot.second >= opens) & (pilot.second < closes)), clock)
    rows = rows[site[pilot.merchant[rows]] != NONE]
    if not len(rows):
        return np.zeros(len(sizes))
    visit = pilot.consumer_of(rows) * len(sizes) + site[pilot.merchant[rows]]
    rows = rows[np.unique(visit, return_index=True)[1]]
    visitors = np.bincount(site[pilot.merchant[rows]], minlength=len(sizes)).astype(float)
    if pilot.consumers < basis.consumers:  # the pilot is too noisy per site, so sites of like size are pooled
        band = np.log2(1 + np.argsort(np.argsort(-sizes))).astype(int)
        per_size = np.bincount(band, visitors) / np.maximum(np.bincount(band, sizes), 1e-300)
        visitors += sizes * per_size[band] * (basis.consumers / pilot.consumers - 1)

    trial = exploit(breach, gang, pilot, rng.choice(rows, _TRIAL_THEFTS), clock, rng)
    seen = (report_times(trial, scenario.issuer, rng) < clock.end) & (trial.second >= clock.first)
    return visitors * len(np.unique(trial.theft[seen])) / _TRIAL_THEFTS
