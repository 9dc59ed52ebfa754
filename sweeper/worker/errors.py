"""Classifies an exception, an exit code or a program's last output as the ending of a job.

This is the one place that reads the error text of torch, CUDA and users' programs.
"""

import errno
import re
import signal
import traceback
from collections.abc import Sequence

from sweeper.base.record import updated
from sweeper.base.text import printable
from sweeper.state.events import JobEnded, Outcome, Reason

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
_TRANSIENT = re.compile(
    r"Input/output error|Stale file handle|busy or unavailable|unspecified launch failure"
)
# From the text, since torch raises a worker's error again without its errno.
_DISK_FULL = re.compile(rf"\[Errno ({errno.ENOSPC}|{errno.EDQUOT})\]")
_MISSING_FILE = re.compile(rf"\[Errno {errno.ENOENT}\][^']*'([^']*)")
_FAILURE_SIGNS = re.compile(
    r"Traceback \(most recent call last\)|Execution status: FAIL|Fatal Python error"
    r"|Killed|Segmentation fault|Aborted|core dumped|out of memory"
)


class JobFailedError(Exception):
    """Ends a job with a failure that is already understood, so no traceback is logged."""

    def __init__(self, ending: JobEnded) -> None:
        self.ending = ending


def ending_for(error: BaseException, job: int) -> JobEnded:
    """The ending of a job whose own process raised `error`."""
    name, summary = type(error).__name__, _summary(error)
    chain, is_full = "".join(traceback.format_exception(error)), _DISK_FULL.search(summary)
    # By name, since this module must not import torch.
    if name == "DivergedError":
        return _ended(job, "diverged", str(error))
    if name == "OutOfMemoryError" or _GPU_MEMORY.search(summary):
        return _ended(job, "gpu_oom", summary.partition(". GPU ")[0])
    if _SHARED_MEMORY.search(summary) or (is_full and "multiprocessing/synchronize" in chain):
        advice = "Use fewer workers or a smaller batch, or give Docker a larger --shm-size"
        return _ended(job, "host_oom", f"shared memory (/dev/shm) is full. {advice}")
    if isinstance(error, MemoryError) or _HOST_MEMORY.search(summary):
        return _ended(job, "host_oom", summary)
    if is_full:
        return _ended(job, "disk_full", summary)
    if match := _DEAD_WORKER.search(chain):
        return _worker_died(job, f" ({match[1].removeprefix('is ')})", may_be_transient=True)
    if isinstance(error, EOFError | OSError) and "rebuild_storage_fd" in chain:
        return _worker_died(job, " while handing over a batch", may_be_transient=True)
    ended = _ended(job, "crashed", summary, _reason_in(summary))
    missing = _MISSING_FILE.search(summary)
    path = printable(missing[1])[:_LONGEST_CAUSE] if missing else ""
    return updated(ended, may_be_transient=bool(_TRANSIENT.search(summary)), missing_file=path)


def ending_for_output(exit_code: int, job: int, lines: Sequence[str], who: str) -> JobEnded:
    """The ending of a user's program that failed, of which only the last lines tell why."""
    latest_first = lines[-_TELLING_LINES:][::-1]
    signs: list[tuple[Outcome, re.Pattern[str]]] = [
        ("gpu_oom", _GPU_MEMORY),
        ("host_oom", _SHARED_MEMORY),
        ("host_oom", _HOST_MEMORY),
    ]
    for outcome, pattern in signs:
        if line := next(filter(pattern.search, latest_first), None):
            return _ended(job, outcome, line.strip().partition(". GPU ")[0])
    if line := next(filter(_DEAD_WORKER.search, latest_first), None):
        return _worker_died(job, f": {line.strip()}", may_be_transient=False)
    if exit_code == 128 + signal.SIGKILL:  # as a shell or docker passes it on
        exit_code = -signal.SIGKILL
    # A launcher such as torchrun adds its own traceback after the one that matters.
    errors = [line for line in latest_first if _PYTHON_ERROR.match(line) and "Failed" not in line]
    return with_last_lines(ending_for_exit(exit_code, job, who), errors[:1] or lines)


def ending_for_exit(exit_code: int, job: int, who: str = "its process") -> JobEnded:
    """The ending of a process that left only an exit code. A negative code is a signal."""
    cause = f"{who} exited with code {exit_code}"
    if exit_code < 0:
        names = {int(it): it.name for it in signal.Signals}
        cause = f"{who} was killed by {names.get(-exit_code, f'signal {-exit_code}')}"
    ended = _ended(job, "crashed", cause, "killed" if exit_code == -signal.SIGKILL else None)
    return updated(ended, may_be_transient=exit_code in (-signal.SIGKILL, -signal.SIGTERM))


def with_last_lines(ended: JobEnded, lines: Sequence[str]) -> JobEnded:
    """Adds the end of a program's output to a cause."""
    shown = " | ".join(
        printable(_BAR.sub(r"\1", line.strip()))[: _LONGEST_CAUSE // 2] for line in lines[-3:]
    )
    quote = f"It last printed: {shown}" if lines else "It printed nothing"
    return updated(ended, cause=f"{ended.cause}. {quote}", reason=_reason_in(shown) or ended.reason)


def shows_failure(lines: Sequence[str]) -> bool:
    """Whether a program crashed. A pipe, or a wrapper such as TAO 5's, may still exit with 0."""
    return any(map(_FAILURE_SIGNS.search, lines[-2 * _TELLING_LINES :]))


def _ended(job: int, outcome: Outcome, cause: str, reason: Reason | None = None) -> JobEnded:
    cause = printable(cause)[:_LONGEST_CAUSE]
    return JobEnded(job=job, outcome=outcome, cause=cause, reason=reason)


def _worker_died(job: int, how: str, may_be_transient: bool) -> JobEnded:
    ended = _ended(job, "crashed", f"a loader worker died{how}", "worker_died")
    return updated(ended, may_be_transient=may_be_transient)


def _reason_in(text: str) -> Reason | None:
    """A launcher such as torchrun outlives a killed rank, and only names the signal."""
    return "killed" if "SIGKILL" in text else None


def _summary(error: BaseException) -> str:
    """One line. torch wraps a worker's error in its traceback, which ends with the original."""
    lines = str(error).strip().splitlines() or [""]
    if "in DataLoader worker process" in lines[0]:
        unindented = [line for line in lines[2:] if line[:1].strip()]
        return next((it for it in unindented if re.match(r"[\w.]+(: |$)", it)), lines[-1])
    if "Last error:" in lines[:-1]:  # where NCCL gives its reason
        lines = lines[lines.index("Last error:") + 1 :]
    return f"{type(error).__name__}: {lines[0]}".removesuffix(": ")
