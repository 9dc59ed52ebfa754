"""A sweep from start to finish."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.files import scratch_folder
from sweeper.config.knobs import format_knobs
from sweeper.config.options import DEFAULT_BUDGET_S
from sweeper.config.secrets import holds_secrets
from sweeper.results.explain import asked_values
from sweeper.results.sweep import Sweep, save_results, stored_tracking_uri
from sweeper.state import events
from sweeper.state.ablation import Ablation
from sweeper.state.hardware import Hardware
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder, find_sweep, refuse_if_used, unused_folder
from sweeper.store.journal import Journal
from sweeper.sweep.ablation import ablation_around, anchor_for, usual_values
from sweeper.sweep.changes import refuse_edited_code
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.cluster_machines import cluster_at
from sweeper.sweep.code import code_digests
from sweeper.sweep.machines import Machines, ThisMachine
from sweeper.sweep.preparation import Prepared, prepare_again, prepare_new
from sweeper.system.crowding import crowding, others_cores
from sweeper.system.signals import stop_requests
from sweeper.tracking.local_store import other_store_notice
from sweeper.tracking.sync import MlflowSync
from sweeper.tracking.uri import chosen_uri
from sweeper.workload.command_settings import guarding_files
from sweeper.workload.observer import Observer
from sweeper.workload.request import AblationRequest, ResumeRequest, SweepRequest
from sweeper.workload.settings import read_settings

_LEAST_USEFUL_BUDGET_S = 15.0
_MLFLOW_GRACE_S = (5.0, 30.0)  # the least and the most that the end waits for MLflow


@dataclass(frozen=True)
class _Run:
    """One `run`, `resume` or `explain --measure`."""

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
    storage = _storage(request)
    with _machines(request.address, clock, observer) as machines:
        prepared = prepare_new(request, settings, tracking_uri, machines, clock, observer)
        if storage:
            machines.check_storage(storage)
        folder = unused_folder(request.out, settings.task_reference)
        checkpoints = storage and storage / f"sweeper-{prepared.spec.id}"
        with stop_requests() as stop, folder.driving(checkpoints):
            refuse_if_used(folder)
            folder.write_manifest(prepared.data.manifest())
            run = _Run(folder, prepared, clock, tracking_uri, observer)
            return _carry_out(run, _begin(run, settings.max_trials), stop)


def plan_sweep(request: SweepRequest, observer: Observer, started_at: float) -> SweepState:
    """Times the baseline and plans the budget, and keeps nothing."""
    settings = read_settings(request)
    clock = BudgetClock(settings.budget_s, started_at)
    with _machines(request.address, clock, observer) as machines, scratch_folder() as scratch:
        prepared = prepare_new(request, settings, None, machines, clock, observer)
        folder = SweepFolder(scratch / "sweep")
        with stop_requests() as stop, folder.driving():
            run = _Run(folder, prepared, clock, None, observer, only_plan=True)
            state = _begin(run, settings.max_trials)
            _announce(run, state, None)
            _search(run, state, stop)
    return state


def resume_sweep(request: ResumeRequest, observer: Observer, started_at: float) -> Sweep:
    with _taken_over(request.sweep) as sweep:
        state = sweep.state
        clock = BudgetClock(state.budget_s + request.added_budget_s, started_at, state.elapsed_s)
        max_trials = _extended_trials(request, state)
        if state.phase == "finished":
            _refuse_if_nothing_to_do(request, state)
        with _run_again(sweep, request, clock, observer) as run, stop_requests() as stop:
            _begin_again(run, state, request, max_trials)
            return _carry_out(run, state, stop)


def measure_ablation(request: AblationRequest, observer: Observer, started_at: float) -> Sweep:
    """Its trials join the sweep, whose own budget is left as it was."""
    with _taken_over(request.place.sweep) as sweep:
        state, knob = sweep.state, request.knob
        values = asked_values(state, knob, request.values) or usual_values(state, knob)
        anchor = anchor_for(state, knob)
        budget_s = state.elapsed_s + (request.budget_s or DEFAULT_BUDGET_S)
        clock = BudgetClock(budget_s, started_at, state.elapsed_s)
        with _run_again(sweep, request.place, clock, observer) as run, stop_requests() as stop:
            _refuse_other_slots(state, run.prepared.hardware)
            ablation = ablation_around(anchor, knob, values, run.prepared, observer)
            _begin_again(run, state, request.place, state.max_trials, ablation)
            return _carry_out(run, state, stop)


@contextmanager
def _taken_over(path: Path | None) -> Iterator[Sweep]:
    folder = find_sweep(path)
    with folder.driving():
        state = folder.read_state()
        state.abandon()  # the lock is ours, so whoever wrote the last entry is gone
        yield Sweep(folder, state)


@contextmanager
def _run_again(
    sweep: Sweep, request: ResumeRequest, clock: BudgetClock, observer: Observer
) -> Iterator[_Run]:
    folder, state = sweep.folder, sweep.state
    refuse_edited_code(state)
    tracking_uri = stored_tracking_uri(state.spec, request.tracking_uri)
    with _machines(request.address or state.address, clock, observer) as machines:
        prepared = prepare_again(request, folder, state.spec, machines, clock, observer)
        if storage := folder.storage:
            machines.check_storage(storage)
        yield _Run(folder, prepared, clock, tracking_uri, observer)


def _refuse_other_slots(state: SweepState, hardware: Hardware) -> None:
    if hardware.slot_description != state.hardware.slot_description:
        raise BadInputError(
            f"this sweep was timed on {state.hardware.slot_description}, and times from "
            f"{hardware.slot_description} would not compare. `sweeper resume --budget 30m` times "
            "it again here first."
        )


@contextmanager
def _machines(address: str | None, clock: BudgetClock, observer: Observer) -> Iterator[Machines]:
    with scratch_folder() as scratch:
        if address is None or address == "local":
            yield ThisMachine(scratch)
        else:
            with cluster_at(address, scratch, clock, observer) as cluster:
                yield cluster


def _storage(request: SweepRequest) -> Path | None:
    if request.storage is None:
        return None
    if request.address in (None, "local"):
        raise BadInputError("--storage is for a cluster. Add --address, or use --out.")
    if not request.storage.is_dir() or not os.access(request.storage, os.W_OK):
        raise BadInputError(f"--storage {request.storage} is not a folder that you can write to.")
    return request.storage.absolute()


def _begin_again(
    run: _Run,
    state: SweepState,
    request: ResumeRequest,
    max_trials: int | None,
    ablation: Ablation | None = None,
) -> None:
    hardware, baseline = run.prepared.hardware, run.prepared.spec.baseline
    if hardware.slot_description != state.hardware.slot_description:
        run.observer.note(
            f"This sweep ran on {state.hardware.slot_description}. Its scores are kept, and "
            f"its trials are timed again on {hardware.slot_description}."
        )
    if added := {name: it for name, it in baseline.items() if name not in state.spec.baseline}:
        run.observer.note(f"The task has gained knobs. All trials keep {format_knobs(added)}.")
    started = events.RunStarted(
        hardware=hardware,
        budget_s=run.clock.budget_s,
        max_trials=max_trials,
        slot_ram_bytes=run.prepared.slot_ram_bytes,
        data_path=str(request.data.absolute()) if request.data else None,
        address=run.prepared.machines.address,
        added_knobs=added,
        ablation=ablation,
        code=code_digests(run.prepared.spec),
    )
    Journal(run.folder.journal).append(entry := _entry(started, run.clock))
    state.apply(entry)


def _begin(run: _Run, max_trials: int | None) -> SweepState:
    created = events.SweepCreated(spec=run.prepared.spec)
    started = events.RunStarted(
        hardware=run.prepared.hardware,
        budget_s=run.clock.budget_s,
        max_trials=max_trials,
        slot_ram_bytes=run.prepared.slot_ram_bytes,
        address=run.prepared.machines.address,
        code=code_digests(run.prepared.spec),
    )
    entries = [_entry(event, run.clock) for event in (created, started)]
    Journal(run.folder.journal).create(entries, holds_secrets(run.prepared.spec.command))
    return SweepState(entries)


def _announce(run: _Run, state: SweepState, folder: SweepFolder | None) -> None:
    run.observer.sweep_started(folder, state)
    for finding in run.prepared.data.reading:
        run.observer.note(finding)
    hardware = run.prepared.hardware
    cores = {core for slot in hardware.slots for core in slot}
    if not hardware.nodes and (crowded := crowding(others_cores(cores), len(cores))):
        run.observer.note(f"Warning: {crowded} `taskset` gives each sweep cores of its own.")
    if notice := run.prepared.ready_cache():
        run.observer.note(notice)


def _carry_out(run: _Run, state: SweepState, stop: threading.Event) -> Sweep:
    _announce(run, state, run.folder)
    if notice := other_store_notice(run.tracking_uri, run.folder.path):
        run.observer.note(notice)
    with MlflowSync(run.folder, run.tracking_uri) as mlflow:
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
    from sweeper.sweep.driver import Driver  # bad input should not wait for Optuna

    prepared = run.prepared
    if holds_secrets(state.spec.command):
        run.folder.keep_private()
    driver = Driver(prepared, run.folder, state, run.clock, stop, run.observer, run.only_plan)
    if not driver.is_over():
        with guarding_files(state.spec.command, run.observer):
            prepared.machines.run_jobs(driver, prepared.hardware, run.folder)
    driver.close()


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
