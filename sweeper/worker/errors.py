"""What an exception in a trial's process means."""

import errno
import re
import signal
import traceback
from collections.abc import Sequence

from sweeper.base.record import updated
from sweeper.base.text import printable
from sweeper.state.events import JobEnded, Outcome

WORKER_DIED = "a loader worker died"
_LONGEST_CAUSE, _TELLING_LINES = 300, 100
_BAR = re.compile(r"(\W)\1{3,}")
_PYTHON_ERROR = re.compile(r"(\[rank\d+\]: )?[\w.]*(Error|Exception): ")

_SHARED_MEMORY = re.compile(r"shared memory|\(shm\)|</torch_|killed by signal: Bus error")
_HOST_MEMORY = re.compile(r"DefaultCPUAllocator|Cannot allocate memory|std::bad_alloc|MemoryError")
_GPU_MEMORY = re.compile(
    r"CUDA out of memory|CUDA error: out of memory|_STATUS_ALLOC_FAILED|Cuda failure.*out of memory"
    r"|OOM when allocating tensor"
)
_DEAD_WORKER = re.compile(r"DataLoader worker \(pid.*?\) (is killed by signal: \w[\w ]*|exited)")
_PASSING = re.compile(
    r"Input/output error|Stale file handle|busy or unavailable|unspecified launch failure"
)


def ending_for(error: BaseException, job: int) -> JobEnded:
    def ended(outcome: Outcome, cause: str, may_be_transient: bool = False) -> JobEnded:
        cause = printable(cause)[:_LONGEST_CAUSE]
        return JobEnded(job=job, outcome=outcome, cause=cause, may_be_transient=may_be_transient)

    name, summary = type(error).__name__, _summary(error)
    chain = "".join(traceback.format_exception(error))
    # From the text, since torch raises a worker's error again without its errno.
    is_full = any(f"[Errno {code}]" in summary for code in (errno.ENOSPC, errno.EDQUOT))
    # By name, since this module must not import torch.
    if name == "DivergedError":
        return ended("diverged", str(error))
    if name == "OutOfMemoryError" or _GPU_MEMORY.search(summary):
        return ended("gpu_oom", summary.partition(". GPU ")[0])
    if _SHARED_MEMORY.search(summary) or (is_full and "multiprocessing/synchronize" in chain):
        return ended(
            "host_oom",
            "shared memory (/dev/shm) is full. Use fewer workers or a smaller batch, "
            "or give Docker a larger --shm-size",
        )
    if isinstance(error, MemoryError) or _HOST_MEMORY.search(summary):
        return ended("host_oom", summary)
    if is_full:
        return ended("disk_full", summary)
    if match := _DEAD_WORKER.search(chain):
        return ended("crashed", f"{WORKER_DIED} ({match[1].removeprefix('is ')})", True)
    if isinstance(error, EOFError | OSError) and "rebuild_storage_fd" in chain:
        return ended("crashed", f"{WORKER_DIED} while handing over a batch", True)
    return ended("crashed", summary, bool(_PASSING.search(summary)))


def ending_for_output(exit_code: int, job: int, lines: Sequence[str], who: str) -> JobEnded:
    """For a user's program, of which only the last lines tell what went wrong."""
    ended = ending_for_exit(exit_code, job, who)
    signs: list[tuple[Outcome, re.Pattern[str]]] = [
        ("gpu_oom", _GPU_MEMORY),
        ("host_oom", _SHARED_MEMORY),
        ("host_oom", _HOST_MEMORY),
        ("crashed", _DEAD_WORKER),
    ]
    for outcome, pattern in signs:
        if told := next(filter(pattern.search, reversed(lines[-_TELLING_LINES:])), None):
            cause = told.strip().partition(". GPU ")[0]
            cause = f"{WORKER_DIED}: {cause}" if pattern is _DEAD_WORKER else cause
            return JobEnded(job=job, outcome=outcome, cause=printable(cause)[:_LONGEST_CAUSE])
    if exit_code == 128 + signal.SIGKILL:  # as a shell or docker passes it on
        ended = ending_for_exit(-signal.SIGKILL, job, who)
    # A launcher such as torchrun adds its own traceback after the one that matters.
    errors = [
        it for it in lines[-_TELLING_LINES:] if _PYTHON_ERROR.match(it) and "Failed" not in it
    ]
    return updated(ended, cause=f"{ended.cause}. {last_words(errors[-1:] or lines)}")


def last_words(lines: Sequence[str]) -> str:
    if not lines:
        return "It printed nothing"
    shown = " | ".join(
        printable(_BAR.sub(r"\1", line.strip()))[: _LONGEST_CAUSE // 2] for line in lines[-3:]
    )
    return f"It last printed: {shown}"


def ending_for_exit(exit_code: int, job: int, who: str = "its process") -> JobEnded:
    """For a process that ended without a word. A negative code is a signal."""
    cause = f"{who} exited with code {exit_code}"
    if exit_code < 0:
        names = {int(it): it.name for it in signal.Signals}
        cause = f"{who} was killed by {names.get(-exit_code, f'signal {-exit_code}')}"
    may_be_transient = exit_code in (-signal.SIGKILL, -signal.SIGTERM)
    return JobEnded(job=job, outcome="crashed", cause=cause, may_be_transient=may_be_transient)


def _summary(error: BaseException) -> str:
    """One line. torch wraps a worker's error in its traceback, which ends with the original."""
    lines = str(error).strip().splitlines() or [""]
    if "in DataLoader worker process" in lines[0]:
        unindented = [line for line in lines[2:] if line[:1].strip()]
        return next((it for it in unindented if re.match(r"[\w.]+(: |$)", it)), lines[-1])
    if "Last error:" in lines[:-1]:  # where NCCL gives its reason
        lines = lines[lines.index("Last error:") + 1 :]
    return f"{type(error).__name__}: {lines[0]}".removesuffix(": ")
