"""Host RAM: what a process tree holds, and what the machine has left."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from sweeper.system import slurm
from sweeper.system.cgroup import Cgroup
from sweeper.system.procfs import PROC, read_counters


def held_bytes(pids: Iterable[int]) -> int:
    """RAM that these processes hold: shared pages once, reclaimable file pages not at all."""
    private = mapped_shared = 0
    open_shared: dict[int, int] = {}
    unnamed: dict[int, int] = {}
    for pid in pids:
        counters = read_counters(PROC / f"{pid}/smaps_rollup")
        if "Pss_Anon" in counters:
            private += counters["Pss_Anon"] * 1024
            mapped_shared += counters["Pss_Shmem"] * 1024
            unnamed |= _anonymous_shared_maps(pid) if counters["Pss_Shmem"] else {}
        else:  # kernels before 5.3 do not split Pss
            private += resident_bytes(pid)
        open_shared |= _shared_memory_files(pid)
    # A batch waiting in a loader's queue is an open file in /dev/shm that nobody has mapped.
    # Its pinned copy is the reverse: CUDA maps it as shared memory that has no file.
    pinned = min(mapped_shared, sum(unnamed.values()))
    return private + pinned + max(mapped_shared - pinned, sum(open_shared.values()))


def held_at_most_bytes(pids: Iterable[int]) -> int:
    """An upper bound on `held_bytes` that is far cheaper, as it walks no page tables."""
    return sum(resident_bytes(pid) + sum(_shared_memory_files(pid).values()) for pid in pids)


def anonymous_bytes(pid: int) -> int:
    """What a process has allocated, without batches in shared memory. Quick to read."""
    return read_counters(PROC / f"{pid}/status").get("RssAnon", 0) * 1024


def private_bytes(pid: int) -> int:
    """The pages that a forked process has made its own."""
    counters = read_counters(PROC / f"{pid}/smaps_rollup")
    return max(0, counters.get("Private_Dirty", 0) - counters.get("Pss_Shmem", 0)) * 1024


def peak_above_now_bytes() -> int:
    """How much more this process held at its peak."""
    status = read_counters(PROC / "self/status")
    return (status.get("VmHWM", 0) - status.get("VmRSS", 0)) * 1024


def available_bytes() -> int:
    """What could still be allocated before the machine, container or Slurm job runs out."""
    machine = psutil.virtual_memory().available
    limits = Cgroup().free_memory_bytes(), slurm.memory_bytes()
    return min([machine, *(limit for limit in limits if limit is not None)])


def shared_memory_bytes() -> int:
    """The room in /dev/shm, through which workers hand over their batches."""
    try:
        return shutil.disk_usage("/dev/shm").free
    except OSError:
        return 0


def kernel_oom_kills() -> int:
    """A counter that rises when the kernel kills a process for want of memory."""
    kills = Cgroup().oom_kills()
    return read_counters(PROC / "vmstat").get("oom_kill", 0) if kills is None else kills


def resident_bytes(pid: int) -> int:
    """A process's resident RAM without file pages. Shared pages count in full."""
    status = read_counters(PROC / f"{pid}/status")
    return (status.get("RssAnon", status.get("VmRSS", 0)) + status.get("RssShmem", 0)) * 1024


def _anonymous_shared_maps(pid: int) -> dict[int, int]:
    """Sizes, by inode, of the process's shared mappings that have no file."""
    sizes: dict[int, int] = {}
    with suppress(OSError):
        for line in (PROC / f"{pid}/maps").read_bytes().splitlines():
            if line.endswith(b" /dev/zero (deleted)"):
                span, _, _, _, inode, *_ = line.split()
                start, end = (int(it, 16) for it in span.split(b"-"))
                sizes[int(inode)] = sizes.get(int(inode), 0) + end - start
    return sizes


def _shared_memory_files(pid: int) -> dict[int, int]:
    """Sizes, by inode, of the unnamed shared-memory files that the process has open."""
    sizes = {}
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with suppress(OSError):
                target = str(Path(descriptor.path).readlink())
                if target.startswith(("/dev/shm/", "/memfd:")) and target.endswith("(deleted)"):
                    stat = descriptor.stat()
                    sizes[stat.st_ino] = stat.st_blocks * 512
    return sizes
