"""Reads cgroups v1 and v2: the limits that `nproc` and `free` miss, and what a container uses."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sweeper.system.procfs import read_counters, read_or_empty

# Docker and Podman, under systemd or not, as root or not, on cgroups v2 and v1.
_CONTAINER_GROUPS = (
    *("system.slice/*-{}*.scope", "docker/{}*", "machine.slice/*-{}*.scope"),
    *("user.slice/*/*/*/*-{}*.scope", "libpod_parent/*-{}*"),
)


class Cgroup:
    """The limits on a process, which by default is this one."""

    def __init__(
        self, root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
    ) -> None:
        self._root = root
        self._membership = read_or_empty(membership)

    def cpu_quota(self) -> float | None:
        """How many cores' worth of time this process may use."""
        quotas = []
        for folder in self._folders("cpu"):
            fields = read_or_empty(folder / "cpu.max").split() or [
                read_or_empty(folder / "cpu.cfs_quota_us"),
                read_or_empty(folder / "cpu.cfs_period_us"),
            ]
            if fields[0].isdigit():
                quotas.append(int(fields[0]) / int(fields[1]))
        return min(quotas, default=None)

    def free_memory_bytes(self) -> int | None:
        """The room under the tightest limit, counting page cache as room."""
        rooms = []
        for folder in self._folders("memory"):
            # Past `memory.high` a group is throttled, which would spoil any timing.
            for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
                if (limit := read_or_empty(folder / name)).isdigit():
                    rooms.append(max(0, int(limit) - _held_in(folder)))
        return min(rooms, default=None)

    def oom_kills(self) -> int | None:
        """How often the kernel has killed a process of this group for want of RAM."""
        for folder in self._folders("memory"):
            for name in ("memory.events", "memory.oom_control"):
                if "oom_kill" in (counters := read_counters(folder / name)):
                    return counters["oom_kill"]
        return None

    def _folders(self, controller: str) -> Iterator[Path]:
        """Our own group and those above it; in a container only the top one may be mounted."""
        for line in self._membership.splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = self._root / controller if controllers else self._root
                group = Path(path.lstrip("/"))
                yield from (mount / part for part in (group, *group.parents))


class Container:
    """What a container uses, as its processes are not ours to walk. None until it is found."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._root = Path(os.environ.get("SWEEPER_CGROUP_ROOT", "/sys/fs/cgroup"))
        self._folders: dict[str, Path] = {}

    def held_bytes(self) -> int | None:
        folder = self._folder("memory")
        return (_held_in(folder) or None) if folder else None

    def cpu_time_s(self) -> float | None:
        if (folder := self._folder("cpuacct")) is None:
            return None
        if "usage_usec" in (stat := read_counters(folder / "cpu.stat")):
            return stat["usage_usec"] / 1e6
        ticks = read_counters(folder / "cpuacct.stat")
        return sum(ticks.values()) / os.sysconf("SC_CLK_TCK") if ticks else None

    def pids(self) -> list[int]:
        with suppress(OSError):
            if folder := self._folder("memory"):
                lists = folder.rglob("cgroup.procs")
                return [int(pid) for path in lists for pid in path.read_text().split()]
        return []

    def _folder(self, controller: str) -> Path | None:
        if controller not in self._folders and re.fullmatch(r"[0-9a-f]{12,64}", self.name):
            patterns = [pattern.format(self.name) for pattern in _CONTAINER_GROUPS]
            roots = self._root, self._root / controller
            found = (path for root in roots for pattern in patterns for path in root.glob(pattern))
            if folder := next((it for it in found if "conmon" not in it.name), None):
                self._folders[controller] = folder
        return self._folders.get(controller)


def _held_in(folder: Path) -> int:
    """A group's RAM, without the page cache."""
    stat = read_counters(folder / "memory.stat")
    own = stat.get("anon", 0) + stat.get("total_rss", 0)
    return own + stat.get("total_shmem", stat.get("shmem", 0))
