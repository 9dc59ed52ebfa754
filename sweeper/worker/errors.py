"""Classifies an exception, an exit code or a program's last output as the ending of a job.

This is the one place that reads the error text of torch, CUDA and users' programs.
"""

import errno
import re
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sweeper.base.record import updated
from sweeper.base.text import printable
from sweeper.state.events import JobEnded, Outcome, Reason

_LONGEST_CAUSE, _TELLING_LINES = 300, 100
_MOST_CAUSES = 5  # an error may be its own
_BAR = re.compile(r"(\W)\1{3,}")
_PYTHON_ERROR = re.compile(r"(\[rank\d+\]: )?[\w.]*(Error|Exception|OutOfResources): ")

_TRACEBACK = "Traceback (most recent call last)"
# A warning, the hint that follows a CUDA error, or source code that handles one.
_NO_FAILURE = re.compile(r"[\w\]] ?Warning: |Search for `|^(\[rank\d+\]: )?\s+(except|if|raise) ")
_WRAPPED = re.compile(r"Caught \w+ in (DataLoader worker process|pin memory thread)")
_PIN_THREAD_DIED = "Pin memory thread exited unexpectedly"

_SHARED_MEMORY = re.compile(
    r"shared memory (segment|object|file)|(out of|allocate) shared memory|\(shm\)|</torch_"
    r"|killed by signal: Bus error"
)
_HOST_MEMORY = re.compile(
    r"DefaultCPUAllocator|Cannot allocate memory|std::bad_alloc|(?<!OutOf)MemoryError"
    r"|(ray\.exceptions|java\.lang)\.OutOfMemoryError|_HOST_ALLOCATION_FAILED"
    r"|Failed to CUDA host alloc|(NVRTC|NVVM)_ERROR_OUT_OF_MEMORY|LLVM ERROR: out of memory"
)
_GPU_MEMORY = re.compile(
    r"CUDA (ran )?out of memory|\bOutOfMemoryError\b|would exceed allowed memory"  # torch
    r"|CUDA (driver )?error: out of memory|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY"
    r"|CU[A-Z]+_(STATUS_)?ALLOC_FAILED|_DEVICE_ALLOCATION_FAILED"  # cuBLAS and its kin; cuDNN 9
    r"|Cuda failure.*out of memory|Failed to CUDA [cm]alloc"  # NCCL
    r"|Triton Error \[CUDA\]: out of memory"
    r"|OOM when allocating tensor"  # TensorFlow, in TAO
)
# CUDA has the same words for page-locked host RAM, so only the traceback tells them apart.
_EITHER_MEMORY = re.compile(r"CUDA error: out of memory")
_PINNING = re.compile(r"_utils/pin_memory\.py|\.pin_memory\(\)|Tensor\.pin_memory")
# A kernel's on-chip memory or threads. Inductor raises this as an OutOfMemoryError too.
_KERNEL_TOO_LARGE = re.compile(r"out of resource: .*?Hardware limit: ?\d+")
_FIRST_COLLECTIVE = re.compile(r"collective operation timeout: WorkNCCL\(SeqNum=1,")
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


