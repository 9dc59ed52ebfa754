"""The journal's trials as an Optuna study."""

import logging
import math
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping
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

from sweeper.config.goal import sign_of
from sweeper.config.space import Choice, Domain, Space
from sweeper.search.surrogate.observations import constraints_of
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class StudyCopy:
    """`study.db`, for Optuna's own tools. Holds each trial as it stood when it ended."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._study: optuna.Study | None = None
        self._copied: set[int] = set()

    def update(self, state: SweepState) -> None:
        """Add the trials that have ended. A failure does no harm: the next update catches up."""
        if not any(_has_ended(it) and it.number not in self._copied for it in state.trials):
            return
        try:
            self._study = self._study or self._rebuilt(state)
            due = [it for it in state.trials if _has_ended(it) and it.number not in self._copied]
            frozen = frozen_trials(state, state.spec.space, due, {}, as_objective=False)
            self._study.add_trials(frozen)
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
        first = StudyDirection.MINIMIZE if state.spec.goal == "minimize" else DIRECTIONS[0]
        directions = first, DIRECTIONS[1]
        study = optuna.create_study(storage=storage, study_name="sweeper", directions=directions)
        study.set_metric_names([state.spec.metric_name, "log_epoch_time_s"])
        return study

    def _connect(self) -> sqlite3.Connection:
        # Our own connection, as a URL cannot spell every path.
        connection = sqlite3.connect(self._path, check_same_thread=False)
        connection.execute("PRAGMA synchronous = OFF")
        return connection


def _has_ended(trial: Trial) -> bool:
    return trial.status not in ("running", "paused", "probed")


def frozen_trials(
    state: SweepState,
    space: Space,
    trials: Iterable[Trial],
    expected: Mapping[int, float],
    as_objective: bool = True,
) -> Iterator[FrozenTrial]:
    """Trials in Optuna's form. `expected` holds objective values for those not yet finished."""
    distributions = distributions_of(space)
    sign = sign_of(state.spec.goal)
    told_sign = 1 if as_objective else sign
    scores = {trial.number: trial.search_metric for trial in state.trials}
    objectives = {number: sign * it for number, it in scores.items() if it is not None}
    objectives |= expected
    worst = min(objectives.values(), default=0.0)
    worst_time_s = max((it.epoch_time_s or 0 for it in state.trials), default=0) or 1.0
    for trial in trials:
        params = {name: trial.drawn[name] for name in distributions}
        params |= {name: trial.knobs[name] for name in state.spec.speed_knobs if name in params}
        # Told as FAIL, a failure would draw a sampler to its region.
        objective = worst if trial.has_failed else objectives.get(trial.number)
        log_time = math.log(trial.epoch_time_s or worst_time_s)
        values = None if objective is None else [objective * told_sign, log_time]
        without_score = {"running": TrialState.RUNNING, "stopped": TrialState.PRUNED}
        ending = TrialState.COMPLETE if values else without_score.get(trial.status)
        if ending is not None and all(it in space.domains[name] for name, it in params.items()):
            yield create_trial(
                state=ending,
                values=values,
                params=params,
                distributions=distributions,
                constraints=constraints_of(state, trial) if values else None,
                user_attrs={"trial": trial.number, "status": trial.status},
            )


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    """Optuna's distribution for each swept knob."""
    return {name: _distribution(space.domains[name]) for name in space.swept}


def _distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.values)
    if domain.is_whole:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)
