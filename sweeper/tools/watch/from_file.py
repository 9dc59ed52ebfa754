"""Diagnosing the command of a sweep file or config, by watching it run."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.record import updated
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.knobs import Knob, KnobValue, KnobValues, format_value
from sweeper.config.ranks import RANKS_KNOB, ranks_of
from sweeper.config.space import Domain, grid_values
from sweeper.config.sweep_file import parse_values
from sweeper.script.cleanup import CleanupGuard
from sweeper.script.invocation import Invocation
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import completed, lone_jobs
from sweeper.tools.watch.program import Launch, Program, roles_of
from sweeper.tools.watch.remedies import Cures
from sweeper.tools.watch.run import watch_command
from sweeper.tools.watch.use import ProgramUse
from sweeper.worker.job import Job
from sweeper.worker.supervisor import with_own_names
from sweeper.workload.loading import read_workload
from sweeper.workload.observer import Observer
from sweeper.workload.request import DiagnoseRequest


def watch_file(request: DiagnoseRequest, observer: Observer) -> tuple[ProgramUse, Cures]:
    """Run the file's command as a trial would be, and watch it."""
    if request.output:
        raise BadInputError("-o is for a task. A command's remedies are given as --set options.")
    workload = read_workload(request.workload, observer)
    cores = request.cores or workload.config.cores
    hardware = hardware_for(ranks_of(workload.config.knobs), request.workload.gpus, cores, observer)
    config = completed(workload.runner, workload.config, hardware, observer)
    with (
        lone_jobs(workload.runner, config, hardware, workload.limits, observer) as jobs,
        _on_cores(jobs.job.cores),
    ):
        return watch_command(
            _FileProgram(jobs.job, workload.runner.task.all_knobs, workload.swept),
            observer,
            tries=request.tries,
            budget_s=request.budget_s,
            max_ram_bytes=workload.limits.max_ram_bytes,
        )


class _FileProgram(Program):
    """A sweep file's command. Each run has a trial's folder of its own."""

    def __init__(self, job: Job, declared: Mapping[str, Knob], swept: Mapping[str, Domain]) -> None:
        self._job, self._declared = job, declared
        self.folder, self.knobs = job.invocation().command.folder, job.knobs
        self.roles = roles_of(job.knobs)
        name = self.roles.get("amp", "")
        values = grid_values(swept[name]) if name in swept else [True]
        is_off = _is_off(self.knobs.get(name, True)) and not name.startswith("no")
        self.amp_on = next((it for it in values if is_off and not _is_off(it)), None)

    @contextmanager
    def launch(self, change: KnobValues | None = None) -> Iterator[Launch]:
        job = with_own_names(updated(self._job, knobs=self.knobs | (change or {})))
        invocation = job.invocation()
        with _set_up(invocation, job.log):
            arguments = invocation.filled(invocation.command.arguments)
            yield Launch(arguments, invocation.environment(), self.folder, invocation.secret_values)

    def as_arguments(self, change: KnobValues) -> str:
        assignments = (f"{name}={format_value(value)}" for name, value in change.items())
        return shlex.join(word for assignment in assignments for word in ("--set", assignment))

    def parsed(self, assignments: YamlNode) -> KnobValues:
        if RANKS_KNOB in (change := parse_values(assignments, self._declared)):
            raise BadInputError(f"--try {RANKS_KNOB}: `sweeper scale` times more GPUs.")
        return change

    def may_change_accuracy(self, change: KnobValues) -> bool:
        return not all(self._declared[name].speed_only for name in change)


def _is_off(amp: KnobValue) -> bool:
    return format_value(amp).lower() in ("", "false", "32", "32-true")


@contextmanager
def _on_cores(cores: tuple[int, ...]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # which the command inherits
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def _set_up(invocation: Invocation, log: Path) -> Iterator[None]:
    command = invocation.command
    invocation.make_folder()
    guard = CleanupGuard(invocation, log) if command.cleanup else None
    try:
        if command.setup:
            arguments, environment = invocation.filled(command.setup), invocation.environment()
            if code := subprocess.run(arguments, cwd=command.folder, env=environment).returncode:
                raise SweeperError(f"the command's setup exited with code {code}.")
        yield
    finally:
        if guard:
            guard.finish()
