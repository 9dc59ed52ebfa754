"""Taking over a sweep that exists, and refusing where going on would do no good."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.results.sweep import Sweep, stored_tracking_uri
from sweeper.state.hardware import Hardware
from sweeper.state.sweep import SweepState
from sweeper.store.folder import find_sweep
from sweeper.sweep.changes import refuse_edited_code
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.launch import SweepLaunch, machines_at
from sweeper.sweep.preparation import prepare_again
from sweeper.workload.observer import Observer
from sweeper.workload.request import ResumeRequest

_LEAST_USEFUL_BUDGET_S = 15.0


@contextmanager
def taken_over(path: Path | None) -> Iterator[Sweep]:
    """Find a sweep and hold its folder."""
    folder = find_sweep(path)
    with folder.driving():
        state = folder.read_state()
        state.abandon()  # the lock is ours, so whoever wrote the last entry is gone
        yield Sweep(folder, state)


@contextmanager
def launched_again(
    sweep: Sweep, request: ResumeRequest, clock: BudgetClock, observer: Observer
) -> Iterator[SweepLaunch]:
    """Prepare a sweep to go on, on the machines that it ran on unless others are named."""
    folder, state = sweep.folder, sweep.state
    refuse_edited_code(state, folder.path)
    tracking_uri = stored_tracking_uri(state.spec, request.tracking_uri)
    with machines_at(request.address or state.address, clock, observer) as machines:
        prepared = prepare_again(request, folder, state.spec, machines, clock, observer)
        yield SweepLaunch(folder, prepared, clock, tracking_uri, observer)


def trial_limit(request: ResumeRequest, state: SweepState) -> int | None:
    """The most trials that the sweep may now have."""
    if request.added_trials:
        return (state.max_trials or len(state.trials)) + request.added_trials
    return state.max_trials


def refuse_if_nothing_to_do(request: ResumeRequest, state: SweepState) -> None:
    """Refuse to resume a finished sweep without more of what it ran out of."""
    if state.phase != "finished" or state.ended is None:
        return
    if state.ended.ending == "trials" and not request.added_trials:
        raise BadInputError(
            f"this sweep has run its {state.max_trials} trials. `--trials N` adds N more."
        )
    has_time = state.budget_s - state.elapsed_s + request.added_budget_s > _LEAST_USEFUL_BUDGET_S
    is_out_of_time = state.ended.ending in ("budget", "nothing_fits") and not request.added_budget_s
    if is_out_of_time or not has_time:
        raise BadInputError("this sweep has used its budget. `--budget 1h` adds an hour to it.")


def refuse_other_slots(state: SweepState, hardware: Hardware) -> None:
    """Refuse an ablation whose times would not compare with the sweep's."""
    if hardware.slot_description != state.hardware.slot_description:
        raise BadInputError(
            f"this sweep was timed on {state.hardware.slot_description}, and times from "
            f"{hardware.slot_description} would not compare. `sweeper resume --budget 30m` times "
            "it again here first."
        )
