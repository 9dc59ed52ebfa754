"""What a container uses, from its cgroup. Its processes are not ours to walk."""

import os
import re
from pathlib import Path

from sweeper.system.cgroup import held_in, read_counters

# Docker and Podman, under systemd or not, as root or not, on cgroups v2 and v1.
_PLACES = (
    *("system.slice/*-{}*.scope", "docker/{}*", "machine.slice/*-{}*.scope"),
    *("user.slice/*/*/*/*-{}*.scope", "libpod_parent/*-{}*"),
)


class Container:
    """A figure is None until the container has been found."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._root = Path(os.environ.get("SWEEPER_CGROUP_ROOT", "/sys/fs/cgroup"))
        self._folders: dict[str, Path] = {}

    def held_bytes(self) -> int | None:
        folder = self._folder("memory")
        return (held_in(folder) or None) if folder else None

    def cpu_time_s(self) -> float | None:
        if (folder := self._folder("cpuacct")) is None:
            return None
        if "usage_usec" in (stat := read_counters(folder / "cpu.stat")):
            return stat["usage_usec"] / 1e6
        ticks = read_counters(folder / "cpuacct.stat")
        return sum(ticks.values()) / os.sysconf("SC_CLK_TCK") if ticks else None

    def _folder(self, controller: str) -> Path | None:
        if controller not in self._folders and re.fullmatch(r"[0-9a-f]{12,64}", self.name):
            roots = self._root, self._root / controller
            found = (
                it
                for root in roots
                for place in _PLACES
                for it in root.glob(place.format(self.name))
            )
            if folder := next((it for it in found if "conmon" not in it.name), None):
                self._folders[controller] = folder
        return self._folders.get(controller)
