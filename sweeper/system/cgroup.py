"""The limits a container sets, which `nproc` and `free` do not show. Reads cgroups v1 and v2."""

from collections.abc import Iterator
from pathlib import Path


class Cgroup:
    def __init__(
        self, root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
    ) -> None:
        self._root = root
        self._membership = _read(membership)

    def cpu_quota(self) -> float | None:
        """How many cores' worth of time this process may use."""
        quotas = []
        for folder in self._folders("cpu"):
            fields = _read(folder / "cpu.max").split() or [
                _read(folder / "cpu.cfs_quota_us"),
                _read(folder / "cpu.cfs_period_us"),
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
                if (limit := _read(folder / name)).isdigit():
                    rooms.append(max(0, int(limit) - held_in(folder)))
        return min(rooms, default=None)

    def oom_kills(self) -> int | None:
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


def held_in(folder: Path) -> int:
    """A group's RAM, without the page cache."""
    stat = read_counters(folder / "memory.stat")
    own = stat.get("anon", 0) + stat.get("total_rss", 0)
    return own + stat.get("total_shmem", stat.get("shmem", 0))


def read_counters(path: Path) -> dict[str, int]:
    """A kernel file of `name value` or `name: value kB` lines; empty if it cannot be read."""
    rows = (line.split() for line in _read(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
