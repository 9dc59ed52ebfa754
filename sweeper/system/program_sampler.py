"""Takes snapshots of a program that we did not set up. It is never signalled, traced or changed."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from sweeper.base.errors import BadInputError
from sweeper.system.cgroup import Cgroup
from sweeper.system.cores import busy_s
from sweeper.system.memory import held_bytes, resident_bytes
from sweeper.system.nvml import GpuSampler, installed_gpus
from sweeper.system.procfs import (
    PROC,
    ProcessTree,
    ProcStat,
    ids_in,
    loader_workers,
    read_counters,
    read_or_empty,
    read_stat,
    remote_client,
)
from sweeper.system.snapshots import GpuSnapshot, ProcessSnapshot, ProgramSnapshot

_NO_LIMIT_BYTES = 2**60  # how cgroups v1 say that there is none
_IN_USE_BYTES = 2**30  # a desktop, and what the driver reserves, take less
_CUDA_DEVICES = ("/dev/nvidia-uvm", "/dev/dxg")  # the second is WSL's


@dataclass
class _Threads:
    """One process's time on and waiting for cores, which the kernel forgets as threads end."""

    busy_s: float = 0.0
    queued_s: float = 0.0
    is_blocked: bool = False
    names: set[str] = field(default_factory=set)
    _last: dict[int, tuple[float, float]] = field(default_factory=dict)

    def update(self, pid: int) -> None:
        now, busiest_s, self.is_blocked = {}, 0.0, False
        for thread in ids_in(f"{pid}/task"):
            if (stat := read_stat(f"{pid}/task/{thread}")) is None:
                continue
            times_ns = read_or_empty(PROC / f"{pid}/task/{thread}/schedstat").split()
            now[thread] = ran_s, queued_s = stat.cpu_s, int(times_ns[1]) / 1e9 if times_ns else 0.0
            ran_before_s, queued_before_s = self._last.get(thread, (0.0, 0.0))
            waited_s = max(0.0, queued_s - queued_before_s)
            self.queued_s += waited_s
            busiest_s = max(busiest_s, ran_s - ran_before_s + waited_s)
            self.is_blocked |= stat.state == "D"
            self.names.add(stat.name)
        self.busy_s, self._last = self.busy_s + busiest_s, now


@dataclass(frozen=True)
class _Spent:
    """The CPU time and disk traffic of a process, with the children that it has reaped."""

    parent: int
    cpu_s: float
    read_bytes: int
    written_bytes: int


class ProgramSampler:
    """Takes snapshots of one process tree, and keeps its counters rising as processes end."""

    def __init__(self, tree: ProcessTree) -> None:
        self._tree, self.gpus = tree, _ProgramGpus()
        self._cgroup = Cgroup(membership=PROC / f"{tree.root}/cgroup")
        self._threads: dict[tuple[int, float], _Threads] = {}
        self._spent: dict[int, _Spent] = {}
        self._departed: list[_Spent] = []
        self._started_at = time.monotonic()

    def read(self, with_ram: bool) -> ProgramSnapshot | None:
        """A snapshot; None once the first process has ended. `with_ram` walks page tables: slow."""
        members, time_s = self._tree.members(), time.monotonic() - self._started_at
        since_boot_s = time.clock_gettime(time.CLOCK_BOOTTIME)
        live = {pid: stat for pid, stat in members.items() if not stat.has_ended}
        if self._tree.root not in live:
            return None
        keys = [(pid, stat.started_s) for pid, stat in live.items()]
        self._threads = {key: self._threads.get(key, _Threads()) for key in keys}
        threads = {pid: it for (pid, _), it in self._threads.items()}
        for pid in threads:
            threads[pid].update(pid)
        workers = loader_workers(live, {pid: it.names for pid, it in threads.items()})
        spent, client = self._all_spent(members), remote_client(live)
        is_private = any(map(_is_private, live))
        has_io = not is_private and (PROC / "self/io").exists()
        cores = _allowed_cores(live)
        room_bytes = self._cgroup.free_memory_bytes()
        return ProgramSnapshot(
            time_s=time_s,
            processes=tuple(
                _process(pid, stat, threads[pid], pid in workers, since_boot_s, with_ram)
                for pid, stat in live.items()
            ),
            cores=min(len(cores), self._cgroup.cpu_quota() or len(cores)),
            cpu_s=sum(it.cpu_s for it in spent),
            all_cpu_s=busy_s(cores),
            read_bytes=sum(it.read_bytes for it in spent) if has_io else None,
            written_bytes=sum(it.written_bytes for it in spent) if has_io else None,
            held_bytes=held_bytes(live) if with_ram else None,
            machine_room_bytes=psutil.virtual_memory().available,
            container_room_bytes=room_bytes if (room_bytes or 0) < _NO_LIMIT_BYTES else None,
            gpus=self.gpus.read(live, is_hidden=is_private or client is not None),
            is_private=is_private,
            client=client,
        )

    def _all_spent(self, members: Mapping[int, ProcStat]) -> list[_Spent]:
        """A worker's counters pass to its parent, so even one that was never seen is counted."""
        gone = [spent for pid, spent in self._spent.items() if pid not in members]
        self._departed += [spent for spent in gone if spent.parent not in self._spent]
        self._spent = {}
        for pid, stat in members.items():
            io = read_counters(PROC / f"{pid}/io")
            read, written = io.get("read_bytes", 0), io.get("write_bytes", 0)
            self._spent[pid] = _Spent(stat.parent, stat.cpu_s + stat.reaped_cpu_s, read, written)
        return [*self._departed, *self._spent.values()]


