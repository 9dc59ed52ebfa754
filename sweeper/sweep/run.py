"""A sweep from start to finish, one call a step.

`run_sweep` checks and prepares; `_carry_out` runs the trials and writes the answer. Which trial
comes next is decided in `search/planner.py`.
"""

import threading
import time

from sweeper.base.files import scratch_folder
from sweeper.config.options import DEFAULT_BUDGET_S, SweepRequest
from sweeper.results.explain import asked_values
from sweeper.results.sweep import Sweep, save_results, stored_tracking_uri
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder, refuse_if_used, unused_folder
from sweeper.sweep import resuming
from sweeper.sweep.ablation import ablation_around, anchor_for, usual_values
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.earlier import earlier_sweep, inherit
from sweeper.sweep.launch import SweepLaunch, machines_at
from sweeper.sweep.machines import checked_storage
from sweeper.sweep.preparation import prepare_new
from sweeper.system.processes import stop_requests
from sweeper.tracking.local_store import other_store_notice
from sweeper.tracking.sync import MlflowSync
from sweeper.tracking.uri import chosen_uri
from sweeper.workload.earlier import settings_after
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.request import AblationRequest, ResumeRequest
from sweeper.workload.settings import Settings

_MLFLOW_GRACE_S = (5.0, 30.0)  # the least and the most that the end waits for MLflow


def run_sweep(request: SweepRequest, observer: Observer, started_at: float) -> Sweep:
    """`sweeper run`. The budget began at `started_at`, on `time.monotonic()`."""
    earlier, settings = _settings_for(request)
    tracking_uri = chosen_uri(request.tracking_uri)
    if earlier and earlier.state.spec.tracking_uri:
        tracking_uri = stored_tracking_uri(earlier.state.spec, request.tracking_uri)
    unused_folder(request.out, settings.task_reference)  # refuse before the slow checks
    storage = checked_storage(request.storage, request.address)
    clock = BudgetClock(settings.budget_s, started_at)
    with machines_at(request.address, clock, observer) as machines:
        prepared = prepare_new(settings, storage, tracking_uri, machines, clock, observer, earlier)
        prepared, inherited = inherit(earlier, prepared)
        folder = unused_folder(request.out, settings.task_reference)
        checkpoints = storage and storage / f"sweeper-{prepared.spec.id}"
        with stop_requests() as stop, folder.driving(checkpoints):
            refuse_if_used(folder)
            folder.write_manifest(prepared.runner.manifest())
            launch = SweepLaunch(folder, prepared, clock, tracking_uri, observer)
            state = launch.create_journal(settings.max_trials, inherited)
            return _carry_out(launch, state, stop)


def plan_sweep(request: SweepRequest, observer: Observer, started_at: float) -> SweepState:
    """`sweeper run --dry-run`: time the baseline and plan the budget, and keep nothing."""
    earlier, settings = _settings_for(request)
    storage = checked_storage(request.storage, request.address)
    clock = BudgetClock(settings.budget_s, started_at)
    with machines_at(request.address, clock, observer) as machines, scratch_folder() as scratch:
        prepared = prepare_new(settings, storage, None, machines, clock, observer, earlier)
        prepared, inherited = inherit(earlier, prepared)
        folder = SweepFolder(scratch / "sweep")
        with stop_requests() as stop, folder.driving():
            launch = SweepLaunch(folder, prepared, clock, None, observer, only_plan=True)
            state = launch.create_journal(settings.max_trials, inherited)
            launch.announce(state)
            launch.run_trials(state, stop)
    return state


def resume_sweep(request: ResumeRequest, observer: Observer, started_at: float) -> Sweep:
    """`sweeper resume`: go on with a sweep, with any time and trials that are added."""
    with resuming.taken_over(request.sweep) as sweep:
        state = sweep.state
        resuming.refuse_if_nothing_to_do(request, state)
        clock = BudgetClock(state.budget_s + request.added_budget_s, started_at, state.elapsed_s)
        with (
            resuming.launched_again(sweep, request, clock, observer) as launch,
            stop_requests() as stop,
        ):
            launch.continue_journal(state, request.data, resuming.trial_limit(request, state))
            return _carry_out(launch, state, stop)


def measure_ablation(request: AblationRequest, observer: Observer, started_at: float) -> Sweep:
    """`sweeper explain --measure`. Its trials join the sweep, whose budget is left as it was."""
    with resuming.taken_over(request.place.sweep) as sweep:
        state, knob = sweep.state, request.knob
        values = asked_values(state, knob, request.values) or usual_values(state, knob)
        anchor = anchor_for(state, knob)
        budget_s = state.elapsed_s + (request.budget_s or DEFAULT_BUDGET_S)
        clock = BudgetClock(budget_s, started_at, state.elapsed_s)
        with (
            resuming.launched_again(sweep, request.place, clock, observer) as launch,
            stop_requests() as stop,
        ):
            resuming.refuse_other_slots(state, launch.prepared.hardware)
            ablation = ablation_around(anchor, knob, values, launch.prepared, observer)
            launch.continue_journal(state, request.place.data, state.max_trials, ablation)
            return _carry_out(launch, state, stop)


def _settings_for(request: SweepRequest) -> tuple[Sweep | None, Settings]:
    earlier = earlier_sweep(request)
    return earlier, settings_after(earlier.state, request) if earlier else read_settings(request)


def _carry_out(launch: SweepLaunch, state: SweepState, stop: threading.Event) -> Sweep:
    folder, observer = launch.folder, launch.observer
    launch.announce(state)
    if notice := other_store_notice(launch.tracking_uri, folder.path):
        observer.note(notice)
    with MlflowSync(folder, launch.tracking_uri) as mlflow:
        launch.run_trials(state, stop)
        deadline = time.monotonic() + _mlflow_grace_s(state, launch.clock)
        save_results(folder, state, observer)
        if isinstance(problem := mlflow.finish(deadline - time.monotonic()), str):
            observer.note(f"MLflow is not up to date ({problem}). `sweeper report` fills it in.")
    return Sweep(folder, state)


def _mlflow_grace_s(state: SweepState, clock: BudgetClock) -> float:
    least_s, most_s = _MLFLOW_GRACE_S
    return least_s if state.phase == "stopped" else min(clock.left_s + least_s, most_s)
