"""One run of `cpc screen`: which method is tried on which world."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpc import defaults
from cpc.detection.methods import MethodSource, find_method
from cpc.detection.protocol import Method
from cpc.errors import require
from cpc.progress import advance, notice
from cpc.screening.background import Background
from cpc.screening.confirmed import OwnData
from cpc.screening.leaderboard import Leaderboard, Trials, summarise
from cpc.screening.nuisance import varied
from cpc.screening.racing import Race
from cpc.screening.runner import Request, Runner
from cpc.screening.trial import Job
from cpc.screening.tuning import Tuning, tune
from cpc.screening.variants import Variant
from cpc.screening.worlds import TOLD, WorldSpec
from cpc.seeds import derive, stream
from cpc.text import counted

MAX_WORLDS = 100_000
_RACE_ROUND = 4  # worlds between looks; fixed, so that the number of workers changes nothing


@dataclass(frozen=True)
class Design:
    """The settings of a run, as `cpc.screen` documents them."""

    worlds: int
    seed: int
    top_k: int
    as_of: bool
    false_alerts: bool
    race_confidence: float | None
    vary: bool
    training_worlds: int | None = None
    tuning_worlds: int | None = None

    def __post_init__(self) -> None:
        counts = {"worlds": self.worlds, "training-worlds": self.training_worlds, "tuning-worlds": self.tuning_worlds}
        for option, count in counts.items():
            require(count is None or 1 <= count <= MAX_WORLDS, f"--{option} is {count}; give 1 to {MAX_WORLDS:,}.")
        require(1 <= self.top_k <= 1_000, f"--top-k is {self.top_k}; give 1 to 1,000.")
        confidence = self.race_confidence
        require(confidence is None or 0.5 <= confidence < 1, f"--confidence is {confidence}; give 0.5 to 0.999.")


def named_methods(sources: Sequence[MethodSource] | Mapping[str, MethodSource]) -> list[Method]:
    """The methods, each under a name of its own."""
    require(sources, "Name at least one method.")
    if isinstance(sources, Mapping):
        for name in sources:
            require(isinstance(name, str) and name.strip(), f"A method's name is {name!r:.60}. Give some text.")
            require(name != TOLD, f"{TOLD} is the name of the reference. Choose another name for your method.")
        return [find_method(source, name) for name, source in sources.items()]
    distinct: list[MethodSource] = []
    for source in sources:
        if source != TOLD and source not in distinct:
            distinct.append(source)
    methods: dict[str, Method] = {}
    for source in distinct:
        name = find_method(source).name
        taken = {*methods, TOLD, *(other for other in distinct if isinstance(other, str) and other != source)}
        if name in taken and str(source).lower().endswith((".sql", ".py")):
            name = str(source)
        while name in taken:
            name += "'"
        methods[name] = find_method(source, name)
    return list(methods.values())


@dataclass
class Experiment:
    variants: list[Variant]
    training_variants: list[Variant]  # whose worlds train and tune the methods
    design: Design
    runner: Runner
    background: Background | None = None
    own_data: OwnData | None = None
    _trials: Trials = field(default_factory=lambda: defaultdict(dict))
    _unusable: dict[str, str] = field(default_factory=dict)  # methods that could not be loaded or trained, and why

    def run(self, methods: Sequence[Method]) -> tuple[Leaderboard, Tuning]:
        tuning = self._tune(methods)
        methods, self._unusable = tuning.methods, tuning.errors
        races = []
        if self.design.race_confidence:
            races = [self._race(variant, methods, self.design.race_confidence) for variant in self.variants]
        else:
            self._score_evenly(methods)
        if self.design.false_alerts:
            self._count_false_alerts(methods)
        if self.own_data:
            self._score_on_own_data(self.own_data, methods)
        if self.runner.recalled:
            notice(f"Resumed: {counted(self.runner.recalled, 'trial')} came from saved results.")
        leaderboard = summarise(
            [*self.variants, *filter(None, [self.own_data])],
            [*(method.name for method in methods), TOLD],
            self._trials,
            races=races,
            tuning=tuning.rows,
            background_cards=self.background.cards if self.background else None,
            top_k=self.design.top_k,
        )
        return leaderboard, tuning

    def _world(self, variant: Variant, number: int, purpose: str = "world", breached: bool = True) -> WorldSpec:
        """Each purpose has seeds of its own."""
        seed = derive(self.design.seed, purpose, number)
        scenario = varied(variant.scenario, seed) if self.design.vary else variant.scenario
        return WorldSpec(scenario, seed, self.background, breached)

    def _tune(self, methods: Sequence[Method]) -> Tuning:
        def worlds(purpose: str, variants: list[Variant], count: int | None, usual: int) -> list[WorldSpec]:
            """The scenarios take turns. By default, each gets at least one world."""
            numbers = range(count or max(usual, len(variants))) if variants else []
            return [self._world(variants[number % len(variants)], number, purpose) for number in numbers]

        design, with_breach = self.design, [variant for variant in self.training_variants if variant.breach_count]
        training = worlds("training", self.training_variants, design.training_worlds, defaults.TRAINING_WORLDS)
        tuning = worlds("tuning", with_breach, design.tuning_worlds, defaults.TUNING_WORLDS)
        return tune(self.runner, methods, training, tuning, design.top_k)

    def _score_evenly(self, methods: Sequence[Method]) -> None:
        with_reference = [*methods, find_method("llr", TOLD)]
        entries = [
            (variant, number, with_reference if variant.breach_count else methods)
            for variant in self.variants
            for number in range(self.design.worlds)
        ]
        self._score(entries, "Screening")

    def _score(self, entries: Sequence[tuple[Variant, int, Sequence[Method]]], progress: str | None = None) -> None:
        """Each entry is a scenario, the number of one of its worlds, and the methods to try there."""
        design, requests = self.design, []
        for variant, number, methods in entries:
            job = Job(self._world(variant, number), self._usable(methods), design.top_k, design.as_of)
            requests.append(Request(job, variant.label, number))
        for (variant, number, methods), trials in zip(entries, self.runner.run(requests, progress), strict=True):
            for method in methods:
                self._trials[variant, method.name][number] = trials.get(method.name) or self._failure(method)

    def _usable(self, methods: Sequence[Method]) -> tuple[Method, ...]:
        return tuple(method for method in methods if method.name not in self._unusable)

    def _failure(self, method: Method) -> dict[str, Any]:
        return {"error": self._unusable[method.name]}

    def _count_false_alerts(self, methods: Sequence[Method]) -> None:
        """Run the methods that raise alerts on each world without its breaches. Scenarios share such worlds."""
        alerting = tuple(
            method
            for method in methods
            if any(
                trial.get("raises_alerts")
                for variant in self.variants
                for trial in self._trials[variant, method.name].values()
            )
        )
        requests: dict[str, Request] = {}
        # For each of those worlds, the scenarios that share it, with its number there. It counts once in each.
        users: dict[str, dict[Variant, int]] = defaultdict(dict)
        for variant in self.variants:
            for number in range(self.design.worlds if alerting and variant.breach_count else 0):
                world = self._world(variant, number, breached=False)
                requests.setdefault(world.key, Request(Job(world, alerting, 1), variant.label, number, "false alerts"))
                users[world.key].setdefault(variant, number)
        results = self.runner.run(list(requests.values()), "Counting false alerts")
        for key, trials in zip(requests, results, strict=True):
            for variant, number in users[key].items():
                for name, trial in trials.items():
                    self._trials[variant, name][number]["breach_free"] = trial

    def _score_on_own_data(self, data: OwnData, methods: Sequence[Method]) -> None:
        """One run of each method gives a trial for each confirmed breach."""
        request = Request(Job(data, self._usable(methods), self.design.top_k), data.label, 0)
        [trials] = self.runner.run([request], "Scoring on your data")
        for method in methods:
            trial = trials.get(method.name) or self._failure(method)
            self._trials[data, method.name] = dict(enumerate(data.by_breach(trial)))

    def _race(self, variant: Variant, methods: Sequence[Method], confidence: float) -> dict[str, Any]:
        require(variant.breach_count, f"--race compares top-1 rates, and {variant.label} has no breach to find.")
        require(methods, "--race needs a method besides the reference.")
        race, limit = Race(len(methods), confidence, stream(self.design.seed, "race")), self.design.worlds
        while race.worlds < limit and not race.decided:
            picks = {world: race.entrants() for world in range(race.worlds, min(race.worlds + _RACE_ROUND, limit))}
            self._score([(variant, world, [methods[pick] for pick in picked]) for world, picked in picks.items()])
            for world, picked in picks.items():
                for pick in picked:
                    race.record(pick, self._trials[variant, methods[pick].name][world].get("top1", 0))
            advance(f"Racing on {variant.label}", race.worlds, limit)
        winner, reached = race.standing()
        return {
            "scenario": variant.label,
            "winner": methods[winner].name,
            "confidence": round(reached, 3),
            "decided": race.worlds < limit or reached >= confidence,
            "evaluations": sum(len(self._trials[variant, method.name]) for method in methods),
            "even_split": limit * len(methods),
        }
