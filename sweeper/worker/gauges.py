"""What a job is using, wherever its work is done."""

from collections.abc import Sequence

import psutil

from sweeper.base.record import updated
from sweeper.base.units import format_bytes
from sweeper.script.invocation import container_id_in
from sweeper.state.events import Usage
from sweeper.system.container import Container
from sweeper.system.nvml import GpuSampler, joint_usage
from sweeper.system.processes import cpu_time_s
from sweeper.worker.job import Job
from sweeper.worker.ram import RamWatch


class Gauges:
    def __init__(self, job: Job, server_pid: int) -> None:
        self._job, self._server_pid = job, server_pid
        self._ram = RamWatch(job.limits.max_ram_bytes, job.ram_share_bytes)
        self._gpus = [GpuSampler(gpu.uuid) for gpu in job.gpus]
        self._is_contained = job.run is not None and job.run.command.is_container
        self._container: Container | None = None

    def cpu_time_s(self, tree: Sequence[psutil.Process]) -> float | None:
        """None where it cannot be seen."""
        if not self._is_contained:
            return cpu_time_s(tree)
        return container.cpu_time_s() if (container := self._present_container()) else None

    def check_ram(self, tree: Sequence[psutil.Process], now: float) -> str | None:
        """Why the job must stop, if it must."""
        pids = [process.pid for process in tree]
        if self._is_contained:
            held = container.held_bytes() if (container := self._present_container()) else None
            return None if held is None else self._ram.judge(held)
        if self._job.run:  # the first is ours, and only reads the output
            return self._ram.check(pids[1:], now) if pids[1:] else None
        # The server holds the pages of torch's import, which a plain script would pay for.
        return self._ram.check([self._server_pid, *pids], now)

    def sample_gpus(self) -> None:
        for gpu in self._gpus:
            gpu.sample()

    def check_gpu_memory(self) -> str | None:
        """sweeper's own loop is capped by torch, but a command can only be watched."""
        limit = self._job.limits.max_vram_bytes
        peak = self.usage().peak_vram_bytes if self._job.run and limit else None
        if limit and peak and peak > limit:
            return f"it used {format_bytes(peak)} of a GPU, over --max-vram {format_bytes(limit)}"
        return None

    def usage(self) -> Usage:
        usage = joint_usage([gpu.usage() for gpu in self._gpus])
        return updated(usage, peak_ram_bytes=self._ram.peak_bytes)

    def _present_container(self) -> Container | None:
        name = container_id_in(self._job.invocation().cid_file)
        if name and (self._container is None or self._container.name != name):
            self._container = Container(name)
        return self._container