PEER_TO_PEER_CURE = (
    "Set NCCL_P2P_DISABLE=1. If that cures it, IOMMU or PCIe ACS is blocking peer-to-peer "
    "copies, and can be turned off in the BIOS"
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
    if name == "PeersUnreachableError":
        return _ended(job, "hung", f"{error}. {PEER_TO_PEER_CURE}")
    if ended := _kernel_too_large(job, str(error)):
        return ended
    if ended := _out_of_memory(job, _traceback_lines(error)):
        return ended
    if is_full and "multiprocessing/synchronize" in chain:
        return _shared_memory_full(job)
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
    # A launcher such as torchrun adds its own traceback after the one that matters, and so does
    # a loader whose pin thread has died.
    errors = [
        line
        for line in latest_first
        if _PYTHON_ERROR.match(line) and "Failed" not in line and _PIN_THREAD_DIED not in line
    ]
    # Only as its last error, since inductor also logs the kernels that it does without.
    if ended := _kernel_too_large(job, errors[0] if errors else ""):
        return ended
    if ended := _out_of_memory(job, lines[-_TELLING_LINES:]):
        return ended
    if any(map(_FIRST_COLLECTIVE.search, latest_first)):
        return _ended(job, "hung", f"its GPUs' first exchange timed out. {PEER_TO_PEER_CURE}")
    if line := next(filter(_DEAD_WORKER.search, latest_first), None):
        return _worker_died(job, f": {line.strip()}", may_be_transient=False)
    if exit_code == 128 + signal.SIGKILL:  # as a shell or docker passes it on
        exit_code = -signal.SIGKILL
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


@contextmanager
def pin_thread_cause() -> Iterator[None]:
    """Raises what ended a loader's pin thread, where torch would only say that it has ended."""
    errors: list[BaseException | None] = []
    usual = threading.excepthook

    def remember(failure: threading.ExceptHookArgs) -> None:
        errors.append(failure.exc_value)
        usual(failure)

    threading.excepthook = remember
    try:
        yield
    except RuntimeError as error:
        if str(error) == _PIN_THREAD_DIED and errors and errors[-1]:
            raise errors[-1] from None
        raise
    finally:
        threading.excepthook = usual


def _out_of_memory(job: int, lines: Sequence[str]) -> JobEnded | None:
    """The ending, if these tracebacks or this output tell of a lack of memory, and of which."""
    found: list[JobEnded] = []
    is_pinning = False
    for line in lines:
        is_pinning = bool(_PINNING.search(line)) or (is_pinning and _TRACEBACK not in line)
        if _NO_FAILURE.search(line) or _KERNEL_TOO_LARGE.search(line):
            continue
        if is_pinning and _EITHER_MEMORY.search(line):
            advice = "Use fewer workers or a smaller batch, or turn pin_memory off"
            found.append(_ended(job, "host_oom", f"no more host RAM could be pinned. {advice}"))
        elif _SHARED_MEMORY.search(line):
            found.append(_shared_memory_full(job))
        elif _HOST_MEMORY.search(line):
            found.append(_ended(job, "host_oom", line.strip()))
        elif _GPU_MEMORY.search(line):
            found.append(_ended(job, "gpu_oom", line.strip().partition(". GPU ")[0]))
    return found[-1] if found else None


def _shared_memory_full(job: int) -> JobEnded:
    advice = "Use fewer workers or a smaller batch, or give Docker a larger --shm-size"
    return _ended(job, "host_oom", f"shared memory (/dev/shm) is full. {advice}")


def _kernel_too_large(job: int, text: str) -> JobEnded | None:
    if not (match := _KERNEL_TOO_LARGE.search(text)):
        return None
    advice = "Turn compile off, or lower the block sizes or num_stages of a kernel of your own"
    cause = f"a Triton kernel is too large for this model of GPU ({match[0][:120]}). {advice}"
    return _ended(job, "crashed", cause)


def _traceback_lines(error: BaseException, depth: int = _MOST_CAUSES) -> list[str]:
    """Those of the error and of what it was raised from, but not of one that was handled."""
    earlier = _traceback_lines(error.__cause__, depth - 1) if error.__cause__ and depth else []
    frames = "".join(traceback.format_tb(error.__traceback__)).splitlines()
    name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    lines = [_TRACEBACK, *frames, *f"{name}: {error}".removesuffix(": ").splitlines()]
    # Source code may hold an error's words without being one.
    return earlier + [line for line in lines if line[:1].strip() or _PINNING.search(line)]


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
    """One line. torch wraps a loader's error in its traceback, which ends with the original."""
    lines = str(error).strip().splitlines() or [""]
    if _WRAPPED.match(lines[0]):
        unindented = [line for line in lines[2:] if line[:1].strip()]
        return next((it for it in unindented if re.match(r"[\w.]+(: |$)", it)), lines[-1])
    if lines[0].endswith(" raised:"):  # torch.compile names its backend first
        lines = lines[1:] or lines
    if "Last error:" in lines[:-1]:  # where NCCL gives its reason
        lines = lines[lines.index("Last error:") + 1 :]
    return f"{type(error).__name__}: {lines[0]}".removesuffix(": ")
