"""The journal's trials as an Optuna study.

A finished Optuna trial cannot be amended, yet epoch times get better readings later. So the
study that proposes is built afresh from the state each time, and `study.db` is a copy.
"""

import logging
import math
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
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
from threadpoolctl import threadpool_limits

from sweeper.core.knobs import KnobValues
from sweeper.core.space import Choice, Domain, Space
from sweeper.core.spec import Limits
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.search.candidates import Candidate
from sweeper.search.sampler import GainSampler, Offer

_DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)
_MET, _BROKEN = -1.0, 1.0
_JUST_BROKEN = 0.02

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def propose(state: SweepState, candidates: Sequence[Candidate]) -> Candidate:
    """The candidate that the study asks for."""
    space = state.spec.space
    distributions = _distributions(space, by_rank=True)
    offers = [
        Offer(
            _params(space, candidate.drawn, by_rank=True),
            math.log(candidate.epoch_time_s.value),
            candidate.epoch_time_s.spread,
            candidate.cost_s,
        )
        for candidate in candidates
    ]
    sampler = GainSampler(
        distributions, offers, (state.spec.seed * 9973 + len(state.trials)) % 2**32
    )
    study = optuna.create_study(directions=_DIRECTIONS, sampler=sampler)
    study.add_trials(_frozen_trials(state, state.trials, by_rank=True))
    with threadpool_limits(1):  # the other cores belong to trials
        asked = study.ask(distributions).params
    return next(it for it, offer in zip(candidates, offers, strict=True) if offer.params == asked)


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
            self._study.add_trials(_frozen_trials(state, due, by_rank=False))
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


def _frozen_trials(state: SweepState, trials: list[Trial], by_rank: bool) -> Iterator[FrozenTrial]:
    space = state.spec.space
    distributions = _distributions(space, by_rank)
    worst_metric = min((it.metric for it in state.trials if it.metric is not None), default=0.0)
    worst_time_s = max((it.epoch_time_s or 0 for it in state.trials), default=0) or 1.0
    for trial in trials:
        is_under_way = trial.status in ("running", "paused")
        # A trial that was too dear to train says nothing of scores or limits.
        if not space.holds(trial.drawn) or trial.status in ("probed", "stopped"):
            continue
        # Told as FAIL, a failure would draw a sampler to its region.
        metric = worst_metric if trial.metric is None else trial.metric
        yield create_trial(
            state=TrialState.RUNNING if is_under_way else TrialState.COMPLETE,
            values=None if is_under_way else [metric, math.log(trial.epoch_time_s or worst_time_s)],
            params=_params(space, trial.drawn, by_rank),
            distributions=distributions,
            constraints=None if is_under_way else _constraints(state.spec.limits, trial),
            user_attrs={"trial": trial.number, "status": trial.status},
        )


def _constraints(limits: Limits, trial: Trial) -> dict[str, float]:
    """At most zero is feasible. Every trial needs the same names."""
    usage = trial.usage
    return {
        "host_ram": _excess(usage.peak_ram_bytes, limits.max_ram_bytes, trial.status == "host_oom"),
        "gpu_memory": _excess(
            usage.peak_vram_bytes, limits.max_vram_bytes, trial.status == "gpu_oom"
        ),
        "trains": _BROKEN if trial.status in ("hung", "diverged", "crashed") else _MET,
    }


def _excess(peak_bytes: int | None, limit_bytes: int | None, ran_out: bool) -> float:
    """As a share of the limit where there is one, so that its edge can be found."""
    if peak_bytes is None or limit_bytes is None:
        return _BROKEN if ran_out else _MET
    excess = peak_bytes / limit_bytes - 1
    return max(excess, _JUST_BROKEN) if ran_out else min(excess, 0.0)


def _distributions(space: Space, by_rank: bool) -> dict[str, BaseDistribution]:
    """`by_rank` shows the sampler that listed numbers are ordered."""
    return {name: _distribution(space.domains[name], by_rank) for name in space.swept}


def _distribution(domain: Domain, by_rank: bool) -> BaseDistribution:
    if isinstance(domain, Choice):
        if by_rank and domain.is_ordered:
            return IntDistribution(0, len(domain.values) - 1)
        return CategoricalDistribution(domain.values)
    if domain.is_whole:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)


def _params(space: Space, drawn: KnobValues, by_rank: bool) -> KnobValues:
    params = {name: drawn[name] for name in space.swept}
    for name, value in params.items():
        if by_rank and isinstance(domain := space.domains[name], Choice) and domain.is_ordered:
            params[name] = domain.values.index(value)
    return params
