"""Sums up the snapshots of a watched program into what it used after start-up."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sweeper.base.trend import growth_per_second
from sweeper.system.snapshots import GpuSnapshot, ProcessSnapshot, ProgramSnapshot
from sweeper.tools.watch.inside import Inside

LEAST_STEADY_S, _FEWEST_READINGS = 2.0, 4
_LEAST_GROWTH_S = 5.0
_WINDING_DOWN_S = 1.5
_LARGE_LIBRARY = 1.1  # times what was loaded before
_ACTIVE, _AT_WORK = 0.05, 0.25  # shares of the time
_STARTING_AGE_S = 600.0  # an older program is past its start-up

WatchEnding = Literal["budget", "interrupted", "ended"]
RamLimit = Literal["machine", "container", "max_ram"]


@dataclass(frozen=True)
class Recording:
    """The snapshots that were taken of a program, and how the watching ended."""

    command: str
    snapshots: tuple[ProgramSnapshot, ...]
    ending: WatchEnding
    was_started: bool  # by us
    exit_code: int | None = None  # if we started it and it ended by itself; -N for signal N
    was_oom_killed: bool = False
    max_ram_bytes: int | None = None
    gpu_problem: str | None = None


@dataclass(frozen=True)
class ProcessUse:
    """What one process did. It is busy while it runs or is queued for a core."""

    pid: int
    name: str
    is_worker: bool
    seen_s: float
    cpu_s: float
    queued_s: float
    busy_s: float
    blocked_share: float  # of snapshots, in which it waited for a disk
    ram_bytes: int | None
    growth_bytes_per_s: float | None

    @property
    def busy_share(self) -> float:
        return min(1.0, self.busy_s / self.seen_s) if self.seen_s else 0.0


@dataclass(frozen=True)
class GpuUse:
    """The load on one GPU that the program uses, or may use."""

    name: str
    uuid: str
    idle_share: float | None
    peak_bytes: int | None
    is_certain: bool  # that the program is what uses it
    has_others: bool


@dataclass(frozen=True)
class RamUse:
    """The program's host RAM, and the room that is left under the nearest limit."""

    held_bytes: int
    peak_bytes: int
    growth_bytes_per_s: float | None  # zero if level
    room_bytes: int
    limit: RamLimit

    @property
    def runs_out_in_s(self) -> float | None:
        return self.room_bytes / self.growth_bytes_per_s if self.growth_bytes_per_s else None


@dataclass(frozen=True)
class HostUse:
    """What the program took of CPU, disk and RAM. CPU is in cores: 1.5 is one and a half busy."""

    cores: float
    cpu: float
    queued: float  # that it would have used too, had they been free
    others_cpu: float
    worker_cpu: float
    workers: int  # at work at the same time
    read_bytes_per_s: float | None
    written_bytes_per_s: float | None
    ram: RamUse | None
    processes: tuple[ProcessUse, ...]


@dataclass(frozen=True)
class ProgramUse:
    """What a program used in its steady state, and what the hook saw inside it."""

    recording: Recording
    steady_s: float
    gpus: tuple[GpuUse, ...]
    host: HostUse | None  # None if the work is done outside the process tree, or was too brief
    client: str | None  # such as `docker`, which has that work done
    is_private: bool  # another user's
    inside: Inside | None = None
    obstacle: str | None = None  # why a command was seen only from outside

    @property
    def gpu_idle_share(self) -> float | None:
        shares = [gpu.idle_share for gpu in self.gpus if gpu.idle_share is not None]
        return statistics.fmean(shares) if shares else None

    @property
    def ram(self) -> RamUse | None:
        return self.host.ram if self.host else None

    @property
    def shares_gpu(self) -> bool:
        return any(gpu.has_others for gpu in self.gpus)

    @property
    def has_unused_gpu(self) -> bool:
        return not self.gpus and bool(self.recording.snapshots[-1].gpus)


