"""Whether other programs keep our cores busy, which would spoil every timing."""

import time

import psutil

from sweeper.base.text import counted

_TAKEN_CORES = 0.3


def crowding(taken: float, cores: int) -> str | None:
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
