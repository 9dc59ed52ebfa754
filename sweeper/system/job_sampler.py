"""Readings of a running program. It is never signalled, traced or changed."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from sweeper.system.cgroup import Cgroup, read_counters
from sweeper.system.crowding import busy_s
from sweeper.system.job_gpus import JobGpus
from sweeper.system.job_readings import JobReading, ProcessReading
from sweeper.system.job_tree import (
    JobTree,
    Stat,
    loader_workers,
    numbers_in,
    read_proc,
    read_stat,
    remote_client,
)
from sweeper.system.memory import held_bytes

_NO_LIMIT_BYTES = 2**60  # how cgroups v1 say that there is none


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
        for thread in numbers_in(f"{pid}/task"):
            if (stat := read_stat(f"{pid}/task/{thread}")) is None:
                continue
            times_s = [int(it) / 1e9 for it in read_proc(f"{pid}/task/{thread}/schedstat").split()]
            now[thread] = ran_s, queued_s = stat.cpu_s, times_s[1] if times_s else 0.0
            ran_before_s, queued_before_s = self._last.get(thread, (0.0, 0.0))
            waited_s = max(0.0, queued_s - queued_before_s)
            self.queued_s += waited_s
            busiest_s = max(busiest_s, ran_s - ran_before_s + waited_s)
            self.is_blocked |= stat.state == "D"
            self.names.add(stat.name)
        self.busy_s, self._last = self.busy_s + busiest_s, now


@dataclass(frozen=True)
class _Spent:
    """By a process and the children that it has reaped."""

    parent: int
    cpu_s: float
    read_bytes: int
    written_bytes: int


class JobSampler:
    def __init__(self, tree: JobTree) -> None:
        self._tree, self.gpus = tree, JobGpus()
        self._cgroup = Cgroup(membership=Path(f"/proc/{tree.root}/cgroup"))
        self._threads: dict[tuple[int, float], _Threads] = {}
        self._spent: dict[int, _Spent] = {}
        self._departed: list[_Spent] = []
        self._started_at = time.monotonic()

    def read(self, with_ram: bool) -> JobReading | None:
        """None once the first process has ended. Exact RAM walks page tables, which is slow."""
        members, time_s = self._tree.members(), time.monotonic() - self._started_at
        since_boot_s = time.clock_gettime(time.CLOCK_BOOTTIME)
        live = {pid: stat for pid, stat in members.items() if not stat.has_ended}
        if self._tree.root not in live:
            return None
        keys = [(pid, stat.started_s) for pid, stat in live.items()]
        self._threads = {key: self._threads.get(key, _Threads()) for key in keys}
        threads = {pid: it for (pid, _), it in self._threads.items()}
        for pid, it in threads.items():
            it.update(pid)
        workers = loader_workers(live, {pid: it.names for pid, it in threads.items()})
        spent, client = self._all_spent(members), remote_client(live)
        is_private = any(map(_is_private, live))
        has_io = not is_private and Path("/proc/self/io").exists()
        cores = _allowed_cores(live)
        room_bytes = self._cgroup.free_memory_bytes()
        return JobReading(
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

    def _all_spent(self, members: Mapping[int, Stat]) -> list[_Spent]:
        """A worker's counters pass to its parent, so even one that was never seen is counted."""
        self._departed += [
            it
            for pid, it in self._spent.items()
            if pid not in members and it.parent not in self._spent
        ]
        self._spent = {}
        for pid, stat in members.items():
            io = read_counters(Path(f"/proc/{pid}/io"))
            cpu_s = stat.cpu_s + stat.reaped_cpu_s
            self._spent[pid] = _Spent(
                stat.parent, cpu_s, io.get("read_bytes", 0), io.get("write_bytes", 0)
            )
        return [*self._departed, *self._spent.values()]


def _process(
    pid: int, stat: Stat, threads: _Threads, is_worker: bool, since_boot_s: float, with_ram: bool
) -> ProcessReading:
    status = read_counters(Path(f"/proc/{pid}/status"))
    resident_kib = status.get("RssAnon", status.get("VmRSS", 0)) + status.get("RssShmem", 0)
    rollup = read_counters(Path(f"/proc/{pid}/smaps_rollup")) if with_ram else {}
    held_kib = rollup["Pss_Anon"] + rollup["Pss_Shmem"] if "Pss_Anon" in rollup else resident_kib
    return ProcessReading(
        pid=pid,
        name=stat.name,
        is_worker=is_worker,
        age_s=since_boot_s - stat.started_s,
        cpu_s=stat.cpu_s,
        queued_s=threads.queued_s,
        busy_s=threads.busy_s,
        is_blocked=threads.is_blocked,
        resident_bytes=resident_kib * 1024,
        held_bytes=held_kib * 1024 if with_ram else None,
        library_bytes=status.get("VmLib", 0) * 1024,
    )


def _is_private(pid: int) -> bool:
    try:
        Path(f"/proc/{pid}/exe").readlink()
    except OSError as error:
        # The files of a process that is just ending are root's too, but it has no memory left.
        return isinstance(error, PermissionError) and "VmRSS" in read_proc(f"{pid}/status")
    return False


def _allowed_cores(members: Mapping[int, Stat]) -> set[int]:
    cores: set[int] = set()
    for pid in members:
        with suppress(OSError):
            cores |= os.sched_getaffinity(pid)
    return cores or os.sched_getaffinity(0)