def program_use(recording: Recording) -> ProgramUse | None:
    """Sums up a recording. None if too little was seen after start-up."""
    steady = _steady(recording)
    if len(steady) < _FEWEST_READINGS or steady[-1].time_s - steady[0].time_s < LEAST_STEADY_S:
        return None
    steady_s, host = steady[-1].time_s - steady[0].time_s, _host(recording, steady)
    client = statistics.mode(it.client for it in steady)
    if any(it.name != client and it.busy_s >= _AT_WORK * steady_s for it in host.processes):
        client = None  # such as a tunnel, beside a training that does run here
    return ProgramUse(
        recording=recording,
        steady_s=steady_s,
        gpus=_gpus(steady),
        host=None if client else host,
        client=client,
        is_private=statistics.mode(it.is_private for it in steady),
    )


def present_processes(use: ProgramUse) -> list[ProcessUse]:
    """The processes worth listing: trainers that lasted, and the latest full set of workers."""
    if use.host is None:
        return []
    measured = [it for it in use.host.processes if it.ram_bytes is not None]
    known = {it.pid for it in measured if it.is_worker}
    with_ram = [it for it in reversed(use.recording.snapshots) if it.held_bytes is not None]
    sets = [{it.pid for it in snapshot.processes} & known for snapshot in with_ram]
    workers = max(sets, key=len, default=set())
    trainers = {it.pid for it in measured if not it.is_worker and it.seen_s >= use.steady_s / 10}
    return [it for it in measured if it.pid in workers | trainers]


def _steady(recording: Recording) -> list[ProgramSnapshot]:
    """Leaves out start-up, until libraries are loaded and workers and GPU have had work."""
    snapshots = recording.snapshots
    if not snapshots:
        return []
    end_s = snapshots[-1].time_s - (_WINDING_DOWN_S if recording.ending == "ended" else 0)
    start_s = 0.0
    if min(it.age_s for it in _trainers(snapshots[0]) or snapshots[0].processes) < _STARTING_AGE_S:
        with_workers = (it for it in snapshots if any(p.is_worker for p in it.processes))
        with_gpu = filter(_has_busy_gpu, snapshots)
        marks = [next((it.time_s for it in found), 0.0) for found in (with_workers, with_gpu)]
        for earlier, later in itertools.pairwise(snapshots):
            before, after = _library_bytes(earlier), _library_bytes(later)
            if after > before * (1 if later.time_s < end_s / 2 else _LARGE_LIBRARY):
                marks.append(later.time_s)
        start_s = max(end_s / 5 if recording.was_started else 0.0, *marks)
    return [it for it in snapshots if start_s <= it.time_s <= end_s]


def _trainers(snapshot: ProgramSnapshot) -> list[ProcessSnapshot]:
    return [it for it in snapshot.processes if not it.is_worker]


def _has_busy_gpu(snapshot: ProgramSnapshot) -> bool:
    return any(gpu.utilization and gpu.is_ours is not False for gpu in snapshot.gpus)


def _library_bytes(snapshot: ProgramSnapshot) -> int:
    return max((it.library_bytes for it in _trainers(snapshot)), default=0)


def _gpus(steady: Sequence[ProgramSnapshot]) -> tuple[GpuUse, ...]:
    cards = zip(*(snapshot.gpus for snapshot in steady), strict=True)
    found = [_gpu(card) for card in cards if any(it.is_ours is not False for it in card)]
    return tuple([gpu for gpu in found if gpu.is_certain] or found)


def _gpu(card: Sequence[GpuSnapshot]) -> GpuUse:
    busy = [it.utilization for it in card if it.utilization is not None]
    return GpuUse(
        name=card[0].name,
        uuid=card[0].uuid,
        idle_share=1 - statistics.fmean(busy) if busy else None,
        peak_bytes=max((it.used_bytes for it in card if it.used_bytes), default=None),
        is_certain=any(it.is_ours for it in card),
        has_others=statistics.mode(it.has_others for it in card),
    )


