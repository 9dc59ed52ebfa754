"""What is seen of a running program from outside. Counters only rise; None is unknown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProcessSnapshot:
    """One process of the program at one moment."""

    pid: int
    name: str
    is_worker: bool  # of a data loader
    age_s: float
    cpu_s: float = 0.0
    queued_s: float = 0.0  # ready to run with no core free, over all its threads
    busy_s: float = 0.0  # running or ready to, in its busiest thread
    is_blocked: bool = False  # in uninterruptible sleep, as for a disk
    resident_bytes: int = 0  # unlike `held_bytes`, it does not move when forks come and go
    held_bytes: int | None = None  # with its share of shared pages; not in every snapshot
    library_bytes: int = 0


@dataclass(frozen=True)
class GpuSnapshot:
    """One GPU at one moment, and whether the program is using it."""

    uuid: str
    name: str
    utilization: float | None
    used_bytes: int | None
    is_ours: bool | None  # None if the driver's process numbers cannot be matched with ours
    has_others: bool = False


@dataclass(frozen=True)
class ProgramSnapshot:
    """The whole program at one moment."""

    time_s: float
    processes: tuple[ProcessSnapshot, ...]
    cores: float  # that it may use
    cpu_s: float  # with that of processes which have ended
    all_cpu_s: float = 0.0  # of every program, on the cores that it may run on
    read_bytes: int | None = None
    written_bytes: int | None = None
    held_bytes: int | None = None  # not in every snapshot
    machine_room_bytes: int = 0
    container_room_bytes: int | None = None
    gpus: tuple[GpuSnapshot, ...] = ()
    is_private: bool = False  # another user's: its memory map, files and disk use are hidden
    client: str | None = None  # such as `docker`, whose work is done outside the process tree
