"""An Optuna sampler for cost-aware expected hypervolume improvement.

Of a random sample of the space and the best trials' neighbours, it proposes

    argmax over x of  P(x is feasible) · E[hypervolume that x adds] / E[time of x]

Optuna's own samplers do not know what a trial costs. In a space that spans a thousandfold in
time they spend their few dozen trials almost at random.
"""

import math
import random
import threading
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
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from sweeper.config.space import Choice, Domain, Range, Space
from sweeper.search.surrogate.acquisition import RunCosts, Target, acquisition_values
from sweeper.search.surrogate.features import Encoder, Params
from sweeper.search.surrogate.gaussian_process import Array
from sweeper.search.surrogate.observations import BROKEN, MET
from sweeper.search.surrogate.surrogate import Observation, Surrogate

_RANDOM_TRIALS = 4
_SAMPLED, _NEIGHBOURS = 384, 384
_BEST_TRIALS = 5
_CHOOSING = threading.Lock()  # not a member, so that a sampler can be pickled


@dataclass(frozen=True)
class Offers:
    """Candidates for the next trial, with their acquisition values."""

    distributions: dict[str, BaseDistribution]
    params: Sequence[Params]
    values: Array  # of the acquisition function
    on_taken: Callable[[int, Params], None] = lambda *_: None

    @property
    def best(self) -> dict[str, Any]:
        return dict(self.params[int(self.values.argmax())])


class GainSampler(BaseSampler):
    """For a study of two objectives: a score, and a time or other cost to minimise.

        study = optuna.create_study(directions=["maximize", "minimize"], sampler=GainSampler())

    Constraints set with `trial.set_constraint` are kept, failed trials are avoided, and running
    ones are not repeated. `offers` replaces how candidates are drawn and rated: a sweep's own
    also know probes, paused curves and the task's schema.
    """

    def __init__(
        self, seed: int | None = None, *, offers: Callable[[Study], Offers | None] | None = None
    ) -> None:
        self._random = RandomSampler(seed)
        self._offers = offers or _StudyOffers(seed)
        self._chosen: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        with _CHOOSING:
            if offers := self._offers(study):
                self._chosen[trial.number] = params, _ = offers.best, offers.distributions
                offers.on_taken(trial.number, params)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Every knob seen so far. Optuna leaves out those that this trial does not ask for."""
        return self._chosen.get(trial.number, ({}, {}))[1]

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._chosen.pop(trial.number, ({}, {}))[0]

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)


class _StudyOffers:
    """Draws and rates candidates from what an Optuna study alone knows."""

    def __init__(self, seed: int | None) -> None:
        self._rng = random.Random(seed)
        self._taken: dict[int, Params] = {}  # by trials that may not have asked for them yet

    def __call__(self, study: Study) -> Offers | None:
        """None while there are too few finished trials for a model."""
        if len(study.directions) != 2 or study.directions[1] != StudyDirection.MINIMIZE:
            raise ValueError("GainSampler needs two objectives: a score, and a time to minimise.")
        trials = study.get_trials(deepcopy=False)
        sign = 1 if study.directions[0] == StudyDirection.MAXIMIZE else -1
        seen = (pair for trial in trials for pair in trial.distributions.items())
        distributions = {name: kind for name, kind in seen if not kind.single()}
        space = Space(domains={name: _domain(kind) for name, kind in distributions.items()})
        tried = [(trial, params) for trial in trials if (params := self._params_of(trial))]
        observations = [_observation(*pair, distributions, sign) for pair in tried]
        scored = sorted((it for it in observations if it.curve), key=lambda it: it.curve[1])
        if len(scored) < _RANDOM_TRIALS or not distributions:
            return None
        surrogate = Surrogate(Encoder(space.domains), epochs=1)
        surrogate.learn(observations)

        rng, asked = self._rng, [it.knobs for it in observations if not it.is_training]
        parents = [it.knobs for it in scored[-_BEST_TRIALS:]]
        parents += [observations[number].knobs for number in surrogate.leaders]
        points = [space.draw(rng) for _ in range(_SAMPLED)]
        for _ in range(_NEIGHBOURS):
            points.append(space.near(space.draw(rng) | dict(rng.choice(parents)), rng))
        conditions = _Conditions(space, asked)
        rows = surrogate.encode([conditions.active(point) for point in points])
        log_time = surrogate.log_times(rows, np.zeros(len(rows)))
        seconds = RunCosts.whole(np.exp(log_time.mean))
        epochs = np.ones(len(rows), np.intp)
        posterior = surrogate.untried_posterior(rows, log_time, epochs, can_probe=False)
        # A study's result is its whole front, so here the gain is hypervolume alone.
        target = Target(surrogate.front(log_time.mean))
        values = surrogate.weighted(rows, acquisition_values(target, posterior, seconds))
        offered = [_external(point, distributions) for point in points]
        return Offers(distributions, offered, values, self._taken.__setitem__)

    def _params_of(self, trial: FrozenTrial) -> Params:
        if trial.state == TrialState.RUNNING:
            return {**self._taken.get(trial.number, {}), **trial.params}
        self._taken.pop(trial.number, None)
        return trial.params if trial.state.is_finished() else {}


class _Conditions:
    """Learns which knobs a trial asks for, from the trials that agree with it on the names."""

    def __init__(self, space: Space, seen: Sequence[Params]) -> None:
        names = [name for name, domain in space.domains.items() if isinstance(domain, Choice)]
        self._conditions: dict[str, tuple[str, set[Any]]] = {}
        for knob in space.domains:
            for name in names:
                with_it = {it.get(name) for it in seen if knob in it}
                without = {it.get(name) for it in seen if knob not in it}
                if name != knob and without and not with_it & without:
                    self._conditions.setdefault(knob, (name, without))

    def active(self, point: Params) -> Params:
        found = dict(point)
        for _ in self._conditions:  # a condition may hang on another
            for knob, (name, without) in self._conditions.items():
                if found.get(name) in without:
                    found.pop(knob, None)
        return found


def _observation(
    trial: FrozenTrial, params: Params, distributions: dict[str, BaseDistribution], sign: int
) -> Observation:
    swept = [name for name in params if name in distributions]
    knobs = {name: _internal(params[name], distributions[name]) for name in swept}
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
