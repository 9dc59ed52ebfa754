"""The cores that we may use: sharing them out, and whether other programs keep them busy."""

import os
import platform
import re
import time
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import psutil

from sweeper.base.text import counted
from sweeper.state.hardware import Gpu
from sweeper.system import slurm
from sweeper.system.cgroup import Cgroup

_CPUINFO = Path("/proc/cpuinfo")

_TAKEN_CORES = 0.3


def allowed_cores() -> list[int]:
    """The cores that this process may run on, with hyperthreads side by side."""
    return sorted(os.sched_getaffinity(0), key=lambda core: (_first_sibling(core), core))


def usable_cores(cgroup: Cgroup | None = None) -> list[int]:
    """As many of the allowed cores as the quota of a container or Slurm lets us keep busy."""
    cores = allowed_cores()
    quotas = filter(None, ((cgroup or Cgroup()).cpu_quota(), slurm.cores()))
    return _own_block(cores, max(1, int(min([len(cores), *quotas]))))


def _own_block(cores: list[int], count: int) -> list[int]:
    # Containers on one host see the same cores, and would all crowd on the first. Each has a
    # name of its own, which stays the same for all our processes.
    first = zlib.crc32(platform.node().encode()) % (len(cores) // count) * count
    return cores[first : first + count]


def share_out(cores: Sequence[int], slots: int) -> tuple[tuple[int, ...], ...]:
    """Divides cores equally, so that times compare. Slots overlap only if they outnumber them."""
    each = max(1, len(cores) // slots)
    return tuple(
        tuple(cores[(slot * each + offset) % len(cores)] for offset in range(each))
        for slot in range(slots)
    )


def share_near(
    gpus: Sequence[Gpu], usable: Sequence[int], allowed: Sequence[int]
) -> tuple[tuple[int, ...], ...]:
    """Gives each GPU equally many cores, those near it first.

    A quota limits how many cores are busy and not which, so any `allowed` one may stand in for a
    `usable` one. GPUs on one NUMA node share its cores equally, and far ones make up the rest.
    """
    each = len(usable) // len(gpus)
    if not each:
        return share_out(usable, len(gpus))
    free, slots = list(allowed), [list[int]() for _ in gpus]
    for near in sorted(dict.fromkeys(gpu.near_cores for gpu in gpus), key=len):
        sharing = [slot for slot, gpu in zip(slots, gpus, strict=True) if gpu.near_cores == near]
        candidates = [core for core in free if core in near]
        if count := min(each, len(candidates) // len(sharing)) * len(sharing):
            block = _own_block(candidates, count)
            for slot, share in zip(sharing, share_out(block, len(sharing)), strict=True):
                slot += share
            free = [core for core in free if core not in block]
    rest = iter(sorted(free, key=lambda core: core not in usable))
    return tuple((*slot, *islice(rest, each - len(slot))) for slot in slots)


def slots_here(gpus: Sequence[Gpu], count: int) -> tuple[tuple[int, ...], ...]:
    """This machine's cores as `count` slots: one for each of `gpus`, if there are any."""
    usable = usable_cores()
    return share_near(gpus, usable, allowed_cores()) if gpus else share_out(usable, count)


def cpu_name(cpuinfo: Path = _CPUINFO) -> str:
    """The CPU's model, with its numbers if a virtual machine gives only a name like `AMD EPYC`."""
    first = cpuinfo.read_text().split("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", first, re.MULTILINE))
    name = " ".join(fields.get("model name", platform.machine()).split())
    if re.search(r"\d{3}", name) or not {"cpu family", "model"} <= fields.keys():
        return name
    return f"{name} (family {fields['cpu family']}, model {fields['model']})"


def cpu_has_bf16() -> bool:
    """Whether the CPU has native bf16. Emulated, it is many times slower than fp32."""
    return re.search(r"\b(avx512_bf16|amx_bf16|bf16)\b", _CPUINFO.read_text()) is not None


def _first_sibling(core: int) -> int:
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        return int(re.split("[,-]", siblings.read_text())[0])
    except (OSError, ValueError):
        return core


def crowding_warning(taken: float, cores: int) -> str | None:
    """A warning, if other programs have `taken` enough of the cores to matter."""
    if taken < _TAKEN_CORES * cores:
        return None
    return (
        f"Other programs kept {taken:.1f} of {counted(cores, 'core')} busy before we started. "
        "Every time here suffers from that."
    )


def others_cores(cores: set[int], span_s: float = 0.5) -> float:
    """How many of these cores other programs keep busy. Call it while none of our jobs runs."""
    before_s, started = busy_s(cores) - time.process_time(), time.monotonic()
    time.sleep(span_s)
    others_s = busy_s(cores) - time.process_time() - before_s
    return min(len(cores), others_s / (time.monotonic() - started))


def busy_s(cores: set[int]) -> float:
    """How long these cores have been busy, counting what a hypervisor gave to other guests."""
    ours = [times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores]
    return sum(times.user + times.nice + times.system + times.steal for times in ours)
