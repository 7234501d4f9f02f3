"""Which method runs on which world."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cpc.detection.methods import MethodSource, find_method
from cpc.detection.protocol import Method
from cpc.errors import require
from cpc.progress import advance, notice
from cpc.screening.background import Background
from cpc.screening.journal import Journal
from cpc.screening.leaderboard import Leaderboard, Trials, summarise
from cpc.screening.nuisance import varied
from cpc.screening.provenance import code_fingerprint
from cpc.screening.racing import Race
from cpc.screening.trial import TOLD, Job, Trial
from cpc.screening.variants import Variant
from cpc.screening.workers import Runner
from cpc.seeds import derive, stream
from cpc.text import counted

MAX_WORLDS = 100_000
_RACE_ROUND = 4  # worlds between looks; fixed, so that the number of workers changes nothing
_STOPS_TO_GIVE_UP = 2

Heat = tuple[Variant, int, list[Method]]


@dataclass(frozen=True)
class Rules:
    worlds: int
    seed: int
    top_k: int
    as_of: bool
    false_alerts: bool
    race_confidence: float | None
    vary: bool

    def __post_init__(self) -> None:
        require(1 <= self.worlds <= MAX_WORLDS, f"--worlds is {self.worlds}; give 1 to {MAX_WORLDS:,}.")
        require(1 <= self.top_k <= 1_000, f"--top-k is {self.top_k}; give 1 to 1,000.")
        require(0.5 <= (self.race_confidence or 0.5) < 1, f"--confidence is {self.race_confidence}; give 0.5 to 0.999.")


def contestants(sources: Sequence[MethodSource]) -> list[Method]:
    """The methods under names of their own, then the reference."""
    require(bool(sources), "Name at least one method.")
    methods: dict[str, Method] = {}
    for source in dict.fromkeys(source for source in sources if source != TOLD):
        method = find_method(source)
        name = method.name
        while name in methods or name == TOLD or (name in sources and source != name):
            name = str(source) if not callable(source) and name == method.name != str(source) else name + "'"
        methods[name] = replace(method, name=name)
    return [*methods.values(), replace(find_method("llr"), name=TOLD)]


@dataclass
class Campaign:
    variants: list[Variant]
    methods: list[Method]
    rules: Rules
    background: Background | None
    runner: Runner
    journal: Journal
    trials: Trials = field(default_factory=lambda: defaultdict(dict))
    recalled: int = 0
    code: str = field(default_factory=code_fingerprint)

    def run(self) -> Leaderboard:
        races = []
        if self.rules.race_confidence:
            races = [self._race(variant, self.rules.race_confidence) for variant in self.variants]
        else:
            worlds = range(self.rules.worlds)
            heats = [(variant, world, self._entered(variant)) for variant in self.variants for world in worlds]
            advance("Screening", 0, len(heats))
            for done, _ in enumerate(self._play(heats), 1):
                advance("Screening", done, len(heats))
        if self.recalled:
            notice(f"Resumed: {counted(self.recalled, 'trial')} came from saved results.")
        cards = self.background.cards if self.background else None
        return summarise(
            self.variants, [method.name for method in self.methods], self.trials, races, cards, self.rules.top_k
        )

    def _entered(self, variant: Variant) -> list[Method]:
        return [method for method in self.methods if method.name != TOLD or variant.scenario.breach_count]

    def _race(self, variant: Variant, confidence: float) -> dict[str, Any]:
        require(
            variant.scenario.breach_count > 0,
            f"--race compares top-1 rates, and {variant.label} has no breach to find.",
        )
        runners, limit = self.methods[:-1], self.rules.worlds
        require(bool(runners), "--race needs a method besides the reference.")
        race = Race(len(runners), confidence, stream(self.rules.seed, "race"))
        while race.worlds < limit and not race.decided:
            picks = {world: race.entrants() for world in range(race.worlds, min(race.worlds + _RACE_ROUND, limit))}
            list(self._play([(variant, world, [runners[pick] for pick in picked]) for world, picked in picks.items()]))
            for world, picked in picks.items():
                for pick in picked:
                    race.record(pick, self.trials[variant, runners[pick].name][world].get("top1", 0))
            advance(f"Racing on {variant.label}", race.worlds, limit)
        winner, reached = race.standing()
        return {
            "scenario": variant.label,
            "winner": runners[winner].name,
            "confidence": round(reached, 3),
            "decided": race.worlds < limit or reached >= confidence,
            "evaluations": sum(len(self.trials[variant, method.name]) for method in runners),
            "even_split": limit * len(runners),
        }

    def _play(self, heats: list[Heat]) -> Iterator[None]:
        """Fill in these trials, from the journal or by running them. Yields once per heat."""
        pending = []
        for variant, world, methods in heats:
            saved = {method.name: self.journal.recall(self._key(variant, world, method)) for method in methods}
            for name, trial in saved.items():
                if trial:
                    self.trials[variant, name][world], self.recalled = trial, self.recalled + 1
            if missing := [method for method in methods if not saved[method.name]]:
                pending.append((variant, world, missing))
            else:
                yield
        for (variant, world, methods), trials in zip(pending, self.runner.run(map(self._job, pending)), strict=True):
            for method, trial in zip(methods, trials, strict=True):
                self._record(variant, world, method, trial)
            yield

    def _job(self, heat: Heat) -> Job:
        """A method that has never finished and was stopped twice is struck from the heat, and misses."""
        variant, world, methods = heat
        for method in list(methods):
            so_far = list(self.trials[variant, method.name].values())
            if len(so_far) >= _STOPS_TO_GIVE_UP and all(trial.get("stopped") for trial in so_far):
                methods.remove(method)
                self._record(variant, world, method, so_far[0])
        rules = self.rules
        seed = derive(rules.seed, "world", world)
        scenario = varied(variant.scenario, seed) if rules.vary else variant.scenario
        return Job(scenario, seed, tuple(methods), rules.top_k, rules.as_of, rules.false_alerts, self.background)

    def _record(self, variant: Variant, world: int, method: Method, trial: Trial) -> None:
        self.trials[variant, method.name][world] = trial
        self.journal.record(
            self._key(variant, world, method),
            trial | {"scenario": variant.label, "method": method.name, "world": world},
        )

    def _key(self, variant: Variant, world: int, method: Method) -> str:
        scenario = variant.scenario.model_dump_json(exclude={"name", "description"})
        rules, data = self.rules, self.background and self.background.fingerprint
        parts = (
            self.code,
            scenario,
            data,
            rules.seed,
            world,
            rules.top_k,
            rules.as_of,
            rules.false_alerts,
            rules.vary,
            method.name,
            method.source,
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
