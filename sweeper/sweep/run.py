"""A sweep from start to finish."""

import threading
import time
from dataclasses import dataclass

from sweeper.core import events
from sweeper.core.errors import BadInputError
from sweeper.core.files import scratch_folder
from sweeper.core.state import SweepState
from sweeper.store.folder import SweepFolder, find_sweep, refuse_if_used, unused_folder
from sweeper.store.journal import Journal
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.observer import Observer
from sweeper.sweep.preparation import Prepared, prepare_again, prepare_new
from sweeper.sweep.request import ResumeRequest, SweepRequest
from sweeper.sweep.results import Sweep, save_results, stored_tracking_uri
from sweeper.sweep.settings import read_settings
from sweeper.sweep.signals import stop_requests
from sweeper.tracking.follower import Follower
from sweeper.tracking.uri import chosen_uri

_LEAST_USEFUL_BUDGET_S = 15.0
_MLFLOW_GRACE_S = (5.0, 30.0)  # the least and the most that the end waits for MLflow


@dataclass(frozen=True)
class _Run:
    """One `run` or `resume`."""

    folder: SweepFolder
    prepared: Prepared
    clock: BudgetClock
    tracking_uri: str | None
    observer: Observer
    only_plan: bool = False


def run_sweep(request: SweepRequest, observer: Observer, started_at: float) -> Sweep:
    """`started_at` is when the budget began, on `time.monotonic()`."""
    settings = read_settings(request)
    tracking_uri = chosen_uri(request.tracking_uri)
    unused_folder(request.out, settings.task_reference)  # refuse before the slow checks
    clock = BudgetClock(settings.budget_s, started_at)
    prepared = prepare_new(request, settings, tracking_uri, clock, observer)

    folder = unused_folder(request.out, settings.task_reference)
    with stop_requests() as stop, folder.driving():
        refuse_if_used(folder)
        folder.write_manifest(prepared.data.manifest())
        run = _Run(folder, prepared, clock, tracking_uri, observer)
        return _carry_out(run, _begin(run, settings.max_trials), stop)


def plan_sweep(request: SweepRequest, observer: Observer, started_at: float) -> SweepState:
    """Times the baseline and plans the budget, and keeps nothing."""
    settings = read_settings(request)
    clock = BudgetClock(settings.budget_s, started_at)
    prepared = prepare_new(request, settings, None, clock, observer)
    with stop_requests() as stop, scratch_folder() as scratch:
        folder = SweepFolder(scratch / "sweep")
        with folder.driving():
            run = _Run(folder, prepared, clock, None, observer, only_plan=True)
            state = _begin(run, settings.max_trials)
            _announce(run, state, None)
            _search(run, state, stop)
    return state


def resume_sweep(request: ResumeRequest, observer: Observer, started_at: float) -> Sweep:
    folder = find_sweep(request.sweep)
    with folder.driving():
        state = folder.read_state()
        clock = BudgetClock(state.budget_s + request.added_budget_s, started_at, state.elapsed_s)
        max_trials = _extended_trials(request, state)
        if state.phase == "finished":
            _refuse_if_nothing_to_do(request, state)
        tracking_uri = stored_tracking_uri(state.spec, request.tracking_uri)
        prepared = prepare_again(request, folder, state.spec, clock, observer)
        if prepared.hardware.slot_description != state.hardware.slot_description:
            observer.note(
                f"This sweep ran on {state.hardware.slot_description}. Its scores are kept, and "
                f"its trials are timed again on {prepared.hardware.slot_description}."
            )
        with stop_requests() as stop:
            started = events.RunStarted(
                hardware=prepared.hardware,
                budget_s=clock.budget_s,
                max_trials=max_trials,
                data_path=str(request.data.resolve()) if request.data else None,
            )
            Journal(folder.journal).append(entry := _entry(started, clock))
            state.apply(entry)
            return _carry_out(_Run(folder, prepared, clock, tracking_uri, observer), state, stop)


def _begin(run: _Run, max_trials: int | None) -> SweepState:
    created = events.SweepCreated(spec=run.prepared.spec)
    started = events.RunStarted(
        hardware=run.prepared.hardware, budget_s=run.clock.budget_s, max_trials=max_trials
    )
    entries = [_entry(event, run.clock) for event in (created, started)]
    Journal(run.folder.journal).create(entries)
    return SweepState(entries)


def _announce(run: _Run, state: SweepState, folder: SweepFolder | None) -> None:
    run.observer.sweep_started(folder, state)
    for finding in (*run.prepared.data.reading, *run.prepared.data.problems):
        run.observer.note(finding)
    if notice := run.prepared.ready_cache():
        run.observer.note(notice)


def _carry_out(run: _Run, state: SweepState, stop: threading.Event) -> Sweep:
    _announce(run, state, run.folder)
    with Follower(run.folder, run.tracking_uri) as mlflow:
        _search(run, state, stop)
        search_ended_at = time.monotonic()
        save_results(run.folder, state, run.observer)
        least_s, most_s = _MLFLOW_GRACE_S
        grace_s = least_s if state.phase == "stopped" else min(run.clock.left_s + least_s, most_s)
        problem = mlflow.finish(search_ended_at + grace_s - time.monotonic())
        if isinstance(problem, str):
            run.observer.note(
                f"MLflow is not up to date ({problem}). `sweeper report` fills it in."
            )
    return Sweep(run.folder, state)


def _search(run: _Run, state: SweepState, stop: threading.Event) -> None:
    # Imported late: bad input should not wait for Optuna, and Ray reads its settings on import.
    from sweeper.cluster.local import local_ray
    from sweeper.sweep.conductor import Conductor

    hardware = run.prepared.hardware
    with scratch_folder() as scratch:
        conductor = Conductor(
            run.prepared, run.folder, state, run.clock, scratch, stop, run.observer, run.only_plan
        )
        if not conductor.is_over():
            with local_ray(hardware, scratch, run.folder.logs / "ray.log"):
                from sweeper.cluster.tuner import run_jobs

                run_jobs(conductor, hardware, scratch)
        conductor.close()


def _entry(event: events.Event, clock: BudgetClock) -> events.Entry:
    return events.Entry(at=time.time(), elapsed_s=clock.elapsed_s, event=event)


def _extended_trials(request: ResumeRequest, state: SweepState) -> int | None:
    if request.added_trials:
        return (state.max_trials or len(state.trials)) + request.added_trials
    return state.max_trials


def _refuse_if_nothing_to_do(request: ResumeRequest, state: SweepState) -> None:
    assert state.ended is not None
    if state.ended.ending == "trials" and not request.added_trials:
        raise BadInputError(
            f"this sweep has run its {state.max_trials} trials. `--trials N` adds N more."
        )
    has_time = state.budget_s - state.elapsed_s + request.added_budget_s > _LEAST_USEFUL_BUDGET_S
    is_out_of_time = state.ended.ending in ("budget", "nothing_fits") and not request.added_budget_s
    if is_out_of_time or not has_time:
        raise BadInputError("this sweep has used its budget. `--budget 1h` adds an hour to it.")
