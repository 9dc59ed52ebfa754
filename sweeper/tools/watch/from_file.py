"""Diagnosing the command of a sweep file or config, by watching one run of it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.config.ranks import ranks_of
from sweeper.script.cleanup import CleanupGuard
from sweeper.script.invocation import Invocation
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import completed, lone_jobs
from sweeper.tools.watch.run import watch_command
from sweeper.tools.watch.use import ProgramUse
from sweeper.worker.supervisor import with_own_names
from sweeper.workload.loading import read_workload
from sweeper.workload.observer import Observer
from sweeper.workload.request import DiagnoseRequest


def watch_file(request: DiagnoseRequest, observer: Observer) -> ProgramUse:
    """Run the file's command once, as a trial would be, and watch it."""
    if request.tries or request.output:
        raise BadInputError("a command is only watched, so leave out --try and -o. --set works.")
    workload = read_workload(request.workload, observer)
    cores = request.cores or workload.config.cores
    hardware = hardware_for(ranks_of(workload.config.knobs), request.workload.gpus, cores, observer)
    config = completed(workload.runner, workload.config, hardware, observer)
    with lone_jobs(workload.runner, config, hardware, workload.limits, observer) as jobs:
        job = with_own_names(jobs.job)
        invocation = job.invocation()
        with _on_cores(job.cores), _set_up(invocation, job.log):
            return watch_command(
                invocation.filled(invocation.command.arguments),
                observer,
                environment=invocation.environment(),
                folder=invocation.command.folder,
                budget_s=request.budget_s,
                max_ram_bytes=workload.limits.max_ram_bytes,
            )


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
