"""What the supervisor sees of a job's processes: a class for our loop, and one for a command."""

import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sweeper.base.record import updated
from sweeper.base.units import format_bytes
from sweeper.script.cleanup import CleanupGuard
from sweeper.state.events import JobEnded, Usage
from sweeper.system.cgroup import Container
from sweeper.system.memory import available_bytes, held_at_most_bytes, held_bytes
from sweeper.system.nvml import GpuSampler, ProgramGpuSampler, joint_usage
from sweeper.system.processes import cpu_time_s, descendants
from sweeper.system.procfs import TORCH_WORKER, is_in_pid_namespace
from sweeper.worker.job import Job

_EXACT_INTERVAL_S = 2.0
_NOTABLE_GROWTH = 1.005
_MACHINE_FLOOR_BYTES = 512 * 2**20
_MOST_STACKS = 20


class Monitor(ABC):
    """Measures one job against its limits. A check returns an ending if the job must stop."""

    reports_every_step: bool  # if not, nobody knows how long a silence is normal

    def __init__(self, job: Job, server: psutil.Process) -> None:
        self._job, self._server = job, server
        self.tree: list[psutil.Process] = []  # the job's first process, then all that it started
        self.reporting_pids: set[int] = set()  # the processes that have sent a message
        self.gpus = [GpuSampler(gpu.uuid) for gpu in job.gpus]
        self._seen_pids: set[int] = set()
        self._peak_ram_bytes: int | None = None
        self._highest_bound, self._measured_at = 0, float("-inf")

    def prepare(self) -> None:  # noqa: B027
        """Called before the job starts."""

    def find_processes(self) -> None:
        """Brings `tree` up to date."""
        self.tree = descendants(self._server)
        self._seen_pids.update(process.pid for process in self.tree)

    def cpu_time_s(self) -> float | None:
        """The CPU time that the job has used, or None if it cannot be seen."""
        return cpu_time_s(self.tree)

    def usage(self) -> Usage:
        """The job's peaks and means so far."""
        usage = joint_usage([gpu.usage() for gpu in self.gpus])
        return updated(usage, peak_ram_bytes=self._peak_ram_bytes)

    def check_ram(self, now: float) -> JobEnded | None:
        """Holds the job to --max-ram, or else to its share of the machine."""
        if (held := self._held_bytes(now)) is None:
            return None
        self._peak_ram_bytes = max(held, self._peak_ram_bytes or 0)
        job, limit, share = self._job, self._job.limits.max_ram_bytes, self._job.ram_share_bytes
        if limit is not None and held > limit:
            # It is stopped as it crosses the limit, so `held` says nothing of what it would need.
            return job.ended("host_oom", f"its host RAM went over --max-ram {format_bytes(limit)}")
        if held <= share:
            return None
        used = f"it used {format_bytes(held)} of host RAM"
        if limit is None:
            cause = f"{used}, over its share of {format_bytes(share)} (see --max-ram)"
            return job.ended("host_oom", cause)
        if available_bytes() < max(_MACHINE_FLOOR_BYTES, share // 10):
            # Within its own limit, it may only have had the wrong neighbour.
            cause = f"{used}, and the machine had almost none left"
            return job.ended("host_oom", cause, transient=True)
        return None

    def check_gpu_memory(self) -> JobEnded | None:
        """Holds the job to --max-vram. In our own loop, torch's allocator does that."""
        return None

    @abstractmethod
    def dump_stacks(self) -> None:
        """Has each of the job's Python processes write its stack to the log."""

    def clean_up(self) -> None:
        """Removes what the job has left behind, once its processes are gone."""
        # torch unlinks each file right after making it, unless it is killed or fails first.
        for pid in self.reporting_pids | self._seen_pids:
            for path in Path("/dev/shm").glob(f"torch_{pid}_*"):
                with suppress(OSError):
                    path.unlink()

    @abstractmethod
    def _held_bytes(self, now: float) -> int | None:
        """The job's host RAM, or None if it was not measured this time."""

    def _measure_if_due(self, processes: Sequence[psutil.Process], now: float) -> int | None:
        pids = [process.pid for process in processes]
        bound = held_at_most_bytes(pids)
        has_grown = bound > self._highest_bound * _NOTABLE_GROWTH
        if not pids or (not has_grown and now - self._measured_at < _EXACT_INTERVAL_S):
            return None  # the exact value walks page tables, which would slow the trial
        self._highest_bound, self._measured_at = max(bound, self._highest_bound), now
        return held_bytes(pids)

    def _ask_for_stacks(self, processes: Sequence[psutil.Process], signal_number: int) -> None:
        for process in processes:
            with suppress(psutil.Error):
                role = " (a loader worker)" if process.name() == TORCH_WORKER else ""
                self._job.write_log(f"Stack of process {process.pid}{role}:")
                process.send_signal(signal_number)
            time.sleep(0.1)  # one at a time, as they share the log


class LoopMonitor(Monitor):
    """For sweeper's own training loop, whose processes announce themselves."""

    reports_every_step = True

    def dump_stacks(self) -> None:
        ours = [it for it in self.tree if it.pid in self.reporting_pids or it is self.tree[0]]
        self._ask_for_stacks(ours, signal.SIGUSR1)

    def _held_bytes(self, now: float) -> int | None:
        # The server holds the pages of torch's import, which a plain script would pay for.
        return self._measure_if_due([self._server, *self.tree], now)


class CommandMonitor(Monitor):
    """For a user's command. The first process of the tree is ours, and only reads the output."""

    reports_every_step = False  # even one with step lines may validate in silence
    _guard: CleanupGuard | None = None

    def prepare(self) -> None:
        is_hidden = is_in_pid_namespace()
        self.gpus = [ProgramGpuSampler(it.uuid, self._own_pids, is_hidden) for it in self._job.gpus]
        if (invocation := self._job.invocation()).command.cleanup:
            self._guard = CleanupGuard(invocation, self._job.log)

    def check_gpu_memory(self) -> JobEnded | None:
        limit = self._job.limits.max_vram_bytes
        if limit and (peak := self.usage().peak_vram_bytes) and peak > limit:
            cause = f"it used {format_bytes(peak)} of a GPU, over --max-vram {format_bytes(limit)}"
            return self._job.ended("gpu_oom", cause)
        return None

    def dump_stacks(self) -> None:
        # Its Python prints a stack only as it aborts, and its workers go with it.
        self._ask_for_stacks(self.tree[1:_MOST_STACKS], signal.SIGABRT)
        time.sleep(0.2)  # for the last to be read

    def clean_up(self) -> None:
        if self._guard:
            self._guard.finish()
        super().clean_up()

    def _own_pids(self) -> list[int]:
        return [process.pid for process in self.tree]

    def _held_bytes(self, now: float) -> int | None:
        self.find_processes()  # as they do not announce themselves
        return self._measure_if_due(self.tree[1:], now)


class ContainerMonitor(CommandMonitor):
    """For a command whose work is done in a container, outside our process tree."""

    _container: Container | None = None

    def cpu_time_s(self) -> float | None:
        return container.cpu_time_s() if (container := self._current_container()) else None

    def _held_bytes(self, now: float) -> int | None:
        self.find_processes()
        return container.held_bytes() if (container := self._current_container()) else None

    def _own_pids(self) -> list[int]:
        return container.pids() if (container := self._current_container()) else []

    def _current_container(self) -> Container | None:
        name = self._job.invocation().container_id()
        if name and (self._container is None or self._container.name != name):
            self._container = Container(name)
        return self._container


def monitor_for(job: Job, server: psutil.Process) -> Monitor:
    """The right kind of monitor for a job that the fork server `server` is to run."""
    if job.run is None:
        return LoopMonitor(job, server)
    return (ContainerMonitor if job.run.command.is_container else CommandMonitor)(job, server)
