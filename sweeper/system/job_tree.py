"""The processes of a program, and which of them load its data. This only reads /proc."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
TORCH_WORKER = "pt_data_worker"
_RANK_THREAD = re.compile("gloo|nccl|autograd")
_SHELLS = ("sh", "bash", "dash", "zsh")
_CLIENTS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl", "srun", "ssh")
_REMOTE_WORDS = {"run", "exec", "start", "up", "attach"}


@dataclass(frozen=True)
class Stat:
    """Of a process or a thread."""

    name: str
    state: str
    parent: int
    session: int
    cpu_s: float
    reaped_cpu_s: float
    started_s: float  # since boot

    @property
    def has_ended(self) -> bool:
        return self.state in "ZX"


def read_proc(path: str) -> str:
    """Empty if the process has gone, or is not ours to read."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except OSError:
        return ""


def numbers_in(folder: str) -> list[int]:
    try:
        return [int(it.name) for it in Path("/proc", folder).iterdir() if it.name.isdigit()]
    except OSError:
        return []


def read_stat(folder: int | str) -> Stat | None:
    head, _, tail = read_proc(f"{folder}/stat").rpartition(") ")  # a name may hold anything
    if not (fields := tail.split()):
        return None
    user, system, reaped_user, reaped_system = (int(it) / _TICKS_A_SECOND for it in fields[11:15])
    return Stat(
        name=head.partition("(")[2],
        state=fields[0],
        parent=int(fields[1]),
        session=int(fields[3]),
        cpu_s=user + system,
        reaped_cpu_s=reaped_user + reaped_system,
        started_s=int(fields[19]) / _TICKS_A_SECOND,
    )


class JobTree:
    """A process and all that it starts. One that has been seen stays in, even as an orphan."""

    def __init__(self, root: int, owns_session: bool) -> None:
        self.root, self._session = root, root if owns_session else None
        self._members = {root: stat} if (stat := read_stat(root)) else {}

    def members(self) -> dict[int, Stat]:
        stats = {pid: it for pid in numbers_in("") if pid != os.getpid() and (it := read_stat(pid))}
        found = {
            pid: stat
            for pid, stat in stats.items()
            if stat.session == self._session
            or (pid in self._members and self._members[pid].started_s == stat.started_s)
        }
        while more := {p: it for p, it in stats.items() if it.parent in found and p not in found}:
            found |= more
        self._members = found
        return found


def arguments_of(pid: int) -> list[str]:
    return read_proc(f"{pid}/cmdline").rstrip("\0").split("\0")


def catches(pid: int, signal_number: int) -> bool:
    mask = re.search(r"^SigCgt:\s*(\w+)", read_proc(f"{pid}/status"), re.MULTILINE)
    return mask is not None and bool(int(mask[1], 16) >> (signal_number - 1) & 1)


def loader_workers(
    members: Mapping[int, Stat], thread_names: Mapping[int, Collection[str]]
) -> set[int]:
    """PyTorch names its workers. Otherwise they are the forks that neither train nor supervise."""
    if named := {pid for pid, stat in members.items() if stat.name == TORCH_WORKER}:
        return named
    arguments = {pid: arguments_of(pid) for pid in members}
    forks = {
        pid
        for pid, stat in members.items()
        if stat.parent in members
        and stat.name not in _SHELLS
        and (arguments[pid] == arguments[stat.parent] or "--multiprocessing-fork" in arguments[pid])
        and not any(map(_RANK_THREAD.search, thread_names[pid]))
    }
    return forks - {members[pid].parent for pid in forks}


def remote_client(members: Mapping[int, Stat]) -> str | None:
    """A program among them that has the work done somewhere else."""
    for pid, stat in members.items():
        if stat.name in _CLIENTS and (
            stat.name in ("srun", "ssh") or _REMOTE_WORDS.intersection(arguments_of(pid))
        ):
            return stat.name
    return None
