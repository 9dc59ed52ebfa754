"""Sweeper's end of a replay, which times the floor. The hook's `replay.py` has the steps.

Weights that have seen a replayed batch must never reach a file. So a replay begins only when each
process of the command either cannot write or is stopped, and it ends with their being killed.
"""

import os
import signal
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweeper.script.startup._sweeper_hook.replay import DONE, STATUS
from sweeper.system.procfs import ProcessTree, arguments_of
from sweeper.tools.watch.inside import Inside
from sweeper.tools.watch.running import Run

_REPLAY_S = 4.0
_FEWEST_STEPS, _ENOUGH_STEPS, _MOST_WANTED = 2, 5, 30
_MOST_STEPS = 500  # after more, an optimiser's idle moments turn into slow denormal numbers
_POLL_S = 0.05
_SILENT_S, _SILENT_AT_FIRST_S, _SILENT_STEPS = 2.0, 30.0, 20
# These hold no weights, and have things to clear up.
_SHELLS = ("sh", "bash", "dash", "zsh")
_JANITORS = ("multiprocessing.resource_tracker", "torch_shm_manager")


class NoFloorError(Exception):
    """The floor was not measured. The message follows "because"."""


@dataclass(frozen=True)
class _Status:
    stage: int
    ranks: int
    steps: int
    seconds: float


def replay_s(inside: Inside) -> float:
    """About how long a replay takes, with the real step before it."""
    pace = inside.training.pace
    real_s = pace.time_s / pace.steps * max(1, inside.training.workers)
    return real_s + max(_REPLAY_S + _step_s(inside), (_ENOUGH_STEPS + 2) * _step_s(inside)) + 1


def wait_s(inside: Inside) -> float:
    """How long it may take for an epoch to have enough steps left, as a script may count them."""
    pace, validation = inside.training.pace, inside.validation
    rest_s = pace.time_s * min(1.0, (_wanted_steps(inside) + 2) / pace.steps)
    return rest_s + (validation.pace.time_s if validation else 0.0)


def measure(
    run: Run, inside: Inside, deadline: float, stop: threading.Event, is_new: bool
) -> float:
    """The time of an epoch on one replayed batch. If the replay begins, that ends the run."""
    folder, tree = run.folder, run.tree

    def wait() -> str | None:
        """Says why to wait no longer."""
        if stop.wait(_POLL_S):
            return "it was interrupted"
        return "the budget ran out first" if time.monotonic() > deadline else None

    if reason := wait():
        raise NoFloorError(reason)
    _ask(folder, 1 if is_new else _wanted_steps(inside))
    while not (trainers := _statuses(folder)) or len(trainers) < _ranks(trainers.values()):
        run.reader.read()
        if run.reader.no_replay:
            raise NoFloorError(f"a batch cannot be replayed safely here ({run.reader.no_replay})")
        if not _living(tree):
            raise NoFloorError("it ended before a batch could be replayed")
        if time.monotonic() > deadline - replay_s(inside):
            _ask(folder, 1)  # most scripts take more batches than an epoch has
        if reason := wait():
            raise NoFloorError("not all of its ranks got ready here" if trainers else reason)
    try:
        _stop_all_but(tree, trainers)
        (folder / "go").touch()
        status, heard_at = trainers[min(trainers)], time.monotonic()
        while not (reason := wait()):
            if status != (status := _statuses(folder)[min(trainers)]):
                heard_at = time.monotonic()
            # On its way out, a script waits for the workers that we have stopped.
            patience_s = _SILENT_S if status.steps >= _FEWEST_STEPS else _SILENT_AT_FIRST_S
            is_stuck = time.monotonic() - heard_at > patience_s + _SILENT_STEPS * _step_s(inside)
            if status.steps >= (_ENOUGH_STEPS if status.seconds >= _REPLAY_S else _MOST_STEPS):
                break
            if status.stage == DONE or is_stuck or not trainers.keys() <= _living(tree):
                reason = "it did not go on training on a replayed batch, with no file to write to"
                break
    finally:
        _kill(tree)
    status = _statuses(folder)[min(trainers)]
    if status.steps < _FEWEST_STEPS:
        raise NoFloorError(reason)
    return status.seconds / status.steps * inside.training.pace.steps


def _step_s(inside: Inside) -> float:
    pace = inside.training.pace
    return max(1e-6, (pace.time_s - pace.wait_s) / pace.steps)


def _wanted_steps(inside: Inside) -> int:
    return min(max(int(_REPLAY_S / _step_s(inside)), _ENOUGH_STEPS + 1), _MOST_WANTED)


def _ask(folder: Path, wanted_steps: int) -> None:
    (folder / "asking").write_text(str(wanted_steps))
    (folder / "asking").rename(folder / "asked")


def _statuses(folder: Path) -> dict[int, _Status]:
    """Those of the trainers that have become read-only, by process id."""
    found = {}
    for path in folder.glob("trainer-*"):
        if len(raw := path.read_bytes()) == STATUS.size and any(raw):
            found[int(path.name.removeprefix("trainer-"))] = _Status(*STATUS.unpack(raw))
    return found


def _ranks(statuses: Iterable[_Status]) -> int:
    return max(status.ranks for status in statuses)


def _living(tree: ProcessTree) -> set[int]:
    return {pid for pid, stat in tree.members().items() if not stat.has_ended}


def _stop_all_but(tree: ProcessTree, trainers: Collection[int]) -> None:
    """That idles the loader's workers, and any process that saves on a trainer's behalf."""
    stopped = set(trainers)
    while running := _living(tree) - stopped:
        _signal(running, signal.SIGSTOP)
        stopped |= running


def _kill(tree: ProcessTree) -> None:
    members = tree.members()
    shells = {pid for pid, stat in members.items() if stat.name in _SHELLS}
    janitors = {pid for pid in members if any(it in str(arguments_of(pid)) for it in _JANITORS)}
    _signal(members.keys() - shells - janitors, signal.SIGKILL)
    _signal(shells, signal.SIGTERM)  # before they wake, or they would go on to their next line
    _signal(shells | janitors, signal.SIGCONT)


def _signal(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
