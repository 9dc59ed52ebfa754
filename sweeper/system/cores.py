"""The cores this process may use, shared out so that each trial has its own."""

import os
import platform
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from sweeper.system import slurm
from sweeper.system.cgroup import Cgroup

_CPUINFO = Path("/proc/cpuinfo")


def usable_cores(cgroup: Cgroup | None = None) -> list[int]:
    """Allowed cores, within the quota of a container or Slurm, with hyperthreads side by side."""
    cores = sorted(os.sched_getaffinity(0), key=lambda core: (_first_sibling(core), core))
    quotas = filter(None, ((cgroup or Cgroup()).cpu_quota(), slurm.cores()))
    count = max(1, int(min([len(cores), *quotas])))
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
