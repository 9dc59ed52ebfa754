"""Reads /proc: the processes of a program, and which of them load its data."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_HOST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's PROC_PID_INIT_INO
TORCH_WORKER = "pt_data_worker"
_RANK_THREAD = re.compile("gloo|nccl|autograd")
_SHELLS = ("sh", "bash", "dash", "zsh")
_CONTAINER_CLIENTS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl")
_REMOTE_WORDS = {"run", "exec", "start", "up", "attach"}


@dataclass(frozen=True)
class ProcStat:
    """What /proc's `stat` file says of a process or a thread."""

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


def read_or_empty(path: Path) -> str:
    """A kernel file's text; empty if its process has gone, or it is not ours to read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_counters(path: Path) -> dict[str, int]:
    """A kernel file of `name value` or `name: value kB` lines; empty if it cannot be read."""
    rows = (line.split() for line in read_or_empty(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def ids_in(folder: str) -> list[int]:
    """The process or thread ids in a folder of /proc."""
    try:
        return [int(it.name) for it in (PROC / folder).iterdir() if it.name.isdigit()]
    except OSError:
        return []


def read_stat(folder: int | str) -> ProcStat | None:
    """Parses the `stat` file in a folder of /proc; None if the process has gone."""
    head, _, tail = read_or_empty(PROC / f"{folder}/stat").rpartition(") ")  # a name may hold ") "
    if not (fields := tail.split()):
        return None
    user, system, reaped_user, reaped_system = (int(it) / _TICKS_A_SECOND for it in fields[11:15])
    return ProcStat(
        name=head.partition("(")[2],
        state=fields[0],
        parent=int(fields[1]),
        session=int(fields[3]),
        cpu_s=user + system,
        reaped_cpu_s=reaped_user + reaped_system,
        started_s=int(fields[19]) / _TICKS_A_SECOND,
    )


class ProcessTree:
    """A process and all that it starts. One that has been seen stays in, even as an orphan."""

    def __init__(self, root: int, owns_session: bool) -> None:
        self.root, self._session = root, root if owns_session else None
        self._members = {root: stat} if (stat := read_stat(root)) else {}

    def members(self) -> dict[int, ProcStat]:
        stats = {pid: it for pid in ids_in("") if pid != os.getpid() and (it := read_stat(pid))}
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
    """A process's command line."""
    return read_or_empty(PROC / f"{pid}/cmdline").rstrip("\0").split("\0")


def has_signal_handler(pid: int, signal_number: int) -> bool:
    """Whether a process has a handler for this signal."""
    mask = re.search(r"^SigCgt:\s*(\w+)", read_or_empty(PROC / f"{pid}/status"), re.MULTILINE)
    return mask is not None and bool(int(mask[1], 16) >> (signal_number - 1) & 1)


def loader_workers(members: Mapping[int, ProcStat], threads: Mapping[int, set[str]]) -> set[int]:
    """The data loader's workers: those that PyTorch names so, else forks that do not train."""
    if named := {pid for pid, stat in members.items() if stat.name == TORCH_WORKER}:
        return named
    # A rank is known by its threads' names, and a fork with forks of its own only supervises.
    arguments = {pid: arguments_of(pid) for pid in members}
    forks = {
        pid
        for pid, stat in members.items()
        if stat.parent in members
        and stat.name not in _SHELLS
        and (arguments[pid] == arguments[stat.parent] or "--multiprocessing-fork" in arguments[pid])
        and not any(map(_RANK_THREAD.search, threads[pid]))
    }
    return forks - {members[pid].parent for pid in forks}


def remote_client(members: Mapping[int, ProcStat]) -> str | None:
    """The name of a member, such as `docker`, that has the work done somewhere else."""
    for pid, stat in members.items():
        is_client = stat.name in _CONTAINER_CLIENTS and _REMOTE_WORDS & set(arguments_of(pid))
        if is_client or stat.name in ("srun", "ssh"):
            return stat.name
    return None


def is_in_pid_namespace() -> bool:
    """Whether processes have other numbers here than on the host, as in a container."""
    try:
        return (PROC / "self/ns/pid").stat().st_ino != _HOST_PID_NAMESPACE
    except OSError:
        return True