class _ProgramGpus:
    """Tells which GPUs the program is using, and how busy they are."""

    def __init__(self) -> None:
        self.problem: str | None = None
        try:
            self._cards = installed_gpus()
        except BadInputError:
            self._cards, self.problem = [], "the NVIDIA driver does not answer; see `nvidia-smi`"

    def read(self, pids: Collection[int], is_hidden: bool) -> tuple[GpuSnapshot, ...]:
        """`is_hidden` if the program's open files cannot tell whether it uses CUDA."""
        samplers = [GpuSampler(card.uuid) for card in self._cards]
        for sampler in samplers:
            sampler.sample()
        users = [set(sampler.other_use().pids) for sampler in samplers]
        is_matched = any(not it.isdisjoint(pids) for it in users)
        # In a container the driver gives the host's process numbers, or none.
        is_unsure = bool(users) and not is_matched and (is_hidden or any(map(_has_cuda, pids)))
        snapshots = []
        for card, sampler, using in zip(self._cards, samplers, users, strict=True):
            usage, is_ours = sampler.usage(), not using.isdisjoint(pids)
            load, used_bytes = usage.gpu_utilization, usage.peak_vram_bytes
            is_in_use = using or load or (used_bytes or 0) > _IN_USE_BYTES
            has_others = is_ours and not using.issubset(pids)
            ours = None if is_unsure and is_in_use else is_ours
            snapshots.append(GpuSnapshot(card.uuid, card.name, load, used_bytes, ours, has_others))
        return tuple(snapshots)


def _has_cuda(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in (PROC / f"{pid}/fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()) in _CUDA_DEVICES:
                    return True
    return False


def _process(
    pid: int,
    stat: ProcStat,
    threads: _Threads,
    is_worker: bool,
    since_boot_s: float,
    with_ram: bool,
) -> ProcessSnapshot:
    resident = resident_bytes(pid)
    rollup = read_counters(PROC / f"{pid}/smaps_rollup") if with_ram else {}
    held = (rollup["Pss_Anon"] + rollup["Pss_Shmem"]) * 1024 if "Pss_Anon" in rollup else resident
    return ProcessSnapshot(
        pid=pid,
        name=stat.name,
        is_worker=is_worker,
        age_s=since_boot_s - stat.started_s,
        cpu_s=stat.cpu_s,
        queued_s=threads.queued_s,
        busy_s=threads.busy_s,
        is_blocked=threads.is_blocked,
        resident_bytes=resident,
        held_bytes=held if with_ram else None,
        library_bytes=read_counters(PROC / f"{pid}/status").get("VmLib", 0) * 1024,
    )


def _is_private(pid: int) -> bool:
    try:
        (PROC / f"{pid}/exe").readlink()
    except OSError as error:
        # The files of a process that is just ending are root's too, but it has no memory left.
        has_memory = "VmRSS" in read_counters(PROC / f"{pid}/status")
        return isinstance(error, PermissionError) and has_memory
    return False


def _allowed_cores(members: Mapping[int, ProcStat]) -> set[int]:
    cores: set[int] = set()
    for pid in members:
        with suppress(OSError):
            cores |= os.sched_getaffinity(pid)
    return cores or os.sched_getaffinity(0)
