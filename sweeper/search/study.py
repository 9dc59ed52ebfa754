"""The journal's trials as an Optuna study.

A finished Optuna trial cannot be amended, yet epoch times get better readings later. So the
study that proposes is built afresh from the state each time, and `study.db` is a copy.
"""

import logging
import math
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from sweeper.core.front import beats_chance
from sweeper.core.knobs import KnobValue, KnobValues
from sweeper.core.space import Choice, Domain, Range
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial

_DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)
_RANDOM_TRIALS = 8
_MOST_ASKS = 12

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def propose(
    state: SweepState, is_wanted: Callable[[KnobValues], bool], fallback: KnobValues
) -> KnobValues:
    """The first of the sampler's points that is wanted; after a few misses, `fallback`."""
    domains = state.spec.space.domains
    seed = (state.spec.seed * 100_003 + len(state.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(directions=_DIRECTIONS, sampler=sampler)
    study.add_trials(_frozen_trials(state, by_rank=True))
    distributions = {name: _distribution(domains[name], True) for name in state.spec.space.swept}
    for _ in range(_MOST_ASKS):
        asked = study.ask(distributions)
        drawn = fallback | {name: _value(domains[name], it) for name, it in asked.params.items()}
        if is_wanted(drawn):
            return drawn
        study.tell(asked, state=TrialState.FAIL)  # which the sampler does not learn from
    return fallback


class StudyCopy:
    """`study.db`, for Optuna's own tools. Holds each trial as it stood when it ended."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._study: optuna.Study | None = None
        self._copied: set[int] = set()

    def update(self, state: SweepState) -> None:
        """Being a copy, it may fail without harm: the next update catches up."""
        if not any(_has_ended(it) and it.number not in self._copied for it in state.trials):
            return
        try:
            self._study = self._study or self._rebuilt(state)
            due = [it for it in state.trials if _has_ended(it) and it.number not in self._copied]
            self._study.add_trials(_frozen_trials(state, by_rank=False, only=due))
            self._copied.update(trial.number for trial in due)
        except Exception:
            logging.getLogger(__name__).exception("could not update %s", self._path)
            self._study = None

    def _rebuilt(self, state: SweepState) -> optuna.Study:
        """From nothing, since a killed writer may have left half a schema or half a trial."""
        self._copied.clear()
        for leftover in self._path.parent.glob(f"{self._path.name}*"):
            leftover.unlink()
        storage = optuna.storages.RDBStorage(
            "sqlite:///:memory:", engine_kwargs={"creator": self._connect}
        )
        study = optuna.create_study(storage=storage, study_name="sweeper", directions=_DIRECTIONS)
        study.set_metric_names([state.spec.metric_name, "log_epoch_time_s"])
        return study

    def _connect(self) -> sqlite3.Connection:
        # Our own connection, as a URL cannot spell every path.
        connection = sqlite3.connect(self._path, check_same_thread=False)
        connection.execute("PRAGMA synchronous = OFF")
        return connection


def _has_ended(trial: Trial) -> bool:
    return trial.status not in ("running", "paused", "probed")


def _frozen_trials(
    state: SweepState, by_rank: bool, only: list[Trial] | None = None
) -> Iterator[FrozenTrial]:
    space = state.spec.space
    distributions = {name: _distribution(space.domains[name], by_rank) for name in space.swept}
    worst_metric = min((it.metric for it in state.trials if it.metric is not None), default=0.0)
    worst_time_s = max((it.epoch_time_s or 0 for it in state.trials), default=0) or 1.0
    for trial in state.trials if only is None else only:
        if not space.holds(trial.drawn):
            continue  # a baseline outside the space
        params = {
            name: _param(space.domains[name], trial.drawn[name], by_rank) for name in space.swept
        }
        labels = {"trial": trial.number, "status": trial.status}
        if trial.status in ("running", "paused"):
            yield create_trial(state=TrialState.RUNNING, params=params, distributions=distributions)
            continue
        # Told as FAIL, a failure would draw the sampler to its region.
        metric = worst_metric if trial.metric is None else trial.metric
        yield create_trial(
            values=[metric, math.log(trial.epoch_time_s or worst_time_s)],
            params=params,
            distributions=distributions,
            constraints=_constraints(state, trial),
            user_attrs=labels,
        )


def _constraints(state: SweepState, trial: Trial) -> dict[str, float]:
    """At most zero is feasible. Every trial needs the same names."""
    data, metric = state.spec.data, trial.metric
    # A fast model that only guesses is on the front, but nothing is gained by looking near it.
    is_guessing = (
        metric is not None
        and data.chance is not None
        and not beats_chance(metric, data.chance, data.val)
    )
    return {
        "host_ram": float(trial.status == "host_oom"),
        "gpu_memory": float(trial.status == "gpu_oom"),
        "trains": float(metric is None),
        "learns": 0.5 * is_guessing,
    }


def _is_ranked(domain: Domain) -> bool:
    return isinstance(domain, Choice) and not isinstance(domain.values[0], bool | str)


def _distribution(domain: Domain, by_rank: bool) -> BaseDistribution:
    """`by_rank` shows the sampler that listed numbers are ordered."""
    if isinstance(domain, Choice):
        if by_rank and _is_ranked(domain):
            return IntDistribution(0, len(domain.values) - 1)
        return CategoricalDistribution(domain.values)
    if domain.is_whole:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)


def _param(domain: Domain, value: KnobValue, by_rank: bool) -> KnobValue:
    if by_rank and isinstance(domain, Choice) and _is_ranked(domain):
        return domain.values.index(value)
    return value


def _value(domain: Domain, param: KnobValue) -> KnobValue:
    if isinstance(domain, Range):
        return domain.tidy(float(param))
    return domain.values[int(param)] if _is_ranked(domain) else param