def _host(recording: Recording, steady: Sequence[ProgramSnapshot]) -> HostUse:
    first, last = steady[0], steady[-1]
    span_s = last.time_s - first.time_s
    lives: dict[int, list[tuple[float, ProcessSnapshot]]] = {}
    for snapshot in steady:
        for process in snapshot.processes:
            lives.setdefault(process.pid, []).append((snapshot.time_s, process))
    processes = [_process(life, first.time_s) for life in lives.values()]
    workers = {it.pid for it in processes if it.is_worker and it.busy_share >= _ACTIVE}
    counts = [sum(it.pid in workers for it in snapshot.processes) for snapshot in steady]
    cpu_s = max(0.0, last.cpu_s - first.cpu_s)
    # By difference, since a worker does much of its work after it was last seen.
    worker_cpu_s = cpu_s - sum(it.cpu_s for it in processes if not it.is_worker)
    has_workers = any(it.is_worker for it in processes)

    def rate(before: int | None, after: int | None) -> float | None:
        return None if before is None or after is None else max(0, after - before) / span_s

    return HostUse(
        cores=last.cores,
        cpu=cpu_s / span_s,
        queued=sum(it.queued_s for it in processes) / span_s,
        others_cpu=max(0.0, last.all_cpu_s - first.all_cpu_s - cpu_s) / span_s,
        worker_cpu=max(0.0, worker_cpu_s) / span_s if has_workers else 0.0,
        workers=statistics.median_high([it for it in counts if it] or [0]),
        read_bytes_per_s=rate(first.read_bytes, last.read_bytes),
        written_bytes_per_s=rate(first.written_bytes, last.written_bytes),
        ram=_ram(recording, steady, processes),
        processes=tuple(processes),
    )


def _process(life: Sequence[tuple[float, ProcessSnapshot]], start_s: float) -> ProcessUse:
    (first_s, first), last = life[0], life[-1][1]
    if first_s > start_s:  # born since, so all that it has done counts
        first = replace(first, age_s=0.0, cpu_s=0.0, queued_s=0.0, busy_s=0.0)
    held = [(time_s, it.held_bytes) for time_s, it in life if it.held_bytes is not None]
    # A worker grows by making shared pages its own, which only its share of them shows.
    sizes = held if last.is_worker else [(time_s, it.resident_bytes) for time_s, it in life]
    return ProcessUse(
        pid=last.pid,
        name=last.name,
        # A fork that is just starting or ending may not look like a worker.
        is_worker=2 * sum(it.is_worker for _, it in life) >= len(life),
        seen_s=last.age_s - first.age_s,
        cpu_s=last.cpu_s - first.cpu_s,
        queued_s=last.queued_s - first.queued_s,
        busy_s=last.busy_s - first.busy_s,
        blocked_share=statistics.fmean(it.is_blocked for _, it in life),
        ram_bytes=next((size for _, size in reversed(held) if size), None),
        growth_bytes_per_s=_growth(sizes),
    )


def _ram(
    recording: Recording, steady: Sequence[ProgramSnapshot], processes: Sequence[ProcessUse]
) -> RamUse | None:
    held = [(it.time_s, it.held_bytes) for it in steady if it.held_bytes is not None]
    if not held:
        return None
    # Workers that come and go can hide a slow climb of the whole, but not one of the trainer.
    last, growth = steady[-1], _growth(held)
    alive = {it.pid for it in _trainers(last)}
    if own := sum(it.growth_bytes_per_s or 0.0 for it in processes if it.pid in alive):
        growth = max(own, growth or 0.0)
    rooms: dict[RamLimit, int] = {"machine": last.machine_room_bytes}
    if last.container_room_bytes is not None:
        rooms["container"] = last.container_room_bytes
    if recording.max_ram_bytes is not None:
        rooms["max_ram"] = max(0, recording.max_ram_bytes - held[-1][1])
    limit = min(rooms, key=rooms.__getitem__)
    peak_bytes = max(it.held_bytes or 0 for it in recording.snapshots)
    return RamUse(held[-1][1], peak_bytes, growth, rooms[limit], limit)


def _growth(sizes: Sequence[tuple[float, int]]) -> float | None:
    return (
        growth_per_second(sizes)
        if sizes and sizes[-1][0] - sizes[0][0] >= _LEAST_GROWTH_S
        else None
    )
