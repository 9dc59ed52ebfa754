"""Candidates and their rates, from an Optuna study alone."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from sweeper.config.space import Choice, Domain, Range, Space
from sweeper.search.surrogate.acquisition import Target, Work, gain_rates
from sweeper.search.surrogate.features import Encoder, Params
from sweeper.search.surrogate.gaussian_process import Array
from sweeper.search.surrogate.observations import BROKEN, MET
from sweeper.search.surrogate.surrogate import Observation, Surrogate

_RANDOM_TRIALS = 4
_SAMPLED, _NEIGHBOURS = 384, 384
_BEST_TRIALS = 5


@dataclass(frozen=True)
class Offers:
    distributions: dict[str, BaseDistribution]
    params: Sequence[Params]
    rates: Array  # expected gain a second
    on_taken: Callable[[int, Params], None] = lambda *_: None

    @property
    def best(self) -> dict[str, Any]:
        return dict(self.params[int(self.rates.argmax())])


class StudyOffers:
    def __init__(self, seed: int | None) -> None:
        self._rng = random.Random(seed)
        self._taken: dict[int, Params] = {}  # by trials that may not have asked for them yet

    def __call__(self, study: Study) -> Offers | None:
        """None while there is too little to go by."""
        if len(study.directions) != 2 or study.directions[1] != StudyDirection.MINIMIZE:
            raise ValueError("GainSampler needs two objectives: a score, and a time to minimise.")
        trials = study.get_trials(deepcopy=False)
        sign = 1 if study.directions[0] == StudyDirection.MAXIMIZE else -1
        distributions = {
            name: kind
            for it in trials
            for name, kind in it.distributions.items()
            if not kind.single()
        }
        space = Space(domains={name: _domain(kind) for name, kind in distributions.items()})
        tried = [(it, self._params_of(it)) for it in trials]
        evidence = [_evidence(it, params, distributions, sign) for it, params in tried if params]
        scored = sorted((it for it in evidence if it.curve), key=lambda it: it.curve[1])
        if len(scored) < _RANDOM_TRIALS or not distributions:
            return None
        surrogate = Surrogate(Encoder(space.domains), epochs=1)
        surrogate.learn(evidence)

        rng, shapes = self._rng, [it.knobs for it in evidence if not it.is_training]
        parents = [it.knobs for it in scored[-_BEST_TRIALS:]]
        parents += [evidence[number].knobs for number in surrogate.leaders]
        points = [space.draw(rng) for _ in range(_SAMPLED)]
        points += [
            space.near(space.draw(rng) | dict(rng.choice(parents)), rng) for _ in range(_NEIGHBOURS)
        ]
        conditions = _Conditions(space, shapes)
        rows = surrogate.encode([conditions.active(point) for point in points])
        log_time = surrogate.log_times(rows, np.zeros(len(rows)))
        work = Work.whole(np.exp(log_time.mean))
        epochs = np.ones(len(rows), np.intp)
        prospects = surrogate.untried_prospects(rows, log_time, epochs, can_probe=False)
        # A study's result is its whole front, so here the gain is hypervolume alone.
        target = Target(surrogate.front(log_time.mean))
        rates = surrogate.weighted(rows, gain_rates(target, prospects, work))
        params = [_external(point, distributions) for point in points]
        return Offers(distributions, params, rates, self._taken.__setitem__)

    def _params_of(self, trial: FrozenTrial) -> Params:
        if trial.state == TrialState.RUNNING:
            return {**self._taken.get(trial.number, {}), **trial.params}
        self._taken.pop(trial.number, None)
        return trial.params if trial.state.is_finished() else {}


class _Conditions:
    """Learns which knobs a trial asks for, from the trials that agree with it on the names."""

    def __init__(self, space: Space, seen: Sequence[Params]) -> None:
        names = [name for name, domain in space.domains.items() if isinstance(domain, Choice)]
        self._rules: dict[str, tuple[str, set[Any]]] = {}
        for knob in space.domains:
            for name in names:
                with_it = {it.get(name) for it in seen if knob in it}
                without = {it.get(name) for it in seen if knob not in it}
                if name != knob and without and not with_it & without:
                    self._rules.setdefault(knob, (name, without))

    def active(self, point: Params) -> Params:
        found = dict(point)
        for _ in self._rules:  # a condition may hang on another
            for knob, (name, without) in self._rules.items():
                if found.get(name) in without:
                    found.pop(knob, None)
        return found


def _evidence(
    trial: FrozenTrial, params: Params, distributions: dict[str, BaseDistribution], sign: int
) -> Observation:
    knobs = {
        name: _internal(it, distributions[name])
        for name, it in params.items()
        if name in distributions
    }
    if trial.state == TrialState.RUNNING:
        return Observation(knobs, is_training=True)
    if trial.state != TrialState.COMPLETE or not all(map(math.isfinite, trial.values)):
        return Observation(knobs, constraints={"": BROKEN})
    score, time = trial.values
    if time <= 0:
        raise ValueError(f"GainSampler needs a time above zero; trial {trial.number} gave {time}.")
    is_feasible = all(value <= 0 for value in trial.constraints.values())
    return Observation(
        knobs,
        log_time=math.log(time),
        curve={1: sign * score} if is_feasible else {},
        constraints={"": MET, **trial.constraints},
    )


def _domain(distribution: BaseDistribution) -> Domain:
    if isinstance(distribution, CategoricalDistribution):
        values = [_internal(choice, distribution) for choice in distribution.choices]
        return Choice(values=tuple(sorted(values)))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return Range(low=distribution.low, high=distribution.high, log=distribution.log)


def _internal(value: Any, distribution: BaseDistribution) -> Any:
    """Choices may be of any type: numbers stay numbers, and the rest become names."""
    is_mixed = isinstance(distribution, CategoricalDistribution) and not all(
        type(choice) in (int, float) for choice in distribution.choices
    )
    return repr(value) if is_mixed else value


def _external(point: Params, distributions: dict[str, BaseDistribution]) -> dict[str, Any]:
    params = {}
    for name, kind in distributions.items():
        value = point[name]
        if isinstance(kind, CategoricalDistribution):
            value = next(choice for choice in kind.choices if _internal(choice, kind) == value)
        elif isinstance(kind, FloatDistribution | IntDistribution) and kind.step:
            value = min(kind.high, kind.low + round((value - kind.low) / kind.step) * kind.step)
        params[name] = value
    return params
